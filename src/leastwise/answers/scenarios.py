"""Predictions for rows as they might have been, summed with their gradients in the coefficients."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints
from leastwise.errors import DataError
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.factors import Factor
from leastwise.links import IDENTITY, difference_quotient
from leastwise.matrix import Batch, Roles
from leastwise.results import Fit
from leastwise.sources import Chunk

_NUDGE = 2.0**-17  # near the cube root of float64's precision, which suits a central difference


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Each method gives outcomes × [a sum over the rows, its gradient in `fit.coef`]."""

    fit: Fit
    chunk: Chunk
    weights: Floats

    @cached_property
    def batch(self) -> Batch:
        design, zeros = self.fit.design, np.zeros(len(self.chunk))
        return Batch(design.matrix(self.chunk), zeros, Roles(offset=design.offset(self.chunk)))

    @cached_property
    def scores(self) -> Floats:
        return self.fit.scores(self.batch).reshape(len(self.chunk), -1)

    def prediction(self, part: Part, level: Any) -> Floats:
        """Σ w μ, with the part's input, or its factor, at this level in every row."""
        chunk, held = self.chunk, {}
        if part.factor is None:
            chunk = with_value(chunk, part.name, level)
        else:
            held = {part.factor: ([level], np.zeros(len(chunk), dtype=np.intp))}
        then = part.design.matrix_holding(chunk, held)
        now = part.design.matrix_holding(self.chunk, {})
        slopes = self.fit.slopes[np.r_[0, part.columns + 1]]
        moved = then.matvec(slopes) - now.matvec(slopes)
        scores = self.scores + (moved + part.offset(chunk) - part.offset(self.chunk))
        pulls = self._weighted(_gradient(self.fit, scores))
        gradient = self.batch.x.rmatvec(pulls)
        gradient[part.columns + 1] = then.rmatvec(pulls)[1:]
        return self._joined(_outcomes(self.fit, scores), gradient)

    def slope(self, part: Part, spread: float) -> Floats:
        """Σ w μ′(s) d, where d = b · ∂x/∂v is the slope of the score in the input v. Its gradient
        is Σ w (μ″ d x + μ′ ∂x/∂v). NaN if some row has no slope."""
        fit = self.fit
        try:
            changes = self._derivatives(part, spread)
        except DataError:
            return np.full((outcomes_of(fit), 1 + fit.coef.size), np.nan)
        moves = changes[:, :-1] @ fit.slopes[part.columns + 1] + changes[:, -1:]
        pulls, sizes = _gradient(fit, self.scores), np.abs(moves).max(axis=1, keepdims=True)
        direction = moves / np.where(sizes, sizes, 1.0)
        bends = difference_quotient(lambda scores: _gradient(fit, scores), self.scores, direction)
        gradient = self.batch.x.rmatvec(self._weighted(bends * sizes[:, :, None]))
        gradient[part.columns + 1] += changes[:, :-1].T @ self._weighted(pulls)
        return self._joined(np.einsum("iko,io->ik", pulls, moves), gradient)

    def _derivatives(self, part: Part, spread: float) -> Floats:
        """Of the part's columns and its offset, with every category held as it is."""
        values = self.fit.design.numbers(self.chunk.frame[part.name])
        held = part.design.labels(self.chunk)

        def at(values: Floats) -> Floats:
            chunk = with_value(self.chunk, part.name, values)
            columns = part.design.matrix_holding(chunk, held).to_numpy()
            return np.hstack([columns, np.broadcast_to(part.offset(chunk), (len(chunk), 1))])

        def sides(least: float) -> Floats:
            step = _NUDGE * np.clip(np.abs(values), least * spread, spread)
            step = np.maximum(step, 16 * np.spacing(np.abs(values)))
            return np.array(
                [(at(it) - here) / (it - values)[:, None] for it in (values + step, values - step)]
            )

        # Near 0, a logarithm needs a step as small as the value, and a polynomial a larger one.
        here = at(values)
        up, down = fine = sides(1e-14)
        if (np.abs(values) < 1e-4 * spread).any():
            with contextlib.suppress(DataError):
                coarse = sides(1e-4)
                gap = np.ptp(coarse, axis=0)
                is_better = (gap <= 1e-4 * np.abs(coarse[0])) | (gap <= np.ptp(fine, axis=0))
                up, down = np.where(is_better, coarse, fine)
        # Beside a jump, as in floor(x) or x * (x > 5), the other side has the slope.
        is_smooth = np.abs(up - down) <= 1e-2 * np.abs(up + down)
        gentler = np.where(np.abs(up) < np.abs(down), up, down) * (up * down > 0)
        return np.asarray(np.where(is_smooth, (up + down) / 2, gentler))

    def _weighted(self, values: Floats) -> Floats:
        return np.asarray(values.reshape(len(values), -1) * self.weights[:, None])

    def _joined(self, values: Floats, gradient: Floats) -> Floats:
        """`gradient` is [1, x] × (outcomes × outputs)."""
        return np.column_stack([self.weights @ values, gradient.T.reshape(values.shape[1], -1)])


