"""Fits without a fold, made ready to be scored on it, where cross-products cannot stand in."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.formula import Design
from leastwise.matrix import Batch
from leastwise.running.stream import Stream
from leastwise.selection.study import Study, coder_of
from leastwise.sources import Chunk

_NEVER = 36.0  # below the first class's score: that of a class which a fit has not seen


def as_all_classes(data: Dataset, trained: Dataset, rows: Stream[Chunk]) -> Stream[Batch]:
    """Rows in the columns of a fit without some fold, and in the classes of all the data."""
    whole, coder = coder_of(data).design, coder_of(trained)
    if whole.classes is not None:
        key = whole.outcome.key
        levels = coder.design.levels.with_listed({key: whole.levels.of(key)})
        coder = replace(coder, design=replace(coder.design, levels=levels))
    return rows.map(coder.batch)


def held_out_batches(study: Study, data: Dataset, fold: int, trained: Dataset) -> Stream[Batch]:
    return as_all_classes(data, trained, study.held_out(data, fold)).cached()


def for_all_classes(coef: Floats, trained: Design, whole: Design, outputs: int) -> Floats:
    if trained.classes is None or whole.classes is None or trained.classes == whole.classes:
        return coef
    first = np.zeros((len(trained.classes) - len(coef), coef.shape[1]))[:1]
    table = np.vstack([first, np.nan_to_num(coef), -_NEVER * np.eye(1, coef.shape[1])])
    places = {label: place for place, label in enumerate(trained.classes)}
    table = table[[places.get(label, -1) for label in whole.classes]]
    return np.asarray(table if outputs == len(table) else table[1:] - table[0])


def has_one_class(design: Design) -> bool:
    """A fit without some fold may know only one class. It then predicts that one, as 0 does."""
    return design.classes is not None and len(design.classes) < 2
