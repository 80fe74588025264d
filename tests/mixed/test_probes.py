"""Fits whose traces come from probes, against those of the exact factor."""

import numpy as np
import polars as pl
import pytest
from mixed.dense import kinds_of_warning, quietly, sds_of
from numpy.testing import assert_allclose

from leastwise import tuning


def crossed(reach):
    """Each level of a meets only levels of b within this reach. `idle` has no effects at all."""
    rng, count = np.random.default_rng(0), 1200
    a, c, x = rng.integers(0, 120, count), rng.integers(0, 30, count), rng.normal(size=count)
    b = (a // 2 + rng.integers(0, reach, count)) % 60
    of_a, of_b = rng.normal(size=(120, 2))[a].T, 0.7 * rng.normal(size=(60, 2))[b].T
    score, noise = of_a[0] + of_b[0] + x, rng.normal(size=count)
    return pl.DataFrame(
        {"a": a, "b": b, "c": c, "few": c % 4, "x": x, "y": score + noise}
        | {
            "three": score + 0.5 * rng.normal(size=30)[c] + noise,
            "sloped": score + x * (of_a[1] + of_b[1]) + noise,
            "yes": score > rng.logistic(size=count),
        }
    ).with_columns(idle=pl.col("y").rank("ordinal") % 25)


def probe_errors(model):
    return np.array([it for own in model.to_dict()["probe_error"].values() for it in own.values()])


@pytest.mark.parametrize(
    ("formula", "reach"),
    [
        ("y ~ x + (1 | a) + (1 | b)", 60),
        ("y ~ x + (1 | a) + (1 | b)", 2),
        ("y ~ x + (1 | a) + (1 | b) + (1 | idle)", 60),
        ("three ~ x + (1 | a) + (1 | b) + (1 | c)", 3),
        ("three ~ x + (1 | a) + (1 | few)", 60),
        ("sloped ~ x + (x | a) + (x | b)", 60),
        ("yes ~ x + (1 | a) + (1 | b)", 3),
    ],
)
def test_they_agree_within_the_stated_error(monkeypatch, formula, reach):
    exact = quietly(formula, data := crossed(reach))
    monkeypatch.setattr(tuning, "EXACT_LEVELS", -1)
    probed = quietly(formula, data)
    assert probed.converged
    assert kinds_of_warning(probed) == kinds_of_warning(exact) == ["boundary"] * ("idle" in formula)
    assert probe_errors(probed).max() < 0.02
    # The search itself stops within a thousandth of a standard error.
    assert (
        np.abs(np.subtract(sds_of(probed), sds_of(exact))) <= 4 * probe_errors(probed) + 1e-4
    ).all()
    assert_allclose((probed.coef - exact.coef) / exact.std_error, 0, atol=0.02)
    assert_allclose(probed.std_error, exact.std_error, rtol=0.02)
    assert probed.log_likelihood is None
    assert probed.random_effects()["std_error"].is_null().all()


def test_the_stated_error_is_the_spread_between_seeds(monkeypatch):
    formula, data = "y ~ x + (1 | a) + (1 | b)", crossed(3)
    exact = sds_of(quietly(formula, data))
    monkeypatch.setattr(tuning, "EXACT_LEVELS", -1)
    fits = [quietly(formula, data, seed=seed) for seed in range(8)]
    actual = np.linalg.norm([np.subtract(sds_of(one), exact) for one in fits], axis=0)
    ratios = actual / np.linalg.norm([probe_errors(one) for one in fits], axis=0)
    assert ((ratios > 0.4) & (ratios < 1.7)).all()  # 99% of √(χ²₈ / 8)
    assert sds_of(quietly(formula, data, seed=0)) == sds_of(fits[0])
