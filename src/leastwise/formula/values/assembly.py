"""Putting the values of factors together into a `Matrix`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.errors import DataError, choices, nearest, quoted
from leastwise.formula.language.syntax import is_call
from leastwise.formula.values.evaluation import Evaluation
from leastwise.formula.values.factors import Role
from leastwise.formula.values.labels import spell_level
from leastwise.formula.values.layout import Axis, ColumnGroup, Layout
from leastwise.matrix import Matrix
from leastwise.matrix.blocks import BasisProduct, Codes, Sparse, csr_of
from leastwise.matrix.doubledouble import Double, Numbers, as_float64
from leastwise.transforms.words import Hash

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray


# Up to this many cells, dummy columns cost less than importing scipy.sparse.
_SMALL = 2**19
_ONE = np.array(1.0)
_NO_COLUMN = -(2**40)  # stays below 0, whatever columns are added to it


class UnseenLevel(DataError):
    """Of a predictor. The calls that can leave such rows out add how."""


def assemble(layout: Layout, evaluation: Evaluation, data_rows: float | None) -> Matrix:
    is_small = (len(evaluation.chunk) if data_rows is None else data_rows) * layout.width <= _SMALL
    averaging = (
        one for one in layout.axes if one.factor.role is Role.CATEGORY and one.factor.averages
    )
    spares = {one.factor for one in averaging if evaluation.places(one)[0].min(initial=0) < 0}
    if not spares:
        return _assemble_matrix(layout, evaluation, is_small)
    wider = Layout(layout.pieces, layout.levels, spares)
    x, basis = _assemble_matrix(wider, evaluation, is_small), _averaging_basis(wider, layout)
    if x.block is None:
        return Matrix.of(x.dense @ basis)
    return Matrix(x.dense, basis[x.dense_at].indices.astype(np.intp), BasisProduct(x.block, basis))


def _averaging_basis(wider: Layout, layout: Layout) -> csr_array:
    """B such that the wider layout's columns, times B, give each spare level the average."""
    from scipy import sparse

    def of_axis(wide: Axis, own: Axis) -> sparray:
        if not wide.has_spare:
            return sparse.eye_array(len(own))
        assert own.shares is not None
        shares = np.delete(own.shares, [] if own.omitted is None else own.omitted)
        return sparse.vstack([sparse.eye_array(len(own)), sparse.csr_array(shares[None])])

    def of_group(wide: ColumnGroup, own: ColumnGroup) -> sparray:
        return reduce(
            partial(sparse.kron, format="csr"), map(of_axis, wide.axes[::-1], own.axes[::-1])
        )

    return sparse.block_diag(list(map(of_group, wider.groups, layout.groups)), format="csr")


def _assemble_matrix(layout: Layout, evaluation: Evaluation, is_small: bool) -> Matrix:
    for axis in layout.axes:  # even one with no columns can meet a level that it does not know
        if axis.factor.has_levels and not (len(axis) or axis.factor.averages):
            known_places(axis, evaluation)
    groups = [group for group in layout.groups if group.width]
    wide = [group for group in groups if group.axes[0].factor.is_wide]
    is_small &= not wide
    dense = [group for group in groups if is_small or not group.is_sparse]
    slotted = [group for group in groups if group.is_sparse and not is_small and group not in wide]
    dense_at = np.array(
        [column for group in dense for column in range(group.start, group.start + group.width)],
        dtype=np.intp,
    )
    high, low = _dense(dense, evaluation)
    hashed = [group for group in wide if is_call(group.axes[0].factor.node, Hash)]
    slotted = sorted(slotted + hashed, key=_slot_order)
    wide = [group for group in wide if group not in hashed]
    roles = {axis.factor.role for group in slotted for axis in group.axes}
    block: Codes | Sparse | None = None
    sparse_low = None
    if roles and roles <= {Role.CATEGORY, Role.HASHED} and not wide:
        block = Codes(_codes(slotted, evaluation), layout.width)
    elif slotted or wide:
        parts = [_wide(group, evaluation, layout.width) for group in wide]
        if slotted:
            sparse, sparse_low = _fixed_width_csr(slotted, evaluation, layout.width)
            parts.append(sparse)
        block = Sparse(sum(parts[1:], parts[0]))
    if low is None and sparse_low is None:
        return Matrix(high, dense_at, block)
    rest = block and Sparse(block.csr * 0.0 if sparse_low is None else sparse_low)
    remainders = Matrix(np.zeros_like(high) if low is None else low, dense_at, rest)
    return Matrix(high, dense_at, block, remainders)


