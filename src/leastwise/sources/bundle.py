"""Many small files as one part. Most of what a small chunk costs does not depend on its rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from leastwise.sources.sheet import block_rows
from leastwise.sources.table import Chunk

if TYPE_CHECKING:
    from leastwise.sources.source import SheetPart

_BUNDLE_BYTES = 8 * 2**20
_SMALL_BYTES = 2**20
_FEWEST_PARTS = 16  # are left, to share out among workers


@dataclass(frozen=True)
class Bundle:
    parts: Sequence[SheetPart]

    @property
    def warnings(self) -> list[str]:
        return self.parts[0].warnings

    def only(self, key: str) -> Bundle:
        return Bundle([part.only(key) for part in self.parts])

    def read(self, position: int) -> Iterator[Chunk]:
        held: list[Chunk] = []
        for part in self.parts:
            for chunk in part.read(position):
                position += len(chunk)
                is_full = held and position - held[0].position > block_rows(chunk.frame.width)
                if is_full or (held and chunk.frame.schema != held[0].frame.schema):
                    yield _joined(held)
                    held = []
                held.append(chunk)
        yield _joined(held)


def bundled(parts: Sequence[SheetPart], sizes: Sequence[int]) -> Iterator[SheetPart | Bundle]:
    """With each run of small files as bundles. A size of 0 is unknown."""
    for is_small, run in itertools.groupby(zip(parts, sizes, strict=True), _is_small):
        members, own = zip(*run, strict=True)
        step = len(own) // _FEWEST_PARTS + 1
        if is_small and step > 1:
            step = min(step, _BUNDLE_BYTES * len(own) // sum(own))
            yield from (Bundle(members[at : at + step]) for at in range(0, len(members), step))
        else:
            yield from members


def _is_small(pair: tuple[SheetPart, int]) -> bool:
    part, size = pair
    return 0 < size < _SMALL_BYTES and part.batch_rows is None and part.travels


def _joined(chunks: Sequence[Chunk]) -> Chunk:
    first, *rest = chunks
    frames = [chunk.frame for chunk in chunks]
    frame = (
        pl.concat(frames, rechunk=True)
        if first.frame.width
        else pl.DataFrame(height=sum(map(len, frames)))
    )
    later = tuple(
        (chunk.position - first.position, chunk.origin, chunk.first_row) for chunk in rest
    )
    return replace(first, frame=frame, later=later)
