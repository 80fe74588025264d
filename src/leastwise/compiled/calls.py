"""Every call into the C library. Each checks types, strides and bounds, and frees the GIL.

Wherever z stands for a row, it is √w ([1, x, y] − origin).
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from ctypes import byref, c_double, c_ssize_t, c_void_p
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints, Mask
from leastwise.compiled import library
from leastwise.compiled.arguments import (
    Dense,
    Entries,
    GroupedLevels,
    Pattern,
    Rows,
    Rule,
    Search,
    Terms,
    Windows,
    address,
    aligned_empty,
    aligned_zeros,
    boundaries,
    indices,
    output,
    padded,
    plain,
)
from leastwise.compiled.callbacks import Callback

if TYPE_CHECKING:
    import polars as pl

# A letter for each argument: p for a pointer, n for a size, d for a double.
_SIGNATURES = {
    "cross_products": "pppnpppppp",
    "column_sums": "ppp",
    "pack_rows": "ppp",
    "finite_ends": "pp",
    "products_by_group": "pppp",
    "extent_by_group": "ppp",
    "sums_by_code": "pppp",
    "window_fits": "ppnppp",
    "products_by_level": "pppppnpnnpp",
    "b_splines": "pnpnnnpp",
    "entries_matmul": "pnnpp",
    "entries_rmatmul": "pnnpp",
    "entries_quadratic": "pnpp",
    "count_entries": "pnp",
    "interleave_entries": "pppnnpp",
    "add_rows": "pnnppp",
    "fill_pattern": "pnnpp",
    "find_entries": "pppnp",
    "eliminate_head": "pp",
    "solve_forward": "pppn",
    "solve_back": "pppn",
    "invert_head": "ppp",
    "running_sums": "pnpnn",
    "efron_sums": "ppnp",
    "precise_products": "ppppppppp",
    "precise_matmul": "ppnnnp",
    "precise_elimination": "ppnn",
    "entries_matvec": "pnpp",
    "entries_rmatvec": "pnpp",
    "codes_rmatmul": "pnpnp",
    "entries_moments": "pnpp",
    "entries_hessian_product": "pnppp",
    "softplus": "pnpp",
    "loss_gradient": "pppdppppp",
    "path_gradients": "pppppdnpppp",
    "sgd_steps": "ppppnpppppp",
    "centre_groups": "ppnp",
    "sweep": "pnnpnppnnppp",
    "search_subsets": "pn",
    "hash_texts": "ppnp",
    "text_ends": "ppnp",
    "hash_rows": "pnnp",
    "number_texts": "ppnpnpp",
    "number_keys": "pnpnpp",
    "gather_rows": "pnpnp",
    "mark_codes": "pnp",
    "rank_codes": "pnppp",
    "incomplete_beta": "pppnpp",
}
_TYPES: dict[str, Any] = {"p": c_void_p, "n": c_ssize_t, "d": c_double}
_DERIVATIVE = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_ssize_t, c_ssize_t, c_double)
_BLOCK_ROWS, _PRECISE_ROWS, _SWEPT_ROWS, _WINDOW_RUN = 64, 16, 256, 128  # as in the C
_MOST_DEGREE, TABLE_COLUMNS = 50, 8  # likewise
_EFFORT_AT_A_TIME = 10**8  # of the subset search: little enough for Ctrl-C


class _Functions:
    """Those of one build, which is loaded when the first is called."""

    def __init__(self, build: ctypes.CDLL | None = None) -> None:
        self._build = build

    def __getattr__(self, name: str) -> Any:
        self._build = self._build or library.load(library.chosen_build())
        function = self._build[name]
        function.argtypes = [_TYPES[letter] for letter in _SIGNATURES.get(name, "")]
        function.restype = c_ssize_t
        setattr(self, name, function)
        return function


_c = _Functions()


class Products(NamedTuple):
    """The first three have a leading axis for the group. S is √w times the sparse columns."""

    dense: Floats  # Zᵀ Z
    side: Floats  # Sᵀ Z
    sparse: Floats  # Sᵀ S
    ends: Floats  # the least and the greatest of each column of x, apart from any NaN


def cross_products(
    rows: Rows,
    origin: Floats,
    entries: Entries | None = None,
    groups: Ints | None = None,
    count: int = 1,
) -> Products:
    """For each of `count` groups, of which there should be few."""
    width, marks, slots = rows.width + 2, _marks(rows, origin), entries.slots if entries else 0
    stride, waiting = padded(width), np.zeros(2 * count, dtype=np.int64)
    groups = None if groups is None else indices(groups, count)
    blocks = aligned_zeros(1 if groups is None else 1 + count, _BLOCK_ROWS, stride)
    running, sums = aligned_zeros(2, count, stride + slots, stride)
    pairs = np.zeros((count, slots, slots))
    _c.cross_products(
        byref(rows),
        entries and byref(entries.struct(rows.count)),
        address(groups, rows.count, dtype=np.int32),
        count,
        *_own(marks, blocks, waiting, running, sums, pairs),
    )
    order = np.arange(-1, width - 1) % width  # the constant is last in the C
    sums, pairs = sums.take(order, axis=2), pairs[:, 1:, 1:]
    side, sparse, diagonal = sums[:, stride + 1 :], pairs + pairs.mT, np.arange(slots - 1)
    if entries and entries.values is None:
        sparse[:, diagonal, diagonal] = side[..., 0]
    return Products(sums.take(order, axis=1), side, sparse, marks[1:, : rows.width])


def packed(rows: Rows, origin: Floats, block: Floats) -> tuple[Floats, Floats]:
    """Z with its constant last, in the first rows of a block of padded ones; and the ends of x."""
    marks, block = _marks(rows, origin), block[: rows.count]
    _c.pack_rows(byref(rows), *_own(marks), output(block, rows.count, marks.shape[1]))
    return block[:, : rows.width + 2], marks[1:, : rows.width]


def column_sums(rows: Rows, origin: Floats) -> tuple[Floats, Floats]:
    """Σ w (x − origin) above Σ w (x − origin)²; and the ends of x, apart from any NaN."""
    origin, table = plain(origin), np.zeros((4, rows.width))
    table[2], table[3] = np.inf, -np.inf
    _c.column_sums(byref(rows), address(origin, rows.width), *_own(table))
    return table[:2], table[2:]


def finite_ends(columns: Sequence[Floats]) -> Floats:
    """The least finite value of each column, above the greatest; ∞ and −∞ where it has none."""
    ends = np.empty((2, len(columns)))
    if columns:
        _c.finite_ends(byref(Rows(columns)), *_own(ends))
    return ends


def products_by_group(rows: Rows, groups: Ints, count: int) -> tuple[Floats, Floats]:
    """Σ z zᵀ and the origin, which is the group's first row. The last axis is the group's."""
    width, groups = rows.width + 2, indices(groups, count)
    z, tables = aligned_zeros(padded(width)), aligned_zeros(count, width + 1, padded(width))
    _c.products_by_group(
        _with_y(rows), address(groups, rows.count, dtype=np.int32), *_own(z, tables)
    )
    lower = tables[:, :width, :width].transpose(1, 2, 0)
    sums = np.where(np.tri(width, dtype=np.bool_)[..., None], lower, lower.transpose(1, 0, 2))
    return np.ascontiguousarray(sums), np.ascontiguousarray(tables[:, width, :width].T)


def extent_by_group(rows: Rows, groups: Ints, count: int) -> Floats:
    """2 × columns × groups: the least value, and minus the greatest."""
    groups, ends = indices(groups, count), np.full((count, rows.width, 2), np.inf)
    _c.extent_by_group(byref(rows), address(groups, rows.count, dtype=np.int32), *_own(ends))
    return np.ascontiguousarray(ends.T)


def sums_by_code(rows: Rows, origin: Floats, codes: Ints, sums: Floats) -> None:
    """Add w [1, x − origin] to the row of `sums` that each row's code names."""
    origin, codes = plain(origin), indices(codes, len(sums))
    _c.sums_by_code(
        byref(rows),
        address(origin, rows.width),
        address(codes, rows.count, dtype=np.int32),
        output(sums, len(sums), 1 + rows.width),
    )


