"""Data that the tests make, and answers that owe nothing to the code under test."""

import math
from fractions import Fraction
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference data is not at hand")


def table(rows=200, seed=0):
    """Two numbers, two categories, weights and clusters, with errors of unequal spread."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.normal(10, 2, rows),
            "z": rng.lognormal(0, 0.5, rows),
            "g": rng.permutation(np.resize(["a", "b", "c"], rows)),
            "h": rng.permutation(np.resize(["u", "v"], rows)),
            "w": rng.uniform(0.5, 3, rows),
            "site": rng.permutation(np.arange(rows) % 12),
        }
    )
    noise = rng.normal(size=rows) * frame.z
    return frame.assign(y=1 + 2 * frame.x - frame.z + 3 * (frame.g == "b") + noise)


def exact_least_squares(x, y, weights=None):
    """Coefficients, intercept first, and standard errors: exact sums, solved to 120 digits."""
    columns = [_whole(column) for column in (np.ones(len(y)), *x.T, y)]
    w, w_scale = _whole(np.ones(len(y)) if weights is None else weights)
    with mpmath.workdps(120):
        sums = mpmath.zeros(len(columns))
        for i, (a, a_scale) in enumerate(columns):
            weighted = a * w
            for j, (b, b_scale) in enumerate(columns[: i + 1]):
                total = mpmath.mpf(int(weighted @ b)) / (a_scale * b_scale * w_scale)
                sums[i, j] = sums[j, i] = total
        k = len(columns) - 1
        inverse = sums[:k, :k] ** -1
        coef = inverse * sums[:k, k]
        variance = (sums[k, k] - (sums[k, :k] * coef)[0]) / (len(y) - k)
        errors = [mpmath.sqrt(abs(variance * inverse[j, j])) for j in range(k)]
        return np.array(list(coef), dtype=float), np.array(errors, dtype=float)


def correct_digits(coef, truth, x):
    """In norm, over the slopes of standardised columns."""
    scales = x.std(axis=0)
    error = np.linalg.norm((coef - truth)[1:] * scales) / np.linalg.norm(truth[1:] * scales)
    return -math.log10(max(error, 1e-17))


def assert_same_fit(ours, theirs, rtol=1e-10):
    assert ours.terms == theirs.terms
    assert (ours.n_obs, ours.n_dropped) == (theirs.n_obs, theirs.n_dropped)
    floor = rtol * np.nanmax(np.abs(theirs.coef)) * 1e-3
    np.testing.assert_allclose(ours.coef, theirs.coef, rtol=rtol, atol=floor)
    np.testing.assert_allclose(ours.std_error, theirs.std_error, rtol=rtol)
    assert ours.r_squared == pytest.approx(theirs.r_squared, rel=rtol)
    assert ours.aic == (theirs.aic and pytest.approx(theirs.aic, rel=rtol))


def _whole(values):
    """Floats as Python integers over one denominator."""
    fractions = [Fraction(value) for value in np.asarray(values, dtype=float).tolist()]
    scale = max(fraction.denominator for fraction in fractions)
    return np.array(
        [f.numerator * (scale // f.denominator) for f in fractions], dtype=object
    ), scale


def panel(seed=0, firms=30, years=24):
    """Unbalanced and shuffled, with shocks to firms and to years in both x and the errors."""
    rng = np.random.default_rng(seed)
    cells = rng.permutation(firms * years)[: int(0.9 * firms * years)]
    firm, year = np.divmod(cells, years)
    x, noise = (
        rng.normal(size=firms)[firm] + rng.normal(size=years)[year] + rng.normal(size=len(cells))
        for _ in range(2)
    )
    z, w = rng.normal(size=len(cells)), rng.integers(1, 4, len(cells))
    columns = {"firm": firm, "year": year, "x": x, "z": z, "w": w, "y": 1 + x - z + noise}
    return pd.DataFrame(columns | {"g": rng.choice(["a", "b", "c"], len(cells))})
