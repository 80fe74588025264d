"""Absorbed effects, against fits with dummies by NumPy, mpmath and statsmodels."""

import mpmath
import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.solvers.absorbing import equations, sparse

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def pruned(data, categories, positive=None):
    while True:
        is_kept = [pl.len().over(name) > 1 for name in categories]
        is_kept += [pl.col(positive).sum().over(name) > 0 for name in categories if positive]
        if len(kept := data.filter(is_kept)) == len(data):
            return data
        data = kept


def with_dummies(data, categories, terms=("x", "z")):
    """The terms, and then an orthonormal basis for the dummies."""
    dummies = data.select(categories).to_dummies().to_numpy().astype(float)
    basis, sizes, _ = np.linalg.svd(dummies, full_matrices=False)
    return np.column_stack([*(data[name] for name in terms), basis[:, sizes > 1e-9]])


SHAPES = {
    "one way": (["worker"], {}),
    "few levels": (["year"], {}),
    "two ways": (["firm", "worker"], {}),
    "islands": (["worker", "firm"], {"islands": 3}),
    "few movers": (["worker", "firm"], {"moving": 0.05, "firms": 30}),
    "nested": (["region", "firm"], {}),
    "singletons": (["worker", "firm"], {"workers": 400, "firms": 150}),
    "nested last": (["year", "firm", "region"], {}),
    "nested first": (["region", "worker", "year", "firm"], {}),
    "islands last": (["year", "worker", "firm"], {"islands": 3}),
    "three ways": (["worker", "firm", "year"], {"islands": 2}),
}


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("shape", SHAPES)
def test_least_squares_is_the_fit_with_dummies(panel, route, shape, weights):
    categories, options = SHAPES[shape]
    data = panel(**options)
    model = lw.fit(f"y ~ x + z | {' + '.join(categories)}", data, weights=weights, batch_rows=170)
    kept = pruned(data, categories)
    w = kept["w"].to_numpy() if weights else 1.0
    truth = sm.WLS(kept["y"].to_numpy(), with_dummies(kept, categories), w).fit()
    assert model.terms == ["x", "z"]
    assert (model.n_obs, model.n_dropped) == (len(kept), 0)
    assert model.to_dict()["n_singletons"] == len(data) - len(kept)
    assert model.absorbed == {name: kept[name].n_unique() for name in categories}
    assert model.converged
    assert model.digits >= 10
    assert_allclose(model.coef, truth.params[:2], rtol=1e-11)
    assert_allclose(model.std_error, truth.bse[:2], rtol=1e-10)
    assert_allclose(model.r_squared, 1 - truth.ssr / truth.centered_tss, rtol=1e-10)
    assert_allclose(model.f_statistic, truth.f_test(np.eye(2, len(truth.params))).fvalue, rtol=1e-9)
    assert_allclose(model.log_likelihood, truth.llf, rtol=1e-10)
    assert_allclose(model.predict(kept), truth.fittedvalues, atol=1e-9)
    bare = sm.WLS(kept["y"].to_numpy(), with_dummies(kept, categories, ()), w).fit()
    assert_allclose(model.within_r_squared, 1 - truth.ssr / bare.ssr, rtol=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_poisson_is_the_fit_with_dummies(panel, route, shape):
    categories, options = SHAPES[shape]
    data = panel(**options).with_columns(pl.col("count") + int(shape == "singletons"))
    formula = f"count ~ x + z + offset(log(n)) | {' + '.join(categories)}"
    model = lw.fit(formula, data, loss="poisson", weights="w")
    kept = pruned(data, categories, "count")
    truth = sm.GLM(
        kept["count"].to_numpy(),
        with_dummies(kept, categories),
        sm.families.Poisson(),
        exposure=kept["n"].to_numpy(),
        freq_weights=kept["w"].to_numpy(),
    ).fit(tol=1e-13)
    assert model.converged
    assert model.digits >= 10
    assert model.n_obs == (truth.fittedvalues > 1e-9).sum()
    assert_allclose(model.coef, truth.params[:2], rtol=1e-9)
    assert_allclose(model.std_error, truth.bse[:2], rtol=1e-6)
    assert_allclose(model.deviance, truth.deviance, rtol=1e-9)
    assert_allclose(model.log_likelihood, truth.llf, rtol=1e-9)
    assert_allclose(np.nan_to_num(model.predict(kept)), truth.fittedvalues, atol=1e-7)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("options", [{}, {"cov": "hc1"}, {"cluster": "firm"}])
def test_frequencies_are_repeated_rows(panel, loss, options):
    data, formula = panel(workers=250), "count ~ x + kind | worker + year"
    repeated = data[np.repeat(np.arange(len(data)), data["n"])]
    ours = lw.fit(formula, data, loss=loss, frequency="n", **options)
    theirs = lw.fit(formula, repeated, loss=loss, **options)
    assert (ours.n_obs, ours.absorbed) == (theirs.n_obs, theirs.absorbed)
    assert_allclose([*ours.coef, *ours.std_error], [*theirs.coef, *theirs.std_error], rtol=1e-8)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize(
    ("options", "vcov"),
    [
        ({"cov": "hc1"}, "hetero"),
        ({"cluster": "worker"}, {"CRV1": "worker"}),
        ({"cluster": "region"}, {"CRV1": "region"}),
        ({"cluster": "group"}, {"CRV1": "group"}),
        ({"cluster": ["worker", "firm"]}, {"CRV1": "worker+firm"}),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_errors_agree_with_pyfixest(panel, loss, options, vcov):
    import pyfixest

    data = panel(3, firms=30).with_columns(group=pl.int_range(pl.len()) % 23)
    formula, fit = "count ~ x + z | worker + firm + year", pyfixest.feols
    more = {"weights": "w"}
    model = lw.fit(formula, data, loss=loss, **options, **more)
    if loss == "poisson":
        fit, more["iwls_tol"] = pyfixest.fepois, 1e-13
    peer = fit(formula, data.to_pandas(), vcov=vcov, **more)
    assert_allclose(model.coef, peer.coef(), rtol=1e-6)
    assert_allclose(model.std_error, peer.se(), rtol=1e-5)


def test_other_covariances_are_those_of_the_fit_with_dummies(panel):
    data = pruned(panel(years=25), ["worker"])
    for options in (
        {"cov": "hc0"},
        {"cov": "newey-west"},
        {"cov": "newey-west", "time": "year"},
        {"cov": "jackknife", "cluster": "worker"},
        {"cov": "quasi", "loss": "poisson"},
    ):
        ours = lw.fit("I(count + 1) ~ x + kind | worker", data, batch_rows=99, **options)
        theirs = lw.fit("I(count + 1) ~ x + kind + worker", data, **options)
        assert_allclose(ours.std_error, theirs.std_error[1:4], rtol=1e-7)


def chain(firms=400):
    """Each worker knows two neighbouring firms: as badly connected as a panel can be."""
    rng = np.random.default_rng(1)
    worker = np.repeat(np.arange(firms - 1), 4)
    firm = worker + np.tile([0, 0, 1, 1], firms - 1)
    x, noise = rng.standard_normal((2, len(firm)))
    x = x + firm / 10
    return pl.DataFrame({"y": 2 * x + firm + noise, "x": x, "worker": worker, "firm": firm})


@pytest.mark.parametrize("is_factorised", [True, False])
def test_a_chain_keeps_its_digits(route, monkeypatch, is_factorised):
    monkeypatch.setattr(sparse, "_MOST_ENTRIES", 10**6 * is_factorised)
    data = chain()
    model = lw.fit("y ~ x | worker + firm", data)
    # The levels form a tree, so the effects fit each pair of rows' mean.
    dx, dy = (np.diff(data[name].to_numpy().reshape(-1, 2))[:, 0] for name in "xy")
    assert model.digits >= 10
    assert abs(model.coef[0] / (dx @ dy / (dx @ dx)) - 1) <= 10**-model.digits


def test_a_solve_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(equations, "MOST_STEPS", 3)
    model = lw.fit("y ~ x | worker + firm", chain())
    assert not model.converged
    assert model.digits is None
    assert "did not converge" in model.warnings[0]


@pytest.mark.parametrize(
    "columns",
    [
        {"x": pl.col("x") + 1.7e9},
        {"x": pl.col("x") + 1e7 * pl.col("firm").sin()},
        {"y": pl.col("y") + 1e9 * pl.col("year").cos()},
        {"z": pl.col("x") + 1e-7 * pl.col("z")},
        {"w": (8 * pl.col("km")).exp()},
    ],
)
def test_digits_is_a_floor(panel, columns):
    categories = ["year", "firm"]
    data = panel(rows=70, firms=5, years=6).with_columns(**columns)
    model = lw.fit("y ~ x + z | year + firm", data, weights="w")
    dummies = data.select(categories).to_dummies().to_numpy()[:, 1:]
    with mpmath.workdps(80):
        x = mpmath.matrix(np.column_stack([data["x"], data["z"], dummies]).tolist())
        weighted = x.T * mpmath.diag(data["w"].to_list())
        solved = mpmath.lu_solve(weighted * x, weighted * mpmath.matrix(data["y"].to_list()))
    truth = np.array([float(solved[0]), float(solved[1])])
    assert np.linalg.norm(model.coef - truth) <= 10**-model.digits * np.linalg.norm(truth)
    assert model.digits >= 10 or any("digits" in one for one in model.warnings)
    assert model.digits >= 4


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_terms_that_the_effects_explain_are_dropped(panel, route, loss):
    data = panel().with_columns(born=1950 + pl.col("worker").str.slice(1).cast(int) * 0.37)
    formula = "count ~ x + born + I(year - born) + I(3 * x + year) | worker + year"
    model, plain = (lw.fit(one, data, loss=loss) for one in (formula, "count ~ x | worker + year"))
    assert_allclose(model.coef, [plain.coef[0], *[np.nan] * 3], rtol=1e-9)
    assert_allclose(model.std_error[0], plain.std_error[0], rtol=1e-8)
    assert "dropped 'born' and 'I(year - born)': the absorbed effects" in model.warnings[1]
    assert "apart from absorbed effects it equals 3 * x" in model.warnings[0]


def test_poisson_drops_rows_that_effects_or_terms_separate(panel, route):
    data = panel(islands=2).with_columns(pl.col("count") + 1, flag=0)
    # Zeros that are the only link between two islands, and zeros with a dummy of their own.
    bridge = data.filter(pl.col("firm") < 7).head(3).with_columns(firm=10, count=0)
    flagged = data.tail(4).with_columns(flag=1, count=0)
    whole = pl.concat([bridge, data, flagged], how="vertical_relaxed")
    model = lw.fit("count ~ x + flag | worker + firm", whole, loss="poisson")
    plain = lw.fit("count ~ x | worker + firm", data, loss="poisson")
    assert model.converged
    assert (model.n_obs, model.to_dict()["n_separated"]) == (plain.n_obs, 7)
    assert_allclose(model.coef, [plain.coef[0], np.nan], rtol=1e-9)
    with pytest.warns(lw.LeastwiseWarning, match="no prediction for 4 rows"):
        assert np.isnan(model.predict(flagged)).all()
    assert "singles out counts of 0" in model.warnings[-1]
    assert "7 rows with a response of 0" in " ".join(model.summary().split())


@pytest.mark.parametrize("far", [1e7, -1e7])
def test_a_zero_far_out_is_not_taken_for_separated(panel, far):
    data = panel().with_columns(pl.col("count") + 1)
    data = pl.concat([data, data.head(1).with_columns(z=far, count=0)], how="vertical_relaxed")
    model = lw.fit("count ~ x + z | firm", data, loss="poisson")
    assert model.n_obs == len(data)
    truth = lw.fit("count ~ x + z + C(firm)", data, loss="poisson")
    assert_allclose(model.coef, truth.coef[1:3], rtol=1e-7)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_effects_alone(panel, loss):
    data = panel()
    model = lw.fit("count ~ 1 | firm", data, loss=loss, cluster="worker")
    means = data.group_by("firm").agg(pl.col("count").mean()).sort("firm")["count"].to_numpy()
    effects = model.absorbed_effects()
    assert effects["level"].to_list() == [str(firm) for firm in range(14)]
    assert_allclose(effects["effect"], means if loss == "squared" else np.log(means), atol=1e-12)
    assert "14 levels" in model.summary()
