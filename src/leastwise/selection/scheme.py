"""From the user's `folds`, `fold_column`, `holdout` and `time` to folds that the data can bear."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real

import numpy as np

from leastwise.dataset import Dataset
from leastwise.dataset.dataset import require_rows
from leastwise.dataset.roles import cluster_ways, role_columns, role_wants
from leastwise.dataset.tables import TableCoder
from leastwise.errors import (
    Caveat,
    DataError,
    UsageError,
    counted,
    not_a_column_name,
    option,
    quoted,
)
from leastwise.formula import Formula, FormulaDesign, SeenLevels
from leastwise.running.stream import Stream
from leastwise.selection.distinct import DistinctSample
from leastwise.selection.folds import (
    Copies,
    EachRow,
    Folds,
    Forward,
    ForwardGroups,
    Groups,
    HashedGroups,
    Holdout,
    Shuffled,
    times_in,
    values_in,
)
from leastwise.selection.summaries import SUMMED_CELLS
from leastwise.sources import Chunk, Source
from leastwise.sources.source import only_column
from leastwise.summaries.census import Census
from leastwise.transforms.categories import Level

DEFAULT_FOLDS = 10
_MOST_FOLDS = 10_000
_MOST_REFITS = 2_000
_ALWAYS_AFFORDABLE = 100
_MOST_TIMES = 2**20  # beyond it, the runs are cut by a sample of the distinct times
# Folds × rows: each refit reads every row, and each summary costs a little in every chunk.
_REFITTED_ROWS = 4 * 10**6
_SUMMED_ROWS = 10**9


@dataclass(frozen=True)
class Scheme:
    folds: int | str | None = None
    column: str | None = None
    holdout: float | None = None
    seed: int = 0
    time: str | None = None
    usual_count: int = DEFAULT_FOLDS  # where `folds` gives none
    copies_by: tuple[str, ...] = ()  # rows that are equal in these columns share a fold
    compares_rows: bool = False  # whether the likelihood is a partial one
    may_have_fewer: bool = False  # folds than `count`, where the column has fewer values

    def __post_init__(self) -> None:
        folds, holdout = self.folds, self.holdout
        is_count = isinstance(folds, Integral) and folds >= 2
        if not (is_count or folds is None or (isinstance(folds, str) and folds == "loo")):
            raise UsageError(
                f"folds must be a whole number, 2 or more, or 'loo', not {folds!r}.\n"
                f"To take the folds from a column, pass {option('fold_column')}."
            )
        for name, column in ("fold_column", self.column), ("time", self.time):
            if not isinstance(column, str | None):
                raise not_a_column_name(name, column)
        if self.time is not None and (self.column is not None or folds == "loo"):
            other = option("folds", "loo") if self.column is None else option("fold_column")
            raise UsageError(
                f"time makes forward folds, so it does not go with {other}.\nGive one or the other."
            )
        if holdout is None:
            return
        if not (isinstance(holdout, Real) and 0 < holdout < 1):
            raise UsageError(
                f"holdout must lie between 0 and 1, not {holdout!r}.\n"
                "It is the share of the rows to test on, such as 0.2."
            )
        if folds is not None or self.column is not None:
            raise UsageError(
                "holdout makes one split, so it does not go with folds or fold_column.\n"
                "Give one or the other."
            )

    @property
    def count(self) -> int:
        """The folds asked for, where that is a number."""
        return int(self.folds) if isinstance(self.folds, Integral) else self.usual_count

    @property
    def roles(self) -> dict[str, str | None]:
        """The columns that decide the folds. They are no part of '.' in a formula."""
        return {"fold": self.column, "time": self.time}

    @property
    def is_by_position(self) -> bool:
        return self.column is None and self.time is None and not self.copies_by

    @property
    def is_each_row(self) -> bool:
        return self.folds == "loo" and self.column is None

    def with_whole_clusters(
        self, cluster: str | Sequence[str] | None, formulas: Sequence[Formula], source: Source
    ) -> Scheme:
        """A cluster's other rows would give a held-out one away, unless it is a term anyway."""
        if not cluster or self.column is not None or self.time is not None:
            return self
        names = [name for formula in formulas for name in formula.names]
        header = source.header([*names, *role_wants({"cluster": cluster}, ())])
        column = role_columns("cluster", cluster_ways(cluster, header), header)[0][0]
        if column in names:
            return self
        if self.holdout is not None:
            raise UsageError(
                "holdout would split the clusters, which makes the test error too small.\n"
                f"Pass {option('folds', 5)} in its place."
            )
        folds = "loo" if self.is_each_row else self.count
        return replace(self, folds=folds, column=column, may_have_fewer=self.folds is None)

    def for_compared_rows(self, design: FormulaDesign) -> Scheme:
        """Under a partial likelihood a held-out row is compared with the others of its fold."""
        if self.is_each_row:
            raise UsageError(
                "a row that is held out alone has none to be compared with.\n"
                f"Pass {option('folds', DEFAULT_FOLDS)}."
            )
        if design.response.predicts_within_sets and self.holdout is not None and not self.time:
            raise UsageError(
                f"holdout would split the matched sets.\nPass {option('folds', 5)} in its place."
            )
        return replace(self, compares_rows=True)

    def split_frequencies(self, planned: Sequence[Dataset]) -> Sequence[Dataset]:
        """The rows that one row stands for are dealt apart, as they would be if written out."""
        coders = [data.coder for data in planned if isinstance(data.coder, TableCoder)]
        if (name := coders[0].roles.get("frequency")) is None or not self.is_by_position:
            return planned
        if self.is_each_row or self.count > _MOST_FOLDS:
            raise UsageError(
                "with frequency, only plain least squares can leave out one row at a time.\n"
                f"Pass {option('folds', DEFAULT_FOLDS)}."
            )
        is_shared = name == coders[0].roles.get("weights") or any(
            name in one.design.kinds for one in coders
        )
        own = f"{name} " if is_shared else name
        folds = (
            Holdout(float(self.holdout), self.seed)
            if self.holdout
            else Shuffled(self.count, self.seed)
        )
        pieces = planned[0].pieces.with_positions().map(partial(folds.split, name, own))
        return [
            replace(
                data, pieces=pieces, coder=replace(coder, roles={**coder.roles, "frequency": own})
            )
            for data, coder in zip(planned, coders, strict=True)
        ]

    def make_folds(
        self, chunks: Stream[Chunk], coders: Sequence[TableCoder], is_cheap: bool
    ) -> tuple[Folds, list[Caveat]]:
        """The folds, and warnings. Where the data decides their number, that takes a pass."""
        if not self.compares_rows:
            return self._folds_of_rows(chunks, coders, is_cheap)
        from leastwise.selection import strata

        count = min(self.count, _MOST_FOLDS)
        is_free = self.column is None and self.time is None and self.holdout is None
        if is_free and strata.should_keep_strata_whole(chunks, coders[0], count):
            return strata.WholeStrata(coders[0].design, count=count, seed=self.seed), []
        folds, warnings = self._folds_of_rows(chunks, coders, is_cheap)
        strata.require_comparisons(chunks, coders[0], folds)
        return folds, warnings

    def _folds_of_rows(
        self, chunks: Stream[Chunk], coders: Sequence[TableCoder], is_cheap: bool
    ) -> tuple[Folds, list[Caveat]]:
        if self.time is not None:
            return self._forward_folds(self.time, chunks, coders[0]), []
        if self.copies_by:
            return Copies(self.copies_by, count=min(self.count, _MOST_FOLDS), seed=self.seed), []
        if self.holdout is not None:
            return Holdout(float(self.holdout), self.seed), []
        if self.column is None and not self.is_each_row and self.count <= _MOST_FOLDS:
            return Shuffled(self.count, self.seed), []
        if self.column is not None and not isinstance(self.folds, Integral):
            # A few values are a fold each whatever the rest of the table holds.
            values = only_column(chunks, self.column).sum(partial(_values, self.column)).values
            if values is not None and 2 < len(values) <= _ALWAYS_AFFORDABLE:
                return self._group_folds(self.column, values, _ALWAYS_AFFORDABLE)
        census, levels, groups = chunks.sum(partial(_survey, coders, self.column))
        require_rows(census)
        most = np.clip(_REFITTED_ROWS // census.rows, _ALWAYS_AFFORDABLE, _MOST_REFITS)
        if is_cheap:
            designs = map(TableCoder.with_levels, coders, levels)
            cells = sum((coder.design.width + 2) ** 2 for coder in designs)
            most = max(
                most, min(_SUMMED_ROWS // census.rows, SUMMED_CELLS // 2 // cells, _MOST_FOLDS)
            )
        if self.column is not None:
            return self._group_folds(self.column, groups.values, int(most))
        if self.is_each_row and census.rows <= most:
            return EachRow(), []
        self.require_enough(census.rows, self.count)
        raise UsageError(
            f"{census.rows if self.is_each_row else self.count:,} folds would take as many fits, "
            f"which is too slow on {census.rows:,} rows.\nPass {option('folds', DEFAULT_FOLDS)}. "
            "Only plain least squares has a shortcut for 'loo'."
        )

    def of_new_levels(self, folds: Folds, column: str) -> Folds:
        """Like `folds`, but no held-out row has a value of the column that was fitted."""
        if folds.is_forward:
            return ForwardGroups(folds, HashedGroups(column, count=2, seed=self.seed))
        return HashedGroups(column, count=self.usual_count, seed=self.seed)

    def require_enough(self, rows: int, filled: int) -> None:
        """`filled` is the number of folds that got any of the rows."""
        if rows < 2:
            raise DataError("there is only 1 row.\nA test error takes one to fit and one to test.")
        if self.count > rows and self.is_by_position and not (self.holdout or self.is_each_row):
            raise DataError(
                f"there are more folds ({self.count:,}) than usable rows ({rows:,}).\n"
                f"Pass fewer, or {option('folds', 'loo')} for one to each row."
            )
        if filled < 2:
            raise DataError(
                f"the {rows:,} usable rows all fell on one side of the split.\n"
                f"Pass {option('folds', 'loo')}, or use more rows."
            )

    def _forward_folds(self, column: str, chunks: Stream[Chunk], coder: TableCoder) -> Forward:
        """Of n distinct times, the one of rank i from 0 is in run ⌊i (folds + 1) / n⌋."""
        census, sample = chunks.sum(partial(_times, coder, column))
        require_rows(census)
        times = np.sort(sample.values)
        if len(times) < 2:
            raise DataError(
                f"the time {quoted(column)} is the same in every row used.\n"
                f"Name a column that orders the rows, or leave out {option('time')}."
            )
        if self.holdout is not None:
            held = np.clip(round(self.holdout * len(times)), 1, len(times) - 1)
            return Forward(column, coder.columns[column], (float(times[-held]),))
        most = min(len(times) - 1, _MOST_REFITS)
        if self.folds is not None and self.count > most:
            raise DataError(
                f"{quoted(column)} has {counted(sample.distinct, 'distinct time')}, which cannot "
                f"make {self.count:,} forward folds.\n"
                + (f"Pass at most {option('folds', most)}." if most > 1 else "Leave out folds.")
            )
        runs = min(self.count, most) + 1
        firsts = -(-np.arange(1, runs) * len(times) // runs)
        return Forward(column, coder.columns[column], tuple(times[firsts].tolist()))

    def _group_folds(
        self, column: str, values: frozenset[Level] | None, most: int
    ) -> tuple[Folds, list[Caveat]]:
        warnings, count = [], self.count
        if not isinstance(self.folds, Integral):
            if values is not None and len(values) <= most:
                count = len(values)
            else:
                warnings.append(
                    Caveat(
                        "too_many_folds",
                        f"{quoted(column)} has more than {most:,} values, too many to hold out one "
                        f"by one, so they were dealt whole into {count} folds.",
                        f"Choose that number with {option('folds')}.",
                    )
                )
        if values is None:
            return HashedGroups(column, count=min(count, _MOST_FOLDS), seed=self.seed), warnings
        if len(values) < 2:
            raise DataError(
                f"the fold column {quoted(column)} has the same value in every row used.\n"
                "It needs two values or more, one for each fold."
            )
        if self.may_have_fewer:
            count = min(count, len(values))
        return Groups.deal(column, sorted(values), count, self.seed), warnings


@dataclass(frozen=True)
class _Values:
    values: frozenset[Level] | None  # None once there are too many to be folds

    def __add__(self, other: _Values) -> _Values:
        if self.values is None or other.values is None:
            return _Values(None)
        return _Values.of(self.values | other.values)

    @classmethod
    def of(cls, values: frozenset[Level]) -> _Values:
        return cls(values if len(values) <= _MOST_FOLDS else None)


def _values(column: str, chunk: Chunk) -> _Values:
    filled = chunk.filter(chunk.frame.get_column(column).is_not_null().to_numpy())
    return _Values.of(frozenset(values_in(filled, column)[0]))


def _times(coder: TableCoder, column: str, chunk: Chunk) -> tuple[Census, DistinctSample]:
    chunk, census = coder.admit(chunk, measured=False)
    times = times_in(chunk, column, coder.columns[column])
    times = times[~np.isnan(times)]
    return census, DistinctSample.of(_MOST_TIMES, times, times)


def _survey(
    coders: Sequence[TableCoder], column: str | None, chunk: Chunk
) -> tuple[Census, tuple[SeenLevels, ...], _Values]:
    chunk, census = coders[0].admit(chunk, measured=False)
    values = _Values(frozenset()) if column is None else _values(column, chunk)
    return census, tuple(coder.levels_in(chunk) for coder in coders), values


def require_plain(formula: Formula) -> None:
    if formula.endogenous:
        raise UsageError(
            "a fit with instruments aims at a cause, not at the best prediction, so a test error "
            "cannot judge it.\nLeave out the last part of the formula."
        )
    if formula.absorbed:
        raise UsageError(
            "held-out rows often have levels whose absorbed effects the other rows do not settle, "
            "so absorbed effects cannot be cross-validated or selected with.\n"
            "Make those categories terms, inside C()."
        )
