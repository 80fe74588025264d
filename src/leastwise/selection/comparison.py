"""The result of `cross_validate`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from leastwise.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class TestErrors:
    """The test errors of some formulas. Every array is in the order of `formulas`."""

    formulas: list[str]
    metric: str  # "mse", or "error" for the share of rows that are misclassified
    scores: Floats
    std_errors: Floats  # NaN where only one fold or row could be scored
    train_errors: Floats
    method: str  # how rows were held out, in words
    n_obs: int
    n_dropped: int
    weights: str | None
    warnings: list[str]

    @property
    def best(self) -> str:
        """The formula with the least test error; of several that tie, the first."""
        return self.formulas[self.ranking[0]]

    @property
    def ranking(self) -> list[int]:
        """The places of the formulas, from the best. Scores that differ by rounding alone tie."""
        return sorted(range(len(self.scores)), key=lambda one: float(f"{self.scores[one]:.9e}"))

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON values: what `leastwise cv --json` prints."""
        figures = {
            name: [one if math.isfinite(one) else None for one in getattr(self, name).tolist()]
            for name in ("scores", "std_errors", "train_errors")
        }
        return vars(self) | figures | {"best": self.best}