def window_fits(
    rows: Rows,
    starts: Ints,
    ends: Ints,
    intercept: bool,
    origin: Floats | None,
    earlier: tuple[Floats, int] | None,
    rank_tolerance: float,
    precise: bool,
) -> tuple[Floats, Floats, Floats]:
    """For each window: its estimates, their errors, and how much it amplifies rounding.

    Without an `origin`, each is measured from one of its rows. `earlier` is the high and low halves
    of Σ z zᵀ over rows that every window has too, and their number.
    """
    starts, ends = (indices(one, rows.count + 1, np.int64) for one in (starts, ends))
    count, width, first = len(starts), rows.width + 2, 0 if intercept else 1
    if (ends <= starts).any():
        raise IndexError("a window has no rows")
    sums, earlier_rows = (None, 0) if earlier is None else (plain(earlier[0]), earlier[1])
    origin = None if origin is None else plain(origin)
    estimates, errors = np.empty((2, count, width - 1 - first))
    results = estimates, errors, np.empty(count)
    windows = Windows(
        *(address(one, count, dtype=np.int64) for one in (starts, ends)),
        address(origin, width),
        address(sums, 2, width, width),
        *_own(*results),
        *(count, earlier_rows, first, rank_tolerance),
    )
    # Room for the widest vectors: a table's row j has j + 1 cells, in pairs of whole vectors.
    tables = _WINDOW_RUN + 5 + int((ends - starts).max(initial=0)) // _WINDOW_RUN
    room = (
        aligned_zeros(3, padded(width)),
        aligned_zeros(width * (width + 4) + 8, 16),
        aligned_zeros(tables, width * (width + 16)),
    )
    _c.window_fits(_with_y(rows), byref(windows), precise, *_own(*room))
    return results


