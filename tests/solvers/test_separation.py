"""Separation is reported exactly where a linear programme finds it, whatever the loss's tails."""

import numpy as np
import pytest
from scipy.optimize import linprog

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@pytest.mark.parametrize("loss", ["probit", "cloglog", "logistic"])
def test_small_samples_with_a_rare_level(loss):
    rng, found = np.random.default_rng(0), []
    for _ in range(50):
        x = np.column_stack([rng.standard_t(3, 50), rng.integers(0, 3, 50), np.arange(50) < 3])
        y = 3 * x[:, 0] + x[:, 1] - 1 > rng.logistic(size=50)
        margins = np.column_stack([np.ones(50), x]) * (2 * y - 1)[:, None]
        gain = -linprog(-margins.sum(axis=0), -margins, np.zeros(50), bounds=(-1, 1)).fun
        model = lw.fit_arrays(x, y, loss=loss)
        found.append(any("separation" in warning for warning in model.warnings))
        assert found[-1] == (gain > 1e-7)
    assert 5 < sum(found) < 45


@pytest.mark.parametrize("loss", ["probit", "cloglog", "logistic"])
def test_a_level_whose_rows_another_term_already_fits_leaves_the_other_errors(loss):
    rng = np.random.default_rng(1)
    x = np.r_[40, 45, rng.normal(size=80)]
    y, is_rare = x > rng.logistic(size=82), np.arange(82) < 2
    model = lw.fit_arrays(np.column_stack([x, is_rare]), y, loss=loss)
    without = lw.fit_arrays(x[2:, None], y[2:], loss=loss)
    assert "separation" in model.warnings[0]
    np.testing.assert_allclose(model.std_error, [*without.std_error, np.nan], rtol=1e-5)
