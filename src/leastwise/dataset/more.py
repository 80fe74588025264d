"""Further training rows for a design that has been fitted already."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from leastwise.dataset.dataset import Dataset, admitted
from leastwise.dataset.tables import TableCoder
from leastwise.formula import Design
from leastwise.running.stream import Runner
from leastwise.sources import Source, Want, as_source


def source_for(design: Design, data: Any, rereadable: bool) -> Source:
    """Where the fit had a level `NA`, so do later files, with no need to say so again."""
    return as_source(data, keep_na=design.has_level("NA"), rereadable=rereadable)


def open_more(
    design: Design,
    data: Any,
    weights: str | None,
    *,
    relearn: bool,
    batch_rows: int | None,
    runner: Runner | None,
) -> Dataset:
    """Columns are read as the kinds trained on. With `relearn`, transforms take in these rows."""
    wants = design.wants(with_response=True) | ({weights: Want.NUMBER} if weights else {})
    table = source_for(design, data, rereadable=True).open(wants, batch_rows)
    chunks, coder = table.chunks.on(runner), TableCoder(design, tuple(wants), weights)
    if relearn and design.learns:
        share = design.learn(chunks.map(partial(admitted, coder)), for_pooling=True)
        coder = replace(coder, design=design.pooled(share))
    return Dataset(chunks, coder, False, table.warnings)
