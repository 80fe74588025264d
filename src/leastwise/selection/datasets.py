"""The datasets that folds are made from: their usable rows, fewer terms, and kept chunks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from leastwise.dataset import Dataset
from leastwise.dataset.dataset import admit_rows
from leastwise.dataset.tables import TableCoder, coder_of, design_of
from leastwise.running.stream import Stream
from leastwise.sources import Chunk


def usable_rows(data: Dataset) -> Stream[Chunk]:
    return data.pieces.map(partial(admit_rows, coder_without_terms(coder_of(data))))


def with_terms(data: Dataset, names: Sequence[str]) -> Dataset:
    """Only these, of rows that have been counted."""
    design = design_of(data).with_terms(names)
    census = data.census.for_inputs(design.numeric_inputs, data.design.numeric_inputs)
    return replace(data.with_design(design), known_census=census)


def with_cached_chunks(datasets: Sequence[Dataset]) -> list[Dataset]:
    """For many passes: only the first one reads and parses."""
    chunks = datasets[0].pieces.cached(lambda chunk: int(chunk.frame.estimated_size()))
    return [replace(data, pieces=chunks) for data in datasets]


def coder_without_terms(coder: TableCoder) -> TableCoder:
    """Admits the same rows but, having no terms, spends no time on the extent of their inputs."""
    return replace(coder, design=coder.design.with_terms([]))
