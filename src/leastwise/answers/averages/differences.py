"""Numerical slopes of columns in one input, with a step that shortens until they settle."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import DataError

_FIRST_STEP = 2.0**-15  # a little over the cube root of float64's precision
# Irrational, so that two steps in a row are not both whole numbers of some cycle.
_SHORTER, _MOST_SHORTENINGS = 2 + 5**0.5, 12
_SHORT_STEP, _UNEVEN = 2.0**-19, (5**0.5 - 1) / 2
_TOLERANCE = 1e-4  # the relative change from one step to the next; extrapolation squares it
_ROUNDING = 8 * float(np.finfo(np.float64).eps)

Columns = Callable[[Floats], Floats]  # from a value for each row to rows × columns


def column_slopes(
    columns_of: Callable[[Ints | None], Columns], values: Floats, spread: float
) -> Floats:
    """Rows × columns, given those of any rows, or of all for None, at other values. It raises
    `DataError` if some row is at the edge of their domain."""
    try:
        slopes, is_smooth = _smooth_slopes(columns_of(None), values, spread)
    except DataError:
        return _careful_slopes(columns_of(None), values, spread)
    if len(rows := np.flatnonzero(~is_smooth)):
        slopes[rows] = _careful_slopes(columns_of(rows), values[rows], spread)
    return slopes


def _smooth_slopes(columns: Columns, values: Floats, spread: float) -> tuple[Floats, Mask]:
    """By the parabola through one short step each way, and the rows in which the two sides agree.

    The steps differ in length, so that no cycle can fit both.
    """
    step = _SHORT_STEP * np.clip(np.abs(values), 1e-2 * spread, spread)
    step, here = np.maximum(step, 64 * np.spacing(np.abs(values))), columns(values)
    above, below = values + step, values - step * _UNEVEN
    rise, fall = (above - values)[:, None], (values - below)[:, None]
    up, down = (columns(above) - here) / rise, (here - columns(below)) / fall
    gaps = down - up
    is_smooth = (np.abs(gaps) <= _TOLERANCE * np.abs(up)).all(axis=1)
    return up + gaps * (rise / (rise + fall)), np.asarray(is_smooth)


def _careful_slopes(columns: Columns, values: Floats, spread: float) -> Floats:
    here, sizes = columns(values), np.abs(values)
    # Near 0, a polynomial needs a step that follows the spread, and a logarithm one that follows
    # the value. An edge elsewhere, as in log(x − 100), can need a shorter one still.
    long, short = (_FIRST_STEP * np.clip(sizes, least * spread, spread) for least in (1e-4, 1e-14))
    for step in (long, short, short * 2.0**-8):
        with contextlib.suppress(DataError):
            return _converged_slopes(columns, values, here, step)
    return _converged_slopes(columns, values, here, short * 2.0**-16)


def _converged_slopes(columns: Columns, values: Floats, here: Floats, step: Floats) -> Floats:
    """Each entry is from the first two steps that agree on it: a short cycle in a long series
    needs a far shorter step than the spread suggests."""
    least = 16 * np.spacing(np.abs(values))

    def sides(step: Floats) -> Floats:
        moved = values + np.maximum(step, least), values - np.maximum(step, least)
        return np.array([(columns(it) - here) / (it - values)[:, None] for it in moved])

    slopes, is_open, coarse = np.zeros(here.shape), np.ones(here.shape, np.bool_), sides(step)
    agreed = ~is_open
    for _ in range(_MOST_SHORTENINGS):
        step = step / _SHORTER
        fine = sides(step)
        slopes = np.where(is_open, _richardson(coarse, fine), slopes)
        noise = _ROUNDING * np.abs(here) / np.maximum(step, least)[:, None]
        # One agreement can be chance, unless both sides bear it out.
        agrees = _agree(coarse, fine, noise)
        is_open &= ~(agrees & (agreed | _is_steady(coarse, fine, noise)))
        if not is_open.any():
            break
        coarse, agreed = fine, agrees
    return slopes


def _agree(coarse: Floats, fine: Floats, noise: Floats) -> Mask:
    """On the central difference or, as beside a jump, on one side."""
    central = np.abs((fine - coarse).sum(axis=0)) <= _TOLERANCE * np.abs(fine).sum(axis=0) + noise
    one_side = np.abs(fine - coarse) <= _TOLERANCE * np.abs(fine)
    return np.asarray(central | one_side.any(axis=0))


def _is_steady(coarse: Floats, fine: Floats, noise: Floats | float = 0.0) -> Mask:
    return np.asarray(np.abs(coarse - fine).max(axis=0) <= 1e-2 * np.abs(fine.sum(axis=0)) + noise)


def _richardson(coarse: Floats, fine: Floats) -> Floats:
    """Richardson's (r² D(h/r) − D(h)) / (r² − 1) of central differences D, where the two sides
    close in on each other. At a jump or a corner they do not, and the gentler has the slope."""
    up, down = fine
    central = (_SHORTER**2 * fine.mean(axis=0) - coarse.mean(axis=0)) / (_SHORTER**2 - 1)
    gap, earlier_gap = np.abs(up - down), np.abs(coarse[0] - coarse[1])
    is_curved = np.abs(_SHORTER * gap - earlier_gap) <= 1e-2 * earlier_gap
    is_smooth = is_curved | (_is_steady(coarse, fine) & (gap <= 1e-2 * np.abs(up + down)))
    gentler = np.where(up * down > 0, np.where(np.abs(up) < np.abs(down), up, down), 0.0)
    return np.asarray(np.where(is_smooth, central, gentler))
