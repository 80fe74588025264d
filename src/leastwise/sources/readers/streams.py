"""Frames that come one after another, and only once. Only the wanted columns are kept."""

import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from leastwise.errors import DataError
from leastwise.running.replay import Replay
from leastwise.sources.headers import locate
from leastwise.sources.readers.frames import Frame
from leastwise.sources.sheet import Cells, Sheet

_COLUMN_OVERHEAD = 512  # bytes, so that a stream of tiny frames is not taken to weigh nothing


class SheetStream(Sheet):
    can_be_sent = False

    def __init__(self, sheets: Iterator[Sheet], rereadable: bool) -> None:
        first = next(sheets, None)
        if first is None:
            raise DataError(
                "the data is an iterator that gave no frames.\n"
                "If it has been used before, make a new one."
            )
        self.names, self.row_labels, self.labels = first.names, first.row_labels, first.labels
        # What draws the blocks must not refer to this object, or a query would outlive it.
        self._kept: list[int] = []
        self.close = first.close  # type: ignore[method-assign]
        self.preview = first.preview  # type: ignore[method-assign]
        drawn = _read_blocks(itertools.chain([first], sheets), self.names, self._kept)
        self._blocks = Replay(drawn, _measure, rereadable)

    def narrow(self, places: Sequence[int]) -> None:
        if self._kept and not set(places) <= set(self._kept):
            raise DataError("the data can be read only once.\nSave it to a file first.")
        self._kept[:] = self._kept or places

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        return iter(self._blocks)


def _read_blocks(
    sheets: Iterator[Sheet], names: Sequence[str], kept: Sequence[int]
) -> Iterator[Cells]:
    for number, sheet in enumerate(sheets, start=1):
        sheet.origin = f"frame {number:,} of {Sheet.origin}" if number > 1 else Sheet.origin
        own = kept if sheet.names == names else locate(sheet, [names[at].strip() for at in kept])
        for block in sheet.blocks(own):
            columns = [block.columns[at] for at in own]
            if isinstance(sheet, Frame):  # its maker may fill the same arrays again
                columns = [column[np.arange(block.height)] for column in columns]
            yield Cells(dict(zip(kept, columns, strict=True)), block.height)


def _measure(block: Cells) -> tuple[int, int]:
    sizes = (int(column.estimated_size()) + _COLUMN_OVERHEAD for column in block.columns.values())
    return block.height, sum(sizes)
