"""The fewest rows that can be found whose removal changes a coefficient's sign or significance.

Rows are ranked by their influence, as by Broderick, Giordano and Meager (2020), and ranked again
as they go. That only proposes a number: what is reported comes from a refit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise import tuning
from leastwise.answers.refits import Piece
from leastwise.answers.robustness.focus import Focus
from leastwise.answers.robustness.record import Removal
from leastwise.arrays import Floats, Ints, Mask
from leastwise.inference.distributions import critical_value
from leastwise.matrix import Batch
from leastwise.saved import finite_or_none
from leastwise.solvers.problem import Bread

_MOST_ROWS = 100_000
_GROWTH = 16  # a step removes this small a share of the rows that are gone already


@dataclass(frozen=True, eq=False)
class _InfluentialRows:
    """The rows that pull the coefficient hardest in one direction."""

    influences: Floats
    positions: Ints
    counts: Floats  # the rows that each stands for
    z: Floats  # whitened, and times the root of the row's curvature
    residuals: Floats  # such that the row's score is z times this
    size: int

    @classmethod
    def of(cls, bread: Bread, direction: Floats, size: int, batch: Batch) -> _InfluentialRows:
        slopes, curvatures = bread.derivatives(batch)
        scores, factor = -batch.weighted(slopes[:, 0]), bread.variances.factor
        roots = np.sqrt(np.maximum(batch.row_weights * curvatures, 1e-12))
        influences = scores * batch.x.matvec(factor @ direction)
        at = _largest(influences, size)
        counts = batch.row_weights / batch.without_frequency().row_weights
        z = batch.x[at].matvec(factor) * roots[at, None]
        return cls(influences[at], batch.positions[at], counts[at], z, (scores / roots)[at], size)

    def __add__(self, other: _InfluentialRows) -> _InfluentialRows:
        influences = np.concatenate([self.influences, other.influences])
        at = _largest(influences, self.size)
        return _InfluentialRows(
            influences[at],
            np.concatenate([self.positions, other.positions])[at],
            np.concatenate([self.counts, other.counts])[at],
            np.concatenate([self.z, other.z])[at],
            np.concatenate([self.residuals, other.residuals])[at],
            self.size,
        )


@dataclass(frozen=True, eq=False)
class _Path:
    """Rows in the order in which they go, and what is expected as each does."""

    positions: Ints
    counts: Floats  # of the rows gone so far
    moves: Floats  # of the coefficient, against the direction
    errors: Floats  # its classical standard error, as a multiple of the first

    @classmethod
    def of(
        cls, rows_found: _InfluentialRows, direction: Floats, squares: float | None, most: int
    ) -> _Path:
        """With H = I − Σ z zᵀ and g = Σ z e over the rows gone, the fit moves by −H⁻¹ g, and the
        residual squares fall by Σ e² + gᵀ H⁻¹ g. For least squares alone that is exact."""
        z = rows_found.z
        residuals = rows_found.residuals
        is_left = np.ones(len(rows_found.z), dtype=np.bool_)
        hessian = np.eye(len(direction)) * (1 + 1e-9)  # invertible even once a whole level is gone
        total, order = np.zeros(len(direction)), list[int]()
        step, reach, points = total, direction, [(0, 0.0, 1.0)]
        rest = np.maximum(1 - np.einsum("ij,ij->i", z, z), 1e-6)
        while len(order) < most:
            influences = np.where(is_left, (z @ reach) * (residuals + z @ step) / rest, 0.0)
            at = _largest(influences, min(len(order) // _GROWTH + 1, most - len(order)))
            at = at[np.argsort(-influences[at], kind="stable")]
            if not len(at := at[influences[at] > 0]):
                break
            is_left[at] = False
            hessian, total = hessian - z[at].T @ z[at], total + residuals[at] @ z[at]
            step, reach = np.linalg.solve(hessian, np.c_[total, direction]).T
            order += at.tolist()
            fall = (residuals[order] @ residuals[order] + total @ step) / (squares or np.inf)
            variance = max(1 - fall, 0.0) * (direction @ reach) / (direction @ direction)
            points.append((len(order), direction @ step, np.sqrt(abs(variance))))
        sizes, *figures = np.transpose(points)
        moves, errors = (np.interp(np.arange(len(order)) + 1, sizes, one) for one in figures)
        return cls(rows_found.positions[order], np.cumsum(rows_found.counts[order]), moves, errors)


def without_rows(focus: Focus, left_out: list[str]) -> dict[str, Any]:
    fit, table = focus.fit, focus.fit.table()
    if focus.bread.outputs > 1:
        left_out.append("The search for rows that change it, which needs a model of one score.")
        return {}
    size, p_value = abs(focus.value), table["p_value"][focus.place]
    margin = critical_value(fit.df, 0.95) * table["std_error"][focus.place]
    falling = _path(focus, 1.0)

    def has_flipped(value: float, _: float) -> bool:
        return value * focus.value < 0

    def has_changed(value: float, p: float) -> bool:
        return bool(p >= 0.05 or value * focus.value < 0 if p_value < 0.05 else p < 0.05)

    found = {"sign_change": _confirm_by_refits(focus, falling, falling.moves > size, has_flipped)}
    if p_value < 0.05:
        is_due = size - falling.moves < margin * falling.errors
        found["significance_change"] = _confirm_by_refits(focus, falling, is_due, has_changed)
    elif np.isfinite(p_value):
        rising = _path(focus, -1.0)
        is_due = size + rising.moves > margin * rising.errors
        found["significance_change"] = _confirm_by_refits(focus, rising, is_due, has_changed)
    return found | {"rows_searched": int(falling.counts.max(initial=0))}


def _path(focus: Focus, sign: float) -> _Path:
    fit, direction = focus.fit, focus.direction * sign * (np.sign(focus.value) or 1.0)
    size = min(max(tuning.POOL_CELLS // len(direction), 1_000), 2 * _MOST_ROWS)
    rows_found = focus.rows.sum(partial(_InfluentialRows.of, focus.bread, direction, size))
    most = min(int(fit.census.rows - (fit.statistics.rank or 0)) // 2, _MOST_ROWS)
    return _Path.of(rows_found, direction, fit.statistics.sigma and fit.statistics.deviance, most)


def _confirm_by_refits(
    focus: Focus, path: _Path, is_due: Mask, is_changed: Callable[[float, float], bool]
) -> Removal | None:
    """Refit where the change is due, and then search along the path while refits are cheap."""
    length, rows = len(path.positions), focus.fit.census.rows
    tries = 14 if rows <= 20_000 else 6 if rows <= 500_000 else 3
    too_few, enough, found = 0, length + 1, None
    size = int(is_due.argmax()) + 1 if is_due.any() else length
    stride = max(size // (64 if tries > 6 else 8), 1)
    while tries and too_few < size < enough and (is_due.any() or rows <= 500_000):
        gone = path.positions[:size]
        refits = focus.refits.without_rows(partial(_is_among, gone))
        value, p_value = focus.value_after_refit(refits, with_errors=True)
        if is_changed(value, p_value):
            count, enough = round(path.counts[size - 1]), size
            found = Removal(
                count, count / rows, value, finite_or_none(p_value), (gone + 1).tolist()
            )
            if rows > 500_000:
                break
        elif np.isnan(value):  # too many are gone, as when classes separate
            enough, stride = size, size // 2
        else:
            too_few = size
        if enough <= length and too_few:
            size = (too_few + enough) // 2
        else:
            size = max(size - stride, 1) if enough <= length else min(size + stride, length)
        tries, stride = tries - 1, 4 * stride
    return found


def _is_among(positions: Ints, piece: Piece) -> Mask:
    return np.isin(piece.positions, positions)


def _largest(values: Floats, count: int) -> Ints:
    if count >= len(values):
        return np.arange(len(values))
    return np.sort(np.argpartition(-values, count)[:count])
