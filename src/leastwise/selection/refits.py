"""Errors row by row, for the fits that cross-products cannot stand in for."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.dataset import Dataset
from leastwise.dataset.tables import TableCoder
from leastwise.formula import FormulaDesign
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.running.stream import Stream
from leastwise.selection.held_out import MeanError
from leastwise.selection.study import Study, coder_of
from leastwise.sources import Chunk


def held_out_batches(study: Study, data: Dataset, fold: int, trained: Dataset) -> Stream[Batch]:
    """A fold's rows in the columns and classes of the fit without it; −1 for any other class."""
    whole, coder = coder_of(data).design, coder_of(trained)
    places = None
    if whole.classes is not None:
        known = {label: place for place, label in enumerate(coder.design.classes or ())}
        places = np.array([known.get(label, -1) for label in whole.classes])
        key, levels = whole.outcome.key, coder.design.levels
        counts = {**levels.counts, key: whole.levels.counts[key]}
        coder = replace(coder, design=replace(coder.design, levels=replace(levels, counts=counts)))
    batches = study.held_out(data, fold).map(partial(_batch, coder, places))
    return batches.cached()


def errors_of(batches: Stream[Batch], loss: Loss, coef: Floats) -> MeanError:
    """The squared or 0-1 errors of coefficients laid out as in a `Fit`."""
    return batches.sum(partial(_errors, loss, np.nan_to_num(coef)))


def has_one_class(design: FormulaDesign) -> bool:
    """A fit without some fold may know only one class. It then predicts that one, as 0 does."""
    return design.classes is not None and len(design.classes) < 2


def _batch(coder: TableCoder, places: Ints | None, chunk: Chunk) -> Batch:
    batch = coder.batch(chunk)
    if places is None:
        return batch
    return replace(batch, y=places[batch.y.astype(np.intp)].astype(np.float64))


def _errors(loss: Loss, coef: Floats, batch: Batch) -> MeanError:
    scores = batch.scores(coef)
    errors = (
        1.0 * (loss.likeliest(scores) != batch.y)
        if loss.n_classes
        else (batch.y - loss.mean(scores)) ** 2
    )
    return MeanError.of_rows(errors, batch.weights)
