"""How often the 95% intervals of the Huber and quantile losses hold the true slope.

python -m benchmarks.coverage
"""

from __future__ import annotations

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy import stats

import leastwise as lw

REPEATS = 1000
ERRORS = {"normal": stats.norm(), "t on 3 df": stats.t(3), "skewed": stats.expon()}
LOSSES = {"huber": None, "quantile(0.5)": 0.5, "quantile(0.9)": 0.9}


def coverage(loss: str, rows: int, errors: str, growth: float = 0.0) -> float:
    """Of the slope of x₁ in y = x₁ + x₂ + x₃ + (1 + growth x₁) e, with each x uniform on [0, 1]."""
    random, tau, law = np.random.default_rng(0), LOSSES[loss], ERRORS[errors]
    slope, hits = 1 + (growth * law.ppf(tau) if tau else 0.0), 0
    for _ in range(REPEATS):
        x: NDArray[np.float64] = random.random((rows, 3))
        y = x.sum(axis=1) + (1 + growth * x[:, 0]) * law.rvs(rows, random_state=random)
        row = lw.fit_arrays(x, y, loss=loss).tidy().row(1, named=True)
        hits += row["conf_low"] <= slope <= row["conf_high"]
    return hits / REPEATS


def main() -> None:
    warnings.simplefilter("ignore", lw.LeastwiseWarning)
    print("| Loss | Rows |", " | ".join([*ERRORS, "normal, growing"]), "|")
    for loss in LOSSES:
        for rows in (21, 100) if loss == "huber" else (100, 1000):
            shares = [coverage(loss, rows, errors) for errors in ERRORS]
            shares.append(coverage(loss, rows, "normal", growth=3.0))
            cells = " | ".join(f"{100 * share:.1f}" for share in shares)
            print(f"| `{loss}` | {rows:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