def products_by_level(
    rows: Rows,
    entries: Entries | None,
    origin: Floats,
    at: Ints,
    z: Floats,
    codes: Ints,
    sums: Floats,
) -> None:
    """Add w zⱼ [1, x − origin, y − origin] to sums[j, code], where z is columns × rows. `at` has
    the places there of the dense columns and of any y, and `origin` their origins."""
    (count, levels, width), dense = sums.shape, rows.width + int(bool(rows.y))
    origin, z, at, codes = plain(origin), plain(z), indices(at, width), indices(codes, levels)
    if entries and entries.slots > width:
        raise IndexError("a sparse column has no place in the sums")
    room = np.empty(dense)
    _c.products_by_level(
        *(byref(rows), entries and byref(entries.struct(rows.count))),
        *(address(origin, dense), address(at, dense, dtype=np.int32)),
        *(address(z, count, rows.count), count, address(codes, rows.count, dtype=np.int32)),
        *(levels, width, *_own(room), output(sums, count, levels, width)),
    )


def b_splines(x: Floats, knots: Floats, degree: int) -> tuple[Ints, Floats]:
    """The first spline that is not 0 at each x; and its values and those of the next, a row each.

    `knots` has `degree` more on each side than the ends of the intervals. A value beyond those
    counts as in the nearest interval, which extends its polynomials.
    """
    if not 0 <= degree <= _MOST_DEGREE:
        raise ValueError(f"a spline's degree must be from 0 to {_MOST_DEGREE}")
    x, knots = plain(x), plain(knots)
    proper = degree + np.flatnonzero(np.diff(knots[degree : len(knots) - degree]))
    starts, values = np.empty(len(x), dtype=np.int32), np.empty((degree + 1, len(x)))
    _c.b_splines(
        *(address(x, len(x)), len(x), address(knots, len(knots))),
        *(int(proper[0]), int(proper[-1]), degree, *_own(starts, values)),
    )
    return starts, values


def running_sums(table: Floats, bounds: Ints, backward: bool = False) -> None:
    """Cumulate the rows in place, anew within each run between two bounds."""
    (count, width), bounds = table.shape, boundaries(bounds, len(table))
    _c.running_sums(output(table, count, width), width, *_own(bounds), len(bounds) - 1, backward)


def efron_sums(ties: Floats, shares: Floats) -> Floats:
    """For each count d and share q, with g = j / d and u = 1 / (1 − g q): the sums over j < d of
    log u, u, g u, u², g u² and g² u², along the first axis."""
    ties, shares, count = plain(ties), plain(shares), len(ties)
    sums = np.empty((6, count))
    _c.efron_sums(address(ties, count), address(shares, count), count, *_own(sums))
    return sums


