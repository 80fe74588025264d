import numpy as np
import polars as pl
import pytest

from leastwise import tuning


def make_panel(seed=0, rows=600, workers=90, firms=14, years=5, islands=1, moving=1.0):
    """Unbalanced and shuffled. A worker stays on one island, and `region` holds whole firms."""
    rng = np.random.default_rng(seed)
    worker = rng.choice(workers, rows, p=(p := rng.uniform(0.3, 1, workers)) / p.sum())
    home, per_island = rng.integers(0, firms, workers)[worker], firms // islands
    firm = np.where(rng.random(rows) < moving, rng.integers(0, firms, rows), home) % per_island
    firm += worker % islands * per_island
    year = rng.integers(0, years, rows)
    effects = np.sin(worker) / 2 + np.cos(firm) / 2 + year / 10
    x, z, offer, km, luck = rng.standard_normal((5, rows))
    x, kind = x + effects, rng.choice(["a", "b", "c"], rows)
    hours = offer + km / 2 + luck + effects
    score = x / 2 - z / 4 + (kind == "b") / 3 + effects
    return pl.DataFrame(
        {
            "y": score + hours + luck + rng.standard_normal(rows) * (1 + np.abs(z)),
            "count": rng.poisson(np.exp(score)),
            "x": x,
            "z": z,
            "kind": kind,
            "hours": hours,
            "offer": offer,
            "km": km,
            "effort": km - offer / 2 + z * offer + luck + rng.standard_normal(rows),
            "worker": [f"w{one}" for one in worker],
            "firm": firm,
            "year": 2000 + year,
            "region": firm // 2,
            "w": rng.uniform(0.5, 2, rows),
            "n": rng.integers(1, 4, rows),
        }
    )


@pytest.fixture
def panel():
    return make_panel


@pytest.fixture(params=["one bucket", "many buckets"])
def route(request, monkeypatch):
    """Small data made to go the ways of large: with many buckets, some levels outgrow one."""
    if request.param != "one bucket":
        monkeypatch.setattr(tuning, "POOL_CELLS", 560)
