"""A fit's objective as a function of one or two of its weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.dataset import Rows
from leastwise.diagnostics.measures import read_rows
from leastwise.errors import DataError
from leastwise.report.plots.subject import Subject
from leastwise.results import Fit

_SAMPLED_ROWS = 2000
_BLOCK_POINTS = 64


@dataclass(frozen=True, eq=False)
class _SampledRows:
    y: Floats
    weights: Floats
    scores: Floats
    columns: Floats  # weights moved × the shape of the scores: ∂ score / ∂ weight

    def __add__(self, other: _SampledRows) -> _SampledRows:
        return _SampledRows(
            np.concatenate([self.y, other.y]),
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.columns, other.columns], axis=1),
        )

    def __getitem__(self, rows: Mask) -> _SampledRows:
        return _SampledRows(
            self.y[rows], self.weights[rows], self.scores[rows], self.columns[:, rows]
        )

    def sums(self, fit: Fit) -> Floats:
        """Σ w times: 1, the loss, and its slope along each weight moved."""
        values, slopes = fit.loss.value_and_derivative(self.y, self.scores)
        along = (self.columns * slopes).sum(axis=tuple(range(2, self.columns.ndim)))
        return np.vstack([np.ones(len(values)), values, along]) @ self.weights


@dataclass(frozen=True, eq=False)
class Landscape:
    """f(b + d) ≈ fₛ(b + d) + f(b) − fₛ(b) + (∇f(b) − ∇fₛ(b))·d, where fₛ is the loss on a sample.

    The height and slope at the fit b are thus those of all rows, and the lowest point stays where
    the solver found it. Few rows are all in the sample, and then it is exact everywhere.
    """

    fit: Fit
    shown: list[int]
    sample: _SampledRows
    correction: Floats
    following: Floats  # weights shown × weights moved: how the intercepts go along

    @classmethod
    def of(cls, subject: Subject, shown: list[int]) -> Landscape:
        """Other weights are held. But an intercept that is not shown keeps the mean score as it
        is: held too, it would turn every loss into a narrow trench that no solver had to cross."""
        fit = subject.fit
        outputs, at = fit.locate(np.array(shown))
        follows = at.all() and fit.is_term[outputs, 0].all()
        intercepts = np.searchsorted(fit.places, outputs * fit.coef.shape[1]).tolist()
        moved = shown + intercepts if follows else shown
        rows = read_rows(fit, subject.given)
        sample, sums = rows.sum(partial(_summarise, fit, moved))
        if not len(sample.y):
            raise DataError("too few rows are usable.\nGive the rows that the model was fitted to.")
        following, sampled = np.eye(len(shown)), sample.sums(fit)
        if follows:
            columns = sample.columns.reshape(len(moved), len(sample.y), -1).sum(axis=2)
            means = np.average(columns[: len(shown)], axis=1, weights=sample.weights)
            following = np.hstack([following, -np.diag(means)])
        return cls(fit, shown, sample, sums[1:] / sums[0] - sampled[1:] / sampled[0], following)

    def __call__(self, points: Floats) -> Floats:
        moves = (points - np.nan_to_num(self.fit.estimates[self.shown])) @ self.following
        rows = self.sample
        losses = []
        for block in np.split(moves, range(_BLOCK_POINTS, len(moves), _BLOCK_POINTS)):
            moved = rows.scores + np.tensordot(block, rows.columns, 1)
            values = self.fit.loss.value(np.tile(rows.y, len(block)), np.concatenate(moved))
            losses.append(values.reshape(len(block), -1) @ rows.weights / rows.weights.sum())
        tilt = self.correction[0] + moves @ self.correction[1:]
        heights: Floats = np.concatenate(losses) + tilt + self._penalty(points)
        return heights

    def _penalty(self, points: Floats) -> Floats | float:
        fit, settings = self.fit, self.fit.settings
        if not settings.penalty:
            return 0.0
        scales = np.ones(fit.coef.shape)
        if fit.design_spreads is not None:
            scales[:, 1:] = np.where(
                settings.scaled_columns(fit.design), fit.design_spreads[1:], 1.0
            )
        scales[:, 0] = 0.0
        weights = settings.penalty.on(fit.by_term(scales))
        held = np.nan_to_num(fit.estimates)
        held[self.shown] = 0.0
        shown = weights[np.array(self.shown)]
        return np.abs(points) @ shown.l1 + points**2 @ shown.ridge / 2 + weights.value(held)


def _summarise(fit: Fit, moved: list[int], some: Rows) -> tuple[_SampledRows, Floats]:
    batch = some.batch
    values = fit.scores(batch)
    columns = np.zeros((len(moved), len(batch), len(fit.coef)))
    for column, place in zip(columns, moved, strict=True):
        output, at = map(int, fit.locate(place))
        unit = np.eye(1, fit.design.width + 1, at)[0]
        column[:, output] = batch.x.matvec(unit)
    rows = _SampledRows(
        batch.y, batch.row_weights, values, columns.reshape(len(moved), *values.shape)
    )
    is_sampled = batch.uniforms() < _SAMPLED_ROWS / fit.census.rows
    return rows[is_sampled], rows.sums(fit)
