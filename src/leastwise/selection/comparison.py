"""The result of `cross_validate`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from leastwise.arrays import Floats
from leastwise.errors import Caveat
from leastwise.responses.metrics import METRICS
from leastwise.saved import finite_or_none


def rank_order(scores: Floats, losses: Floats) -> list[int]:
    """From the least score, and then the least loss. Figures that differ by rounding alone tie."""
    keys = [
        [float(f"{figure:.9e}") for figure in pair] for pair in zip(scores, losses, strict=True)
    ]
    return sorted(range(len(keys)), key=keys.__getitem__)


@dataclass(frozen=True, eq=False, repr=False)
class TestErrors:
    """The test errors of some formulas. Every array is in the order of `formulas`."""

    formulas: list[str]
    metric: str
    scores: Floats
    std_errors: Floats  # NaN where only one fold or row could be scored
    train_errors: Floats
    method: str  # how rows were held out, in words
    n_obs: int
    n_dropped: int
    weights: str | None
    caveats: list[Caveat]
    losses: Floats | None  # the mean held-out loss, where that is not the metric over again
    error_rates: Floats | None  # the share of held-out rows misclassified, likewise

    @property
    def warnings(self) -> list[str]:
        return list(map(str, self.caveats))

    @property
    def best(self) -> str:
        """The formula with the best score; of several that tie, the one with the least loss."""
        return self.formulas[self.ranking[0]]

    @property
    def ranking(self) -> list[int]:
        """The places of the formulas, from the best."""
        scores = METRICS[self.metric].sign * self.scores
        return rank_order(scores, scores if self.losses is None else self.losses)

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON values: what `leastwise cv --json` prints."""
        figures = {
            name: list(map(finite_or_none, getattr(self, name)))
            for name in ("scores", "std_errors", "train_errors", "losses", "error_rates")
            if getattr(self, name) is not None
        }
        fields = {name: one for name, one in vars(self).items() if name != "caveats"}
        return fields | figures | {"warnings": self.warnings, "best": self.best}
