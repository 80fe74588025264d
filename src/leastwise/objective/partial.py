"""What the objectives share whose likelihood compares rows with each other."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Loss
from leastwise.losses.partial import PartialLikelihood
from leastwise.matrix import Batch, Matrix
from leastwise.objective.linear import LinearObjective
from leastwise.objective.objective import RowScores
from leastwise.running.stream import Stream

_DIFFERENCE = 1e-5  # of the parameters, which are of about size 1


class PartialObjective(LinearObjective, ABC):
    """A subclass has its own `loss_sums`, and all else follows from those."""

    @staticmethod
    def class_for(loss: Loss) -> type[PartialObjective]:
        assert isinstance(loss, PartialLikelihood)
        kind: type[PartialObjective] = pkgutil.resolve_name(loss.objective)
        return kind

    @staticmethod
    @abstractmethod
    def arrange(batches: Stream[Batch], loss: Loss) -> tuple[Stream[Batch], Loss]:
        """The rows and the loss as the sums need them. This is done once for all the passes."""

    @staticmethod
    @abstractmethod
    def total_loss(batches: Stream[Batch], loss: Loss, coef: Floats) -> float:
        """−log of the likelihood of any rows, which are compared with each other alone."""

    @abstractmethod
    def gradient_rows(self, parameters: Floats) -> Stream[Batch]:
        """A row for each independent unit, which holds its unweighted share of the gradient."""

    def fitted_loss(self, parameters: Floats) -> Loss:
        """With whatever a model needs of the fit besides its coefficients."""
        return self.loss

    def count_events(self) -> int:
        return self.stream.sum(_count_events)

    @property
    def stream(self) -> Stream[Batch]:
        rows = self.rows
        return Stream.of([rows]) if isinstance(rows, Batch) else rows

    def row_scores(self, parameters: Floats) -> RowScores:
        rows = self.gradient_rows(parameters).map(partial(_add_centre, self.coordinates.centre))
        return RowScores(unit_slopes, rows)

    def information(self, parameters: Floats) -> Floats:
        return self.hessian(parameters) - np.diag(self.penalty)

    def values(self, parameters: Floats) -> Floats:
        return np.array([self.at(one).value - self.penalty @ one**2 / 2 for one in parameters])

    def gradients(self, parameters: Floats) -> Floats:
        return np.array([self.at(one).gradient - self.penalty * one for one in parameters])

    def hessian_product(self, parameters: Floats) -> Callable[[Floats], Floats]:
        """By a difference of gradients. It only steers a search, which the gradient ends."""
        here = self.at(parameters).gradient

        def product(vector: Floats) -> Floats:
            step = _DIFFERENCE / (float(np.linalg.norm(vector)) or 1.0)
            return (self.at(parameters + step * vector).gradient - here) / step

        return product

    def hessian_diagonal(self, parameters: Floats) -> Floats:
        """Roughly: the share of the rows that are events or cases, times each column's variance."""
        sample = self.survey.sample
        share = max(
            float(np.average(event_indicators(sample), weights=sample.weights)), 1 / len(sample)
        )
        variances = (self.survey.columns.spreads / self.coordinates.scale) ** 2
        return share * self.per_parameter(variances) + self.penalty


def total_loss(batches: Stream[Batch], loss: Loss, coef: Floats) -> float:
    """For coefficients that are laid out as in a `Fit`."""
    return PartialObjective.class_for(loss).total_loss(batches, loss, np.nan_to_num(coef))


def sample_size(batches: Stream[Batch], loss: Loss, rows: int) -> int:
    """The n of BIC. A partial likelihood has a term for each event or case, however many rows its
    spans of time are cut into (Volinsky and Raftery, 2000)."""
    return batches.sum(_count_events) if loss.compares_rows else rows


def event_indicators(batch: Batch) -> Floats:
    """1 for an event or a case, and 0 for any other row."""
    return batch.y if batch.roles.censoring is None else 1.0 - batch.roles.censoring


def _count_events(batch: Batch) -> int:
    copies = batch.roles.frequency
    return int(
        event_indicators(batch).sum() if copies is None else event_indicators(batch) @ copies
    )


def _add_centre(centre: Floats, batch: Batch) -> Batch:
    """The bread takes the centre off again."""
    return replace(batch, x=Matrix.of(batch.x.dense + centre))


def unit_slopes(batch: Batch) -> tuple[Floats, float]:
    """A row has no curvature of its own, and so no leverage."""
    return np.ones((len(batch), 1)), 0.0
