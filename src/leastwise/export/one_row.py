"""The scores of a single row, from the exported expression, without making a table of it.

It answers only for an ordinary row: plain cells of the fitted types, and nothing to warn of or
refuse. Any other row is left to `results.prediction`, so each message still has one source.
"""

from __future__ import annotations

import datetime
import math
import re
import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import UsageError
from leastwise.export.prediction import checked_scores
from leastwise.export.python import Cell, Unwritable, to_python
from leastwise.formula import FormulaDesign
from leastwise.formula.language.arithmetic import REMAINDERS
from leastwise.formula.language.syntax import Chain, Name, walk
from leastwise.matrix import Batch, Matrix
from leastwise.results import Fit
from leastwise.sources import Kind, totals
from leastwise.sources.cells import zones
from leastwise.sources.cells.dates import MICROSECONDS_A_DAY
from leastwise.sources.cells.kinds import is_plain_word
from leastwise.sources.cells.spelling import BOOLEANS, tidy
from leastwise.sources.headers import matches
from leastwise.sources.readers.frames import is_a
from leastwise.transforms.categories import MISSING, OTHER

_MOST_COEFFICIENTS = 50_000  # with the effects of levels; more would take seconds to write out
_SINGLE_VALUES = {float, int, str, bool, type(None), datetime.date, datetime.datetime}
_SINGLE_VALUES |= {np.float64, np.int64, np.str_, np.bool_}
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?", re.ASCII)
_EPOCH, _MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)
_NOT_PLAIN = object()

# Not on the fit itself, which must stay fit to pickle.
_SCORERS: weakref.WeakKeyDictionary[Fit, _Scorer | None] = weakref.WeakKeyDictionary()


class _Unusual(Exception):
    """A row that takes the general path."""


def one_row_scores(fit: Fit, data: object, unseen: str) -> Floats | None:
    """As `Fit.scores`, if the data are one ordinary row of a model that has an expression."""
    if fit.design.formula is None or (row := _as_row(data)) is None:
        return None
    if fit not in _SCORERS:
        _SCORERS[fit] = _Scorer.of(fit)
    scorer = _SCORERS[fit]
    return scorer.scores(*row) if scorer and unseen in scorer.unseen else None


@dataclass(frozen=True, eq=False)
class _Scorer:
    inputs: tuple[str, ...]
    readers: Sequence[Callable[[object], Cell]]
    evaluate: Callable[[Sequence[Cell]], list[float]]  # gives a check, and then the scores
    unseen: Sequence[str]  # the choices that its expression agrees with
    is_flat: bool  # whether the scores of rows are a vector

    @classmethod
    def of(cls, fit: Fit) -> _Scorer | None:
        design = fit.design
        if not isinstance(design, FormulaDesign) or not _suits(fit, design):
            return None
        inputs = tuple(design.inputs)
        try:
            ways, readers = zip(*(_reader(fit, design, name) for name in inputs), strict=True)
            places = {
                (way, name): place for place, name in enumerate(inputs) for way in ways[place]
            }
            evaluate = to_python(checked_scores(fit), places)
        except (UsageError, Unwritable):
            return None
        takes_new_levels = design.groupings or any(one.averages for one in design.factors)
        unseen = ["auto"] if takes_new_levels else ["auto", "error", "null"]
        no_rows = Batch(Matrix.of(np.zeros((0, design.width))), np.zeros(0))
        return cls(inputs, readers, evaluate, unseen, fit.scores(no_rows).ndim == 1)

    def scores(self, names: tuple[str, ...], cell: Callable[[int], object]) -> Floats | None:
        if (places := _places(names, self.inputs)) is None:
            return None
        try:
            cells = [read(cell(place)) for read, place in zip(self.readers, places, strict=True)]
            with np.errstate(all="ignore"):
                check, *scores = self.evaluate(cells)
        except (_Unusual, ArithmeticError, ValueError):
            return None
        if not math.isfinite(check + sum(scores)):
            return None
        return np.array(scores if self.is_flat else [scores])


def _suits(fit: Fit, design: FormulaDesign) -> bool:
    """A remainder is exact in NumPy, and rounded in an expression."""
    chains = (one for top in design.source.nodes for one in walk(top) if isinstance(one, Chain))
    has_remainder = any(link.sign in REMAINDERS for one in chains for link in one.links)
    size = fit.coef.size + sum(map(len, design.levels.absorbed.values()))
    size += sum(one.size for one in design.random_effects or ())
    is_apart = not (design.strata or fit.response.predicts_within_sets)
    return bool(design.inputs) and is_apart and size <= _MOST_COEFFICIENTS and not has_remainder


# The row


def _as_row(data: object) -> tuple[tuple[str, ...], Callable[[int], object]] | None:
    """The names of the columns, and the cell at each place; None unless there is one row."""
    if type(data) is dict:
        cells = [one[0] if type(one) is list and len(one) == 1 else one for one in data.values()]
        if _SINGLE_VALUES.issuperset(map(type, cells)) and {str}.issuperset(map(type, data)):
            return tuple(data), cells.__getitem__
    elif isinstance(data, pl.DataFrame):
        if data.height == 1:
            return tuple(data.columns), partial(_polars_cell, data)
    elif is_a(data, "pandas", "DataFrame") and data.shape[0] == 1:  # type: ignore[attr-defined]
        return _pandas_row(data)
    return None


