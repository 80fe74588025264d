"""The columns that the search works with. Each is scaled by the rows, so units never matter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import DataError, listed, quoted
from leastwise.penalty import Constraints, Penalty, RandomBlock, SmoothBlock
from leastwise.solvers.constrained.quadratic import independent_rows, null_space
from leastwise.summaries import CrossProducts, factorise
from leastwise.summaries.gram import rounding
from leastwise.summaries.mixed import LevelSums, MixedSums


@dataclass(frozen=True, eq=False)
class GroupCoordinates:
    """A grouping's columns. Those of each set have the identity as a level's mean information."""

    block: RandomBlock
    levels: int
    origin: Floats  # of [1, z]
    in_data: Floats  # [1, z] × columns
    sets: tuple[slice, ...]  # of the columns
    start: int = 0  # among all the coefficients

    @classmethod
    def of(cls, block: RandomBlock, sums: LevelSums) -> GroupCoordinates:
        table, levels = np.pad(sums.own.sum(axis=1), (0, 1)), len(sums.keys)
        noise = np.sqrt(rounding(0) * table.diagonal())
        products = CrossProducts(table, np.append(sums.origin, 0.0), noise, levels)
        parts = [_whitener(block, products, columns) for columns in block.sets]
        ends = np.cumsum([0, *map(len, block.sets)]).tolist()
        sets = tuple(map(slice, ends, ends[1:]))
        return cls(block, levels, sums.origin, math.sqrt(levels) * np.hstack(parts), sets)

    @property
    def width(self) -> int:
        return int(self.in_data.shape[1])

    @property
    def size(self) -> int:
        return self.width * self.levels

    @cached_property
    def basis(self) -> Floats:
        """`in_data`, for [1, z] − origin."""
        return _about(self.in_data, self.origin)

    def part(self, table: Floats) -> Floats:
        """Its rows of a table of all the coefficients, as a view of columns × levels."""
        rows = table[self.start : self.start + self.size]
        return rows.reshape(self.width, self.levels, *table.shape[1:])


@dataclass(frozen=True, eq=False)
class SmoothCoordinates:
    block: SmoothBlock
    basis: Floats  # its penalised directions
    span: slice  # of those among the dense columns
    free: int  # how many of its other directions no earlier term has

    @cached_property
    def places(self) -> Ints | slice:
        """Of its columns in [1, x]. A slice spares a copy."""
        at = 1 + self.block.columns
        return slice(at[0], at[-1] + 1) if len(at) and (np.diff(at) == 1).all() else at


@dataclass(frozen=True, eq=False)
class Restriction:
    """Under equalities, the free coefficients of the `whole` are `point` + `basis` θ."""

    whole: Coordinates
    point: Floats
    basis: Floats  # orthonormal

    def lift(self, coef: Floats) -> Floats:
        """From all the coefficients, to all those of the whole."""
        others, own = np.split(coef, [len(coef) - self.basis.shape[1]])
        return np.append(others, self.point + self.basis @ own)


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The dense columns are the penalised directions of the smooths, and then the free ones."""

    groups: tuple[GroupCoordinates, ...]
    smooths: tuple[SmoothCoordinates, ...]
    origin: Floats  # of [1, x]
    free: Floats  # ([1, x] − origin) × free columns, which are orthogonal, with a mean square of 1
    free_log_determinant: float  # of the map from the terms' own free columns to those
    dropped: Ints  # the columns of x that repeat earlier ones
    # Weights × penalised columns. At a weight of 1, none has a prior as vague as the rows.
    penalties: Floats
    weight: float  # of the rows
    faint_ridge: float = 0.0  # on the free columns
    restriction: Restriction | None = None

    @classmethod
    def of(cls, penalty: Penalty, sums: MixedSums, intercept: bool) -> Coordinates:
        products, width = sums.products, len(sums.products.origin) - 2
        # The penalties are scaled about the centre, since the origin depends on the first batch.
        origin, centre = products.design_origin.copy(), np.r_[0.0, products.means[1:]]
        for block in penalty.smooths:
            if block.is_centred:
                origin[1 + block.columns] = centre[1 + block.columns] = 0.0
        plain = plain_columns(penalty, width)
        free, log_determinant, kept = _free_columns(penalty, products, plain, intercept)
        smooths, start, at = [], 0, len(plain)
        for block in penalty.smooths:
            is_penalised = block.penalties.any(axis=0)
            count, spare = int(is_penalised.sum()), int((~is_penalised).sum())
            span, own = slice(start, start + count), int(kept[at : at + spare].sum())
            smooths.append(SmoothCoordinates(block, block.basis[:, is_penalised], span, own))
            start, at = start + count, at + spare
        gram = products.with_origin(centre).design_sums
        return cls(
            _groups(penalty.groupings, sums.levels),
            tuple(smooths),
            origin,
            _about(free, origin),
            log_determinant,
            plain[~kept[: len(plain)]],
            _scaled_penalties(smooths, np.asarray(gram), start),
            products.weight,
        )

    def holding(self, held: Constraints) -> Coordinates:
        """With these as equalities R b = c, so with fewer free columns.

        If the terms that are left span Z, and R is A in the free columns, the determinant gains
        √(|R Rᵀ| / |Zᵀ Z| / |A Aᵀ|). So under x = 0 it is that of the model without x.
        """
        held = held[independent_rows(held.rows)]
        own, spare = self.on_dense(held), null_space(held.rows)
        axes, triangle = np.linalg.qr(own.rows[:, self.penalised :].T, mode="complete")
        (across, along), triangle = np.hsplit(axes, [len(held)]), triangle[: len(held)]
        point = across @ np.linalg.solve(triangle.T, own.bounds)
        gain = _log_volume(held.rows.T) - _log_volume(spare) - _log_volume(triangle)
        return replace(
            self,
            free=self.free @ along,
            free_log_determinant=self.free_log_determinant + gain,
            restriction=Restriction(self, point, along),
        )

    @cached_property
    def base(self) -> Floats:
        """The coefficients of [1, x] − origin where all the dense ones are 0."""
        if self.restriction is None:
            return np.zeros(len(self.origin))
        return self.restriction.whole.free @ self.restriction.point

    @cached_property
    def group_size(self) -> int:
        return sum(one.size for one in self.groups)

    @property
    def penalised(self) -> int:
        """Of the dense columns."""
        return int(self.penalties.shape[1])

    @property
    def dense_size(self) -> int:
        return self.penalised + int(self.free.shape[1])

    @property
    def size(self) -> int:
        return self.group_size + self.dense_size

    @cached_property
    def sets(self) -> list[tuple[GroupCoordinates, slice]]:
        """Of correlated columns. Each has a matrix of variances, and then each weight has one."""
        return [(group, columns) for group in self.groups for columns in group.sets]

    @cached_property
    def precisions(self) -> Floats:
        """What the penalty makes of the square of each dense u."""
        return np.append(np.ones(self.penalised), np.full(self.free.shape[1], self.faint_ridge))

    def roots(self, size: float, of_smooths: float) -> list[Floats]:
        """Those of variances that are all alike."""
        groups = [size * np.eye(one.stop - one.start) for _, one in self.sets]
        return groups + [np.full((1, 1), of_smooths) for _ in self.penalties]

    def project(self, table: Floats) -> Floats:
        """From a last axis of [1, x] − origin to one of the dense columns."""
        parts = [table[..., one.places] @ one.basis for one in self.smooths]
        return np.concatenate([*parts, table @ self.free], axis=-1)

    def expand(self, dense: Floats) -> Floats:
        """From the dense coefficients, or a table of them, to those of [1, x] − origin."""
        coef = self.free @ dense[self.penalised :]
        for one in self.smooths:
            coef[1 + one.block.columns] += one.basis @ dense[one.span]
        return coef

    def in_data_units(self, dense: Floats) -> Floats:
        """The same for [1, x]."""
        return _about(self.expand(dense), -self.origin)

    def coefficients(self, dense: Floats) -> Floats:
        """Those of [1, x] at a point; `in_data_units` gives those of a move."""
        return _about(self.base + self.expand(dense), -self.origin)

    def on_dense(self, constraints: Constraints) -> Constraints:
        """From constraints on the coefficients of [1, x]."""
        rows = constraints.rows - constraints.rows[:, :1] * self.origin
        bounds = constraints.bounds - rows @ self.base
        return replace(constraints, rows=self.project(rows), bounds=bounds)


