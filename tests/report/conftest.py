from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def rows():
    """120 rows with a column of each kind, and responses of each kind."""
    random, n = np.random.default_rng(3), 120
    a, b, noise = random.normal(size=(3, n))
    g = random.choice(["p", "q", "r"], n)
    y = 5 + 2 * a - b + 3 * (g == "q") + noise
    return pl.DataFrame(
        {
            "a": a,
            "b": b + 0.5 * a,
            "g": g,
            "k": random.integers(1, 4, n),
            "flag": random.random(n) < 0.4,
            "day": [date(2024, 1, 1) + timedelta(days=3 * i) for i in range(n)],
            "w": random.uniform(0.5, 2, n),
            "text": [f"{'good' if v > 6 else 'poor'} item {i % 7}" for i, v in enumerate(y)],
            "y": y,
            "two": np.where(a + random.logistic(size=n) > 0, "yes", "no"),
            "three": np.array(["lo", "mid", "up"])[np.digitize(a + b + noise, [-0.7, 0.7])],
        }
    )
