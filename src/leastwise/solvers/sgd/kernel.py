"""The compiled steps of SGD."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.running.jit import kernel
from leastwise.running.simd import (
    LANES,
    LINE,
    address,
    aligned,
    differentiate,
    load,
    prefetch,
    spread,
    store,
    total,
    whole_registers,
    zeros,
)

_AHEAD = 6  # rows
_FADED = 1e-4


def scratch(outputs: int, width: int, batch: int) -> tuple[Floats, ...]:
    """Working space for `take_steps`, which compiles far sooner if it need not make its own."""
    padded = whole_registers(width, 2)
    ends = np.cumsum([outputs, outputs, outputs, 1])
    return (*np.split(aligned(ends[-1] + batch, padded), ends), np.zeros((batch, outputs)))


@kernel
def take_steps(
    rows: tuple[Floats, Floats, Floats, Floats],
    stored: tuple[Ints, Ints, Floats, Floats] | None,
    space: tuple[Floats, ...],
    mean_weight: float,
    order: Ints,
    steps: Floats,
    batch: int,
    derivative: tuple[int, float],
    dense_terms: tuple[Ints, Floats, Floats, Floats],
    sparse_terms: tuple[Floats, Floats, float],
    limits: tuple[float, float],
    momentum: tuple[float, Floats] | None,
    lasso: tuple[Floats, Floats, float] | None,
    weights: Floats,
    sums: Floats,
) -> None:
    """θ ← θ − a (mean over a batch of w ∂loss/∂s z + ridge ⊙ θ), and sums += θ, for each step a.

    Dense terms, the intercept last, are given by their places in θ, centres, inverse scales and
    ridges. A step costs nothing for a sparse column that its rows lack: the weight is held as
    `fade` × v, so that a common ridge only lowers `fade`, and its sum is brought up to date from
    the running total of `fade` when it is next touched. A ridge of its own acts at those touches.

    `stored` has the sparse columns in CSR's three arrays, and a zero for each. If it is None, the
    code for them is not even compiled. `limits` bound a w ‖z‖², and the move in a row's own score.

    `momentum` has μ and the last move, of which μ times is added to the next (dense terms only).
    `lasso` has each weight's L1 penalty, what it has paid, and the sum of the earlier steps.
    """
    dense, y, row_weights, offsets = rows
    places, centre, inverse, dense_ridge = dense_terms
    sparse_inverse, touch_ridge, common_ridge = sparse_terms
    outputs, width, first = len(weights), len(places), len(places) - dense.shape[1]
    theta, theta_sums, last, ridge, z, slopes = space
    padded, held, pair = z.shape[1], len(z), zeros(2)
    for j in range(width):
        ridge[0, j] = dense_ridge[j]
        for r in range(held):
            z[r, j] = 1.0
        for k in range(outputs):
            theta[k, j], weights[k, places[j]] = weights[k, places[j]], 0.0
    fade, elapsed = 1.0, 0.0
    if lasso is not None:
        l1, paid, travelled = lasso
    if stored is not None:
        starts, columns, entries, touched = stored

    for t, step in enumerate(steps):
        size = min(batch, len(order) - t * batch)
        for r in range(size):
            i = order[t * batch + r]
            coming = order[min(t * batch + r + _AHEAD, len(order) - 1)]
            for j in range(0, dense.strides[0] + LINE - 8, LINE):
                prefetch(address(dense, coming * dense.shape[1]) + j)
            prefetch(address(y, coming))
            squares, whole = zeros(1), dense.shape[1] // LANES * LANES
            for j in range(0, whole, LANES):
                values = load(dense, i * dense.shape[1] + j, squares) - load(centre, j, squares)
                values = values * load(inverse, j, squares)
                store(z, r * padded + j, values)
                squares += values * values
            norm = first + total(squares)
            for j in range(whole, dense.shape[1]):
                z[r, j] = value = (dense[i, j] - centre[j]) * inverse[j]
                norm += value * value
            for k in range(outputs):
                score = pair
                for j in range(0, padded, 2 * LANES):
                    score += load(theta, k * padded + j, pair) * load(z, r * padded + j, pair)
                slopes[r, k] = total(score) + (offsets[i] if len(offsets) else 0.0)
            if stored is not None:
                prefetch(address(entries, starts[coming]))
                prefetch(address(columns, starts[coming]))
                prefetch(address(starts, order[min(t * batch + r + 2 * _AHEAD, len(order) - 1)]))
                following = order[min(t * batch + r + 2, len(order) - 1)]
                for j in columns[starts[following] : starts[following + 1]]:
                    prefetch(address(weights, first + j))
                    prefetch(address(sums, first + j))
                    prefetch(address(touched, j))
                    prefetch(address(sparse_inverse, j))
                for at in range(starts[i], starts[i + 1]):
                    value = entries[at] * sparse_inverse[columns[at]]
                    norm += value * value
                    for k in range(outputs):
                        slopes[r, k] += fade * weights[k, first + columns[at]] * value
            differentiate(derivative, y[i], address(slopes, r * outputs), outputs)
            rate = step / size * ((row_weights[i] if len(row_weights) else 1.0) / mean_weight)
            if rate * norm > limits[0]:
                rate = limits[0] / norm
            for k in range(outputs):
                slopes[r, k] *= rate
                if abs(slopes[r, k]) * norm > limits[1]:
                    slopes[r, k] = np.copysign(limits[1] / norm, slopes[r, k])

        if lasso is not None:
            travelled += step
        for k in range(outputs):
            if momentum is not None:
                for j in range(width):
                    last[k, j] = theta[k, j]
            for j in range(0, padded, 2 * LANES):
                moved = load(theta, k * padded + j, pair)
                moved -= spread(step, pair) * load(ridge, j, pair) * moved
                for r in range(size):
                    moved -= spread(slopes[r, k], pair) * load(z, r * padded + j, pair)
                store(theta, k * padded + j, moved)
            if momentum is not None:
                for j in range(width):
                    theta[k, j] += momentum[0] * momentum[1][k, places[j]]
                    momentum[1][k, places[j]] = theta[k, j] - last[k, j]
            if lasso is not None:
                for j in range(width):
                    theta[k, j] = _shrunk(
                        theta[k, j], travelled * l1[places[j]], paid, k, places[j]
                    )
            for j in range(k * padded, (k + 1) * padded, 2 * LANES):
                store(theta_sums, j, load(theta_sums, j, pair) + load(theta, j, pair))
        if stored is None:
            continue
        fade *= 1.0 - step * common_ridge
        if abs(fade) < _FADED:
            _settle(weights, sums, first, touched, elapsed, fade)
            fade, elapsed = 1.0, 0.0
        for r in range(size):
            i = order[t * batch + r]
            for at in range(starts[i], starts[i + 1]):
                j = columns[at]
                value = entries[at] * sparse_inverse[j] / fade
                kept = 1.0 / (1.0 + step / size * touch_ridge[j]) if len(touch_ridge) else 1.0
                for k in range(outputs):
                    sums[k, first + j] += weights[k, first + j] * (elapsed - touched[j])
                    weights[k, first + j] = (weights[k, first + j] - slopes[r, k] * value) * kept
                    if lasso is not None:
                        weight, owed = fade * weights[k, first + j], travelled * l1[first + j]
                        weights[k, first + j] = _shrunk(weight, owed, paid, k, first + j) / fade
                touched[j] = elapsed
        elapsed += fade

    if stored is not None:
        _settle(weights, sums, first, touched, elapsed, fade)
    for k in range(outputs):
        if lasso is not None:
            for j in range(len(l1)):
                weights[k, j] = _shrunk(weights[k, j], travelled * l1[j], paid, k, j)
        for j in range(width):
            weights[k, places[j]] = theta[k, j]
            sums[k, places[j]] += theta_sums[k, j]


@kernel
def _shrunk(weight: float, owed: float, paid: Floats, k: int, j: int) -> float:
    """The cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009): a weight moves towards 0 by
    all that it owes and has not paid, but not past 0. So noise does not lift it off 0."""
    left = abs(weight) - owed - np.sign(weight) * paid[k, j]
    result: float = np.sign(weight) * min(max(left, 0.0), abs(weight))
    paid[k, j] += result - weight
    return result


@kernel
def _settle(
    weights: Floats, sums: Floats, first: int, touched: Floats, elapsed: float, fade: float
) -> None:
    """Bring every sparse weight, and its sum, up to date."""
    for j in range(len(touched)):
        for k in range(len(weights)):
            sums[k, first + j] += weights[k, first + j] * (elapsed - touched[j])
            weights[k, first + j] *= fade
        touched[j] = 0.0