def _log_volume(columns: Floats) -> float:
    """log √|Cᵀ C|."""
    return float(np.log(np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))).sum())


def plain_columns(penalty: Penalty, width: int) -> Ints:
    is_plain = np.ones(width, dtype=np.bool_)
    for block in penalty.smooths:
        is_plain[block.columns] = False
    return np.flatnonzero(is_plain)


def _about(coef: Floats, origin: Floats) -> Floats:
    """From coefficients of [1, v] to those of [1, v] − origin."""
    moved = coef.copy()
    moved[0] += origin @ coef
    return moved


def _free_columns(
    penalty: Penalty, products: CrossProducts, plain: Ints, intercept: bool
) -> tuple[Floats, float, Mask]:
    """As coefficients of [1, x]; and which of the plain columns and free directions were kept."""
    size = len(products.origin)
    parts = [_units(size, np.r_[0, plain + 1])]
    for block in penalty.smooths:
        own = block.basis[:, ~block.penalties.any(axis=0)]
        parts.append(_units(size, block.columns + 1) @ own)
    mix = np.column_stack([*parts, _units(size, np.array([size - 1]))])
    factor = factorise(products.with_mixed_columns(mix) if penalty.smooths else products, intercept)
    root = math.sqrt(products.weight) * factor.root
    pivots = np.abs(root[factor.kept[:-1]].diagonal())
    return mix[:-1, :-1] @ root, float(np.log(pivots).sum()), factor.kept_columns


