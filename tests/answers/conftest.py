import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def people():
    rng, n = np.random.default_rng(15), 360
    unit, year = np.repeat(np.arange(30), 12), np.tile(np.arange(2001, 2013), 30)
    age, town = rng.uniform(20, 65, n), rng.choice(["a", "b", "c"], n)
    z, smokes = rng.normal(size=n), rng.integers(0, 2, n)
    post = 1 * ((unit < 9) & (year > 2004 + unit % 3))
    score = 0.02 * age + 0.5 * (town == "b") - 0.4 * smokes + 0.3 * z + 0.5 * post - 1
    shock = rng.normal(size=30)[unit] / 2
    return pl.DataFrame(
        {
            "unit": unit,
            "year": year,
            "region": unit // 5,
            "post": post,
            "z": z,
            "age": age,
            "town": town,
            "smokes": smokes,
            "tool": z + rng.normal(size=n),
            "w": rng.uniform(0.5, 2, n),
            "n": rng.integers(1, 4, n),
            "y": score + shock + rng.normal(size=n),
            "ill": 1 * (score + rng.logistic(size=n) > 0),
            "visits": rng.poisson(np.exp(score + 0.5)),
            "mode": np.array(list("pqr"))[
                np.argmax(np.outer(score, [0, 1, -1]) + rng.gumbel(size=(n, 3)), axis=1)
            ],
        }
    )
