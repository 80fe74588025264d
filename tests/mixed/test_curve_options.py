"""A smooth's outer knots, its `by`, its monotone edf, and its test against random effects."""

import numpy as np
import polars as pl
import pytest
from mixed.dense import columns, cubic_splines, penalised_mode, quietly, rows, smoothest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.optimize import minimize

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def squares(x, y):
    return lambda coef: (np.sum((x @ coef - y) ** 2) / 2, (x @ coef - y) @ x, x.T @ x)


@pytest.mark.parametrize(
    ("setting", "knots"), [("k=5", [-1, 1, 3, 5, 7]), ("knots=[2, 3]", [-1, 2, 3, 7])]
)
def test_curves_of_different_ranges_merge_on_given_outer_knots(setting, knots):
    data = rows()
    x, penalty = cubic_splines(data["t"].to_numpy(), np.array(knots, float))
    coef, _, edf = smoothest(squares(x, data["y"].to_numpy()), penalty, len(data) - 2)
    formula, is_early = f"y ~ s(t, {setting}, Boundary.knots=[-1, 7])", pl.col("t") < 2.5
    model = lw.merge([lw.fit(formula, data.filter(one)) for one in (is_early, ~is_early)])
    assert_allclose(model.edf, edf, rtol=1e-4)
    assert_allclose(model.predict(data), x @ coef, atol=1e-4)


@pytest.mark.parametrize(
    ("curve", "plain"),
    [
        ("s(t, Boundary.knots=[7, 9])", "t"),
        ("s(two, Boundary.knots=[-1, 3])", "two"),
        ("s(two, period=1)", "1"),
    ],
)
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_rows_that_can_show_no_bend(curve, plain, loss):
    data = rows().with_columns(two=(pl.col("t") > 3) * 1.0)
    model, line = (quietly(f"count ~ {term}", data, loss=loss) for term in (curve, plain))
    assert_allclose(model.predict(data), line.predict(data), rtol=1e-6)
    assert_allclose(model.edf, len(line.terms))
    assert curve.partition(",")[0] in model.summary()


def test_by_a_quantity_is_refused_with_cures_that_work():
    data = rows().with_columns(dose=pl.col("c") / 2)
    with pytest.raises(lw.DataError, match=r"s\(x\):dose.*by=C\(dose\)"):
        lw.fit("y ~ s(t, by=dose)", data)
    ours, numbered = (quietly(f"y ~ s(t, k=5, by={by})", data) for by in ("C(dose)", "c"))
    assert_allclose(ours.predict(data), numbered.predict(data))


@pytest.mark.parametrize("bend", [0.0, 0.3])
def test_a_slope_that_is_held_constant_keeps_one_degree_of_freedom(bend):
    data = rows().with_columns(
        v=pl.col("y") - pl.col("z") * (pl.col("t") + bend * pl.col("t") ** 2)
    )
    model, line = lw.fit("v ~ s(t, k=6, monotone='increasing'):z", data), lw.fit("v ~ z", data)
    assert_allclose(model.predict(data), line.predict(data), atol=1e-7)
    assert_allclose([model.edf, model.sigma], [2, line.sigma], rtol=1e-6)


@pytest.mark.parametrize(("response", "loss"), [("y", "squared"), ("count", "poisson")])
def test_a_curve_against_the_same_with_random_effects(response, loss, tmp_path):
    data, knots = rows(), np.linspace(0, 6, 5)
    curve, penalty = cubic_splines(data["t"].to_numpy(), knots)
    y, levels = data[response].to_numpy(), np.eye(10)[data["a"]]

    def criterion(logs):
        """−2 log L by REML, but for a constant; with two weights, the second is of the levels."""
        x = np.hstack([columns(data, "z"), curve, levels][: 1 + len(logs)])
        costs = (np.exp(log) * own for log, own in zip(logs, (penalty, np.eye(10)), strict=False))

        def counts(coef):
            mean = np.exp(x @ coef)
            return mean.sum() - y @ x @ coef, (mean - y) @ x, x.T * mean @ x

        derivatives = squares(x, y) if loss == "squared" else counts
        _, value, hessian = penalised_mode(derivatives, block_diag(0, *costs))
        value = (len(y) - 3) * np.log(value) if loss == "squared" else value
        return value + np.linalg.slogdet(hessian)[1] - logs @ [3, 10][: len(logs)]

    without, with_levels = (minimize(criterion, np.zeros(count)).fun for count in (1, 2))
    formula = f"{response} ~ z + s(t, k=5, Boundary.knots=[0, 6])"
    quietly(formula, data, loss=loss).save(tmp_path / "curve.json")
    larger = quietly(f"{formula} + (1 | a)", data, loss=loss, reml=True)
    test = lw.compare([larger, lw.load(tmp_path / "curve.json")]).row(1, named=True)
    assert (test["df"], test["test"]) == (1, "REML ratio, boundary")
    assert_allclose(test["statistic"], without - with_levels, atol=1e-4)
    with pytest.raises(lw.UsageError, match="some by maximum likelihood"):
        lw.compare([larger, quietly(formula, data, loss=loss, reml=False)])


def test_original_scale_is_refused_before_the_fit():
    data = rows().with_columns(one=pl.lit("level"))  # which the fit would refuse
    with pytest.raises(lw.UsageError, match="original_scale"):
        lw.fit("log(w) ~ (1 | one)", data, original_scale=True)
