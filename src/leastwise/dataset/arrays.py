"""Rows from a caller's arrays, dense or sparse, viewed in slices and never copied whole."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise import limits, tuning
from leastwise.arrays import Floats, Ints, Mask
from leastwise.dataset.alignment import index_warnings
from leastwise.dataset.array_values import (
    as_array,
    as_matrix,
    as_numbers,
    class_codes,
    class_places,
    is_missing,
    label_codes,
    per_row,
)
from leastwise.dataset.dataset import Dataset, Given, check_role
from leastwise.errors import DataError, option
from leastwise.formula import ArrayDesign
from leastwise.losses import Loss
from leastwise.matrix import Batch, Roles
from leastwise.running.device import as_floats, to_device_of
from leastwise.running.stream import Runner, Stream
from leastwise.summaries.census import Census, Extent
from leastwise.transforms.categories import Level


@dataclass(frozen=True)
class ArrayCoder:
    design: ArrayDesign
    has_given_classes: bool = False  # so that these rows need not show them all
    loss: Loss | None = None  # which must admit the response

    def admit(self, batch: Batch, measured: bool = True) -> tuple[Batch, Census]:
        read, whole = len(batch), batch
        extent, gaps = Extent.of(batch.x.dense), Counter[str]()
        if not _is_finite(batch, extent):
            is_complete, gaps = complete_rows(batch)
            batch = batch[is_complete]
        complete, dropped = len(batch), read - len(batch)
        if dropped and whole.roles.frequency is not None:
            dropped = int(np.nan_to_num(whole.roles.frequency[~is_complete], nan=1.0).sum())
        self.design.response.check(
            self.loss, batch.y, lambda at: f"row {batch.positions[at] + 1:,}"
        )
        if batch.weights is not None and batch.weights.min(initial=1.0) <= 0:
            if batch.weights[row := batch.weights.argmin()] < 0:
                raise DataError(
                    f"weights must not be negative, but row {batch.positions[row] + 1:,} has "
                    f"{batch.weights[row]:g}.\nCorrect it, or set it to 0 to leave the row out."
                )
            batch = batch[batch.weights > 0]
        if measured and len(batch) < read:
            extent = Extent.of(batch.x.dense)
        return batch, Census(batch.count, dropped, complete - len(batch), gaps, extent)

    def levels_in(self, batch: Batch) -> Ints | None:
        classes = self.design.response.labels
        if not classes or self.has_given_classes:
            return None
        return np.bincount(batch.y.astype(np.intp), minlength=len(classes))

    def with_levels(self, counts: Ints | None) -> ArrayCoder:
        if counts is not None and not counts.all():
            label = self.design.response.labels[counts.argmin()]
            raise DataError(
                f"every row of class {label!r} has a missing value "
                "or a weight of 0.\nRemove those rows, or fill them."
            )
        return self

    def batch(self, batch: Batch, precise: bool = False) -> Batch:
        return batch.by_class(self.design.class_weights)

    def saturated_batch(
        self, batch: Batch, precise: bool, most_columns: int | None
    ) -> tuple[Batch, Sequence[Hashable], Ints | None]:
        return self.batch(batch), self.design.keys, self.levels_in(batch)

    def inputs(self, batch: Batch, rows: Ints) -> pl.DataFrame:
        columns = np.asarray(batch.x.dense[rows], dtype=np.float64).T
        return pl.DataFrame(dict(zip(self.design.inputs, columns, strict=True)))

    def number(self, batch: Batch, index: int) -> Floats:
        return batch.x.dense[:, index]


def open_arrays(
    given: Given,
    intercept: bool = True,
    classes: list[Level] | bool | None = None,
    *,
    loss: Loss | None = None,
    names: list[str] | None = None,
    batch_rows: int | None = None,
    runner: Runner | None = None,
) -> Dataset:
    """`classes` lists those that exist, or says whether y is classes; if None, y's type does."""
    matrix, labels = as_matrix(given.data), classes if isinstance(classes, list) else None
    rows, roles = len(matrix), {}
    if given.y is None:
        response = np.zeros(rows)
    elif labels is None:
        y = per_row(given.y, "y", rows)
        if classes is None and loss is not None and loss.classifies:
            classes = not (loss.takes_shares and y.dtype.kind in "fiu" and _are_shares(y))
        elif classes is None and loss is not None and loss.is_for_numbers and _is_boolean(y):
            classes = False
        response, labels = _response(y, classes)
    else:
        response = class_places(per_row(given.y, "y", rows), labels)
    response = to_device_of(matrix.dense, response)
    for role, values in given.roles.items():
        if role in ("cluster", "time"):
            roles[role] = _keys(values, role, rows)
            for codes in np.atleast_2d(roles[role].T):
                response = response + 0.0 * codes  # NaN drops the row
        else:
            values = as_numbers(per_row(values, role, rows), role)
            if role == "frequency":
                known = np.where(np.isnan(values), 0, values)
                check_role(role, known, "the array", lambda row: f"row {row + 1:,}")
            roles[role] = to_device_of(matrix.dense, values)
    whole = Batch(matrix, response, Roles.of(**roles))
    design = ArrayDesign(matrix.width, intercept, labels, matrix.sparse is not None, names)
    batches = _slice_batches(whole, batch_rows).on(runner)
    if runner is not None:  # the rows are sent once, and stay on the workers
        batches = runner.cached(batches)
    coder = ArrayCoder(design, isinstance(classes, list), loss)
    return Dataset(batches, coder, is_in_memory=True, reading_warnings=index_warnings(given))


