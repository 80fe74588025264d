"""Random effects with no terms or no partner, cycles past their ends, and leaks through curves."""

import numpy as np
import polars as pl
import pytest
from mixed.dense import quietly, rows, sds_of
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise import limits, tuning


def test_random_effects_need_no_terms(tmp_path):
    random, group = np.random.default_rng(0), np.repeat(np.arange(9), 4)
    y = random.normal(size=9)[group] + random.normal(size=36)
    data, means = pl.DataFrame({"y": y, "g": group}), y.reshape(9, 4).mean(axis=1)
    within, between = np.sum((y - means[group]) ** 2) / 27, np.mean(means**2)
    lw.fit("y ~ 0 + (1 | g)", data).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert_allclose([model.sigma**2, sds_of(model)[0] ** 2], [within, between - within / 4], 1e-4)
    assert_allclose(model.predict(data), (1 - within / 4 / between) * means[group], 1e-4)


def test_one_grouping_is_exact_at_any_size(monkeypatch):
    expected = quietly("y ~ x + (x | a)", rows()).log_likelihood
    monkeypatch.setattr(tuning, "EXACT_PRODUCTS", 1)
    assert quietly("y ~ x + (x | a)", rows()).log_likelihood == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("term", ["s(t, k=6, period=6)", "te(x, t, k=4, period=[0, 6])"])
def test_another_turn_of_a_cycle_is_no_extrapolation(term):
    model, data = quietly(f"y ~ {term}", rows()), rows().head(5)
    assert_allclose(model.predict(data.with_columns(pl.col("t") + 60)), model.predict(data))


@pytest.mark.parametrize("terms", ["s(t, k=6, period=24)", "s(t, k=6, period=6) + t:x"])
def test_a_cycle_that_was_seen_in_part_or_has_a_trend_is_extrapolated(terms):
    model = quietly(f"y ~ {terms}", rows())
    with pytest.warns(lw.LeastwiseWarning, match="extrapolation"):
        model.predict({"t": [15.0], "x": [0.0]})


@pytest.mark.parametrize("term", ["s(later, k=6)", "ns(later, df=4)"])
def test_a_leak_is_found_inside_a_curve(term):
    data = rows().with_columns(later=(pl.col("y") / 2).exp() + 0.005 * pl.col("w"))
    assert "leak" in [one.kind for one in quietly(f"y ~ x + z + {term}", data).findings(data)]
    sound = data.with_columns(y=pl.col("later").sqrt() + 0.01 * pl.col("x"))
    assert "leak" not in [one.kind for one in quietly(f"y ~ x + z + {term}", sound).findings(sound)]


@pytest.mark.parametrize("options", [{}, {"batch_rows": 5}, {"loss": "poisson"}])
def test_sums_by_level_that_memory_cannot_hold_are_refused(monkeypatch, options):
    monkeypatch.setattr(limits, "POOL_CELLS", 0)
    monkeypatch.setattr(limits, "memory", lambda: 1_500)
    with pytest.raises(lw.DataError, match="more memory than there is"):
        lw.fit("count ~ x + z + (1 | a)", rows(), **options)