@dataclass(frozen=True, eq=False)
class Part:
    """The terms that change with one input, or with one category that is computed from inputs."""

    name: str
    design: Design  # of those terms alone
    columns: Ints  # their places among all
    factor: Factor | None = None

    @classmethod
    def of(cls, design: Design, name: str, factor: Factor | None = None) -> Part:
        if not isinstance(design, FormulaDesign):
            return cls(name, design, np.arange(design.width))
        terms = [
            t for t in design.terms if (factor.key in t.factors if factor else name in t.inputs)
        ]
        offsets = tuple(one for one in design.offsets if name in one.inputs)
        own = replace(design.keeping([one.name for one in terms]), offsets=offsets, effects=None)
        return cls(name, own, np.array([j for one in terms for j in one.columns], np.intp), factor)

    def offset(self, chunk: Chunk) -> Any:
        offset = self.design.offset(chunk)
        return 0.0 if offset is None else offset[:, None]


def with_value(chunk: Chunk, name: str, value: Any) -> Chunk:
    if isinstance(value, str):
        cells = pl.repeat(value, len(chunk), dtype=pl.String, eager=True).alias(name)
    else:
        cells = pl.Series(name, np.full(len(chunk), value, dtype=np.float64))
    return chunk.with_column(cells)


def absorbed_inputs(design: Design) -> set[str]:
    return {name for one in design.absorbed for factor in one.factors for name in factor.inputs}


def outcomes_of(fit: Fit) -> int:
    """A probability for each of more than two classes, or else one mean."""
    if len(fit.coef) > 1 and fit.loss.gives_probabilities:
        return fit.loss.n_classes or 0
    return len(fit.coef)


def is_linear(fit: Fit) -> bool:
    return fit.loss.mean_link == IDENTITY and not (fit.loss.gives_probabilities or fit.smearing)


def _outcomes(fit: Fit, scores: Floats) -> Floats:
    if len(fit.coef) == 1:
        return fit.mean(scores[:, 0])[:, None]
    return fit.loss.probabilities(scores) if fit.loss.gives_probabilities else scores


def _gradient(fit: Fit, scores: Floats) -> Floats:
    """∂μ/∂s: rows × outcomes × outputs."""
    units = np.eye(scores.shape[1])
    if is_linear(fit):
        return np.broadcast_to(units, (len(scores), *units.shape))
    if len(units) == 1:
        link, score = fit.loss.mean_link, scores[:, 0]
        return (fit.units.derivative(link.inverse(score)) * link.derivative(score))[:, None, None]
    slopes = [difference_quotient(lambda s: _outcomes(fit, s), scores, it) for it in units]
    return np.stack(slopes, axis=2)
