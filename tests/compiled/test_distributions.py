import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from leastwise.inference.distributions import chi2_tail, critical_value, f_tail, t_tails

DFS = np.array([0.7, 1, 2, 5, 39, 40, 41.5, 1e3, 1e6, 1e12, math.inf])


@pytest.fixture
def special():
    return pytest.importorskip("scipy.special")


def test_t_tails_are_scipys(special):
    t = np.r_[1e-3, 0.01, np.linspace(0.1, 6, 60), 12, 30][:, None]
    assert_allclose(t_tails(-t, DFS), 2 * special.stdtr(DFS, -t), rtol=3e-13)


@pytest.mark.parametrize("df", [1, 2, 3, 8, 45, 3_000])
def test_f_and_chi2_tails_are_scipys(special, df):
    statistic = np.geomspace(1e-3, 1 + 100 / math.sqrt(df), 50)
    for residual_df in DFS[:-3]:
        wanted = special.fdtrc(df, residual_df, statistic)
        assert_allclose(f_tail(statistic, df, residual_df), wanted, rtol=1e-13 * max(df, 20))
    wanted = special.chdtrc(df, df * statistic)
    assert_allclose(chi2_tail(df * statistic, df), wanted, rtol=1e-13 * max(df, 20))


def test_tails_that_have_a_formula():
    t = np.geomspace(1e-9, 1e100, 40)
    assert_allclose(t_tails(t, 1), 2 / np.pi * np.arctan(1 / t), rtol=1e-13)
    assert_allclose(chi2_tail(t[:4], 2), np.exp(-t[:4] / 2), rtol=1e-13)
    assert_array_equal(t_tails([0, np.inf, 1e200, np.nan], 5), [1, 0, 0, np.nan])
    assert_array_equal(t_tails(1.0, [0, -1, np.nan]), np.nan)
    assert t_tails([], 5).shape == (0,)


@pytest.mark.parametrize("level", [0.01, 0.5, 0.95, 0.999, 1 - 1e-12])
def test_critical_values_are_scipys(special, level):
    from scipy import stats

    tail = (1 - level) / 2
    t = -special.stdtrit(DFS, tail)
    # Older versions of SciPy stop at 11 digits, and one step of Newton's method gives the rest.
    t += (special.stdtr(DFS, -t) - tail) / stats.t.pdf(t, DFS)
    assert_allclose(critical_value(DFS, level), t, rtol=1e-12)
    assert np.isnan(critical_value(0, level))
