"""The sums over one batch from which the objective and its derivatives are made.

Coefficients and sums are outputs × (1 + width), for the columns [1, x − origin].
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Loss
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.doubledouble import rounded
from leastwise.matrix.pieces import blocks, row_weights, squared
from leastwise.running.stream import merge_all
from leastwise.summaries.gram import gram

_KERNEL_ENTRIES = 2**20  # from this many, a compiled loop is worth its import
_KERNEL_ROWS = 2**14
Origin = Floats | float  # 0 for sparse columns; a plain 0 where nothing need be subtracted


def derivatives(
    loss: Loss, origin: Origin, coef: Floats, hessian_origin: Floats | None, batch: Batch
) -> tuple[float, Floats, Floats | None]:
    """Σ w loss and its gradient and, about an origin of its own, perhaps its Hessian."""

    is_compiled = _suits_kernel(loss, origin, batch)

    def of(block: Batch) -> tuple[float, Floats, Floats | None]:
        if is_compiled:
            fitted, sums = _fused_gradient(loss, coef[0], block)
            values = loss.value(block.y, fitted)
        else:
            x = shifted(block.x, origin)
            fitted = scores(x, coef)
            values, slopes = loss.value_and_derivative(block.y, fitted)
            sums = column_sums(x, _weighted(block, slopes))
        hessian = None
        if hessian_origin is not None:
            second = _weighted(block, loss.second_derivative(block.y, fitted))
            hessian = weighted_gram(block, second, hessian_origin)
        return float(_weighted(block, values).sum()), sums, hessian

    fewest = _KERNEL_ROWS if is_compiled else 1 if hessian_origin is None else 4 * coef.size
    # A trial step may overflow. Its loss is then not finite, and the solver steps back.
    with np.errstate(over="ignore", invalid="ignore"):
        return merge_all(map(of, blocks(batch, fewest)))


def hessian_product(
    loss: Loss, origin: Origin, coef: Floats | None, vector: Floats, batch: Batch
) -> Floats:
    """Σ w z zᵀ ∇²loss v. A quadratic loss needs no `coef`."""

    def of(x: Matrix, second: Floats) -> Floats:
        if second.ndim == 1 and x.sparse is not None and x.sparse.nnz >= _KERNEL_ENTRIES:
            return _fused_product(x, second, vector[0])
        moves = scores(x, vector)
        return column_sums(
            x, second * moves if second.ndim == 1 else np.einsum("ikl,il->ik", second, moves)
        )

    return merge_all(of(*block) for block in _curvatures(loss, origin, coef, batch))


def hessian_diagonal(
    loss: Loss, origin: Origin, coef: Floats, batch: Batch
) -> tuple[Floats, Floats]:
    """Σ h z and Σ h z², where h = w ∂²loss/∂sₖ²."""

    def of(x: Matrix, second: Floats) -> tuple[Floats, Floats]:
        own = np.abs(second if second.ndim == 1 else np.einsum("ikk->ik", second))
        return column_sums(x, own), column_sums(squared(x), own)

    return merge_all(of(*block) for block in _curvatures(loss, origin, coef, batch))


def weighted_gram(batch: Batch, second: Floats, origin: Floats) -> Floats:
    """Σ H ⊗ z zᵀ, of shape (outputs, 1 + width) twice, for a number or a matrix H per row."""
    outputs = 1 if second.ndim == 1 else second.shape[1]
    second = second.reshape(len(batch), outputs, outputs)
    total = np.zeros((outputs, batch.x.width + 1) * 2)
    for k, m in zip(*np.triu_indices(outputs), strict=True):
        for sign in (1.0, -1.0):  # `gram` takes the weights' roots
            weights = np.maximum(sign * second[:, k, m], 0.0)
            if weights.any():
                sums = gram(replace(batch, weights=weights), np.r_[0.0, origin, 0.0])
                total[k, :, m] += sign * rounded(sums)[:-1, :-1]
        total[m, :, k] = total[k, :, m]
    return total


def shifted(x: Matrix, origin: Origin) -> Matrix:
    if isinstance(origin, np.ndarray):
        return Matrix(x.dense - origin[x.dense_at], x.dense_at, x.sparse)
    if x.is_on_device or (x.dense.dtype == np.float64 and x.dense.itemsize in x.dense.strides):
        return x
    return Matrix(x.dense.astype(np.float64), x.dense_at, x.sparse)  # as BLAS wants it


def scores(x: Matrix, coef: Floats) -> Floats:
    table = coef[0] if len(coef) == 1 else coef.T
    result = x.matvec(table[1:])
    result += table[0]
    return result


def _curvatures(
    loss: Loss, origin: Origin, coef: Floats | None, batch: Batch
) -> Iterator[tuple[Matrix, Floats]]:
    for block in blocks(batch):
        x = shifted(block.x, origin)
        if coef is None and loss.outputs == 1:
            yield x, row_weights(block)
        else:
            at = np.zeros((len(x), loss.outputs)) if coef is None else scores(x, coef)
            yield x, _weighted(block, loss.second_derivative(block.y, at))


def _weighted(batch: Batch, values: Floats) -> Floats:
    return values if batch.weights is None else (values.T * batch.weights).T


def column_sums(x: Matrix, values: Floats) -> Floats:
    sums = np.empty((1 if values.ndim == 1 else values.shape[1], 1 + x.width))
    sums[:, 0], sums[:, 1:] = values.sum(axis=0), x.rmatvec(values).T
    return sums


def _suits_kernel(loss: Loss, origin: Origin, batch: Batch) -> bool:
    x, is_simple = batch.x, loss.outputs == 1 and loss.row_derivative and not np.ndim(origin)
    return bool(
        is_simple and batch.suits_kernels and x.sparse is None and x.dense.flags.c_contiguous
    )


def _fused_gradient(loss: Loss, coef: Floats, batch: Batch) -> tuple[Floats, Floats]:
    """The scores, and the gradient."""
    from leastwise.losses.compiled import Derivative
    from leastwise.objective.kernels import dense_gradient

    fitted, address = np.empty(len(batch)), Derivative(loss).address
    sums = dense_gradient(batch.x.dense, batch.y, row_weights(batch), coef.copy(), address, fitted)
    return fitted, sums[None]


def _fused_product(x: Matrix, second: Floats, vector: Floats) -> Floats:
    from leastwise.objective.kernels import sandwich

    pairs, rows = np.empty((len(vector), 2)), x.sparse
    pairs[:, 0], pairs[:, 1] = vector, 0.0
    moves = x.dense @ vector[1 + x.dense_at] + vector[0]
    sandwich(rows.indptr, rows.indices, rows.data, second, moves, pairs[1:])
    sums = pairs[:, 1]
    sums[0], sums[1 + x.dense_at] = moves.sum(), moves @ x.dense
    return sums[None]
