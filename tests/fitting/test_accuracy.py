import json
import warnings

import numpy as np
import pytest
from oracles import SHARED, correct_digits, exact_least_squares, needs_shared
from scipy import sparse

import leastwise as lw


def conditioned(rows, columns, condition, seed):
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    x = rng.normal(size=(rows, columns)) * np.geomspace(1, 1 / condition, columns) @ turn
    x = (x + rng.normal(size=columns)) * 10.0 ** rng.integers(-6, 7, columns)
    return x, x / x.std(axis=0) @ rng.normal(size=columns) + 0.1 * rng.normal(size=rows)


def assert_accurate(x, y, weights=None, given=None, **options):
    model = lw.fit_arrays(x if given is None else given, y, weights=weights, **options)
    coef, errors = exact_least_squares(x, y, weights)
    assert 10 <= model.digits <= correct_digits(model.coef, coef, x)
    np.testing.assert_allclose(model.std_error, errors, rtol=1e-10)


@pytest.mark.parametrize("rows", [40, 12_000])
@pytest.mark.parametrize("condition", [1, 1e1, 1e2, 1e3, 1e5, 1e7, 1e9])
def test_ten_digits_and_no_boast_however_ill_conditioned(rows, condition):
    assert_accurate(*conditioned(rows, 6, condition, seed=rows))


@pytest.mark.parametrize("condition", [10, 1e6])
def test_with_weights_of_very_different_sizes(condition):
    weights = np.random.default_rng(0).lognormal(0, 4, 6000)
    assert_accurate(*conditioned(6000, 5, condition, seed=1), weights, batch_rows=700)


def test_sparse_columns_get_the_same_precision():
    x, y = conditioned(6000, 4, 1e6, seed=2)
    x[::3] = 0
    assert_accurate(x, y, np.linspace(1, 2, 6000), given=sparse.csr_array(x))


def test_more_columns_than_one_block_of_the_factorisation():
    assert_accurate(*conditioned(300, 40, 1e8, seed=3))


def test_a_large_mean_costs_nothing():
    rng = np.random.default_rng(4)
    x = 1.7e12 + rng.uniform(0, 1000, (20_000, 1))
    assert_accurate(x, 1e9 + 3 * (x[:, 0] - 1.7e12) + rng.normal(size=20_000))


def test_a_nearly_perfect_fit_keeps_its_residuals():
    rng = np.random.default_rng(5)
    x = rng.normal(size=(20_000, 3))
    assert_accurate(x, x @ [1, 2, 3] + 1e-5 * rng.normal(size=20_000))


def test_an_exact_fit_has_no_error():
    x = np.arange(21.0)
    model = lw.fit("y ~ poly(x, 5, raw=True)", {"x": x, "y": np.polyval(np.ones(6), x)})
    assert model.coef.tolist() == [1] * 6
    assert model.std_error.tolist() == [0] * 6
    json.dumps(model.to_dict(), allow_nan=False)


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_values_whose_squares_leave_float64_are_refused(size):
    with pytest.raises(lw.DataError, match=r"'x' are too (large|small)"):
        lw.fit("y ~ x", {"x": np.array([1, 2, 4, 3]) * size, "y": [1, 2, 3, 5]})


def test_too_few_digits_are_owned_up_to():
    x, y = conditioned(60, 4, 1e12, seed=6)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = lw.fit_arrays(x, y)
    assert model.digits <= correct_digits(model.coef, exact_least_squares(x, y)[0], x)
    assert "digits" in model.warnings[0]


@needs_shared
@pytest.mark.parametrize("batch_rows", [None, 3])
def test_filip_by_powers_written_out(batch_rows):
    certified = json.loads((SHARED / "nist/certified.json").read_text())["filip"]
    formula = "y ~ " + " + ".join(f"I(x^{power})" for power in range(1, 11))
    model = lw.fit(formula, SHARED / "nist/filip.csv", batch_rows=batch_rows)
    np.testing.assert_allclose(model.coef, np.array(certified["coef"], float), rtol=1e-13)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("unevenness", [1, 10, 30])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_digits_are_a_floor_under_weights_of_any_range(unevenness, layout):
    """Slopes that are small beside the residuals feel the last bit of each weight."""
    rng = np.random.default_rng(unevenness)
    for nearness in np.repeat([0, 1 - 1e-3, 1 - 1e-8], 5):
        x, y = rng.normal(size=(12, 1)), rng.normal(size=12)
        weights = rng.lognormal(0, unevenness, 12)
        y -= nearness * x[:, 0] * lw.fit_arrays(x, y, weights=weights).coef[1]
        model = lw.fit_arrays(layout(x), y, weights=weights)
        assert model.digits <= correct_digits(model.coef, exact_least_squares(x, y, weights)[0], x)
