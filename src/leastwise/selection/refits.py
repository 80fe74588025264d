"""Fits without a fold, made ready to be scored on it, where cross-products cannot stand in."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.formula import Design
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.running.stream import Stream
from leastwise.selection.study import Study, coder_of
from leastwise.sources import Chunk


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


def for_all_classes(coef: Floats, trained: Design, whole: Design, loss: Loss) -> Floats:
    if trained.classes is None or whole.classes is None or trained.classes == whole.classes:
        return coef
    places = {label: place for place, label in enumerate(trained.classes)}
    return loss.with_unseen_classes(coef, np.array([places.get(one, -1) for one in whole.classes]))


def has_one_class(design: Design) -> bool:
    """A fit without some fold may know only one class. It then predicts that one, as 0 does."""
    return design.classes is not None and len(design.classes) < 2
