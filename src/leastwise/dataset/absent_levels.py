"""Text in a condition that no cell has: `sex != 'Male'` keeps every row if the cells say `male`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from leastwise.errors import Caveat, DataError, nearest, option, quoted
from leastwise.formula.arithmetic import EQUALITIES
from leastwise.formula.condition import Condition
from leastwise.formula.constants import as_level
from leastwise.formula.labels import folded
from leastwise.running.replay import HEAD_ROWS
from leastwise.running.stream import Runner, Stream
from leastwise.sources import Chunk

_MOST_EXAMPLES = 20  # levels from each chunk, from which to suggest one


def absent_levels(
    condition: Condition,
    chunks: Stream[Chunk],
    runner: Runner | None = None,
    is_endless: bool = False,
) -> Iterator[Caveat]:
    """Warnings; or an error, where a cell differs only as a slip would. As a rule the first
    rows have every level that is named, and then no others are read."""
    named = [
        (one.column.name, str(as_level(written, one.type)))
        for one in condition.comparisons
        if one.by_text and one.sign in EQUALITIES
        for written in one.written
        if isinstance(written, str)
    ]
    if not named:
        return
    look = partial(_levels_seen, named)
    seen = chunks.head(HEAD_ROWS if is_endless else 1).sum(look).pairs
    if not (seen.issuperset(named) or is_endless):
        seen = (chunks.on(runner) if runner else chunks).sum(look).pairs
    for name, level in (pair for pair in named if pair not in seen):
        levels = sorted(cell for column, cell in seen if column == name)
        absence = f"{option('where')} names {quoted(level)}, which column {quoted(name)} never has"
        alike = folded(pl.Series(levels, dtype=pl.String)) == folded(pl.Series([level]))[0]
        if alike.any():
            raise DataError(
                f"{absence}.\nWrite it as the cells do: {quoted(levels[alike.arg_true()[0]])}."
            )
        if levels and not is_endless:
            yield Caveat("absent_level", f"{absence}.", f"{nearest(level, levels)}", subject=name)


class _Seen:
    def __init__(self, pairs: frozenset[tuple[str, str]]) -> None:
        self.pairs = pairs

    def __add__(self, other: _Seen) -> _Seen:
        return _Seen(self.pairs | other.pairs)


def _levels_seen(named: Sequence[tuple[str, str]], chunk: Chunk) -> _Seen:
    """Of each column, some levels, and all that are like one that is named."""
    pairs: set[tuple[str, str]] = set()
    for name in {name for name, _ in named}:
        cells = chunk.frame[name].unique(maintain_order=True).drop_nulls().cast(pl.String)
        sought = folded(pl.Series([level for column, level in named if column == name]))
        alike = cells.filter(folded(cells).is_in(sought.implode()))
        pairs.update((name, cell) for cell in (*alike, *cells.head(_MOST_EXAMPLES)))
    return _Seen(frozenset(pairs))
