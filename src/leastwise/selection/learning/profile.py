"""What `learn` must know of a table before it fits: its IDs, its order in time, and its copies."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.dataset import Dataset
from leastwise.dataset.dataset import require_rows
from leastwise.dataset.tables import TableCoder, coder_of
from leastwise.formula import FormulaDesign
from leastwise.formula.language.syntax import Name, is_call
from leastwise.formula.values.factors import Role
from leastwise.matrix.keys import combine_keys
from leastwise.selection.datasets import usable_rows
from leastwise.selection.distinct import DistinctSample
from leastwise.selection.folds import cell_hashes, times_in
from leastwise.sources import Chunk, ColumnType, Kind
from leastwise.summaries.census import Census
from leastwise.transforms.words import Hash

_MANY = 20  # values of a column, or rows
_NAME_OF_AN_ID = re.compile(r"(?i:(.*[\W_])?(id|index|rownames?|row)|unnamed.*)|.*[a-z]I[Dd]")
_MONTH_OR_DAY = re.compile(r"\d{4}-\d\d(-\d\d( [\d:]+)?)?")
_SHARE_DISTINCT_IN_AN_ID = 0.9
_SAMPLED_VALUES = 2**14
_SAMPLED_CELLS = 2**21  # of whole rows
_SHARE_OF_STEPS_BACK = 0.25  # so that series may follow one another
_COPIES_BY_CHANCE = 0.1  # expected of a row; any more, and its copies are no surprise


@dataclass(frozen=True)
class Profile:
    rows: int
    identifiers: list[str]
    time: str | None  # a date input whose order the rows follow
    times: int  # its distinct values
    copies_by: tuple[str, ...]  # the columns in which some rows are equal, and not by chance
    many_levels: list[str]  # the other categories that have many, from the most

    @classmethod
    def of(cls, data: Dataset) -> Profile:
        coder = coder_of(data)
        design, names = coder.design, _Inputs.of(coder.design)
        census, of_labels, of_numbers, of_dates = data.pieces.sum(partial(_summarise, coder, names))
        require_rows(census)
        labels = dict(zip(names.labels, of_labels, strict=True))
        numbers = dict(zip(names.numbers, of_numbers, strict=True))
        dates = dict(zip(names.dates, of_dates, strict=True))
        serials = {name: one for name, one in numbers.items() if one.is_consecutive}
        keys = {
            name: one
            for name, one in numbers.items()
            if one.is_whole
            if _NAME_OF_AN_ID.fullmatch(name) or (name in serials and one.low in (0, 1))
        }
        # A copy may have been given an ID of its own, but the rows of a frequency have one.
        own = {
            name
            for name, one in (labels | keys | serials).items()
            if one.sample.distinct >= _MANY and not one.sample.has_repeats
            if not ("frequency" in coder.roles and _NAME_OF_AN_ID.fullmatch(name))
        }
        compared = [name for name in (*design.response_inputs, *design.inputs) if name not in own]
        different = _different_rows(data, compared) if len(compared) > 1 else None
        identifiers = [
            name
            for name, one in (labels | keys).items()
            if name not in names.hashed and one.is_identifier(different or np.inf)
        ]
        ordered = [
            name
            for name, one in dates.items()
            if one.is_followed and census.rows >= _MANY
            if name not in labels or one.sample.distinct == labels[name].sample.distinct
        ]
        time = min(ordered, key=lambda name: dates[name].share_against, default=None)
        levels = {name: labels[name].sample.distinct for name in labels if name not in identifiers}
        return cls(
            census.rows,
            [name for name in design.inputs if name in identifiers],
            time,
            0 if time is None else dates[time].sample.distinct,
            tuple(compared) if different else (),
            sorted((one for one in levels if levels[one] >= _MANY), key=lambda one: -levels[one]),
        )


@dataclass(frozen=True)
class _Inputs:
    labels: list[str]  # categories as they stand, and the columns of `hash`
    hashed: list[str]  # those that are only the latter
    numbers: list[str]  # that came with '.'
    dates: list[str]  # with the categories of text, which may be months or days

    @classmethod
    def of(cls, design: FormulaDesign) -> _Inputs:
        plain = {one.node.name: one.role for one in design.factors if isinstance(one.node, Name)}
        labels = [name for name, role in plain.items() if role is Role.CATEGORY]
        hashes = (one for one in design.factors if is_call(one.node, Hash))
        hashed = list(dict.fromkeys(it for one in hashes for it in one.inputs if it not in labels))
        dotted = [name for name in design.source.others if plain.get(name) is Role.NUMBERS]
        return cls(
            labels + hashed,
            hashed,
            [name for name in dotted if design.kinds[name] is Kind.NUMBER and name not in hashed],
            [name for name in design.inputs if design.types[name].is_calendar]
            + [name for name in labels if design.kinds[name] is Kind.TEXT],
        )


@dataclass(frozen=True)
class _Values:
    """Of one column. Only whole numbers have a range, and no other numbers are sampled."""

    sample: DistinctSample
    cells: float
    is_whole: bool = False
    low: float = np.inf
    high: float = -np.inf

    @classmethod
    def of_labels(cls, column: pl.Series, counts: Floats) -> _Values:
        is_known = column.is_not_null().to_numpy()
        keys, counts = cell_hashes(column)[is_known], counts[is_known]
        return cls(DistinctSample.of(_SAMPLED_VALUES, keys, keys, counts), counts.sum())

    @classmethod
    def of_numbers(cls, column: pl.Series) -> _Values:
        values = column.drop_nulls().cast(pl.Float64).to_numpy() + 0.0
        is_whole = bool((values == np.floor(values)).all())
        values = values if is_whole else values[:0]
        ends = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(DistinctSample.of(_SAMPLED_VALUES, values, values), len(values), is_whole, *ends)

    def __add__(self, other: _Values) -> _Values:
        return _Values(
            self.sample + other.sample,
            self.cells + other.cells,
            self.is_whole and other.is_whole,
            min(self.low, other.low),
            max(self.high, other.high),
        )

    @property
    def is_consecutive(self) -> bool:
        """Whole numbers with few left out, as where some rows were deleted."""
        least = _SHARE_DISTINCT_IN_AN_ID * (self.high - self.low + 1)
        return self.is_whole and self.sample.distinct >= least > 0

    def is_identifier(self, different_rows: float) -> bool:
        least = _SHARE_DISTINCT_IN_AN_ID * min(self.cells, different_rows)
        return self.sample.distinct >= max(_MANY, least)


@dataclass(frozen=True)
class _Order:
    """How a date moves from each row to the next."""

    sample: DistinctSample
    ends: Floats  # the first and the last, if there are any
    rises: int
    falls: int

    @classmethod
    def of(cls, times: Floats) -> _Order:
        times = times[~np.isnan(times)]
        steps, ends = np.diff(times), np.concatenate([times[:1], times[-1:]])
        sample = DistinctSample.of(_SAMPLED_VALUES, times, times)
        return cls(sample, ends, int((steps > 0).sum()), int((steps < 0).sum()))

    def __add__(self, other: _Order) -> _Order:
        seam = self.of(np.concatenate([self.ends[-1:], other.ends[:1]]))
        ends = np.concatenate([self.ends, other.ends])
        return _Order(
            self.sample + other.sample,
            np.concatenate([ends[:1], ends[-1:]]),
            self.rises + seam.rises + other.rises,
            self.falls + seam.falls + other.falls,
        )

    @property
    def share_against(self) -> float:
        """Of its steps, those that go the other way. The newest row may be the first."""
        return min(self.rises, self.falls) / max(self.rises + self.falls, 1)

    @property
    def is_followed(self) -> bool:
        return self.sample.distinct > 2 and self.share_against <= _SHARE_OF_STEPS_BACK


def _summarise(
    coder: TableCoder, names: _Inputs, chunk: Chunk
) -> tuple[Census, tuple[_Values, ...], tuple[_Values, ...], tuple[_Order, ...]]:
    """Rows that are not fitted were numbered too, so numbers are taken from all. Columns lose their
    names, since Polars takes one like ^a$ for a pattern."""
    rows, census = coder.admit(chunk, measured=False)
    counts = _frequencies(coder.roles, rows)
    return (
        census,
        tuple(_Values.of_labels(rows.frame[name].alias(""), counts) for name in names.labels),
        tuple(_Values.of_numbers(chunk.frame[name].alias("")) for name in names.numbers),
        tuple(_Order.of(_times(rows, name, coder.columns[name])) for name in names.dates),
    )


def _times(chunk: Chunk, name: str, type: ColumnType) -> Floats:
    """Most text is no date, and its first cell tells so at little cost."""
    first = chunk.frame[name].alias("").drop_nulls().first()
    if type.kind is Kind.TEXT and not _MONTH_OR_DAY.fullmatch(str(first)):
        return np.zeros(0)
    return times_in(chunk, name, type)


def _frequencies(roles: Mapping[str, str], chunk: Chunk) -> Floats:
    if "frequency" not in roles:
        return np.ones(len(chunk))
    return chunk.frame[roles["frequency"]].to_numpy().astype(np.float64)


def _different_rows(data: Dataset, names: Sequence[str]) -> int | None:
    """How many rows differ in these columns; None unless most copies cannot be equal by chance.

    A row's copies are no chance if no other row has its ID, its text or its fraction. Nor are they
    if it has a rare number or a level of its own, and n Π p is small, for n different rows and the
    share p of rows that have its value in each column.
    """
    coder, size = coder_of(data), _sampled_rows(names)
    sample, fractions = usable_rows(data).sum(partial(_rows, size, names, coder.roles))
    if not sample.has_repeats:
        return None
    texts = {name for one in coder.design.factors if one.is_wide for name in one.inputs}
    texts -= {*_Inputs.of(coder.design).hashed}
    counts = sample.counts
    is_sure, has_rare_value = np.zeros((2, len(counts)), dtype=np.bool_)
    by_chance = np.full(len(counts), float(sample.distinct))
    for name, keys, has_fractions in zip(names, sample.values.T, fractions, strict=True):
        _, places, sharers = np.unique(keys, return_inverse=True, return_counts=True)
        shares = np.bincount(places, counts)[places] / counts.sum()
        by_chance *= shares
        if len(sharers) >= _MANY:
            is_own: Mask = sharers[places] == 1
            is_number = coder.design.kinds[name] in (Kind.NUMBER, Kind.DATE)
            has_rare_value |= is_own | (is_number & (shares <= 1 / _MANY))
            if has_fractions or name in texts or _NAME_OF_AN_ID.fullmatch(name):
                is_sure |= is_own
    is_sure |= has_rare_value & (by_chance < _COPIES_BY_CHANCE)
    return sample.distinct if 2 * (counts - 1) @ is_sure > (counts - 1).sum() else None


def mean_copies(data: Dataset, names: Sequence[str]) -> float:
    """The rows, over those that differ in these columns. It is 1 if none is named."""
    if not names:
        return 1.0
    sample = usable_rows(data).sum(
        partial(_rows, _sampled_rows(names), names, coder_of(data).roles)
    )[0]
    return max(data.census.rows / sample.distinct, 1.0) if sample.has_repeats else 1.0


def _sampled_rows(names: Sequence[str]) -> int:
    return min(max(_SAMPLED_CELLS // len(names), 500), _SAMPLED_VALUES)


def _rows(
    size: int, names: Sequence[str], roles: Mapping[str, str], chunk: Chunk
) -> tuple[DistinctSample, Mask]:
    """A sample of rows, as a hash of each cell; and which columns have fractions."""
    columns = [chunk.frame[name].alias("") for name in names]
    keys = [cell_hashes(column) for column in columns]
    counts = _frequencies(roles, chunk)
    fractions = [one.dtype.is_float() and bool((one != one.floor()).any()) for one in columns]
    sample = DistinctSample.of(size, combine_keys(keys), np.column_stack(keys), counts)
    return sample, np.array(fractions)