def _slot_order(group: ColumnGroup) -> tuple[bool, int]:
    """Smooths come first, since compiled loops take a row's leading runs of four as vectors."""
    return group.axes[0].factor.smooth is None, group.start


def known_places(axis: Axis, evaluation: Evaluation, cure: str | None = None) -> tuple[Ints, Ints]:
    """As `Evaluation.places`, but a level that is not on the axis is an error."""
    places, codes = evaluation.places(axis)
    if places.min(initial=0) >= 0:
        return places, codes
    factor = axis.factor
    row = int(places[codes].argmin())
    label = evaluation.labels(factor)[0][codes[row]]
    level = spell_level(label, factor.kind)
    known = [spell_level(one, factor.kind) for one in axis.labels[:2000]]
    found = f"{factor.subject} has {quoted(level)} at {evaluation.chunk.locate(row)}"
    if factor.role is Role.ORDINAL and label not in factor.steps:
        raise UnseenLevel(
            f"{found}, which is not among its ordinal levels {choices(known, 'and')}.\n"
            "Add it to the list or correct the cell."
        )
    fault = f"{found}, a level that the fit never saw.\n{nearest(level, known)}"
    if cure:
        raise DataError(f"{fault} {cure}")
    raise UnseenLevel(f"{fault} Correct the cell, or fit again with rows that have it.")


def _dense(groups: list[ColumnGroup], evaluation: Evaluation) -> tuple[Floats, Floats | None]:
    rows = len(evaluation.chunk)
    allocate = np.zeros if any(group.is_sparse for group in groups) else np.empty
    high = allocate((rows, sum(group.width for group in groups)), order="F")
    low = None
    start = 0
    for group in groups:
        for offset, values in _slots(group, evaluation):
            cells: Any = np.arange(rows) if group.is_sparse else slice(None), start + offset
            high[cells] = as_float64(values)
            if isinstance(values, Double) and values.low.any():
                low = np.zeros(high.shape, order="F") if low is None else low
                low[cells] = values.low
        start += group.width
    return high, low


def _codes(groups: list[ColumnGroup], evaluation: Evaluation) -> Ints:
    codes = np.empty((len(evaluation.chunk), len(groups)), dtype=np.int32)
    for column, group in zip(codes.T, groups, strict=True):
        first, *others = map(partial(_column_offsets, evaluation), group.axes, group.strides)
        np.maximum(sum(others, first) + (group.start + 1), 0, out=column, casting="unsafe")
    return codes


def _column_offsets(evaluation: Evaluation, axis: Axis, stride: int) -> Ints:
    """How far each row's level moves it along its group's columns; far back for a baseline."""
    if axis.factor.role is Role.HASHED:
        return evaluation.buckets(axis.factor)
    places, codes = known_places(axis, evaluation)
    if axis.omitted is None:
        return (places.astype(np.int64) * stride).take(codes)
    moves = np.where(places > axis.omitted, places - 1, places).astype(np.int64) * stride
    return np.where(places == axis.omitted, _NO_COLUMN, moves).take(codes)


