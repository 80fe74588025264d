"""Seeded tables for the partial likelihoods. The tests keep what R's survival 3.8 made of them."""

import numpy as np
import polars as pl


def patients(rows=300, seed=0, unit=0.1):
    """Times are multiples of the unit, so many are tied."""
    rng = np.random.default_rng(seed)
    x, z = rng.standard_normal((2, rows)).round(3)
    arm, site = rng.integers(0, 3, (2, rows))
    life = rng.exponential(np.exp(-0.7 * x + 0.4 * z - 0.3 * arm - 0.5 * site))
    follow_up = rng.exponential(1.5, rows)
    time = np.ceil(np.minimum(life, follow_up) / unit)
    return pl.DataFrame(
        {
            "time": time,
            "died": (life < follow_up).astype(int),
            "start": np.floor(time * rng.random(rows) * (rng.random(rows) < 0.5)),
            "x": x,
            "z": z,
            "arm": np.array(["a", "b", "c"])[arm],
            "site": np.array(["north", "south", "west"])[site],
            "w": rng.uniform(0.5, 2, rows).round(2),
            "copies": rng.integers(1, 4, rows),
            "family": rng.integers(0, 40, rows),
        }
    )


def matched(sets=60, seed=0):
    """Sets of 2 to 9 rows with any number of cases, shuffled."""
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.repeat(np.arange(sets), rng.integers(2, 10, sets)))
    x, z = rng.standard_normal((2, len(group))).round(3)
    x = x + group % 3
    case = rng.logistic(size=len(group)) < 0.8 * x - 0.5 * z - group % 3
    copies = rng.integers(1, 4, len(group))
    return pl.DataFrame({"case": case.astype(int), "x": x, "z": z, "set": group, "copies": copies})