def _slice_batches(whole: Batch, batch_rows: int | None) -> Stream[Batch]:
    """Equal slices, a power of two of them, so that they share out evenly over the cores."""
    if batch_rows is None:
        slices = whole.x.size / tuning.BATCH_CELLS
        if whole.x.block is None:  # each must also be long beside the summary that it makes
            slices = min(slices, len(whole) / (32 * whole.x.width + 1))
        batch_rows = math.ceil(len(whole) / 2 ** math.ceil(math.log2(max(slices, 1)))) or 1
    return Stream.of([whole[run] for run in tuning.runs(len(whole), batch_rows)])


def _keys(values: object, role: str, rows: int) -> Floats:
    """Codes in the order of the values: of times, or of clusters with a column for each way."""
    array = as_array(values, role)
    if role == "cluster" and array.ndim == 2 and len(array) == rows and array.size:
        return np.column_stack([label_codes(way)[0] for way in array.T])
    array = per_row(array, role, rows)
    if role == "time" and array.dtype.kind not in "mM":
        array = as_numbers(array, role)  # text has no order in time
    return np.asarray(label_codes(array)[0])


def complete_rows(batch: Batch) -> tuple[Mask, Counter[str]]:
    """Which rows are free of NaN, and how many each column has. Infinity is an error."""
    is_complete, gaps = np.ones(len(batch), dtype=np.bool_), Counter[str]()
    for rows, values, names in _suspect_cells(batch):
        if np.isinf(values).any():
            cell = np.isinf(values).argmax()
            raise DataError(
                f"column '{names[cell]}' has {values[cell]} in row "
                f"{batch.positions[rows[cell]] + 1:,}.\n"
                "Correct it, or make it NaN to leave the row out."
            )
        is_complete[rows] = False
        gaps.update(names)
    return is_complete, gaps


def _suspect_cells(batch: Batch) -> Iterator[tuple[Ints, Floats, list[str]]]:
    """The cells that are not finite: their rows, their values and their columns' names."""
    dense, sparse = batch.x.dense, batch.x.sparse
    rows, columns = np.divmod(np.flatnonzero(~np.isfinite(dense)), max(dense.shape[1], 1))
    yield rows, dense[rows, columns], [f"x{j}" for j in columns]
    if sparse is not None:
        cells = np.flatnonzero(~np.isfinite(sparse.data))
        rows = np.searchsorted(sparse.indptr, cells, side="right") - 1
        yield rows, sparse.data[cells], [f"x{j}" for j in sparse.indices[cells]]
    for name, values in (("y", batch.y), ("weights", batch.weights)):
        if values is not None:
            rows = np.flatnonzero(~np.isfinite(values))
            names = np.full(len(rows), name, dtype=object)
            for role, codes in batch.roles.present().items():
                if name == "y" and role in ("cluster", "time"):  # whose gaps were passed on to y
                    names[np.isnan(np.atleast_2d(codes[rows].T)).any(axis=0)] = role
            yield rows, values[rows], list(names)


def _is_finite(batch: Batch, extent: Extent) -> bool:
    entries = batch.x.sparse.data if batch.x.block else None
    parts = (extent.low, extent.high, batch.y, batch.weights, entries)
    return all(np.isfinite(part).all() for part in parts if part is not None)


def _are_shares(y: Any) -> bool:
    """Rather than two classes: there is a third value, or one between 0 and 1."""
    values = as_floats(y[~np.isnan(y)] if y.dtype.kind == "f" and np.isnan(y).any() else y)
    if not len(values):
        return False
    low, high = float(values.min()), float(values.max())
    return bool(0 < low < 1 or 0 < high < 1 or ((values > low) * (values < high)).any())


def _is_boolean(y: Any) -> bool:
    if y.dtype.kind == "O":
        return all(isinstance(one, bool | np.bool_) for one in y[~is_missing(y)])
    return bool(y.dtype.kind == "b")


def _response(y: Any, classes: list[Level] | bool | None) -> tuple[Floats, list[Level] | None]:
    is_text = y.dtype.kind == "O" and any(isinstance(label, str | bool) for label in y)
    if classes is False or not (classes or is_text or y.dtype.kind in "USb"):
        return as_numbers(y, "y"), None
    codes, labels = class_codes(y)
    if len(labels) > limits.CLASSES:
        raise DataError(
            f"y has {len(labels):,} different values, and the limit is {limits.CLASSES:,} classes."
            f"\nIf it is a quantity, use {option('loss', 'squared')} on numbers."
        )
    return codes, labels