def _fixed_width_csr(
    groups: list[ColumnGroup], evaluation: Evaluation, width: int
) -> tuple[csr_array, csr_array | None]:
    """CSR with the same number of entries in every row: a baseline's is a stored zero."""
    slots = [
        (group.start, offset, values)
        for group in groups
        for offset, values in _slots(group, evaluation)
    ]
    shifts, offsets, values = zip(*slots, strict=True)
    rows = len(evaluation.chunk)
    starts = np.arange(0, rows * len(slots) + 1, len(slots), dtype=np.int32)

    def csr(parts: Iterable[Floats]) -> csr_array:
        columns, entries = calls.interleave_entries(offsets, shifts, list(parts), rows)
        return csr_of(entries, columns, starts, width)

    lows = [one.low if isinstance(one, Double) else np.zeros(1) for one in values]
    return csr(map(as_float64, values)), csr(lows) if any(map(np.any, lows)) else None


def _wide(group: ColumnGroup, evaluation: Evaluation, width: int) -> csr_array:
    lengths, columns, values = evaluation.entries(group.axes[0].factor)
    starts = np.append(0, np.cumsum(lengths, dtype=np.int64))
    is_known = columns < group.width  # a feature that training never had has no weight
    starts = np.append(0, np.cumsum(is_known))[starts].astype(np.int32)
    indices = (columns[is_known] + group.start).astype(np.int32)
    matrix = csr_of(values[is_known], indices, starts, width)
    matrix.sum_duplicates()
    if rarities := evaluation.states.rarities.get(group.axes[0].factor.key):
        matrix.data = rarities.weights(matrix.indptr, matrix.indices - group.start)
    return matrix


def _slots(group: ColumnGroup, evaluation: Evaluation) -> Iterator[tuple[Ints | int, Numbers]]:
    """The entries of a row, in order: each one's column in the group, and its value.

    Categories multiply no columns: they only choose, row by row, where the products of the
    other factors go.
    """
    is_present: Any = None
    numeric, moves = [], []
    for axis, stride in zip(group.axes, group.strides, strict=True):
        if axis.factor.role in (Role.CATEGORY, Role.HASHED):
            moves.append(_column_offsets(evaluation, axis, stride))
        else:
            numeric.append(_entries(axis, stride, evaluation))
    chosen = reduce(np.add, moves) if moves else 0
    if any(axis.omitted is not None for axis in group.axes if axis.factor.role is Role.CATEGORY):
        is_present, chosen = chosen >= 0, np.maximum(chosen, 0)
    for offset, values in _products(numeric, evaluation):
        if len(numeric) > 1 and not np.isfinite(as_float64(values)).all():
            inputs = dict.fromkeys(name for axis in group.axes for name in axis.factor.inputs)
            evaluation.check(values, ":".join(axis.factor.name for axis in group.axes), [*inputs])
        if is_present is not None:
            values = values * is_present
        yield chosen + offset if moves else offset, values


def _products(
    numeric: list[list[tuple[Ints | int, Numbers]]], evaluation: Evaluation
) -> Iterator[tuple[Ints | int, Numbers]]:
    if not numeric:
        yield 0, _ONE
        return
    *earlier, entries = numeric
    for place, column in entries:
        if not earlier:
            yield place, column
            continue
        for offset, values in _products(earlier, evaluation):
            yield offset + place, evaluation.multiply(values, column)


def _entries(axis: Axis, stride: int, evaluation: Evaluation) -> list[tuple[Ints | int, Numbers]]:
    """Of a factor of numbers: how far each moves along its group's columns, and its values."""
    found: Iterable[tuple[Ints | int, Numbers]]
    if axis.factor.smooth:
        found = evaluation.spline_entries(axis.factor)
    else:
        found = enumerate(_columns(axis, evaluation))
    return [(place if stride == 1 else place * stride, values) for place, values in found]


def _columns(axis: Axis, evaluation: Evaluation) -> list[Numbers]:
    if axis.factor.role is Role.NUMBERS:
        return evaluation.columns(axis.factor)
    # An ordinal's column is 1 from its level upward, so its weight is the step up to that level.
    shares = axis.shares
    places, codes = known_places(axis, evaluation) if shares is None else evaluation.places(axis)
    return [
        np.where(places < 0, 0.0 if shares is None else shares[step:].sum(), places >= step).take(
            codes
        )
        for step in range(len(axis.labels) - len(axis), len(axis.labels))
    ]
