"""The pass that summarises every fold, for every formula, at once."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from leastwise.dataset.tables import TableCoder
from leastwise.formula import Design, Levels, TooWide
from leastwise.selection.folds import Folds
from leastwise.sources import Chunk
from leastwise.stream import Held, Stream, merge, merge_all
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Census

# The most that the cross-products of all folds may hold between them.
SUMMED_CELLS = 2**24


@dataclass(frozen=True, eq=False)
class Share:
    """What some rows show of one formula. The last two are for least squares alone."""

    rows: int
    levels: Levels
    products: CrossProducts | None = None  # of the columns as learned from all the rows
    lesson: Design | None = None  # with `center`, `scale` and `poly` learned from these rows

    def __add__(self, other: Share) -> Share:
        return Share(
            self.rows + other.rows,
            self.levels + other.levels,
            merge(self.products, other.products),
            self.lesson.pooled(other.lesson) if self.lesson and other.lesson else None,
        )


@dataclass(frozen=True, eq=False)
class Shares:
    by_fold: dict[int, Share]

    def __add__(self, other: Shares) -> Shares:
        ours, theirs = self.by_fold, other.by_fold
        both = {fold: ours[fold] + theirs[fold] for fold in ours.keys() & theirs.keys()}
        return Shares(ours | theirs | both).checked()

    def checked(self) -> Shares:
        sums = [share.products for share in self.by_fold.values() if share.products]
        width = len({key for products in sums for key in products.keys or ()})
        if len(sums) * width**2 > SUMMED_CELLS:
            raise TooWide(width)
        return self

    @cached_property
    def whole(self) -> Share:
        return merge_all(self.by_fold[fold] for fold in sorted(self.by_fold))

    def complements(self) -> Iterator[tuple[int, Share]]:
        """Each fold, with the sum of all the others. Subtracting it would cancel digits."""
        folds = sorted(self.by_fold)
        later: list[Share | None] = [None]
        for fold in reversed(folds[1:]):
            later.append(merge(self.by_fold[fold], later[-1]))
        earlier = None
        for fold in folds:
            yield fold, merge(earlier, later.pop())
            earlier = merge(earlier, self.by_fold[fold])

    def levels(self) -> Levels:
        return reduce(operator.add, (share.levels for share in self.by_fold.values()))


def summarise(
    coders: Sequence[TableCoder], depths: Sequence[int | None], folds: Folds, chunk: Chunk
) -> tuple[Census, tuple[Shares, ...]]:
    """A depth is the precision of a formula's cross-products, or None to go without them."""
    chunk, census = coders[0].admit(chunk)
    pieces = dict(folds.split(chunk))
    most_columns = int((SUMMED_CELLS / max(len(pieces), 1)) ** 0.5)
    return census, tuple(
        Shares(
            {fold: _share(coder, depth, most_columns, piece) for fold, piece in pieces.items()}
        ).checked()
        for coder, depth in zip(coders, depths, strict=True)
    )


def _share(coder: TableCoder, depth: int | None, most_columns: int, piece: Chunk) -> Share:
    if depth is None:
        return Share(len(piece), coder.levels_in(piece))
    batch, keys, levels = coder.saturated(piece, depth > 0, most_columns)
    share = Share(len(piece), levels, CrossProducts.of(batch, depth, keys))
    if not coder.design.learns:
        return share
    return replace(share, lesson=coder.design.learn(Stream([Held(piece)]), for_pooling=True))
