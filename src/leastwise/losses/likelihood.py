"""What the likelihoods of several named scores share.

To add one, write the abstract methods of `Likelihood`. Each `Score` of `named_scores` has a name
and its `Columns`: the terms before the formula's bar, those after it, or none; scores with none
come last. Mark a score that is `in_units_of_y`. If the prediction is not `mean_link` of the first
score, write `mean`, and `mean_expression` for export. Set `may_have_no_optimum` if the loss can
level off without separation: Newton's steps are then kept short, and `solvers.checks.flat` names
the terms in which the Hessian ends flat.

The rest follows, and tests/losses/test_several_scores.py takes each such loss through the product.

- `results.outcomes` differentiates the prediction for effects and intervals, unless the loss gives
  its `prediction_gradient`.
- An offset is added to the first score, and a penalty applies to slopes alone. A score with no
  columns costs no Gram matrix.
- `Fit.coef` has a row for each score and a column for each of [1, x]. `Fit.is_term` says which
  entries are terms, and `objective.layout` maps them to the one vector that a solver moves. Find a
  term by `Fit.locate`, and rows' scores by `Loss.scores`.
- `Design.sides` says which of [1, x] stand on each side of the bar. Each side is coded, and checked
  for rank, by itself. The two share the columns that come out alike.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.losses.base import Loss
from leastwise.losses.hessians import RowHessians
from leastwise.losses.scores import Columns, Score
from leastwise.matrix import Batch


class Likelihood(Loss):
    """The whole of −log P(y | scores), in which every parameter is a score: rows × scores.

    A cut-point or a scale is thus found by the same Newton step as the slopes, and is a term with
    an error from the observed information. No penalty applies to it.
    """

    metric: str | None = "loss"
    is_likelihood = has_named_scores = True
    in_units_of_y = False
    most_classes: ClassVar[int | None] = 0

    @abstractmethod
    def named_scores(self, classes: Sequence[object] = ()) -> tuple[Score, ...]: ...

    @abstractmethod
    def starting_scores(self, sample: Batch, shares: Floats) -> Floats:
        """An intercept for each score, from which to search with all slopes at 0.

        The `sample` has its weights and any offset. `shares` are as for `best_constant`.
        """

    @abstractmethod
    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Where the scores are impossible the value is not finite, and the solver steps back."""

    @abstractmethod
    def hessian(self, y: Floats, scores: Floats) -> RowHessians:
        """It need not be definite."""

    def starting_losses(self) -> list[Likelihood]:
        """If it may have several minima: easier losses of the same scores, whose own are starts."""
        return []

    def start_near_limit(self, y: Floats, scores: Floats, coef: Floats) -> Floats | None:
        """From a finite minimum, with its rows' scores: coefficients far along a direction in
        which the loss may level off lower still."""
        return None

    def reasons_for_no_optimum(
        self, is_free: Mask, y: Floats, scores: Floats
    ) -> Iterator[tuple[str, str]]:
        """Each with its cure, where the likelihood ends flat in some terms of the scores that are
        `is_free`. The rows are a sample."""
        yield from ()

    def value(self, y: Floats, scores: Floats) -> Floats:
        return self.value_and_derivative(y, scores)[0]

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return self.value_and_derivative(y, scores)[1]

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        return self.hessian(y, scores).diagonal

    def mean(self, scores: Floats) -> Floats:
        """One number for each row; unless overridden, from the first score alone."""
        return self.mean_link.inverse(scores[:, 0])

    def scores(self, batch: Batch, coef: Floats) -> Floats:
        """An offset belongs to the first score alone."""
        count = self.outputs_with_columns
        scores = np.empty((len(coef), len(batch)))  # so that each score is contiguous
        scores[:count] = batch.x.matvec(coef[0] if count == 1 else coef[:count].T).T
        scores[count:] = coef[count:, :1]
        scores[0] = batch.with_offset(scores[0])
        return scores.T

    def for_every_class(self) -> Loss:
        return self

    @property
    def outputs(self) -> int:
        return len(self.named_scores())

    @property
    def outputs_with_columns(self) -> int:
        return sum(score.columns is not Columns.NONE for score in self.named_scores())
