"""The finding that a term's slope differs between the cut-points."""

import numpy as np
import pytest

import leastwise as lw


def ratings(seed, rows=1_000, slopes=(1, 1, 1), shared=0.0, bend=0.0):
    """A share of the rows take their cluster's error, which leaves each row's chances alone."""
    rng = np.random.default_rng(seed)
    x, site = rng.uniform(-2, 2, rows), rng.integers(0, 20, rows)
    is_shared = rng.random(rows) < shared
    errors = np.where(is_shared, rng.logistic(size=20)[site], rng.logistic(size=rows))
    y = np.sum((errors + bend * x**2)[:, None] + np.outer(x, slopes) > [-1.5, 0, 1.5], axis=1)
    return {"y": y, "x": x, "z": rng.normal(size=20)[site], "site": site}


def titles(data, loss="ordinal", **options):
    found = lw.fit("y ~ x + z", data, loss=loss, **options).findings(data)
    return [one.title for one in found if one.kind == "odds"]


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}, {"alpha": 0.01}], ids=str)
def test_the_term_is_named(options):
    data = ratings(0, 2_000, slopes=(0.6, 1, 1.4))
    assert titles(data, **options) == ["The odds are not proportional in 'x'"]


def test_the_probit_has_no_odds_and_the_multinomial_no_finding():
    data = ratings(0, 2_000, slopes=(0.6, 1, 1.4))
    assert titles(data, "ordinal_probit") == ["The slopes are not parallel in 'x'"]
    assert not titles(data, "multinomial")


def test_true_models_pass():
    assert not any(titles(ratings(seed, 150)) for seed in range(15))


def test_clusters_are_allowed_for():
    samples = [ratings(seed, shared=0.7) for seed in range(10)]
    assert sum(bool(titles(data)) for data in samples) >= 3
    assert not any(titles(data, cluster="site") for data in samples)


def test_neither_a_missed_curve_nor_a_slight_difference_is_reported():
    assert not titles(ratings(0, 4_000, bend=0.8))
    assert not titles(ratings(0, 20_000, slopes=(0.92, 1, 1.08)))
