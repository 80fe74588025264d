"""New rows for a fitted design: to predict, or, with their response, to score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.dataset import arrays, tables
from leastwise.dataset.arrays import ArrayCoder, ArrayDesign
from leastwise.dataset.dataset import AnyDesign
from leastwise.dataset.more import source_for
from leastwise.errors import DataError, UsageError, counted
from leastwise.formula import Design
from leastwise.matrix import Batch
from leastwise.running.stream import Stream
from leastwise.sources import Chunk, Want, verbatim
from leastwise.summaries.census import Extent


@dataclass(frozen=True, eq=False)
class FreshRows:
    """Consecutive rows of the data, of which the `usable` ones are in `batch`."""

    batch: Batch  # its y is 0 where no response was asked for
    usable: Mask
    position: int
    inputs: Floats | pl.DataFrame  # the usable rows of `input_names(design)`, untransformed
    extent: Extent  # of those
    copied: pl.DataFrame | None = None  # all rows of the columns that go to the output unchanged
    frame: pl.DataFrame | None = None  # the usable rows of a table, as read

    def input(self, index: int) -> Floats:
        if isinstance(self.inputs, pl.DataFrame):
            return self.inputs.to_series(index).to_numpy()
        return self.inputs[:, index]


def input_names(design: AnyDesign) -> Sequence[str]:
    """The columns whose range a census records."""
    if isinstance(design, ArrayDesign):
        return [] if design.is_wide else design.names
    return tables.numeric_inputs(design)


def fresh_rows(
    design: AnyDesign,
    data: Any,
    y: Any = None,
    *,
    with_response: bool = False,
    unseen: str = "error",
    keep: Sequence[str] = (),
    batch_rows: int | None = None,
) -> tuple[Stream[FreshRows], list[str]]:
    """The rows, and a list to which reading adds its warnings."""
    if unseen not in ("error", "null"):
        raise UsageError(f"unseen must be 'error' or 'null', not {unseen!r}.")
    if isinstance(design, ArrayDesign):
        whole = _array_batch(design, data, y, with_response)
        return arrays.sliced(whole, batch_rows).map(partial(_from_batch, design)), []
    if y is not None:
        raise UsageError("a model with a formula takes its response from the data; leave y out.")
    source = source_for(design, data, rereadable=False)
    wants = design.wants(with_response)
    table = source.open(wants | {verbatim(name): Want.VERBATIM for name in keep}, batch_rows)
    convert = partial(_from_chunk, design, tuple(wants), tuple(keep), with_response, unseen)
    return table.chunks.map(convert), table.warnings


def rows_as_fitted(
    design: AnyDesign,
    data: Any,
    y: Any = None,
    weights: Any = None,
    *,
    weighted_by: str | None = None,
    clustered_by: str | None = None,
    batch_rows: int | None = None,
) -> Stream[FreshRows]:
    """With response and weights, for several passes. A row is usable if a fit would take it."""
    if isinstance(design, ArrayDesign):
        whole = _array_batch(design, data, y, with_response=True)
        if (weights is None) != (weighted_by is None):
            raise UsageError(
                f"this model was fitted {'with' if weighted_by else 'without'} weights.\n"
                f"{'Give them here too, as weights=' if weighted_by else 'Leave weights out'}."
            )
        if weights is not None:
            weights = arrays.as_numbers(arrays.per_row(weights, "weights", len(whole)), "weights")
        batches = arrays.sliced(replace(whole, weights=weights), batch_rows)
        return batches.map(partial(_from_batch, design))
    if y is not None or weights is not None:
        raise UsageError(
            "a model with a formula takes its response and weights from the data; leave them out."
        )
    source = source_for(design, data, rereadable=True)
    wants = design.wants(with_response=True) | ({weighted_by: Want.NUMBER} if weighted_by else {})
    if clustered_by is not None and clustered_by in source.header(list(wants)):
        wants.setdefault(clustered_by, Want.LABEL)
    coder = tables.TableCoder(design, tuple(wants), weighted_by)
    return source.open(wants, batch_rows).chunks.map(partial(_as_fitted, coder))


def _as_fitted(coder: tables.TableCoder, chunk: Chunk) -> FreshRows:
    rows, census = coder.admit(chunk)
    usable = np.full(len(chunk), rows.kept is None)
    if rows.kept is not None:
        usable[rows.kept] = True
    inputs = pl.DataFrame([rows.frame[name] for name in tables.numeric_inputs(coder.design)])
    assert census.extent is not None
    batch = coder.batch(rows)
    return FreshRows(batch, usable, chunk.position, inputs, census.extent, frame=rows.frame)


def _from_chunk(
    design: Design,
    required: Sequence[str],
    keep: Sequence[str],
    with_response: bool,
    unseen: str,
    chunk: Chunk,
) -> FreshRows:
    usable, _ = tables.complete_rows(chunk.frame, required)
    rows = chunk.filter(usable)
    if unseen == "null":
        is_known = ~design.unseen(rows)
        usable[usable], rows = is_known, rows.filter(is_known)
    y = design.response(rows) if with_response else np.zeros(len(rows))
    names = tables.numeric_inputs(design)
    return FreshRows(
        Batch(
            design.matrix(rows), y, places=rows.position if rows.kept is None else rows.positions
        ),
        usable,
        chunk.position,
        pl.DataFrame([rows.frame.get_column(name) for name in names]),
        tables.extent_of(rows.frame, names),
        pl.DataFrame({name: chunk.frame[verbatim(name)] for name in keep}) if keep else None,
    )


def _array_batch(design: ArrayDesign, x: Any, y: Any, with_response: bool) -> Batch:
    if isinstance(x, str) or hasattr(x, "__fspath__") or hasattr(x, "paths"):
        raise UsageError(
            "this model was fitted to arrays, so it has no names by which to read a file.\n"
            "Pass an array from Python, or fit again with a formula."
        )
    matrix = arrays.as_matrix(x)
    if matrix.width != design.width:
        raise DataError(
            f"the model has {counted(design.width, 'column')}, but X has {matrix.width:,}.\n"
            "Give X as rows × columns, with the columns of the fit; one row is [[a, b, ...]]."
        )
    if not with_response:
        return Batch(matrix, np.zeros(len(matrix)))
    if y is None:
        raise UsageError("this model was fitted to arrays, so it needs y as well as X.")
    y = arrays.per_row(y, "y", len(matrix))
    if design.classes is None:
        return Batch(matrix, arrays.as_numbers(y, "y"))
    return Batch(matrix, arrays.class_places(y, design.classes))


def _from_batch(design: ArrayDesign, batch: Batch) -> FreshRows:
    assert isinstance(batch.places, int)
    rows, census = ArrayCoder(design).admit(batch)
    usable = np.full(len(batch), len(rows) == len(batch))
    if len(rows) < len(batch):
        usable[rows.positions - batch.places] = True
    assert census.extent is not None
    return FreshRows(rows, usable, batch.places, rows.x.dense, census.extent)
