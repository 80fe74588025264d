"""The losses of several scores through the product, against likelihoods written out by term."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from clusters import local_client
from losses.cases import table
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, log_softmax
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import leastwise as lw
from leastwise import tuning
from leastwise.estimators import Classifier
from leastwise.losses import LOSSES
from leastwise.losses.hessians import RowHessians
from leastwise.losses.likelihood import Likelihood
from leastwise.losses.scores import Columns, Score

FRAME = table().assign(grade=lambda frame: np.digitize(frame.number, [-0.5, 0.3, 1.2]))
ROWS = np.arange(len(FRAME))
FRAME = FRAME.assign(piled=FRAME.number.clip(0), life=np.exp(FRAME.number.clip(-3, 3)))
FRAME["died"] = ROWS % 7 > 1
FRAME["few"] = (1 + FRAME.large // 40 + FRAME["count"]) * (ROWS % 5 > 1)
FRAME["many"] = (3 * FRAME.spread + 1) * (ROWS % 5 > 1)
COLUMNS = {"Intercept": 1.0, "x": FRAME.x.to_numpy(), "z": FRAME.z.to_numpy()}
COLUMNS |= {f"g[T.{level}]": FRAME.g.to_numpy() == level for level in "bc"}


class Normal(Likelihood):
    """Not convex in its two scores, of which the first is in the units of y."""

    name = "normal"

    def named_scores(self, classes=()):
        return Score(in_units_of_y=True), Score("log(scale)", Columns.NONE)

    def starting_scores(self, sample, shares):
        return np.array([shares[0], np.log(sample.y.std())])

    def value_and_derivative(self, y, scores):
        z = (y - scores[:, 0]) / (scale := np.exp(scores[:, 1]))
        return z**2 / 2 + scores[:, 1] + np.log(2 * np.pi) / 2, np.c_[-z / scale, 1 - z**2]

    def hessian(self, y, scores):
        z = (y - scores[:, 0]) / (scale := np.exp(scores[:, 1]))
        return RowHessians(np.c_[scale**-2, 2 * z**2], {(0, 1): 2 * z / scale})


class UnevenNormal(Normal):
    name = "uneven_normal"

    def named_scores(self, classes=()):
        return Score(in_units_of_y=True), Score("scale", Columns.AFTER_BAR)


@pytest.fixture(autouse=True)
def with_normal_losses(monkeypatch):
    for kind in (Normal, UnevenNormal):
        monkeypatch.setitem(LOSSES, kind.name, f"{__name__}:{kind.__name__}")


def score(terms, prefix=""):
    parts = (terms.get(prefix + name, 0.0) * column for name, column in COLUMNS.items())
    return sum(parts)


def multinomial(terms, offset):
    scores = [0.0 * ROWS, *(score(terms, f"{k}|") + offset for k in (1, 2, 3))]
    return -log_softmax(scores, axis=0)[FRAME.grade, ROWS]


def cumulative(distribution):
    def losses(terms, offset):
        cuts = np.array([-np.inf, terms["0|1"], terms["1|2"], terms["2|3"], np.inf])
        below = distribution(cuts[:, None] - score(terms) - offset)
        return -np.log(np.diff(below, axis=0)[FRAME.grade, ROWS])

    return losses


def normal(terms, offset):
    scale = np.exp(terms.get("log(scale)", 0.0) + score(terms, "scale|"))
    return -stats.norm.logpdf(FRAME.number, score(terms) + offset, scale)


def tobit(terms, offset):
    law = stats.norm(score(terms) + offset, np.exp(terms["log(scale)"]))
    return -np.where(FRAME.number > 0, law.logpdf(FRAME.number), law.logcdf(0))


def lifetimes(distribution):
    """From a function of σ and exp(s) that gives the distribution of the time."""

    def losses(terms, offset):
        law = distribution(np.exp(terms["log(scale)"]), np.exp(score(terms) + offset))
        return -np.where(FRAME.died, law.logpdf(FRAME.life), law.logsf(FRAME.life))

    return losses


def two_part(response, is_hurdle):
    def losses(terms, offset):
        y, mean = FRAME[response].to_numpy(), np.exp(score(terms) + offset)
        law, chance = stats.poisson(mean), expit(score(terms, "zero|"))
        if "log(theta)" in terms:
            theta = np.exp(terms["log(theta)"])
            law = stats.nbinom(theta, theta / (theta + mean))
        if is_hurdle:
            return -np.log(np.where(y > 0, chance * law.pmf(y) / law.sf(0), 1 - chance))
        return -np.log(chance * (y == 0) + (1 - chance) * law.pmf(y))

    return losses


@dataclass(frozen=True)
class Case:
    loss: str
    response: str
    losses: object  # of each row, from a dict of terms and an offset

    def __str__(self):
        return self.loss

    def fit(self, data=FRAME, terms="x + z + g", **options):
        return lw.fit(f"{self.response} ~ {terms}", data, loss=self.loss, **options)

    def of_estimates(self, model, offset=0.0):
        return lambda coef: self.losses(dict(zip(model.terms, coef, strict=True)), offset)


ORDINAL = Case("ordinal", "grade", cumulative(expit))
NAMED = [
    ORDINAL,
    Case("ordinal_probit", "grade", cumulative(stats.norm.cdf)),
    Case("normal", "number", normal),
    Case("uneven_normal", "number", normal),
    Case("tobit", "censored(piled, low=0)", tobit),
    Case("weibull", "Surv(life, died)", lifetimes(lambda sd, m: stats.weibull_min(1 / sd, 0, m))),
    Case("lognormal", "Surv(life, died)", lifetimes(lambda sd, m: stats.lognorm(sd, 0, m))),
    Case("zero_inflated_poisson", "few", two_part("few", False)),
    Case("zero_inflated_negative_binomial", "many", two_part("many", False)),
    Case("hurdle_poisson", "few", two_part("few", True)),
    Case("hurdle_negative_binomial", "many", two_part("many", True)),
]
every_loss = pytest.mark.parametrize(
    "case", [Case("multinomial", "grade", multinomial), *NAMED], ids=str
)
every_named_loss = pytest.mark.parametrize("case", NAMED, ids=str)


def assert_maximum_likelihood(case, model, weights=1.0, offset=0.0):
    losses = case.of_estimates(model, offset)

    def total(coef):
        return np.sum(weights * losses(coef))

    covariance = np.linalg.inv(approx_hess(model.coef, total))
    assert model.converged
    assert_allclose(covariance @ approx_fprime(model.coef, total, centered=True), 0, atol=1e-6)
    assert_allclose(model.std_error, np.sqrt(covariance.diagonal()), rtol=1e-4)
    assert model.aic == pytest.approx(2 * total(model.coef) + 2 * len(model.terms))


@every_loss
def test_estimates_errors_and_aic_with_frequencies_and_an_offset(case):
    model = case.fit(terms="x + z + g + offset(shift)", frequency="n")
    assert_maximum_likelihood(case, model, FRAME.n.to_numpy(), FRAME["shift"].to_numpy())
    table = model.tidy()
    assert_allclose(table["p_value"], 2 * stats.norm.sf(np.abs(table["statistic"])), rtol=1e-9)


@every_loss
@pytest.mark.parametrize("options", [{"cov": "hc1"}, {"cluster": "site"}], ids=str)
def test_sandwiches(case, options):
    model, bread = case.fit(**options), np.asarray(case.fit().covariance)
    slopes = approx_fprime(model.coef, case.of_estimates(model), centered=True)
    n, k = slopes.shape
    factor = n / (n - k)
    if "cluster" in options:
        slopes, factor = np.eye(40)[FRAME.site].T @ slopes, 40 / 39 * (n - 1) / (n - k)
    expected = factor * bread @ slopes.T @ slopes @ bread
    assert_allclose(model.std_error, np.sqrt(expected.diagonal()), rtol=1e-6)


@every_named_loss
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_penalty_is_on_the_slopes_alone(case, l1_ratio):
    model = case.fit(alpha=0.05, l1_ratio=l1_ratio, standardize=False)
    losses, coef = case.of_estimates(model), model.coef
    is_slope = np.array([term.split("|")[-1] in [*COLUMNS][1:] for term in model.terms])
    gradient = approx_fprime(coef, lambda one: losses(one).mean(), centered=True)
    gradient += 0.05 * is_slope * (l1_ratio * np.sign(coef) + (1 - l1_ratio) * coef)
    assert (np.abs(gradient) <= 1e-7 + 0.05 * l1_ratio * (coef == 0)).all()


@pytest.mark.long
@every_named_loss
def test_a_lasso_path_and_its_held_out_loss(case):
    formula, options = f"{case.response} ~ x + z + g", {"loss": case.loss, "fold_column": "fold"}
    model = lw.select(formula, FRAME, method="lasso", alphas=[1, 0.02], **options)
    assert_allclose(model.coef, case.fit(alpha=0.02, l1_ratio=1).coef, atol=1e-5)
    losses = np.zeros(len(FRAME))
    for fold in range(3):
        refit = case.fit(FRAME[FRAME.fold != fold])
        losses += case.of_estimates(refit)(refit.coef) * (FRAME.fold == fold)
    assert lw.cross_validate(formula, FRAME, **options).scores[0] == pytest.approx(losses.mean())


@pytest.mark.long
@every_named_loss
def test_other_solvers_on_a_file_beyond_memory(case, tmp_path, monkeypatch):
    whole = case.fit()
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(tuning, "SAMPLE_ROWS", 150)
    for solver in "newton", "newton-cg", "lbfgs":
        model = case.fit(tmp_path / "rows.csv", solver=solver, batch_rows=140)
        found, expected = ([one.coef, one.std_error] for one in (model, whole))
        assert_allclose(found, expected, atol=1e-6, err_msg=solver)


@pytest.fixture(scope="module")
def client():
    with local_client(workers=2, threads=1) as one:
        yield one


@pytest.mark.long
@every_loss
def test_dask_where_parts_lack_classes(case, client, tmp_path):
    rows = FRAME.sort_values("number")
    for part, (start, stop) in enumerate([(0, 100), (100, 300), (300, 400)]):
        rows[start:stop].to_csv(tmp_path / f"{part}.csv", index=False)
    files, whole = str(tmp_path / "*.csv"), case.fit(cluster="site")
    model = case.fit(files, client=client, cluster="site")
    assert_allclose([model.coef, model.std_error], [whole.coef, whole.std_error], atol=1e-7)
    effects = model.effects(files, client=client), whole.effects(FRAME)
    assert_allclose(*(one["std_error"] for one in effects), atol=1e-7)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_the_interval_of_a_mean_in_any_units(unit):
    data = FRAME.assign(number=unit * FRAME.number)
    found = NAMED[2].fit(data, "g").predict_interval({"g": ["b"]}, "confidence").row(0)
    own, errors = (
        data.number[data.g == "b"],
        data.number - data.groupby("g").number.transform("mean"),
    )
    margin = stats.norm.ppf(0.975) * np.sqrt(np.mean(errors**2) / len(own))
    assert_allclose(found, own.mean() + margin * np.array([0, -1, 1]), rtol=1e-8)


@every_loss
def test_saved_models_answer_as_before(case, tmp_path):
    model = case.fit()
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.to_dict() == model.to_dict()
    assert (loaded.predict(FRAME) == model.predict(FRAME)).all()
    assert loaded.anova().equals(model.anova())
    assert all(term in lw.table([loaded, case.fit(terms="x")]) for term in model.terms)


def test_terms_and_their_tests():
    model = ORDINAL.fit(terms="x + g")
    assert model.terms == ["x", "g[T.b]", "g[T.c]", "0|1", "1|2", "2|3"]
    assert model.anova()["df"].to_list() == [1, 2]
    assert model.test("1|2 = 0").p_value == pytest.approx(model.tidy()["p_value"][4])
    assert "favour the higher classes" in model.summary()
    assert NAMED[2].fit(terms="0 + x").terms == ["x", "log(scale)"]


def test_a_score_in_the_units_of_a_large_response():
    large = FRAME.assign(number=1e9 * FRAME.number)
    model, plain = NAMED[2].fit(large), lw.fit("number ~ x + z + g", large)
    assert model.digits > 10
    assert_allclose(model.coef[:-1], plain.coef, rtol=1e-10)
    assert_allclose(model.std_error[:-1], plain.std_error * np.sqrt(395 / 400), rtol=1e-7)


def test_newton_from_a_start_where_the_hessian_is_not_definite(monkeypatch):
    monkeypatch.setattr(Normal, "starting_scores", lambda *_: np.array([30.0, -1.0]))
    assert_maximum_likelihood(NAMED[2], NAMED[2].fit())


def test_each_score_has_its_own_columns_and_its_own_rank():
    data = FRAME.assign(again=FRAME.x, twice=2 * FRAME.z)
    with pytest.warns(lw.LeastwiseWarning, match=r"dropped 'scale\|twice'"):
        model = NAMED[3].fit(data, "x + z | z + again + twice")
    assert model.terms[3:] == ["scale|Intercept", "scale|z", "scale|again", "scale|twice"]
    assert np.isnan(model.coef).tolist() == [False] * 6 + [True]
    both = NAMED[3].fit(terms="x + z")
    assert_allclose(model.coef[[0, 1, 2, 3, 5, 4]], both.coef)
    assert_allclose(model.std_error[[0, 1, 2, 3, 5, 4]], both.std_error)
    assert model.aic == pytest.approx(both.aic)


def test_cut_points_keep_the_digits_of_slopes_beside_a_timestamp():
    plain = ORDINAL.fit(FRAME.assign(x=FRAME.x.round()), "x + z")
    model = ORDINAL.fit(FRAME.assign(x=FRAME.x.round() + 1e12), "x + z")
    assert_allclose(model.coef[:2], plain.coef[:2], rtol=1e-9)
    assert_allclose(model.std_error[:2], plain.std_error[:2], rtol=1e-7)
    assert_allclose(model.coef[2:], plain.coef[2:] + 1e12 * plain.coef[0], rtol=1e-9)


@pytest.mark.parametrize("case", NAMED[:2], ids=str)
def test_a_level_of_only_the_highest_class_is_separated(case):
    data = FRAME.assign(top=(FRAME.grade == 3) & (ROWS < 60))
    with pytest.warns(lw.LeastwiseWarning, match="quasi-complete separation.*'top"):
        model = case.fit(data, "x + top")
    others = case.fit(data[~data.top], "x")
    is_known = np.isfinite(model.std_error)
    assert_allclose(model.coef[is_known], others.coef, atol=1e-6)
    assert_allclose(model.std_error[is_known], others.std_error, rtol=1e-5)
    with pytest.warns(lw.LeastwiseWarning, match="^complete separation.*'number'"):
        case.fit(terms="z + number")
    assert case.fit(FRAME.assign(mid=(FRAME.grade == 2) & (ROWS < 60)), "x + mid").converged


@pytest.mark.filterwarnings("ignore:extrapolation")
@pytest.mark.parametrize("lacking", [0, 2, 3])
def test_a_fold_whose_training_rows_lack_a_class(lacking):
    data = FRAME[(FRAME.grade != lacking) | (FRAME.fold == 0)]
    options = {"loss": "ordinal", "fold_column": "fold", "metric": "error"}
    with pytest.warns(lw.LeastwiseWarning, match="in one fold only"):
        found = lw.cross_validate("grade ~ x", data, **options)
    wrong = 0
    for fold in range(3):
        held = data[data.fold == fold]
        wrong += (ORDINAL.fit(data[data.fold != fold], "x").predict(held) != held.grade).sum()
    assert found.scores[0] == pytest.approx(wrong / len(data))
    assert np.isfinite(found.losses[0])


@pytest.mark.parametrize("case", NAMED[:2], ids=str)
def test_the_exported_class_is_the_likeliest(case):
    model = case.fit(terms="x + g + offset(shift)")
    rows = pl.DataFrame({"x": np.r_[np.linspace(-3, 3, 999), np.nan], "g": "b", "shift": 0.4})
    exported = rows.select(model.to_polars()).to_series().to_list()
    assert exported == [*model.predict_proba(rows[:-1]).argmax(axis=1), None]
    assert len(set(exported)) > 3


def test_the_ordinal_estimator():
    x = FRAME[["x", "z"]].to_numpy()
    estimator = Classifier(loss="ordinal").fit(x, FRAME.grade)
    above = estimator.predict_proba(x)[:, :0:-1].cumsum(axis=1)[:, ::-1]
    assert_allclose(above, expit(x @ estimator.coef_.T + estimator.intercept_))
    assert (estimator.decision_function(x).argmax(axis=1) == estimator.predict(x)).all()


def test_refusals():
    with pytest.raises(lw.UsageError, match="cut-points are the intercepts"):
        ORDINAL.fit(terms="0 + x")
    with pytest.raises(lw.UsageError, match="does not serve the loss 'ordinal'"):
        ORDINAL.fit(solver="sgd")
