"""Errors of unequal spread: HC0 to HC3."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import Caveat, UsageError, counted, option
from leastwise.inference.sandwich.meat import (
    LEVERAGE_OF_ONE,
    Counts,
    Meat,
    is_moved,
    of_least_squares,
    squared_moves,
)
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import as_float64
from leastwise.running.stream import Stream, merge_all
from leastwise.solvers.problem import Bread
from leastwise.summaries import CrossProducts


@dataclass(frozen=True)
class Robust:
    """HC0; HC1 is that times n/(n−k); HC2 and HC3 divide each row's share by (1−h) and (1−h)²."""

    number: int
    # Whether leverages are those of least squares. They must be where a row's curvature tells of
    # its residual, or else the one row of a level that lies near the fit would seem to be alone.
    ignores_curvature: bool = False

    def meat(self, bread: Bread, batches: Stream[Batch], counts: Counts) -> Meat:
        power = max(self.number - 1, 0)
        scale = counts.rows / (counts.rows - counts.parameters) if self.number == 1 else 1.0
        if bread.outputs > 1 and power:
            raise UsageError(
                f"hc{self.number} needs one leverage for each row, and a model of more than "
                f"one score, as for three classes, has none.\nUse {option('cov', 'hc1')}."
            )
        if bread.outputs > 1:
            return Meat(scale * batches.sum(partial(outer_gradients, bread)))
        hat = of_least_squares(bread, batches) if power and self.ignores_curvature else None
        products, exact_rows, moves = batches.sum(partial(_weighted_sums, bread, hat, power))
        whitener = bread.about(products.design_origin)
        matrix = scale * as_float64(whitener.T @ products.design_sums @ whitener)
        if not exact_rows:
            return Meat(matrix)
        assert moves is not None
        unknown = is_moved(hat or bread, moves, 1e-6)
        warning = _leverage_warning(f"hc{self.number}", exact_rows, unknown)
        return Meat(matrix, unknown=unknown, warnings=[warning])


def _weighted_sums(
    bread: Bread, hat: Bread | None, power: int, batch: Batch
) -> tuple[CrossProducts, list[int], Floats | None]:
    """Σ g² z zᵀ; the rows of leverage 1; and how far those move each coefficient."""
    slopes, curvatures = bread.derivatives(batch)
    squares = (
        slopes[:, 0] ** 2 if bread.slope_variance is None else batch.y * 0.0 + bread.slope_variance
    )
    shares, exact_rows, moves = batch.per_copy(batch.weighted(batch.weighted(squares))), [], None
    if power:
        hat, curvatures = (bread, curvatures) if hat is None else (hat, 1.0)
        leverages = batch.per_copy(batch.weighted(curvatures * hat.variances(batch.x)))
        is_exact_fit = leverages > LEVERAGE_OF_ONE
        shares /= np.where(is_exact_fit, np.inf, 1 - leverages) ** power
        if is_exact_fit.any():
            factor, exact_rows = hat.variances.factor, batch.positions[is_exact_fit].tolist()
            directions = batch.x[is_exact_fit].matvec(factor)
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            moves = squared_moves(hat, directions)
    products = CrossProducts.of(batch.with_roles(weights=shares, frequency=None), bread.depth)
    return products, exact_rows, moves


def outer_gradients(bread: Bread, batch: Batch) -> Floats:
    factors = bread.variances.factor.reshape(bread.outputs, len(bread.origin), -1)
    count = bread.outputs - bread.constants

    def of(rows: Batch) -> Floats:
        slopes = rows.weighted(bread.derivatives(rows)[0])
        slopes = slopes * np.sqrt(rows.per_copy(np.ones(len(rows))))[:, None]
        whitened = sum(slopes[:, k, None] * rows.x.matvec(factors[k]) for k in range(count))
        if bread.constants:
            whitened = whitened + slopes[:, count:] @ factors[count:, 0]
        return np.asarray(np.transpose(whitened) @ whitened)

    return merge_all(map(of, batch.cut(4096)))


def _leverage_warning(kind: str, exact_rows: list[int], unknown: Mask) -> Caveat:
    rows = ", ".join(f"{place + 1:,}" for place in exact_rows[:5])
    if len(exact_rows) > 5:
        rows += ", ..."
    subject = f"rows {rows} have" if len(exact_rows) > 1 else f"row {rows} has"
    return Caveat(
        "leverage_one",
        f"{subject} leverage 1: "
        f"the fit passes through such a row whatever its response, as when a level has one row. "
        f"So {kind} gives no standard error for {counted(int(unknown.sum()), 'term')}.",
        "Merge rare levels, or leave those rows out.",
    )