def precise_products(
    rows: Rows,
    origin: Floats,
    remainders: Rows | None = None,
    entries: Entries | None = None,
    lows: Floats | None = None,
) -> tuple[Floats, Floats, Floats]:
    """Zᵀ Z, Sᵀ Z and Sᵀ S as in `Products`, each with a leading axis for its high and low halves.

    `remainders` are the low halves of x, and `lows` those of the entries.
    """
    width, origin, slots = rows.width + 2, plain(origin), entries.slots if entries else 0
    if remainders and (remainders.count, remainders.width) != (rows.count, rows.width):
        raise ValueError("the remainders are not of the shape of the rows")
    lows = None if lows is None else plain(lows)
    block, pairs = np.zeros((2, _PRECISE_ROWS, padded(width))), np.zeros((2, slots, slots))
    running, sums = np.zeros((2, 2, width + slots, padded(width)))
    _c.precise_products(
        *(_with_y(rows), remainders and byref(remainders)),
        entries and byref(entries.struct(rows.count)),
        address(lows, entries.indices.size if entries else 0),
        *(address(origin, width), *_own(block, running, sums, pairs)),
    )
    return sums[:, :width, :width], sums[:, width + 1 :, :width], pairs[:, 1:, 1:]


def precise_matmul(left: Floats, right: Floats) -> Floats:
    """Each matrix has a leading axis for its high and low halves."""
    (_, rows, inner), columns = left.shape, right.shape[2]
    result = np.zeros((2, rows, columns))
    factors = address(left, 2, rows, inner), address(right, 2, inner, columns)
    _c.precise_matmul(*factors, rows, inner, columns, *_own(result))
    return result


def precise_elimination(work: Floats, first: int) -> None:
    """Turn the rows of [G | I] from `first` to the last but one into those of [R | R⁻ᵀ]."""
    size = work.shape[1]
    start = output(work, 2, size, 2 * size) or 0
    _c.precise_elimination(start, start + work[0].nbytes, size, max(first, 0))


def entries_matvec(entries: Entries, coef: Floats) -> Floats:
    """S b, where b has a number for each slot."""
    scores, struct = np.zeros(entries.rows), entries.struct(entries.rows)
    _c.entries_matvec(byref(struct), entries.rows, address(coef, entries.slots), *_own(scores))
    return scores


def entries_rmatvec(entries: Entries, values: Floats) -> Floats:
    """Sᵀ v, for each slot."""
    values, sums, rows = plain(values), np.zeros(entries.slots), entries.rows
    _c.entries_rmatvec(byref(entries.struct(rows)), rows, address(values, rows), *_own(sums))
    return sums


def codes_rmatmul(entries: Entries, table: Floats) -> Floats:
    """Sᵀ T, with a row for each slot, for codes and a table of any width."""
    if entries.values is not None:
        raise ValueError("these entries have values, and are not codes")
    table, rows, width = plain(table), entries.rows, table.shape[1]
    sums, struct = np.zeros((entries.slots, width)), entries.struct(rows)
    _c.codes_rmatmul(byref(struct), rows, address(table, rows, width), width, *_own(sums))
    return sums


def entries_moments(entries: Entries, weights: Floats | None) -> Floats:
    """4 × slots, over each slot's rows: Σ w, its first value m, Σ w (s − m), Σ w (s − m)²."""
    weights, rows = None if weights is None else plain(weights), entries.rows
    sums = aligned_zeros(entries.slots, 4)
    _c.entries_moments(byref(entries.struct(rows)), rows, address(weights, rows), *_own(sums))
    return sums.T


def entries_hessian_product(
    entries: Entries, weights: Floats, scores: Floats, vector: Floats
) -> Floats:
    """Sᵀ t for each slot, where t = w ⊙ (scores + S v) replaces the scores."""
    weights, pairs, rows = plain(weights), np.zeros((entries.slots, 2)), entries.rows
    pairs[:, 0] = vector
    per_row = address(weights, rows), output(scores, rows)
    _c.entries_hessian_product(byref(entries.struct(rows)), rows, *per_row, *_own(pairs))
    return pairs[:, 1]


def entries_matmul(entries: Entries, run: slice, table: Floats, products: Floats) -> None:
    """products[run] ← S[run] table, for tables of `TABLE_COLUMNS`."""
    _c.entries_matmul(
        *(byref(entries.compressed()), *run.indices(entries.rows)[:2]),
        address(table, entries.slots - 1, TABLE_COLUMNS),
        output(products, entries.rows, TABLE_COLUMNS),
    )


def entries_rmatmul(entries: Entries, run: slice, table: Floats) -> Floats:
    """S[run]ᵀ table[run], likewise."""
    products = aligned_zeros(entries.slots - 1, TABLE_COLUMNS)
    _c.entries_rmatmul(
        *(byref(entries.compressed()), *run.indices(entries.rows)[:2]),
        *(address(table, entries.rows, TABLE_COLUMNS), *_own(products)),
    )
    return products


