"""Rows with limits and with lifetimes. The tests hold R's figures for them."""

import numpy as np
import polars as pl


def rows(count=120, seed=0):
    random = np.random.default_rng(seed)
    x, g = random.normal(size=count).round(1), np.arange(count) % 3
    score = 1 + 0.8 * x + 0.5 * (g == 1)
    life = np.ceil(10 * np.exp(score + 0.7 * np.log(random.exponential(size=count))))
    end = np.ceil(random.uniform(0, 90, count))
    time = np.minimum(life, end)
    return pl.DataFrame(
        {
            "x": x,
            "g": np.array(list("abc"))[g],
            "y": (score + random.normal(size=count)).clip(0, 2),
            "time": time,
            "died": life <= end,
            "start": np.floor(time * random.uniform(size=count)),
            "w": random.uniform(0.5, 2, count).round(2),
            "n": random.integers(1, 4, count),
            "shift": random.normal(0, 0.3, count),
            "site": np.arange(count) // 4,
        }
    )
