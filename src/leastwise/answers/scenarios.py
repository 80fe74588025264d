"""Predictions for rows as they might have been, summed with their gradients in the coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from leastwise import tuning
from leastwise.answers.differences import column_slopes
from leastwise.answers.parts import Indicators, Part
from leastwise.arrays import Floats
from leastwise.errors import DataError
from leastwise.links import difference_quotient
from leastwise.matrix import Batch, Roles
from leastwise.results import Fit, outcomes
from leastwise.sources import Chunk
from leastwise.transforms.categories import Level


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Each method gives outcomes × [a sum over the rows, its gradient in `fit.coef`]."""

    fit: Fit
    chunk: Chunk
    weights: Floats
    observed: Chunk  # the rows before any input was held at a value

    @cached_property
    def batch(self) -> Batch:
        design, zeros = self.fit.design, np.zeros(len(self.chunk))
        return Batch(design.matrix(self.chunk), zeros, Roles(offset=design.offset(self.chunk)))

    @cached_property
    def scores(self) -> Floats:
        return self.fit.scores(self.batch).reshape(len(self.chunk), -1)

    def prediction(self, part: Part, level: Level) -> Floats:
        """Σ w μ, with the part's input, or its factor, at this level in every row."""
        chunk, held = self.chunk, {}
        if part.factor is None:
            chunk = with_value(chunk, part.name, level)
        else:
            held = {part.factor: ([level], np.zeros(len(chunk), dtype=np.intp))}
        then = part.design.matrix_at_levels(chunk, held)
        now = part.design.matrix_at_levels(self.chunk, {})
        slopes = self.fit.slopes[np.r_[0, part.columns + 1]]
        moved = then.matvec(slopes) - now.matvec(slopes)
        scores = self.scores + (moved + part.offset(chunk) - part.offset(self.chunk))
        derivatives = self._weighted(outcomes.gradient(self.fit, scores))
        gradient = self.batch.x.rmatvec(derivatives)
        gradient[part.columns + 1] = then.rmatvec(derivatives)[1:]
        values = scores if outcomes.is_linear(self.fit) else outcomes.values(self.fit, scores)
        return self._sum_with_gradient(values, gradient)

    def predictions(self, category: Indicators) -> Floats:
        """`prediction` at each level. Of a linear model that is one sum over the rows for all."""
        fit, x, entries = self.fit, self.batch.x, category.entries(self.chunk)
        own = np.zeros(fit.slopes.shape)
        own[category.changing] = fit.slopes[category.changing]
        rest, slopes = self.scores - x.matvec(own), own[category.targets]
        if outcomes.is_linear(fit):
            sums = self.weights @ rest + self.weights @ entries @ slopes
            derivatives = self._weighted(outcomes.gradient(fit, rest))
            gradients = np.repeat(x.rmatvec(derivatives)[None], len(slopes), axis=0)
            by_entry = entries.T @ derivatives
        else:
            runs = tuning.runs(len(slopes), tuning.block_rows(rest.size * rest.shape[1], 1))
            parts = [self._at_levels(rest, entries, slopes[run]) for run in runs]
            sums, gradients, by_entry = map(np.concatenate, zip(*parts, strict=True))
        gradients[:, category.changing] = 0.0
        places = np.arange(len(slopes))[:, None], category.targets
        gradients[places] += np.where(category.targets[..., None], by_entry, 0.0)
        return np.dstack([sums, gradients.mT.reshape(*sums.shape, -1)])

    def _at_levels(
        self, rest: Floats, entries: Floats, slopes: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """For each level's `slopes` of the entries u: Σ w μ, Σ w μ′ [1, x] and Σ w μ′ u."""
        rows, levels = len(rest), len(slopes)
        scores = (rest[:, None] + np.tensordot(entries, slopes, (1, 1))).reshape(rows * levels, -1)
        sums = self.weights @ outcomes.values(self.fit, scores).reshape(rows, -1)
        derivatives = self._weighted(outcomes.gradient(self.fit, scores).reshape(rows, -1))
        gradients, by_entry = (
            one.reshape(len(one), levels, -1).swapaxes(0, 1)
            for one in (self.batch.x.rmatvec(derivatives), entries.T @ derivatives)
        )
        return sums.reshape(levels, -1), gradients, by_entry

    def slope(self, part: Part, spread: float) -> Floats:
        """Σ w μ′(s) d, where d = b · ∂x/∂v is the slope of the score in the input v. Its gradient
        is Σ w (μ″ d x + μ′ ∂x/∂v). NaN if some row has no slope."""
        fit = self.fit
        try:
            changes = self._derivatives(part, spread)
        except DataError:
            return np.full((outcomes.count(fit), 1 + fit.coef.size), np.nan)
        moves = changes[:, :-1] @ fit.slopes[part.columns + 1] + changes[:, -1:]
        derivatives = outcomes.gradient(fit, self.scores)
        gradient = np.zeros((len(fit.slopes), derivatives[0].size))
        if not outcomes.is_linear(fit):
            sizes = np.abs(moves / outcomes.score_sizes(fit)).max(axis=1, keepdims=True)
            direction = moves / np.where(sizes, sizes, 1.0)
            second_derivatives = difference_quotient(
                lambda scores: outcomes.gradient(fit, scores), self.scores, direction
            )
            gradient = self.batch.x.rmatvec(self._weighted(second_derivatives * sizes[:, :, None]))
        gradient[part.columns + 1] += changes[:, :-1].T @ self._weighted(derivatives)
        return self._sum_with_gradient(np.einsum("iko,io->ik", derivatives, moves), gradient)

    def _derivatives(self, part: Part, spread: float) -> Floats:
        """Of the part's columns and its offset, with every category held as it is."""
        held = part.design.labels(self.chunk)

        def columns(values: Floats | float) -> Floats:
            chunk = with_value(self.chunk, part.name, values)
            x = part.design.matrix_at_levels(chunk, held)
            return np.hstack([x.to_numpy(), part.offset(chunk)])

        if part.is_linear:
            return columns(1.0) - columns(0.0)
        return column_slopes(columns, self.fit.design.numbers(self.chunk.frame[part.name]), spread)

    def _weighted(self, values: Floats) -> Floats:
        return np.asarray(values.reshape(len(values), -1) * self.weights[:, None])

    def _sum_with_gradient(self, values: Floats, gradient: Floats) -> Floats:
        """`gradient` is [1, x] × (outcomes × outputs)."""
        return np.column_stack([self.weights @ values, gradient.T.reshape(values.shape[1], -1)])


def with_value(chunk: Chunk, name: str, value: Level | Floats) -> Chunk:
    if isinstance(value, str):
        cells = pl.repeat(value, len(chunk), dtype=pl.String, eager=True).alias(name)
    else:
        cells = pl.Series(name, np.full(len(chunk), value, dtype=np.float64))
    return chunk.with_column(cells)
