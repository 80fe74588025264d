"""The sums over one batch from which the objective and its derivatives are made.

Coefficients and sums are outputs × (1 + width), for the columns [1, x − origin]. Gradients and
Hessians leave out the columns of a score that has none, and are then flat: 1 + width entries for
each score that has columns, and one for each of the others.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.compiled import calls
from leastwise.losses import Loss
from leastwise.losses.hessians import RowHessians
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.blocks import Sparse
from leastwise.matrix.doubledouble import as_float64
from leastwise.running.stream import merge_all
from leastwise.summaries.gram import gram, suits_kernel

_KERNEL_ROWS = 2**15

Origin = Floats | float  # 0 for sparse columns; a plain 0 where nothing need be subtracted


def derivatives(
    loss: Loss, origin: Origin, coef: Floats, hessian_origin: Floats | None, batch: Batch
) -> tuple[float, Floats, Floats | None]:
    """Σ w loss and its gradient and, about an origin of its own, perhaps its Hessian."""
    is_compiled = loss.outputs == 1 and loss.compiled_name is not None and suits_kernel(batch)

    def of(block: Batch) -> tuple[float, Floats, Floats | None]:
        if is_compiled:
            scores, sums = _fused_gradient(loss, origin, coef[0], block)
            losses = loss.value(block.observed, scores)
        else:
            rows = shifted(block, origin)
            scores = loss.scores(rows, coef)
            losses, slopes = loss.value_and_derivative(block.observed, scores)
            sums = _score_sums(loss, rows.x, block.weighted(slopes))
        hessian = None
        if hessian_origin is not None:
            hessian = hessian_sums(
                loss, block, loss.hessian(block.observed, scores), hessian_origin
            )
        return block.total(losses), sums, hessian

    fewest = 256 if hessian_origin is None else 4 * coef.size
    if is_compiled:
        fewest = max(fewest, _KERNEL_ROWS)
    # A trial step may overflow. Its loss is then not finite, and the solver steps back.
    with np.errstate(over="ignore", invalid="ignore"):
        return merge_all(map(of, batch.blocks(fewest)))


def values(loss: Loss, origin: Origin, coefs: Floats, batch: Batch) -> Floats:
    """Σ w loss for each of several fits of one output, which are the rows of `coefs`."""
    blocks = _scored_blocks(coefs, origin, batch)
    return merge_all(
        loss.value(rows.observed, scores) @ rows.row_weights for rows, scores in blocks
    )


def gradients(loss: Loss, origin: Origin, coefs: Floats, batch: Batch) -> Floats:
    """Likewise its gradient."""
    if loss.compiled_name is not None and suits_kernel(batch) and batch.x.block is None:
        derivative, centre = loss.compiled_derivative(), np.broadcast_to(origin, batch.x.width)
        return merge_all(
            calls.path_gradients(
                rows.x.dense, rows.y, rows.weights, rows.roles.offset, derivative, centre, coefs
            )
            for rows in batch.cut(_KERNEL_ROWS)
        )
    with np.errstate(over="ignore", invalid="ignore"):
        return merge_all(
            column_sums(rows.x, rows.weighted(loss.derivative(rows.observed, scores).T))
            for rows, scores in _scored_blocks(coefs, origin, batch)
        )


def _scored_blocks(coefs: Floats, origin: Origin, batch: Batch) -> Iterator[tuple[Batch, Floats]]:
    """Runs of rows, each with its scores as fits × rows."""
    for block in batch.cut(tuning.block_rows(4 * len(coefs))):
        rows = shifted(block, origin)
        x = rows.x
        # Fit by fit in memory, so that the loss's arithmetic runs along the rows.
        scores = x.matvec(coefs.T).T if x.block else coefs[:, 1:] @ x.dense.T + coefs[:, :1]
        yield rows, rows.with_offset(scores.T).T


def information(loss: Loss, origin: Floats, coef: Floats, batch: Batch) -> Floats:
    """The Hessian that is expected."""

    def of(block: Batch) -> Floats:
        second = loss.fisher_information(block.observed, shifted(block, origin).scores(coef))
        return weighted_gram(block, RowHessians(second), origin)

    return merge_all(map(of, batch.blocks(4 * coef.size)))


def row_derivatives(
    loss: Loss, origin: Floats, coef: Floats, batch: Batch
) -> tuple[Floats, Floats]:
    """See `RowDerivatives`."""
    y, scores = batch.observed, loss.scores(shifted(batch, origin), coef)
    slopes = loss.derivative(y, scores).reshape(len(batch), len(coef))
    return slopes, loss.fisher_information(y, scores)


def row_totals(
    function: Callable[[Floats, Floats], Floats], origin: Origin, coef: Floats, batch: Batch
) -> Floats:
    """Σ w f(y, s), for a function that gives a few numbers for each row."""

    def of(rows: Batch) -> Floats:
        y, scores = np.asarray(rows.observed), np.asarray(shifted(rows, origin).scores(coef))
        return np.asarray(np.asarray(rows.row_weights) @ function(y, scores))

    return merge_all(map(of, batch.blocks()))


@dataclass(frozen=True, eq=False)
class RowCurvatures:
    """Rows, with the curvature of their loss at some coefficients."""

    rows: Batch
    loss: Loss
    hessians: RowHessians

    @classmethod
    def blocks(
        cls, loss: Loss, origin: Origin, coef: Floats | None, batch: Batch
    ) -> Iterator[RowCurvatures]:
        """A quadratic loss needs no `coef`."""
        for rows in (shifted(block, origin) for block in batch.blocks()):
            if coef is None:
                yield cls(rows, loss, RowHessians(np.ones(1)))
            else:
                yield cls(rows, loss, loss.hessian(rows.observed, loss.scores(rows, coef)))

    def product(self, vector: Floats) -> Floats:
        """Σ w z zᵀ ∇²loss v."""
        rows, x = self.rows, self.rows.x
        if isinstance(x.block, Sparse) and len(vector) == 1:
            return _fused_product(x, x.block, self.hessians.diagonal * rows.row_weights, vector[0])
        moves = self.loss.scores(rows.without_offset(), vector)
        return _score_sums(self.loss, x, rows.weighted(self.hessians.times(moves)))


def hessian_product(
    curvatures: Callable[[Batch], Iterable[RowCurvatures]], vector: Floats, batch: Batch
) -> Floats:
    return merge_all(block.product(vector) for block in curvatures(batch))


def hessian_diagonal(
    loss: Loss, origin: Origin, coef: Floats, batch: Batch
) -> tuple[Floats, Floats]:
    """Σ h z and Σ h z², where h = w ∂²loss/∂sₖ²."""

    def of(rows: Batch) -> tuple[Floats, Floats]:
        own = rows.weighted(np.abs(loss.second_derivative(rows.observed, loss.scores(rows, coef))))
        return column_sums(rows.x, own), column_sums(rows.x.map_entries(np.square), own)

    return merge_all(of(shifted(block, origin)) for block in batch.blocks())


def hessian_sums(loss: Loss, batch: Batch, hessians: RowHessians, origin: Floats) -> Floats:
    """Σ w Hₖₘ zₖ zₘᵀ as one square, where zₖ is [1, x − origin], or 1 for a score of no columns.

    Only a pair of scores that both have columns takes a Gram matrix.
    """
    count, size = loss.outputs_with_columns, batch.x.width + 1
    end, constants = count * size, loss.outputs - count
    if not constants:
        return weighted_gram(batch, hessians, origin).reshape(end, end)
    pairs = {pair: entries for pair, entries in hessians.pairs.items() if pair[1] < count}
    leading = RowHessians(hessians.diagonal[:, :count], pairs)
    total = np.zeros((end + constants,) * 2)
    total[:end, :end] = weighted_gram(batch, leading, origin).reshape(end, end)
    total[end:, end:] = np.diag(batch.weighted(hessians.diagonal[:, count:]).sum(axis=0))
    x = shifted(batch, origin).x
    for (k, m), entries in hessians.pairs.items():
        at = end + m - count
        if k >= count:
            total[end + k - count, at] = total[at, end + k - count] = batch.total(entries)
        elif m >= count:
            run = slice(k * size, (k + 1) * size)
            total[run, at] = total[at, run] = x.rmatvec(batch.weighted(entries))
    return total


def weighted_gram(batch: Batch, hessians: RowHessians, origin: Floats) -> Floats:
    """Σ w H ⊗ z zᵀ, of shape (outputs, 1 + width) twice.

    With many outputs and a coupling u, the parts off the diagonal are one product of rows u ⊗ z.
    """

    def table(weights: Floats) -> Floats:
        weights, total = batch.weighted(weights), np.zeros((size, size))
        for sign in (1.0, -1.0):  # `gram` takes the weights' roots
            if (sign * weights).max(initial=0.0) > 0:
                rows = batch.with_roles(weights=np.maximum(sign * weights, 0.0))
                total += sign * as_float64(gram(rows, np.r_[0.0, origin, 0.0]))[:-1, :-1]
        return total

    x, size = batch.x, batch.x.width + 1
    second, coupling = hessians.diagonal, hessians.coupling
    if second.ndim == 1:
        return table(second)[None, :, None]
    outputs = second.shape[1]
    total = np.zeros((outputs, size) * 2)
    if coupling is not None and outputs > 3 and len(x) * size < 30 * (x.size + len(x)):
        flat, roots = total.reshape(outputs * size, -1), np.sqrt(batch.row_weights)[:, None]
        for run in tuning.runs(len(x), max(tuning.POOL_CELLS // len(flat), 1024)):
            z = np.insert(x[run].to_numpy() - origin, 0, 1.0, axis=1) * np.asarray(roots[run])
            rows = (np.asarray(coupling[run])[:, :, None] * z[:, None, :]).reshape(-1, len(flat))
            flat -= rows.T @ rows
    elif coupling is not None:
        for k, m in itertools.combinations(range(outputs), 2):
            total[k, :, m] = total[m, :, k] = -table(coupling[:, k] * coupling[:, m])
    for (k, m), entries in hessians.pairs.items():
        total[k, :, m] = total[m, :, k] = table(entries)
    for k in range(outputs):
        total[k, :, k] = table(second[:, k])
    return total


def shifted(batch: Batch, origin: Origin) -> Batch:
    x, dense = batch.x, batch.x.dense
    if isinstance(origin, np.ndarray):
        dense = dense - origin[x.dense_at]
    elif x.is_on_device or (dense.dtype == np.float64 and dense.itemsize in dense.strides):
        return batch
    return replace(batch, x=Matrix(dense.astype(np.float64, copy=False), x.dense_at, x.block))


def column_sums(x: Matrix, values: Floats) -> Floats:
    return np.atleast_2d(x.rmatvec(values).T)


def _score_sums(loss: Loss, x: Matrix, values: Floats) -> Floats:
    """Σ vₖ zₖ, for values in the shape of the scores."""
    if (count := loss.outputs_with_columns) == loss.outputs:
        return column_sums(x, values)
    return np.append(column_sums(x, values[:, :count]), values[:, count:].sum(axis=0))


def _fused_gradient(
    loss: Loss, origin: Origin, coef: Floats, batch: Batch
) -> tuple[Floats, Floats]:
    """The scores and the gradient, from one reading of the rows."""
    x, scores = batch.x, batch.with_offset(np.zeros(len(batch)))
    at = np.append(0, x.dense_at + 1)
    dense_sums, slot_sums = calls.loss_gradient(
        x.dense,
        x.entries,
        batch.y,
        batch.weights,
        loss.compiled_derivative(),
        np.broadcast_to(origin, x.width)[x.dense_at],
        coef[at],
        np.append(0.0, coef[1:]) if x.block else np.zeros(0),
        scores,
    )
    sums = slot_sums if x.block else np.empty(len(at))
    sums[at] = dense_sums
    return scores, sums[None]


def _fused_product(x: Matrix, block: Sparse, second: Floats, vector: Floats) -> Floats:
    moves = x.dense @ vector[1 + x.dense_at] + vector[0]
    sums = calls.entries_hessian_product(block.entries, second, moves, vector)
    sums[0], sums[1 + x.dense_at] = moves.sum(), moves @ x.dense
    return sums[None]
