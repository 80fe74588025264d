import numpy as np
import pytest
from compiled.layouts import LAYOUTS, SHAPES
from numpy.testing import assert_allclose

from leastwise.compiled import calls
from leastwise.compiled.arguments import Rows


@pytest.mark.parametrize("layout", ["by row", "by column", "single by row"])
@pytest.mark.parametrize("shape", SHAPES)
def test_sums_by_code(rng, shape, layout):
    x, origin = LAYOUTS[layout](rng.standard_normal(shape)), rng.standard_normal(shape[1])
    codes, weights = rng.integers(0, 5, len(x)), rng.random(len(x))
    sums = np.ones((5, 1 + shape[1]))
    calls.sums_by_code(Rows(x, None, weights), origin, codes, sums)
    wanted = 1 + np.eye(5)[:, codes] * weights @ np.c_[np.ones(len(x)), x - origin]
    assert_allclose(sums, wanted, atol=1e-12)


def test_a_code_or_a_bound_outside_the_table_is_refused():
    with pytest.raises(IndexError):
        calls.sums_by_code(Rows(np.ones((1, 1))), np.zeros(1), np.array([2]), np.zeros((2, 2)))
    with pytest.raises((ValueError, IndexError)):
        calls.running_sums(np.zeros((2, 2)), np.array([0, 3]))


@pytest.mark.parametrize("step", [1, -1])
def test_running_sums_start_anew_in_each_run(rng, step):
    table, bounds = rng.standard_normal((12, 3)), np.array([0, 1, 1, 7, 12])
    wanted = [run[::step].cumsum(axis=0)[::step] for run in np.split(table, bounds[1:-1])]
    calls.running_sums(table, bounds, backward=step < 0)
    assert_allclose(table, np.vstack(wanted))


def test_efron_sums():
    ties, shares = np.array([0, 1, 2, 50, 1000]), np.array([0.0, 0.3, 1.0, 1e-9, 0.9])
    for found, count, share in zip(calls.efron_sums(ties, shares).T, ties, shares, strict=True):
        g = np.arange(count) / max(count, 1)
        u = 1 / (1 - g * share)
        wanted = np.sum([np.log(u), u, g * u, u**2, g * u**2, (g * u) ** 2], axis=1)
        assert_allclose(found, wanted, rtol=1e-12, atol=1e-13)
