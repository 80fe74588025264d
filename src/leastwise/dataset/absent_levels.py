"""A level that no cell has: `sex != 'Male'` keeps every row if the cells say `male`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import polars as pl

from leastwise.errors import Caveat, DataError, nearest, option, quoted
from leastwise.formula.language.arithmetic import EQUALITIES
from leastwise.formula.values.comparisons import Comparison
from leastwise.formula.values.condition import Condition
from leastwise.formula.values.constants import as_level
from leastwise.formula.values.labels import fold_case
from leastwise.running.replay import HEAD_ROWS
from leastwise.running.stream import Runner, Stream
from leastwise.sources import Chunk
from leastwise.transforms.categories import Level

_MOST_EXAMPLES = 20  # levels from each chunk, from which to suggest one


def absent_levels(
    condition: Condition,
    chunks: Stream[Chunk],
    runner: Runner | None = None,
    is_endless: bool = False,
) -> Iterator[Caveat]:
    """Warnings; or an error, where a cell differs only as a slip would."""
    for name, level, levels in _absences(condition.comparisons, chunks, runner, is_endless):
        absence = _absence_or_error(option("where"), name, level, levels)
        if not is_endless:
            yield Caveat("absent_level", absence, nearest(str(level), levels), subject=name)


def refuse_misspelled_levels(
    tests: Iterable[Comparison], chunks: Stream[Chunk], runner: Runner | None, is_endless: bool
) -> None:
    """Those of a formula."""
    for name, level, levels in _absences(tests, chunks, runner, is_endless):
        _absence_or_error("the formula", name, level, levels)


def _absences(
    tests: Iterable[Comparison], chunks: Stream[Chunk], runner: Runner | None, is_endless: bool
) -> Iterator[tuple[str, Level, list[str]]]:
    """Each column, the level that it lacks, and some that it has. As a rule the first rows have
    every level that is named, and then no others are read."""
    named = {
        (one.column.name, str(as_level(written, one.type))): written
        for one in tests
        if one.by_text and one.sign in EQUALITIES and not one.is_by_order
        for written in one.written
        if isinstance(written, str) or not (isinstance(written, bool) or one.type.labels)
    }
    if not named:
        return
    look = partial(_levels_seen, list(named))
    seen = chunks.head(HEAD_ROWS if is_endless else 1).sum(look)
    if not (seen.issuperset(named) or is_endless):
        seen = (chunks.on(runner) if runner else chunks).sum(look)
    for (name, level), written in named.items():
        levels = sorted(cell for column, cell in seen if column == name)
        if levels and level not in levels and f"{level}.0" not in levels:
            yield name, level if isinstance(written, str) else written, levels


def _absence_or_error(place: str, name: str, level: Level, levels: list[str]) -> str:
    absence = f"{place} names {quoted(level)}, which column {quoted(name)} never has."
    cells = pl.Series(levels)
    if not isinstance(level, str) and cells.cast(pl.Float64, strict=False).is_null().all():
        raise DataError(f"{absence}\nName a level in quotes, such as {quoted(levels[0])}.")
    if (alike := fold_case(cells) == fold_case(pl.Series([str(level)]))[0]).any():
        raise DataError(f"{absence}\nWrite it as the cells do: {quoted(cells.filter(alike)[0])}.")
    return absence


def _levels_seen(named: Sequence[tuple[str, str]], chunk: Chunk) -> frozenset[tuple[str, str]]:
    """Of each column, some levels, and all that are like one that is named."""
    pairs: set[tuple[str, str]] = set()
    for name in {name for name, _ in named}:
        cells = chunk.frame[name].unique(maintain_order=True).drop_nulls().cast(pl.String)
        levels = pl.Series([level for column, level in named if column == name])
        sought = fold_case(levels.str.strip_suffix(".0"))
        alike = cells.filter(fold_case(cells.str.strip_suffix(".0")).is_in(sought.implode()))
        pairs.update((name, cell) for cell in (*alike, *cells.head(_MOST_EXAMPLES)))
    return frozenset(pairs)