def _units(size: int, places: Ints) -> Floats:
    table = np.zeros((size, len(places)))
    table[places, np.arange(len(places))] = 1.0
    return table


def _scaled_penalties(smooths: Sequence[SmoothCoordinates], gram: Floats, size: int) -> Floats:
    rows = []
    for one in smooths:
        at, own = 1 + one.block.columns, one.block.penalties
        information = ((gram[np.ix_(at, at)] @ one.basis) * one.basis).sum(axis=0)
        for costs in own[:, own.any(axis=0)]:
            rows.append(row := np.zeros(size))
            row[one.span] = costs * ((information[costs > 0] / costs[costs > 0]).max() or 1.0)
    return np.array(rows).reshape(len(rows), size)


def _groups(
    blocks: Sequence[RandomBlock], levels: Sequence[LevelSums]
) -> tuple[GroupCoordinates, ...]:
    """The largest comes first among the coefficients, to be eliminated first."""
    groups, start = list(map(GroupCoordinates.of, blocks, levels)), 0
    for place in sorted(range(len(groups)), key=lambda place: -groups[place].levels):
        groups[place] = replace(groups[place], start=start)
        start += groups[place].size
    return tuple(groups)


def _whitener(block: RandomBlock, products: CrossProducts, columns: tuple[int, ...]) -> Floats:
    """[1, z] × these columns."""
    others = np.array([column - 1 for column in columns if column], dtype=np.intp)
    factor = factorise(products.take(others), intercept=0 in columns)
    if repeats := [block.names[1 + j] for j in others[~factor.kept_columns]]:
        raise DataError(
            f"{listed(repeats)} cannot vary between the levels of {quoted(block.name)}: in the "
            "rows used it is constant, or repeats other terms there.\nLeave it out of the brackets."
        )
    return _units(len(block.names), np.r_[0, others + 1]) @ factor.root
