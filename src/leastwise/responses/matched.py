"""Cases and controls in matched sets, as in y ~ x + strata(set)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from leastwise.arrays import Floats
from leastwise.errors import UsageError
from leastwise.expression import Value
from leastwise.losses import Loss
from leastwise.losses.base import Form
from leastwise.matrix import Batch
from leastwise.responses.base import Response
from leastwise.responses.censored import Events
from leastwise.responses.retransformation import Retransformation


@dataclass(frozen=True)
class MatchedSets(Response):
    """A prediction is a row's chance of being the one case of its set. So the scores that it is
    given have been lessened by log Σ exp(s) over the set: see `results/sets.py`."""

    default_loss = "conditional_logit"
    forms = (Form.MATCHED,)
    plain_metric = choosing_metric = "loss"
    pictures = ()
    description = "cases in matched sets"
    predicts_within_sets = True

    def check(self, loss: Loss | None, y: Floats, locate: Callable[[int], str]) -> None:
        super().check(self.loss("auto"), y, locate)

    def may_be_fractional(self, loss: Loss, is_weighted: bool) -> bool:
        return is_weighted

    def expression(self, loss: Loss, scores: Sequence[Value], units: Retransformation) -> NoReturn:
        raise depends_on_set("cannot be exported", "Use `predict`")

    def probabilities(self, loss: Loss, scores: Floats) -> NoReturn:
        raise UsageError(
            "the conditional logit has no probability of a class, but only a row's chance of being "
            "the one case of its set.\nUse predict, which gives that."
        )

    def check_interval(self, loss: Loss, kind: str) -> NoReturn:
        raise depends_on_set("has no interval")

    def errors(
        self,
        loss: Loss,
        batch: Batch,
        scores: Floats,
        units: Retransformation,
        threshold: float | None = None,
    ) -> Events:
        return Events(batch.count, float(batch.row_weights.sum()), batch[batch.y == 1].count)

    def metrics(self, loss: Loss) -> list[str]:
        return ["loss"]

    def ratio_subject(self, loss: Loss) -> str:
        return "the odds of being a case"

    def prediction_note(self, outcome_name: str, inputs: Sequence[str]) -> str:
        return "Predictions are each row's chance of being the one case of its set."


def depends_on_set(
    consequence: str, cure: str = "Use the odds ratios, from exponentiate"
) -> UsageError:
    return UsageError(
        "under the conditional logit a prediction depends on the other rows of its set, so it "
        f"{consequence}.\n{cure}."
    )
