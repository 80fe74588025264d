"""Problems on which a solver could be slow or wrong, and claim otherwise."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import correct_digits, exact_least_squares
from scipy import optimize
from scipy.special import expit

import leastwise as lw
from leastwise import tuning
from leastwise.solvers.lasso import lockstep
from leastwise.solvers.sgd.epochs import visits


def levels(rows, count, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    names = [f"l{number % count:04}" for number in range(rows)]
    y = (random.random(rows) < expit(x)).astype(int)
    return pd.DataFrame({"x": x, "g": names, "y": y, "w": 1.0})


def is_separable(x, y):
    """Whether some direction moves no row against its class, and some row towards it."""
    signed = np.column_stack([np.ones(len(y)), x]) * (2 * y - 1)[:, None]
    best = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1))
    return -best.fun > 1e-7


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("loss", ["logistic", "probit", "cloglog"])
def test_separation_is_found_exactly_where_a_linear_programme_finds_it(loss):
    for seed in range(60):
        random = np.random.default_rng(seed)
        x = random.normal(size=(random.integers(8, 40), random.integers(1, 5)))
        x = x.round() if seed % 2 else x
        y = (random.random(len(x)) < expit(3 * x.sum(axis=1))).astype(int)
        if 0 < y.mean() < 1:
            model = lw.fit_arrays(x, y, loss=loss)
            is_found = any("separat" in text for text in model.warnings)
            assert (is_found, model.converged) == (is_separable(x, y), not is_found), seed


@pytest.mark.parametrize("solver", ["auto", "newton-cg"])
@pytest.mark.parametrize("level", ["l0007", "l0000"])
@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("weight", [1, 1e-9])
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_one_separated_level(solver, level, is_wide, weight, loss, monkeypatch):
    count = 30
    if is_wide:
        monkeypatch.setattr(tuning, "GRAM_COLUMNS", 20)
    frame = levels(6 * count, count)
    frame.loc[: count - 1, "y"], frame.loc[count : 2 * count - 1, "y"] = 0, 1
    frame.loc[frame.g == level, ["y", "w"]] = 0, weight
    with pytest.warns(lw.LeastwiseWarning, match="separat"):
        assert not lw.fit("y ~ x + g", frame, loss=loss, weights="w", solver=solver).converged


@pytest.mark.parametrize("loss", ["logistic", "cloglog", "poisson"])
@pytest.mark.parametrize(("level", "named"), [("l0003", "l0003"), ("l0000", "baseline")])
@pytest.mark.parametrize("rows", [600, 70_000])
def test_the_other_terms_keep_their_errors_beside_a_separated_level(loss, level, named, rows):
    frame = levels(rows, 10)
    frame.loc[frame.g == level, "y"] = 0
    with pytest.warns(lw.LeastwiseWarning, match=named):
        model = lw.fit("y ~ x + g", frame, loss=loss)
    rest = lw.fit("y ~ x + g", frame[frame.g != level], loss=loss)
    assert model.deviance == pytest.approx(rest.deviance, rel=1e-10)
    assert len(model.history.loss) <= len(rest.history.loss) + 3
    ours, theirs = (one.tidy().filter(term="x").row(0)[1:3] for one in (model, rest))
    assert_allclose(ours, theirs, rtol=1e-6)


def test_a_separated_level_too_rare_for_the_sample_takes_no_more_steps():
    frame = levels(200_000, 10)
    frame.loc[:5, ["g", "y"]] = "rare", 0
    with pytest.warns(lw.LeastwiseWarning, match="rare"):
        model = lw.fit("y ~ x + g", frame, loss="logistic")
    assert (
        len(model.history.loss)
        <= len(lw.fit("y ~ x + g", frame[6:], loss="logistic").history.loss) + 3
    )


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize(
    ("raw", "tame"),
    [("t * g", "u * g"), ("year + I(year**2) + I(year**3) + I(year**4)", "poly(u, 4)")],
)
def test_columns_far_from_zero(raw, tame, solver, loss):
    frame = levels(2000, 3).assign(u=np.random.default_rng(1).integers(0, 30, 2000))
    frame = frame.assign(t=1.7e9 + 60.0 * frame.u, year=1990.0 + frame.u)
    model = lw.fit(f"y ~ x + {raw}", frame, loss=loss, solver=solver)
    expected = lw.fit(f"y ~ x + {tame}", frame, loss=loss)
    assert model.converged
    assert model.deviance == pytest.approx(expected.deviance, rel=1e-8)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("cell", [9999999999, -9999999999])
def test_the_lasso_is_not_misled_by_one_huge_cell(cell):
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 4))
    y = (random.random(500) < expit(x @ [1.5, -1, 0.5, 0])).astype(int)
    x[3, 0] = cell
    model = lw.fit_arrays(x, y, loss="logistic", alpha=0.01, l1_ratio=1, standardize=False)

    def objective(b):
        return np.logaddexp(0, (1 - 2 * y) * (b[0] + x @ b[1:])).mean() + 0.01 * abs(b[1:]).sum()

    # Either the row is on the right side whatever the size of its weight, or that weight is 0.
    rivals = []
    for columns in ([1, 1, 1, 1], [0, 1, 1, 1]):
        rest = np.delete(x * columns, 3, axis=0), np.delete(y, 3)
        options = {"alpha": 0.01 * 500 / 499, "l1_ratio": 1, "standardize": False}
        rivals.append(objective(lw.fit_arrays(*rest, loss="logistic", **options).coef))
    assert model.converged
    assert objective(model.coef) <= min(rivals) + 1e-7


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("correlation", [0, 0.9, 0.999])
@pytest.mark.parametrize("rows", [500, 20_000])
def test_sgd_has_converged_only_within_a_standard_error(correlation, rows):
    random = np.random.default_rng(0)
    common, own = random.normal(size=(rows, 1)), random.normal(size=(rows, 6))
    x = correlation**0.5 * common + (1 - correlation) ** 0.5 * own
    y = x @ [3, -3, 1, 0, 2, -2] + random.normal(size=rows)
    model, peer = lw.fit_arrays(x, y, solver="sgd"), sm.OLS(y, sm.add_constant(x)).fit()
    assert model.converged or correlation
    assert not model.converged or (abs(model.coef - peer.params) <= peer.bse).all()


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("solver", ["cg", "lbfgs", "newton"])
@pytest.mark.parametrize("decades", [6, 12, 18, 24])
def test_digits_are_earned_under_extreme_weights(solver, decades):
    for seed in range(4):
        random = np.random.default_rng(seed)
        x = random.normal(size=(60, 5))
        y, weights = x.sum(axis=1) + random.normal(size=60), np.ones(60)
        weights[: seed + 1] = 10.0**decades
        model = lw.fit_arrays(x, y, weights=weights, solver=solver)
        if model.digits and np.isfinite(model.coef).all():
            truth = exact_least_squares(x, y, weights)[0]
            assert model.digits <= correct_digits(model.coef, truth, x) + 0.3


@pytest.mark.parametrize(
    "options", [{"solver": "cg"}, {"solver": "gd"}, {"loss": "logistic"}, {"loss": "quantile(0.5)"}]
)
def test_every_solver_warns_when_a_row_breaks_a_relation(options):
    frame = levels(100, 2).assign(double=lambda rows: 2 * rows.x)
    with pytest.warns(lw.LeastwiseWarning, match="double"):
        model = lw.fit("y ~ x + double", frame, **options)
    model.predict(frame)
    with pytest.warns(lw.LeastwiseWarning, match="relation|dropped"):
        model.predict(frame.assign(double=0.0))


@pytest.mark.usefixtures("unrendered")
def test_a_weighted_array_model_asks_for_its_weights(tmp_path):
    random = np.random.default_rng(0)
    x, y, w = random.normal(size=(80, 2)), random.normal(size=80), random.uniform(1, 3, 80)
    model = lw.fit_arrays(x[:40], y[:40], weights=w[:40])
    with pytest.raises(lw.UsageError, match="weights"):
        model.update(x[40:], y[40:])
    model = model.update(x[40:], y[40:], w[40:])
    assert_allclose(model.coef, sm.WLS(y, sm.add_constant(x), w).fit().params)
    model.report(tmp_path / "page.html", x, y, w)
    assert "Residuals" in (tmp_path / "page.html").read_text("utf-8")


def test_a_short_last_batch_is_coded_like_the_others():
    frame = levels(20_010, 40)
    whole = lw.fit("y ~ x + g", frame, loss="logistic")
    cut = lw.fit("y ~ x + g", frame, loss="logistic", batch_rows=20_000)
    assert_allclose(cut.coef, whole.coef, atol=1e-10)


@pytest.mark.long
@pytest.mark.parametrize("columns", [4, 24])  # shuffled row by row, and in runs
def test_sgd_reaches_the_optimum_of_many_rows_sorted_by_their_label(columns):
    random = np.random.default_rng(0)
    x = random.normal(size=(400_001, columns))
    y = x @ random.normal(0, 0.4, columns) + random.logistic(size=len(x)) > 0
    x, y = x[np.argsort(y, kind="stable")], np.sort(y)
    best, found = (lw.fit_arrays(x, y, solver=solver) for solver in ("newton", "sgd"))
    assert (np.abs(found.coef - best.coef) < best.std_error).all()


@pytest.mark.parametrize(("rows", "in_runs"), [(1001, True), (300_007, True), (300_007, False)])
def test_an_epoch_visits_every_row_once(rows, in_runs):
    order = visits(rows, "shuffle", np.random.default_rng(0), in_runs)
    assert np.array_equal(np.sort(order), np.arange(rows))


@pytest.mark.long
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_path_in_lockstep_is_the_path_one_penalty_at_a_time(loss, monkeypatch):
    random = np.random.default_rng(0)
    frame = levels(70_000, 3).assign(u=random.normal(size=70_000), v=random.normal(size=70_000))
    options = {"method": "lasso", "loss": loss, "metric": "deviance", "folds": 2}
    together = lw.select("y ~ x + g + u + v", frame, **options).path
    monkeypatch.setattr(lockstep, "_MOST_PARAMETERS", 0)
    apart = lw.select("y ~ x + g + u + v", frame, **options).path
    assert together["size"].to_list() == apart["size"].to_list()
    assert_allclose(together["score"], apart["score"], rtol=1e-9)