def entries_quadratic(entries: Entries, table: Floats) -> Floats:
    """sᵀ T s for each row s of S, where T is symmetric."""
    table, forms, width = plain(table), np.empty(entries.rows), entries.slots - 1
    struct = entries.compressed()
    _c.entries_quadratic(byref(struct), entries.rows, address(table, width, width), *_own(forms))
    return forms


def count_entries(entries: Entries) -> Ints:
    """For each column, those that are not 0."""
    counts = np.zeros(entries.slots - 1, dtype=np.int64)
    _c.count_entries(byref(entries.compressed()), entries.rows, *_own(counts))
    return counts


def interleave_entries(
    columns: Sequence[Ints | int], shifts: Sequence[int], values: Sequence[Floats], rows: int
) -> tuple[Ints, Floats]:
    """Two tables of rows × entries: each of the `columns` plus its shift, and the `values`."""
    count, moves = len(values), plain(shifts, np.int32)
    columns = [plain(np.broadcast_to(one, rows), np.int32) for one in columns]
    values = [plain(np.broadcast_to(one, rows)) for one in values]
    starts = [_own(*columns), _own(*values)]
    of_columns, of_values = np.array(starts, dtype=np.uintp).reshape(2, count)
    found = np.empty((rows, count), dtype=np.int32), np.empty((rows, count))
    _c.interleave_entries(
        *(*_own(of_columns), address(moves, count, dtype=np.int32), *_own(of_values)),
        *(count, rows, *_own(*found)),
    )
    return found


def add_rows(table: Floats, step: Floats, places: Ints, sums: Floats) -> None:
    """sums[places] += table + table[:, :1] * step."""
    table, step, places = plain(table), plain(step), indices(places, len(sums), np.int64)
    count, width = table.shape
    _c.add_rows(
        *(*_own(table), count, width, address(step, width)),
        *(address(places, count, dtype=np.int64), output(sums, len(sums), width)),
    )


def fill_pattern(starts: Ints, columns: Ints, fewest: int, room: int) -> Pattern | None:
    """That of the factor of an upper triangle, given by rows with rising columns and the diagonal.
    The first `fewest` rows stay sparse. None if the sparse rows have no `room`."""
    size, starts = len(starts) - 1, boundaries(starts, len(columns))
    columns, lengths = indices(columns, size), np.diff(starts)
    falls = np.flatnonzero(np.diff(columns) <= 0) + 1
    if not lengths.all() or (columns[starts[:-1]] != np.arange(size)).any():
        raise ValueError("a row does not start at the diagonal")
    if (starts[np.searchsorted(starts, falls)] != falls).any():
        raise ValueError("the columns of a row do not rise")
    given, work = Pattern(starts, columns, size), np.full(3 * size, -1, dtype=np.int32)
    found = Pattern(np.empty(size + 1, dtype=np.int64), np.empty(room, dtype=np.int32), size)
    head = _c.fill_pattern(byref(given), fewest, room, *_own(work), byref(found))
    if head < 0:
        return None
    starts = found.row_starts[: head + 1]
    return Pattern(starts, found.row_columns[: starts[-1]].copy(), size)


def find_entries(pattern: Pattern, rows: Ints, columns: Ints) -> Ints:
    """Where each entry of the symmetric matrix is stored, or −1."""
    upper = indices(np.array([np.minimum(rows, columns), np.maximum(rows, columns)]), pattern.size)
    places = np.empty(len(rows), dtype=np.int64)
    _c.find_entries(byref(pattern), *_own(*upper), len(places), *_own(places))
    return places


def eliminate_head(pattern: Pattern, values: Floats) -> None:
    """In place: the sparse rows become those of D and U, and the tail its Schur complement."""
    _c.eliminate_head(byref(pattern), output(values, pattern.cells))


def solve_head(pattern: Pattern, values: Floats, table: Floats, is_forward: bool) -> None:
    """For the sparse rows: table ← U⁻ᵀ table; or else, given the tail's, (D U)⁻¹ table."""
    function, width = _c.solve_forward if is_forward else _c.solve_back, table.shape[1]
    factor = byref(pattern), address(values, pattern.cells)
    function(*factor, output(table, pattern.size, width), width)


def invert_head(pattern: Pattern, values: Floats, tail: Floats) -> Floats:
    """The inverse at the entries of the pattern, given its tail."""
    inverse = np.zeros(pattern.cells)
    pattern.tail_of(inverse)[:] = tail
    _c.invert_head(byref(pattern), address(values, pattern.cells), *_own(inverse))
    return inverse


