"""How often 95% intervals hold the truth: a treatment of few groups, and the band of a curve.

python -m benchmarks.mixed_coverage treatments|bands REPEATS
"""

from __future__ import annotations

import sys
import warnings

import numpy as np
import polars as pl
from scipy.special import expit

import leastwise as lw

GROUPS = (6, 12, 30)
ROWS = (100, 1000)
CURVES = {
    "a wave": lambda x: np.sin(2 * np.pi * x),
    "a narrow peak": lambda x: 2.5 * np.exp(-(((x - 0.4) / 0.08) ** 2)) - 0.4,
    "nearly straight": lambda x: x + 0.5 * (x - 0.5) ** 2,
}


def response(random: np.random.Generator, scores: np.ndarray, loss: str) -> np.ndarray:
    if loss == "logistic":
        return scores > random.logistic(size=len(scores))
    return scores + random.normal(size=len(scores))


def of_treatment(loss: str, groups: int, sd: float, repeats: int) -> float:
    """Half the groups are treated. Each has from 3 to 30 rows."""
    random, hits = np.random.default_rng(0), 0
    for _ in range(repeats):
        g = np.repeat(np.arange(groups), random.integers(3, 31, groups))
        y = response(random, 0.5 * (g % 2) + sd * random.normal(size=groups)[g], loss)
        model = lw.fit("y ~ treated + (1 | g)", pl.DataFrame({"y": y, "treated": g % 2, "g": g}))
        low, high = model.tidy().select("conf_low", "conf_high").row(1)
        hits += low is not None and low <= 0.5 <= high
    return hits / repeats


def of_band(loss: str, rows: int, curve: str, repeats: int) -> tuple[float, float]:
    """Over 50 points of the curve: on average, and at the worst of them."""
    random, grid = np.random.default_rng(0), np.linspace(0.01, 0.99, 50)
    truth = expit(CURVES[curve](grid)) if loss == "logistic" else CURVES[curve](grid)
    hits = np.zeros(len(grid))
    for _ in range(repeats):
        x = random.random(rows)
        model = lw.fit(
            "y ~ s(x)", pl.DataFrame({"x": x, "y": response(random, CURVES[curve](x), loss)})
        )
        low, high = model.predict_interval({"x": grid}, "confidence")["lower", "upper"].to_numpy().T
        hits += (low <= truth) & (truth <= high)
    return hits.mean() / repeats, hits.min() / repeats


def treatments(repeats: int) -> None:
    print("| Loss | Sd of the groups |", " | ".join(f"{one} groups" for one in GROUPS), "|")
    for loss in "squared", "logistic":
        for sd in 0.3, 1.0:
            cells = (f"{100 * of_treatment(loss, one, sd, repeats):.1f}" for one in GROUPS)
            print(f"| `{loss}` | {sd} |", " | ".join(cells), "|", flush=True)


def bands(repeats: int) -> None:
    print("| Loss | Rows |", " | ".join(f"{one}: mean, worst" for one in CURVES), "|")
    for loss in "squared", "logistic":
        for rows in ROWS:
            shares = (of_band(loss, rows, one, repeats) for one in CURVES)
            cells = (f"{100 * mean:.1f}, {100 * worst:.0f}" for mean, worst in shares)
            print(f"| `{loss}` | {rows:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lw.LeastwiseWarning)
    {"treatments": treatments, "bands": bands}[sys.argv[1]](int(sys.argv[2]))
