"""Predictions for rows as they might have been, summed with their gradients in the coefficients."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from leastwise import tuning
from leastwise.answers.averages.differences import Columns, column_slopes
from leastwise.answers.averages.group_effects import GroupEffects
from leastwise.answers.averages.parts import Indicators, Part
from leastwise.arrays import Floats, Ints
from leastwise.dataset.groups import take_chunk_rows
from leastwise.errors import DataError
from leastwise.formula.values.evaluation import GivenLevels
from leastwise.links import difference_quotient
from leastwise.matrix import Batch, Matrix, Roles
from leastwise.results import Fit, outcomes
from leastwise.running.stream import merge_all
from leastwise.sources import Chunk
from leastwise.transforms.categories import Level

_CACHED_ROWS = 2_048  # whose scores at many levels stay in the cache


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Each method gives outcomes × [a sum over the rows, its gradient in `fit.coef`]."""

    fit: Fit
    chunk: Chunk
    weights: Floats
    observed: Chunk  # the rows before any input was held at a value
    held: GivenLevels = field(default_factory=dict)  # the levels of categories that are computed
    effects: GroupEffects | None = None  # which are then no part of the fit's own offset

    def at_level(self, part: Part, level: Level) -> Scenarios:
        """With the part's input, or its factor, at this level in every row."""
        if part.factor is None:
            return replace(self, chunk=with_value(self.chunk, part.name, level))
        codes = np.zeros(len(self.chunk), dtype=np.intp)
        return replace(self, held={**self.held, part.factor: ([level], codes)})

    @cached_property
    def batch(self) -> Batch:
        design, zeros = self.fit.design, np.zeros(len(self.chunk))
        x = (
            design.matrix_at_levels(self.chunk, self.held)
            if self.held
            else design.matrix(self.chunk)
        )
        return Batch(x, zeros, Roles(offset=design.offset(self.chunk)))

    @cached_property
    def scores(self) -> Floats:
        scores = self.fit.scores(self.batch).reshape(len(self.chunk), -1)
        if self.effects is None:
            return scores
        return scores + self.effects.scores(self.chunk, self.held)[:, None]

    def varies_at_random(self, part: Part) -> bool:
        return self.effects is not None and self.effects.vary_with(part.inputs)

    def _offset(
        self, part: Part, chunk: Chunk, held: GivenLevels, rows: Ints | None = None
    ) -> Floats:
        """As a column, all that changes with the part and has no coefficient."""
        if self.effects is None or not self.varies_at_random(part):
            return part.offset(chunk)
        effects = self.effects if rows is None else self.effects.take(rows)
        return part.offset(chunk) + effects.scores(chunk, held)[:, None]

    def prediction(self, part: Part, level: Level) -> Floats:
        """Σ w μ, `at_level`."""
        other = self.at_level(part, level)
        chunk = other.chunk
        then = part.design.matrix_at_levels(chunk, other.held)
        now = part.design.matrix_at_levels(self.chunk, self.held)
        slopes = self.fit.slopes[np.r_[0, part.columns + 1]]
        moved = then.matvec(slopes) - now.matvec(slopes)
        moved += self._offset(part, chunk, other.held) - self._offset(part, self.chunk, self.held)
        scores = self.scores + moved
        derivatives = self._weighted(outcomes.gradient(self.fit, scores))
        gradient = self.batch.x.rmatvec(derivatives)
        gradient[part.columns + 1] = then.rmatvec(derivatives)[1:]
        values = scores if outcomes.is_linear(self.fit) else outcomes.values(self.fit, scores)
        return self._sum_with_gradient(values, gradient)

    def predictions(self, category: Indicators) -> Floats:
        """`prediction` at each level. Of a linear model that is one sum over the rows for all."""
        fit, x, entries = self.fit, self.batch.x, category.entries(self.chunk, self.held)
        own = np.zeros(fit.slopes.shape)
        own[category.changing] = fit.slopes[category.changing]
        rest, slopes = self.scores - x.matvec(own), own[category.targets]
        if outcomes.is_linear(fit):
            sums = self.weights @ rest + self.weights @ entries @ slopes
            derivatives, gradient = self._linear_sums
            gradients = np.repeat(gradient[None], len(slopes), axis=0)
            by_entry = entries.T @ derivatives
        else:
            sums, gradients, by_entry = merge_all(
                self._at_levels(rows, rest[rows], entries[rows], slopes)
                for rows in tuning.runs(len(rest), _CACHED_ROWS)
            )
        gradients[:, category.changing] = 0.0
        places = np.arange(len(slopes))[:, None], category.targets
        gradients[places] += np.where(category.targets[..., None], by_entry, 0.0)
        return np.dstack([sums, gradients.mT.reshape(*sums.shape, -1)])

    @cached_property
    def _linear_sums(self) -> tuple[Floats, Floats]:
        """w μ′ and Σ w μ′ [1, x], which in a linear model are the same for every category."""
        derivatives = self._weighted(self._first_derivatives)
        return derivatives, self.batch.x.rmatvec(derivatives)

    def _at_levels(
        self, rows: slice, rest: Floats, entries: Floats, slopes: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """For each level's `slopes` of the entries u: Σ w μ, Σ w μ′ [1, x] and Σ w μ′ u."""
        x, weights, count, parts = self.batch.x[rows], self.weights[rows], len(rest), []
        both, units = np.hstack([rest, entries]), np.eye(rest.shape[1])
        for run in tuning.runs(len(slopes), tuning.block_rows(rest.size * rest.shape[1], 1)):
            levels = len(slopes[run])
            # One product adds the rest to each level's share.
            table = np.vstack(
                [
                    np.tile(units, levels),
                    slopes[run].swapaxes(0, 1).reshape(-1, levels * len(units)),
                ]
            )
            values, derivatives = outcomes.values_and_gradient(
                self.fit, (both @ table).reshape(count * levels, -1)
            )
            sums = weights @ values.reshape(count, -1)
            derivatives = derivatives.reshape(count, -1) * weights[:, None]
            gradients, by_entry = (
                one.reshape(len(one), levels, -1).swapaxes(0, 1)
                for one in (x.rmatvec(derivatives), entries.T @ derivatives)
            )
            parts.append((sums.reshape(levels, -1), gradients, by_entry))
        sums, gradients, by_entry = map(np.concatenate, zip(*parts, strict=True))
        return sums, gradients, by_entry

    def slope(self, part: Part, spread: float) -> Floats:
        """Σ w μ′(s) d, where d = b · ∂x/∂v is the slope of the score in the input v. Its gradient
        is Σ w (μ″ d x + μ′ ∂x/∂v). NaN if some row has no slope."""
        fit = self.fit
        if part.own_column is not None and not self.varies_at_random(part):
            return self._slope_in_column(part.own_column + 1)
        try:
            changes, offsets = self._derivatives(part, spread)
        except DataError:
            return np.full((outcomes.count(fit), 1 + fit.coef.size), np.nan)
        slopes = np.vstack([np.zeros(len(fit.coef)), fit.slopes[part.columns + 1]])
        moves = sum(sign * x.matvec(slopes) for sign, x in changes) + offsets
        weighted = self._weighted(self._first_derivatives)
        gradient = self._gradient_through_link(moves)
        gradient[part.columns + 1] += sum(sign * x.rmatvec(weighted)[1:] for sign, x in changes)
        values = np.einsum("iko,io->ik", self._first_derivatives, moves)
        return self._sum_with_gradient(values, gradient)

    def _slope_in_column(self, place: int) -> Floats:
        """There d is the column's coefficient in every row, so all such inputs can share their
        sums. Those cost as much for each score as one input's own do."""
        slopes, first = self.fit.slopes[place], self._first_sums
        if len(slopes) <= len(self.fit.design.numeric_inputs):
            gradient = self._second_sums @ slopes
        else:
            gradient = self._gradient_through_link(slopes[None])
        gradient[place] += first.ravel()
        return np.column_stack([first @ slopes, gradient.T.reshape(len(first), -1)])

    @cached_property
    def _first_sums(self) -> Floats:
        """Σ w μ′."""
        return np.asarray(np.einsum("i,iko->ko", self.weights, self._first_derivatives))

    @cached_property
    def _second_sums(self) -> Floats:
        """Σ w μ″ [1, x], with the score that moves along the last axis."""
        units = np.eye(len(self.fit.coef))[:, None]
        return np.stack([self._gradient_through_link(unit) for unit in units], axis=-1)

    @cached_property
    def _first_derivatives(self) -> Floats:
        return outcomes.gradient(self.fit, self.scores)

    @cached_property
    def _second_derivatives(self) -> Floats:
        """For a model of one score."""
        size = outcomes.score_sizes(self.fit)
        return difference_quotient(partial(outcomes.gradient, self.fit), self.scores, size) / size

    def _gradient_through_link(self, moves: Floats) -> Floats:
        """Σ w μ″ d [1, x], for each row's `moves` d of the scores."""
        fit = self.fit
        if outcomes.is_linear(fit):
            return np.zeros((len(fit.slopes), len(fit.coef) ** 2))
        if len(fit.coef) == 1:
            return self.batch.x.rmatvec(self._weighted(self._second_derivatives * moves[:, None]))
        sizes = np.abs(moves / outcomes.score_sizes(fit)).max(axis=1, keepdims=True)
        direction = moves / np.where(sizes, sizes, 1.0)
        along = difference_quotient(partial(outcomes.gradient, fit), self.scores, direction)
        return self.batch.x.rmatvec(self._weighted(along * sizes[:, :, None]))

    def _derivatives(self, part: Part, spread: float) -> tuple[list[tuple[int, Matrix]], Floats]:
        """Of the part's columns, as matrices with their signs; and of its offset. Every category
        is held as it is."""
        design, held = part.design, part.design.labels(self.chunk)
        if part.is_linear:
            one, zero = (with_value(self.chunk, part.name, value) for value in (1.0, 0.0))
            changes = [(1, design.matrix_at_levels(one, held))]
            changes.append((-1, design.matrix_at_levels(zero, held)))
            return changes, self._offset(part, one, held) - self._offset(part, zero, held)
        has_offset = design.offsets or self.varies_at_random(part)

        def columns_of(rows: Ints | None) -> Columns:
            chunk, given = self.chunk, held
            if rows is not None:
                chunk = take_chunk_rows(chunk, rows)
                given = {one: (labels, codes[rows]) for one, (labels, codes) in held.items()}
            return partial(columns, chunk, given, rows)

        def columns(chunk: Chunk, given: GivenLevels, rows: Ints | None, values: Floats) -> Floats:
            chunk = with_value(chunk, part.name, values)
            x = design.matrix_at_levels(chunk, given).to_numpy()
            return np.hstack([x, self._offset(part, chunk, given, rows)]) if has_offset else x

        values = self.fit.design.numbers(self.chunk.frame[part.name])
        slopes = column_slopes(columns_of, values, spread)
        offsets = slopes[:, -1:] if has_offset else np.zeros((len(slopes), 1))
        return [(1, Matrix.of(slopes[:, : design.width]))], offsets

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
