"""Rows with a mistyped cell: a number far from all others, which the rest of its row belies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.dataset import Dataset
from leastwise.dataset.tables import TableCoder, coder_of, design_of, train_design
from leastwise.errors import Caveat, DataError, counted, option, quoted
from leastwise.fitting.plan import Request
from leastwise.fitting.route import fit_dataset
from leastwise.formula.planning import numbers_in
from leastwise.results import Fit
from leastwise.selection.datasets import usable_rows
from leastwise.selection.distinct import DistinctSample
from leastwise.selection.folds import Holdout
from leastwise.sources import Chunk, Kind

_FEWEST_ROWS = 50
# The usual range of a column leaves out 1 row in 1,000 at each end, but within these counts.
_ROWS_PER_TRIMMED, _FEWEST_TRIMMED, _MOST_TRIMMED = 1_000, 5, 100
_LONG_TAILS = 8.0  # the width of the usual range, in interquartile ranges, from which they are so
# How many widths beyond the usual range a cell is far: where tails are short, and where long.
_FAR_INPUT, _FAR_RESPONSE = (0.5, 5.0), (3.0, np.inf)
_SAMPLED_ROWS = 2_000  # for the quartiles
_TIMES_THE_MEAN_LOSS = 25.0
_PILOT_ALPHA, _PILOT_FOLDS = 1e-3, Holdout(0.2, seed=0)


@dataclass(frozen=True)
class WildCell:
    position: int
    column: str
    description: str


@dataclass(frozen=True)
class _Range:
    low: float
    high: float
    margin: float
    reach: float  # beyond which one cell would outweigh all others in the column's variance

    def is_far(self, values: Floats) -> Mask:
        return (values < self.low - self.margin) | (values > self.high + self.margin)

    def is_remote(self, values: Floats) -> Mask:
        return replace(self, margin=max(self.margin, self.reach)).is_far(values)


def wild_cells(data: Dataset, request: Request, rows: int) -> list[WildCell]:
    """A far cell is wild if a fit to rows with none gives its row 25 times the mean held-out loss,
    and a quarter of that or less with the cell at the end of the usual range. So a far cell that
    follows the model stays, and so do all if they are too many to be slips.

    A class cannot vouch for a cell, since half of all slips point the right way. So there, a cell
    that is remote is wild too."""
    if rows < _FEWEST_ROWS or not (ranges := _ranges_with_far_cells(data, request, rows)):
        return []
    ordinary = usable_rows(data).map(partial(_without_far_cells, ranges))
    fitted, held = (ordinary.map(partial(_in_fold, fold)) for fold in (0, 1))
    alpha = _PILOT_ALPHA if request.settings.penalty else 0.0
    settings = replace(request.settings, alpha=alpha, l1_ratio=0.0, original_scale=False)
    try:
        near = train_design(replace(data, pieces=fitted)).find_levels()
        rough = replace(request, settings=settings, is_rough=True)
        pilot = fit_dataset(near, rough)
        coder = coder_of(near)
        total, count = held.sum(partial(_summed_losses, coder, pilot))
        limit = _TIMES_THE_MEAN_LOSS * total / count if count else np.inf
        found = usable_rows(data).sum(partial(_wild_cells, coder, pilot, ranges, limit))
    except DataError:  # the other rows are no whole model's worth, so they can belie nothing
        return []
    is_few = len({one.position for one in found}) <= max(_FEWEST_TRIMMED, rows / 100)
    return found if is_few else []


def without_cells(cells: Sequence[WildCell], data: Dataset) -> Dataset:
    if not cells:
        return data
    positions = np.array([one.position for one in cells], dtype=np.int64)
    return replace(data, pieces=data.pieces.map(partial(_without_rows, positions)))


def warnings_of(cells: Sequence[WildCell]) -> list[Caveat]:
    if not cells:
        return []
    rows = len({one.position for one in cells})
    shown = "; ".join(one.description for one in cells[:3])
    more = f"; and {len(cells) - 3:,} more" if cells[3:] else ""
    return [
        Caveat(
            "wild_cells",
            f"the fit and its test error leave out {counted(rows, 'row')} with a wild cell, far "
            f"from all others and at odds with the rest of its row: {shown}{more}.",
            "Correct those cells. To fit every row as it is, use `select` with "
            f"{option('fill', True)}.",
        )
    ]


@dataclass(frozen=True, eq=False)
class _Tails:
    """The `size` least and the `size` greatest values of a column, in order."""

    size: int
    values: Floats

    @classmethod
    def of(cls, size: int, values: Floats) -> _Tails:
        values = np.sort(values[np.isfinite(values)])
        return cls(size, np.delete(values, slice(size, max(len(values) - size, size))))

    def __add__(self, other: _Tails) -> _Tails:
        return self.of(self.size, np.concatenate([self.values, other.values]))


def _ranges_with_far_cells(data: Dataset, request: Request, rows: int) -> dict[str, _Range]:
    design = design_of(data)
    # Other losses expect a long tail of the response, or are deaf to it.
    responses = design.response_inputs if request.is_least_squares(design) else []
    numbers = [one for one in design.factors if not one.has_levels]
    names = [*numbers_in(numbers, design.types), *responses]
    names = [name for name in dict.fromkeys(names) if design.kinds[name] is Kind.NUMBER]
    trimmed = int(np.clip(rows // _ROWS_PER_TRIMMED, _FEWEST_TRIMMED, _MOST_TRIMMED))
    found: dict[str, _Range] = {}
    if not names:
        return found
    ends, sample = usable_rows(data).sum(partial(_summarise, names, trimmed + 1))
    for name, tails, values in zip(names, ends, sample.values.T, strict=True):
        values = values[np.isfinite(values)]
        if len(tails.values) < 2 * tails.size or not len(values):
            continue
        low, high = tails.values[trimmed : trimmed + 2].tolist()
        first, third = np.quantile(values, [0.25, 0.75])
        short, long = _FAR_RESPONSE if name in responses else _FAR_INPUT
        if name not in responses:  # the range of a few rows falls short of their tails
            short *= max(1.0, np.sqrt(_ROWS_PER_TRIMMED / rows))
        widths = long if high - low > _LONG_TAILS * (third - first) else short
        usual = _Range(low, high, widths * (high - low), np.sqrt(rows) * (high - low) / 4)
        if high > low and usual.is_far(tails.values).any():
            found[name] = usual
    return found


def _numbers(name: str, chunk: Chunk) -> Floats:
    return chunk.frame[name].alias("").cast(pl.Float64).to_numpy()  # ^a$ is a pattern


def _summarise(
    names: Sequence[str], size: int, chunk: Chunk
) -> tuple[tuple[_Tails, ...], DistinctSample]:
    numbers = np.column_stack([_numbers(name, chunk) for name in names])
    sample = DistinctSample.of(_SAMPLED_ROWS, chunk.positions, numbers)
    return tuple(_Tails.of(size, column) for column in numbers.T), sample


def _without_far_cells(ranges: Mapping[str, _Range], chunk: Chunk) -> Chunk:
    far = [usual.is_far(_numbers(name, chunk)) for name, usual in ranges.items()]
    return chunk.filter(~np.any(far, axis=0))


def _in_fold(fold: int, chunk: Chunk) -> Chunk:
    return chunk.filter(_PILOT_FOLDS.of(chunk) == fold)


def _without_rows(positions: Ints, chunk: Chunk) -> Chunk:
    return chunk.filter(~np.isin(chunk.positions, positions))


def _losses(coder: TableCoder, pilot: Fit, chunk: Chunk) -> Floats:
    batch = coder.batch(chunk)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.nan_to_num(pilot.loss.value(batch.observed, pilot.scores(batch)), nan=np.inf)


def _summed_losses(coder: TableCoder, pilot: Fit, chunk: Chunk) -> tuple[float, int]:
    return float(_losses(coder, pilot, chunk).sum()), len(chunk)


def _wild_cells(
    coder: TableCoder, pilot: Fit, ranges: Mapping[str, _Range], limit: float, chunk: Chunk
) -> list[WildCell]:
    far = {name: usual.is_far(_numbers(name, chunk)) for name, usual in ranges.items()}
    is_suspect = np.any(list(far.values()), axis=0)
    if not is_suspect.any():
        return []
    chunk = chunk.filter(is_suspect)
    ends = (
        pl.Series(name, _numbers(name, chunk).clip(one.low, one.high), nan_to_null=True)
        for name, one in ranges.items()
    )
    losses = _losses(coder, pilot, chunk)
    usual_losses = _losses(coder, pilot, replace(chunk, frame=chunk.frame.with_columns(ends)))
    is_wild = (losses > limit) & (usual_losses < losses / 4)
    if coder.design.classes is not None:
        is_wild |= np.any([one.is_remote(_numbers(it, chunk)) for it, one in ranges.items()], 0)
    return [
        WildCell(
            int(chunk.positions[row]),
            name,
            f"{quoted(name)} is {chunk.frame[row, name]:.6g} at {chunk.locate(row)}",
        )
        for row in np.flatnonzero(is_wild).tolist()
        for name, is_far in far.items()
        if is_far[is_suspect][row]
    ]
