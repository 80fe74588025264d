"""What the likelihoods share in which a row is compared with others, and has no loss of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NoReturn

from leastwise.arrays import Floats
from leastwise.errors import UsageError, quoted
from leastwise.links import LOG, Link
from leastwise.losses.base import Loss
from leastwise.losses.scores import Score


class PartialLikelihood(Loss):
    """Only differences of scores within a stratum count, so there is no intercept.

    Its sums over rows are those of its `objective`.
    """

    metric: str | None = "loss"
    is_likelihood = is_convex = has_named_scores = compares_rows = True
    in_units_of_y = False
    most_classes = 0
    objective: ClassVar[str]  # a `PartialObjective`, by name
    compared_rows: ClassVar[str]  # for messages: those that a row is compared with
    monotone_example: ClassVar[str]  # and data under which the likelihood has no maximum

    def named_scores(self, classes: Sequence[object] = ()) -> tuple[Score, ...]:
        return (Score(has_intercept=False),)

    def value(self, y: Floats, scores: Floats) -> NoReturn:
        raise UsageError(
            f"this needs a loss for each row by itself, and {quoted(self.name)} compares a row "
            f"with {self.compared_rows}.\nUse `score` or `cross_validate` to judge the fit."
        )

    derivative = second_derivative = value

    def mean(self, scores: Floats) -> Floats:
        return LOG.inverse(scores)

    @property
    def mean_link(self) -> Link:
        return LOG
