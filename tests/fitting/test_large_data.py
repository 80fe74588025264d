"""Data of more rows than one block or one sample holds."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import leastwise as lw
from leastwise.solvers.sgd import shuffling
from leastwise.solvers.sgd.epochs import visits


def made(rows, columns):
    rng = np.random.default_rng(columns)
    z = rng.normal(size=(rows, columns))
    x = (z + rng.uniform(-3, 3, columns)) * np.geomspace(0.1, 100, columns)
    return x, z @ rng.normal(0, 0.3, columns) + rng.logistic(size=rows), rng.uniform(1, 3, rows)


@pytest.mark.parametrize("columns", [3, 21, 210])
def test_least_squares_with_a_late_gap_and_a_weight_of_zero(columns):
    x, y, weights = made(3_000, columns)
    x[2_500, 1], weights[700], x[700, 0] = np.nan, 0, 1e9
    model = lw.fit_arrays(x, y, weights=weights, batch_rows=1_000)
    x, y, weights = (np.delete(each, [700, 2_500], axis=0) for each in (x, y, weights))
    expected = sm.WLS(y, sm.add_constant(x), weights).fit()
    assert (model.n_obs, model.n_dropped) == (2_998, 1)
    np.testing.assert_allclose(model.coef, expected.params, rtol=1e-8)
    np.testing.assert_allclose(model.std_error, expected.bse, rtol=1e-9)
    extent = model._fit.census.extent
    np.testing.assert_array_equal([extent.low, extent.high], [x.min(axis=0), x.max(axis=0)])


def test_logistic_regression_with_a_gap():
    x, score, weights = made(70_000, 11)
    x[50_000, 3] = np.nan
    model = lw.fit_arrays(x, score > 0, weights=weights, cov="classical")
    x, y, weights = (np.delete(each, 50_000, axis=0) for each in (x, 1.0 * (score > 0), weights))
    expected = sm.GLM(y, sm.add_constant(x), sm.families.Binomial(), var_weights=weights).fit()
    np.testing.assert_allclose(model.coef, expected.params, rtol=1e-8)
    np.testing.assert_allclose(model.std_error, expected.bse, rtol=1e-6)
    assert model.log_likelihood == pytest.approx(expected.llf, rel=1e-10)
    spreads = np.sqrt(np.cov(x.T, aweights=weights, bias=True).diagonal())
    np.testing.assert_allclose(model.tidy()["standardized"][1:], model.coef[1:] * spreads, 1e-4)


@pytest.mark.parametrize("formula", ["y ~ a + b + g + h", "y ~ g", "y ~ a * g + h"])
def test_categories(formula):
    x, y, weights = made(20_000, 2)
    codes = np.random.default_rng(0).integers(0, 30, (2, 20_000)).astype(str)
    frame = pl.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1], "w": weights}).with_columns(
        g="g" + pl.Series(codes[0]), h="h" + pl.Series(codes[1])
    )
    model = lw.fit(formula, frame, weights="w")
    expected = smf.wls(formula, frame.to_pandas(), weights=weights).fit()
    np.testing.assert_allclose(model.coef, expected.params[model.terms], rtol=1e-8, atol=1e-11)
    np.testing.assert_allclose(model.std_error, expected.bse[model.terms], rtol=1e-9)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_sgd_on_slices_of_a_sorted_array(layout, monkeypatch):
    monkeypatch.setattr(shuffling, "POOL_CELLS", 2**10)
    x, y, _ = made(70_000, 11)
    x, y = layout(x[np.argsort(y)]), np.sort(y)
    model = lw.fit_arrays(x, y, solver=lw.SGD(epochs=3), batch_rows=20_000)
    least = np.mean(sm.OLS(y, sm.add_constant(x)).fit().resid ** 2)
    assert model.score(x, y)["mse"] < 1.001 * least


def test_a_long_shuffle_visits_each_row_once_in_no_order():
    order = visits(2**18, "shuffle", np.random.default_rng(0))
    np.testing.assert_array_equal(np.sort(order), np.arange(2**18))
    assert abs(np.corrcoef(order, np.arange(2**18))[0, 1]) < 0.01


def test_cross_validation_by_a_column_with_gaps():
    x, y, _ = made(5_000, 3)
    folds = np.random.default_rng(0).integers(0, 6, 5_000)
    x[folds == 4, 0] = np.nan  # a fold with no usable rows; and 5 stands for a gap
    frame = pl.DataFrame(x).with_columns(y=y, fold=pl.Series(folds).replace(5, None))
    z, errors = np.c_[np.ones(5_000), x], []
    for fold in range(4):
        train, test = (folds < 4) & (folds != fold), folds == fold
        coef = np.linalg.lstsq(z[train], y[train])[0]
        errors += list(y[test] - z[test] @ coef)
    result = lw.cross_validate("y ~ .", frame, fold_column="fold")
    assert result.scores[0] == pytest.approx(np.mean(np.square(errors)), rel=1e-10)
    assert "4 folds" in result.method