def softplus(z: Floats) -> tuple[Floats, Floats]:
    """log(1 + exp(z)) and its slope, for each cell."""
    cells, (values, slopes) = plain(z), np.empty((2, np.size(z)))
    _c.softplus(*_own(cells), cells.size, *_own(values, slopes))
    return values.reshape(np.shape(z)), slopes.reshape(np.shape(z))


class Derivative:
    """A loss's derivative for the C to call: one of losses.c, by name, or a function of y and the
    scores."""

    def __init__(
        self, source: str | Callable[[Floats, Floats], Floats], parameter: float = 0.0
    ) -> None:
        self.parameter, self._callback = parameter, None
        if isinstance(source, str):
            self._function = getattr(_c, f"derivative_{source}")
        else:
            self._callback = Callback(source)
            self._function = _DERIVATIVE(self._callback)
        self.address = ctypes.cast(self._function, c_void_p).value

    def __call__(self, y: Floats, scores: Floats) -> Floats:
        y, slopes = plain(y), np.array(scores, dtype=np.float64, order="C")
        table = slopes.reshape(len(y), slopes.shape[1] if slopes.ndim > 1 else 1)
        with self.in_use():
            _DERIVATIVE(self.address or 0)(
                address(y, len(y)), *_own(table), *table.shape, self.parameter
            )
        return slopes

    def in_use(self) -> AbstractContextManager[None]:
        """Goes around any call that has the address, and raises what the function raised."""
        return self._callback.in_use() if self._callback else nullcontext()


def loss_gradient(
    x: Dense,
    entries: Entries | None,
    y: Floats,
    weights: Floats | None,
    derivative: Derivative,
    origin: Floats,
    coef: Floats,
    slot_coef: Floats,
    scores: Floats,
) -> tuple[Floats, Floats]:
    """Σ w ∂loss/∂s [1, x − origin], and the same for each slot. The scores gain those of `coef`,
    which is for [1, x − origin], and of `slot_coef`."""
    rows, origin, slots = Rows(x, y, weights), plain(origin), entries.slots if entries else 0
    width, table = rows.width, np.concatenate([coef[1:], coef[:1], slot_coef], dtype=np.float64)
    running, sums = np.zeros(width + 1), np.zeros(width + 1 + slots)
    with derivative.in_use():
        _c.loss_gradient(
            _with_y(rows),
            entries and byref(entries.struct(rows.count)),
            *(derivative.address, derivative.parameter),
            *(address(origin, width), address(table, len(sums)), output(scores, rows.count)),
            *_own(running, sums),
        )
    return np.append(sums[width], sums[:width]), sums[width + 1 :]


def path_gradients(
    x: Dense,
    y: Floats,
    weights: Floats | None,
    offsets: Floats | None,
    derivative: Derivative,
    origin: Floats,
    coefs: Floats,
) -> Floats:
    """Σ w ∂loss/∂s [1, x − origin] for each row of `coefs`, which are for those columns."""
    rows, fits = Rows(x), len(coefs)
    per_row = [None if one is None else plain(one) for one in (y, weights, offsets)]
    marks = _marks(rows, np.concatenate([[0.0], origin, [0.0]]))
    stride, order = marks.shape[1], np.append(rows.width + 1, np.arange(rows.width))
    blocks = aligned_zeros(2, _BLOCK_ROWS, stride)
    table, sums = aligned_zeros(2, padded(fits), stride)
    table[:fits, order] = coefs
    with derivative.in_use():
        _c.path_gradients(
            byref(rows),
            *(address(one, rows.count) for one in per_row),
            *(derivative.address, derivative.parameter, fits),
            *_own(table, marks, blocks, sums),
        )
    return np.asarray(sums[:fits, order])


