"""The cross-products of several responses on the same terms, from one reading.

The rows that have every response are summed once, with the responses as further columns. Each
response adds the other rows that it has.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from leastwise import tuning
from leastwise.arrays import Mask
from leastwise.dataset.dataset import CappedSums, Dataset, admit_with_census
from leastwise.dataset.tables import TableCoder, complete_rows
from leastwise.formula import SeenLevels
from leastwise.matrix import Batch
from leastwise.running.stream import Stream, merge
from leastwise.sources import Chunk
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Census

_Sums = tuple[Census, SeenLevels, CappedSums]


@dataclass(eq=False)
class ResponseSums:
    """One pass in float64 serves every response, and one more all those that need more digits.

    Products are None if the levels make too many columns.
    """

    chunks: Stream[Chunk]
    coders: Sequence[TableCoder]
    # For a response's place, the depth that it is likely to ask for.
    depth_wanted: Callable[[ResponseSums, int], int]
    _passes: list[_Pass] = field(default_factory=list)

    def of_all(self, depth: int = 0) -> _Sums:
        """Of the complete rows. The keys of the responses are their places."""
        return self._pass(depth, range(len(self.coders))).complete

    def of_one(self, place: int, depth: int = 0, only_complete: bool = False) -> _Sums:
        found = self._pass(depth, [place])
        sums = _for_response(found.complete, place, found.factors)
        if only_complete or place not in found.others:
            return sums
        both: _Sums = merge(sums, _for_response(found.others[place], place, None))
        return both

    def survey(self, place: int, only_complete: bool = False) -> tuple[Census, SeenLevels]:
        found = self._pass(0, [place])
        more = None if only_complete or place not in found.others else found.others[place][:2]
        both: tuple[Census, SeenLevels] = merge(found.complete[:2], more)
        return both

    def surveyed(self, data: Dataset, place: int, only_complete: bool = False) -> Dataset:
        """One response's, with no pass of its own, now or when it is asked for sums."""
        census, levels = self.survey(place, only_complete)
        data = replace(data, coder=self.coders[place]).with_census(census, levels)
        return _Summed(
            **vars(data), sums_at=partial(self.of_one, place, only_complete=only_complete)
        )

    def _pass(self, depth: int, places: Collection[int]) -> _Pass:
        for made in self._passes:
            if made.depth >= depth and made.places.issuperset(places):
                return made
        # Responses are fitted in order, so only later ones have yet to ask.
        depths = dict.fromkeys(places if depth else range(len(self.coders)), depth)
        for place in range(max(depths) + 1, len(self.coders)):
            if wanted := self.depth_wanted(self, place):
                depths[place] = wanted
        depth = max(depths.values())
        sums = self.chunks.sum(partial(_complete_and_others, self.coders, list(depths), depth))
        self._passes.append(_Pass(depth, frozenset(depths), *sums, {}))
        return self._passes[-1]


class _Pass(NamedTuple):
    depth: int
    places: frozenset[int]  # of the responses that were summed
    complete: _Sums
    others: dict[int, _Sums]  # by response
    factors: dict[Hashable, object]  # of the complete rows


@dataclass(frozen=True, kw_only=True)
class _Summed(Dataset):
    sums_at: Callable[[int], _Sums]

    def summarise(
        self, depth: int = 0, most_columns: int | None = None
    ) -> tuple[Dataset, CrossProducts | None]:
        if (products := self.sums_at(depth)[2].products) is None:
            return super().summarise(depth, most_columns)
        return self, products


def on_complete_rows(data: Dataset, coders: Sequence[TableCoder]) -> Dataset:
    """Those that have every response."""
    return replace(data, pieces=data.pieces.map(partial(_complete_only, coders)))


def without_other_responses(data: Dataset) -> Dataset:
    assert isinstance(data.coder, TableCoder)
    own = partial(Chunk.only, names=frozenset(data.coder.design.types))
    return replace(data, pieces=data.pieces.map(own))


def kept_once_read(data: Dataset) -> Stream[Chunk]:
    """For passes that may or may not come: the first keeps the rows for the others."""
    if data.pieces.runner is not None:
        return data.pieces
    return Stream([_KeptOnceRead(data.pieces)], data.pieces.expected_rows)


@dataclass(eq=False)
class _KeptOnceRead:
    chunks: Stream[Chunk]

    @cached_property
    def _kept(self) -> Stream[Chunk]:
        return self.chunks.cached()

    def read(self, position: int) -> Iterator[Chunk]:
        return iter(self._kept)


def _is_complete(coders: Sequence[TableCoder], chunk: Chunk) -> Mask:
    names = {name for coder in coders for name in coder.design.response_inputs}
    return complete_rows(chunk.frame, names)[0]


def _complete_only(coders: Sequence[TableCoder], chunk: Chunk) -> Chunk:
    return chunk.filter(_is_complete(coders, chunk))


def _complete_and_others(
    coders: Sequence[TableCoder], places: Sequence[int], depth: int, chunk: Chunk
) -> tuple[_Sums, dict[int, _Sums]]:
    is_complete, others = _is_complete(coders, chunk), {}
    if not is_complete.all():
        rest = chunk.filter(~is_complete)
        for place in places:
            others[place] = _sums(
                {place: coders[place]}, depth, rest.only(coders[place].design.types)
            )
    return _sums(
        {place: coders[place] for place in places}, depth, chunk.filter(is_complete)
    ), others


def _sums(coders: Mapping[int, TableCoder], depth: int, chunk: Chunk) -> _Sums:
    """Of rows in which the responses at these places have the same gaps."""
    first = next(iter(coders.values()))
    chunk, census = admit_with_census(first, chunk)
    batch, keys, levels = first.saturated_batch(chunk, depth > 0, tuning.GRAM_COLUMNS)
    products = None
    if batch is not None:
        responses = [coder.design.response_values(chunk) for coder in coders.values()]
        if batch.roles.offset is not None:
            responses = [values - batch.roles.offset for values in responses]
        wider = Batch(batch.x.with_more_columns(*responses), np.zeros(len(batch)), batch.roles)
        products = CrossProducts.of(wider, depth, [*keys, *coders])
    return census, levels, CappedSums(products, tuning.GRAM_COLUMNS + len(coders))


def _for_response(sums: _Sums, place: int, factors: dict[Hashable, object] | None) -> _Sums:
    census, levels, capped = sums
    if (whole := capped.products) is None:
        return sums
    at = [index for index, key in enumerate(whole.keys) if not isinstance(key, int)]
    own = whole.take(np.array(at, dtype=np.intp), whole.keys.index(place))
    products = replace(own, keys=tuple(whole.keys[index] for index in at)).sharing(factors)
    return census, levels, CappedSums(products, tuning.GRAM_COLUMNS)
