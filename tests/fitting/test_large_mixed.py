"""The short cuts that random effects and smooths take among many rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise import tuning


def test_many_balanced_groups_have_the_variances_of_anova():
    rng, groups, size = np.random.default_rng(0), 8_000, 3
    y = 2 * rng.normal(size=(groups, 1)) + rng.normal(size=(groups, size))
    model = lw.fit("y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.arange(groups).repeat(size)})
    within, between = y.var(axis=1, ddof=1).mean(), y.mean(axis=1).var(ddof=1)
    assert model.sigma == pytest.approx(np.sqrt(within), rel=1e-7)
    sd = np.sqrt(between - within / size)
    assert model.random_sd["g"]["Intercept"] == pytest.approx(sd, rel=1e-7)
    assert_allclose(model.covariance, [[between / groups]], rtol=1e-6)


def test_smooths_of_rare_events_need_no_exact_hessian(monkeypatch):
    rng, rows = np.random.default_rng(0), 8_000
    x, z = rng.lognormal(size=rows), rng.random(rows)
    data = {"x": x, "z": z, "y": rng.poisson(np.exp(2 * np.sin(6 * z) + np.tanh(x) - 5))}
    exact = lw.fit("y ~ s(x) + s(z)", data, loss="poisson")
    monkeypatch.setattr(tuning, "MANY_ROWS", rows)
    quick = lw.fit("y ~ s(x) + s(z)", data, loss="poisson")
    assert quick.converged
    assert quick.edf == pytest.approx(exact.edf, abs=0.01)
    assert_allclose(quick.predict(data), exact.predict(data), rtol=0.01)