def _polars_cell(frame: pl.DataFrame, place: int) -> object:
    """A Python value would hide single precision and nanoseconds."""
    column = frame.to_series(place)
    dtype = column.dtype
    if isinstance(dtype, pl.Float64 | pl.String | pl.Boolean | pl.Categorical | pl.Enum | pl.Date):
        return column.item()
    is_plain_time = isinstance(dtype, pl.Datetime) and dtype.time_unit != "ns"
    return column.item() if is_plain_time or dtype.is_integer() else _NOT_PLAIN


def _pandas_row(frame: object) -> tuple[tuple[str, ...], Callable[[int], object]]:
    cells, dtypes = frame.to_numpy(object)[0], frame.dtypes.tolist()  # type: ignore[attr-defined]

    def cell(place: int) -> object:
        is_rounded = isinstance(cells[place], float) and dtypes[place] != np.float64
        return _NOT_PLAIN if is_rounded else cells[place]

    return tuple(map(str, frame.columns.tolist())), cell  # type: ignore[attr-defined]


@lru_cache(maxsize=64)
def _places(names: tuple[str, ...], inputs: tuple[str, ...]) -> list[int] | None:
    found = matches(names, inputs)
    if any(len(found.get(name, ())) != 1 for name in inputs):
        return None
    return [found[name][0] for name in inputs]


# Its cells


def _reader(
    fit: Fit, design: FormulaDesign, name: str
) -> tuple[Sequence[str], Callable[[object], Cell]]:
    """The readings in an expression that a column's cell serves as, and how it is made so."""
    own = design.types[name]
    if own.labels or own.unit or own.is_single:
        raise Unwritable
    if own.kind is Kind.TEXT:
        levels = {
            text
            for factor, seen, part in design.categories()
            if isinstance(factor.node, Name) and factor.node.name == name
            for text in seen.texts(part)
        }
        return ["text"], partial(_text, levels - own.respelled.keys())
    if own.kind is Kind.BOOLEAN:
        return ["text"], _truth
    low, high = -math.inf, math.inf
    if fit.census.extent is not None and name in design.numeric_inputs:
        place = design.numeric_inputs.index(name)
        low, high = (float(end[place]) for end in fit.census.extent.far_bounds())
    if own.kind is Kind.NUMBER:
        return ["number", "decimal"], partial(_number, low, high)
    if own.kind is Kind.DATE and own.zone is None:
        return ["time"], partial(_time, low, high, not own.date_format)
    if own.kind is Kind.DATE and not zones.is_offset(own.zone):
        return ["instant"], partial(_instant, low, high)
    raise Unwritable


def _number(low: float, high: float, cell: object) -> float:
    if cell is None:
        return math.nan
    if not isinstance(cell, float | int | np.int64) or isinstance(cell, bool):
        raise _Unusual
    number = float(cell)
    if number < low or number > high or abs(number) >= 2.0**53:
        raise _Unusual
    return number


def _time(low: float, high: float, takes_text: bool, cell: object) -> float:
    """In microseconds."""
    if cell is None:
        return math.nan
    if takes_text and isinstance(cell, str) and _ISO_TIME.fullmatch(cell):
        cell = datetime.datetime.fromisoformat(cell)
    elif type(cell) is datetime.date:
        cell = datetime.datetime.combine(cell, datetime.time())
    if type(cell) is not datetime.datetime or cell.tzinfo is not None:
        raise _Unusual
    microseconds = (cell - _EPOCH) / _MICROSECOND
    _number(low, high, microseconds / MICROSECONDS_A_DAY)
    return microseconds


def _instant(low: float, high: float, cell: object) -> float:
    """Of a time that says its zone."""
    if cell is None:
        return math.nan
    if type(cell) is not datetime.datetime or cell.utcoffset() is None:
        raise _Unusual
    return _time(low, high, False, cell.astimezone(datetime.UTC).replace(tzinfo=None))


def _truth(cell: object) -> str:
    if cell is None:
        return ""
    if not isinstance(cell, bool | np.bool_):
        raise _Unusual
    return "true" if cell else "false"


def _text(levels: Collection[str], cell: object) -> str:
    if cell is None:
        return ""
    if not isinstance(cell, str) or _is_special(cell):
        raise _Unusual
    # An expression takes `true` for a level `yes`, since a database may have made it so.
    if cell in levels or (is_plain_word(cell) and cell not in BOOLEANS):
        return cell
    if (tidied := tidy(cell)) in levels:
        return _text(levels, tidied)
    raise _Unusual


@lru_cache(maxsize=2**12)
def _is_special(cell: str) -> bool:
    return cell in (MISSING, OTHER) or totals.is_label(cell)
