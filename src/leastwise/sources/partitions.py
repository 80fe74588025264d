"""A Dask DataFrame, read one partition at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from leastwise.sources import frames
from leastwise.sources.sheet import SAMPLE_ROWS, Cells, Sheet


@dataclass
class Partitions(Sheet):
    names: Sequence[str]
    pieces: Sequence[Any]  # pandas frames, or Dask's recipes for them
    whole: Any = None
    origin: str = Sheet.origin

    @classmethod
    def of(cls, data: Any) -> Partitions:
        return cls([str(name) for name in data.columns], data.to_delayed(), data)

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        for piece in self.pieces:
            rows = piece if frames.is_frame(piece) else piece.compute()
            yield from frames.frame(rows).blocks(places)

    def sample(self, places: Sequence[int]) -> Cells:
        return frames.frame(self.whole.partitions[0].map_partitions(_head).compute()).sample(places)

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        """Choosing the columns first lets Dask read no others."""
        names = [self.names[place] for place in places]
        pieces = self.whole[[self.whole.columns[place] for place in places]].to_delayed()
        return [
            Partitions(names, [piece], origin=f"partition {number} of {self.origin}")
            for number, piece in enumerate(pieces)
        ]


def _head(partition: Any) -> Any:
    return partition.head(SAMPLE_ROWS)
