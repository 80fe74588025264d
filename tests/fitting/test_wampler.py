"""Polynomials after Wampler (1970), as in NIST's reference sets, with exact answers."""

import math

import mpmath
import numpy as np
import pytest

import leastwise as lw

X = np.arange(21)
POWERS = X[:, None] ** np.arange(6)
# A sixth difference is 0 for every quintic, so sums of them are residuals of any such fit.
SIXTH = [(-1) ** k * math.comb(6, k) for k in range(7)]
NOISE = np.convolve(SIXTH, [9, -4, 7, 0, 3, 8, -6, 1, 5, -9, 2, 6, -3, 4, -7])
FORMULAS = ["y ~ poly(x, 5, raw=True)", "y ~ x + I(x^2) + I(x^3) + I(x^4) + I(x^5)"]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("batch_rows", [None, 4])
@pytest.mark.parametrize("noise", [10, 10**3, 10**5])
def test_noise_of_any_size_leaves_the_coefficients_at_one(noise, batch_rows, formula):
    residuals = noise * NOISE
    model = lw.fit(formula, {"x": X, "y": POWERS.sum(axis=1) + residuals}, batch_rows=batch_rows)
    with mpmath.workdps(60):
        inverse = mpmath.matrix((POWERS.T @ POWERS).tolist()) ** -1
        variance = mpmath.mpf(int(residuals @ residuals)) / 15
        errors = [float(mpmath.sqrt(variance * inverse[j, j])) for j in range(6)]
    np.testing.assert_allclose(model.coef, 1.0, rtol=1e-13)
    np.testing.assert_allclose(model.std_error, errors, rtol=1e-13)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("base", [1, 10])
def test_an_exact_polynomial_is_recovered(base):
    y = POWERS @ base ** np.arange(5, -1, -1) / base**5
    model = lw.fit(FORMULAS[0], {"x": X, "y": y})
    np.testing.assert_allclose(model.coef, float(base) ** -np.arange(6), rtol=1e-13)
    assert model.sigma < 1e-14