def sgd_steps(
    rows: Rows,
    entries: Entries | None,
    offsets: Floats | None,
    order: Ints,
    steps: Floats,
    rule: Rule,
    dense: Terms,
    sparse: Terms | None,
) -> None:
    """A step of each size along the rows of `order`. The dense terms are padded."""
    order, steps = indices(order, rows.count, np.int64), plain(steps)
    offsets, batch = None if offsets is None else plain(offsets), min(rule.batch, len(order))
    is_by_row = not rows.columns and (rows.across == 8 or rows.width < 2 or not rows.count)
    fits_dense = rows.width <= dense.width == dense.stride == padded(dense.width)
    fits_sparse = not entries or (
        sparse and (sparse.width + 1, sparse.outputs) == (entries.slots, rule.outputs)
    )
    is_whole = dense.centre and dense.ridge and dense.outputs == rule.outputs and rule.batch > 0
    if not (is_by_row and rows.cell_size == 8 and fits_dense and fits_sparse and is_whole):
        raise ValueError("the rows and the terms of SGD do not match")
    z, moves = aligned_zeros(batch, dense.stride), np.zeros((batch, rule.outputs))
    _c.sgd_steps(
        _with_y(rows),
        entries and byref(entries.struct(rows.count)),
        *(address(offsets, rows.count), address(order, len(order), dtype=np.int64), len(order)),
        address(steps, -(-len(order) // rule.batch)),
        *(byref(rule), byref(dense), sparse and byref(sparse)),
        *_own(z, moves),
    )


def sweep(
    slots: GroupedLevels, weights: Floats | None, table: Floats, x: Dense | None, y: Floats | None
) -> tuple[Floats, Floats]:
    """r = M (M [x, y] − D table), or without those −M D table; then Dᵀ W r above Σ w r².

    M takes out the groups' means, and D stands for the dummies of the table's rows.
    """
    (count, categories), (unknowns, width) = slots.levels.shape, table.shape
    weights, groups = None if weights is None else plain(weights), max(len(slots.starts) - 1, 0)
    if unknowns < slots.unknowns:
        raise IndexError("a level has no row in the table")
    effects, sums = aligned_zeros(2, unknowns + 1, padded(width))
    effects[:-1, :width] = table
    work = aligned_empty(0 if x is None else count, padded(width))
    if x is not None:
        rows = Rows(x, y, weights)
        if (rows.count, rows.width + 1) != (count, width):
            raise ValueError("the rows do not match the levels and the table")
        _c.centre_groups(_with_y(rows), *_own(slots.starts), groups, *_own(work))
    scratch = aligned_zeros(_SWEPT_ROWS + slots.longest_group, padded(1))
    _c.sweep(
        *(address(slots.levels, count, categories, dtype=np.int32), count, categories),
        *(address(slots.starts, len(slots.starts), dtype=np.int64), groups),
        *(address(weights, count), *_own(effects), unknowns, width),
        None if x is None else work.ctypes.data,
        *_own(scratch, sums),
    )
    return work[:, :width], sums[:, :width]


def search_subsets(
    factor: Floats,
    starts: Ints,
    penalties: Floats,
    fixed: int,
    fixed_penalty: float,
    costs: Floats,
    members: Mask,
) -> Iterator[int]:
    """Lower the `costs` of each size of subset, and mark which of these terms are its `members`.
    It has `fixed` other terms too. Yields the effort that it spends, a little at a time."""
    size, terms, sizes = len(factor), len(penalties), len(costs)
    starts, penalties = boundaries(starts, size - 1), plain(penalties)
    factors, products = np.empty((terms + 1, size, size)), np.full((terms + 1,) * 2, fixed_penalty)
    factors[0] = factor
    dropped, branch = np.full((2, terms + 1), -1, dtype=np.int64)
    search = Search(
        *_own(factors),
        *(address(starts, terms + 1, dtype=np.int64), address(penalties, terms)),
        *_own(products, dropped, branch),
        *(output(costs, sizes), output(members, sizes, terms, dtype=np.bool_)),
        *(size, terms, max(fixed, 0), sizes - 1, 0),
    )
    while search.depth >= 0:
        yield _c.search_subsets(byref(search), _EFFORT_AT_A_TIME)


def hash_texts(texts: pl.Series) -> NDArray[np.uint32]:
    """MurmurHash3 (x86, 32 bits, seed 0) of each text's UTF-8 bytes."""
    from leastwise.compiled.texts import views_of

    hashes, start = np.empty(len(texts), dtype=np.uint32), 0
    for chunk in filter(len, texts.get_chunks()):
        with views_of(chunk) as views:
            _c.hash_texts(*views, len(chunk), *_own(hashes[start:]))
        start += len(chunk)
    return hashes


def text_ends(texts: pl.Series) -> tuple[bytes, bytes, bool]:
    """The bytes that begin some text, those that end one, and whether all the texts are ASCII.
    An empty text counts as the byte 0."""
    from leastwise.compiled.texts import views_of

    marks, is_ascii = np.zeros((2, 256), dtype=np.bool_), True
    for chunk in filter(len, texts.get_chunks()):
        with views_of(chunk) as views:
            is_ascii &= bool(_c.text_ends(*views, len(chunk), *_own(marks)))
    firsts, lasts = (bytes(np.flatnonzero(row).tolist()) for row in marks)
    return firsts, lasts, is_ascii


def hash_rows(table: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """The same of each row's bytes."""
    table, (rows, width) = plain(table, np.uint32), table.shape
    hashes = np.empty(rows, dtype=np.uint32)
    _c.hash_rows(*_own(table), 4 * width, rows, *_own(hashes))
    return hashes


def number_texts(texts: pl.Series) -> tuple[Ints, Ints]:
    """The first row of each distinct text, and each row's place among those."""
    from leastwise.compiled.texts import views_of

    if not len(texts):
        return number_keys(np.arange(0))
    with views_of(texts) as views:
        return _number_items(_c.number_texts, views, len(texts))


def number_keys(keys: NDArray[Any]) -> tuple[Ints, Ints]:
    """The same for keys of 64 bits, which are equal where their bits are."""
    keys = plain(keys, keys.dtype)
    start = address(keys.view(np.int64), len(keys), dtype=np.int64)
    return _number_items(_c.number_keys, (start,), len(keys))


def gather_rows(table: Floats, order: Ints, out: Floats) -> None:
    """out ← table[order]."""
    order, width = indices(order, len(table), np.int64), table.shape[1]
    places = address(order, len(order), dtype=np.int64), len(order)
    start = address(table, len(table), width)
    _c.gather_rows(start, 8 * width, *places, output(out, len(order), width))


def mark_codes(codes: Ints, count: int) -> NDArray[np.uint64]:
    """Words with a bit for each of `count` codes, which is set for these."""
    codes, words = indices(codes, count), np.zeros(-(-count // 64), dtype=np.uint64)
    _c.mark_codes(*_own(codes), codes.size, *_own(words))
    return words


def rank_codes(codes: Ints, words: NDArray[np.uint64]) -> Ints:
    """Each code's rank, from 1, among those whose bits are set in the words; 0 for any other."""
    codes, words = indices(codes, 64 * len(words)), plain(words, np.uint64)
    counts, ranked = np.bitwise_count(words), np.empty_like(codes)
    ranks = np.cumsum(counts, dtype=np.int32) - counts
    _c.rank_codes(*_own(codes), codes.size, *_own(words, ranks, ranked))
    return ranked


def incomplete_beta(a: Floats, b: Floats, r: Floats) -> tuple[Floats, Floats]:
    """Iₓ(a, b) at x = 1 / (1 + r), and minus its derivative in log r."""
    given = np.array(np.broadcast_arrays(a, b, r), dtype=np.float64, order="C")
    cells = given.reshape(3, given[0].size)
    found = np.empty((2, cells.shape[1]))
    _c.incomplete_beta(*_own(*cells), cells.shape[1], *_own(*found))
    tails, slopes = found.reshape(2, *given.shape[1:])
    return tails, slopes


def _number_items(function: Any, items: tuple[int | None, ...], count: int) -> tuple[Ints, Ints]:
    """The table starts small enough for the cache, and is made anew if it fills."""
    if count >= 2**31:
        raise ValueError("there are too many rows to number at once")
    codes, firsts = np.empty(count, dtype=np.int64), np.empty(count, dtype=np.int32)
    most, bits, distinct = (4 * count + 1).bit_length(), 8, -1
    while distinct < 0:
        bits = min(bits + 4, most)
        table = np.zeros(1 << bits, dtype=np.int32)
        distinct = function(*items, count, *_own(table), bits, *_own(codes, firsts))
    return firsts[:distinct], codes


def _marks(rows: Rows, origin: Floats) -> Floats:
    """The origin of [x, y], and the least and the greatest x so far."""
    marks = np.zeros((3, padded(rows.width + 2)))
    marks[0, : rows.width + 1], marks[1], marks[2] = origin[1:], np.inf, -np.inf
    return marks


def _with_y(rows: Rows) -> Any:
    if not rows.y:
        raise ValueError("these rows have no response")
    return byref(rows)


def _own(*arrays: NDArray[Any]) -> list[int]:
    """The addresses of arrays that were made here, in the size and the type that the C needs."""
    return [array.ctypes.data for array in arrays]
