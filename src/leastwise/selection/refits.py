"""The one loop over folds where cross-products cannot stand in: fit without each, test on it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.dataset.tables import coder_of, design_of
from leastwise.inference.mean_error import MeanError
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.results import Fit
from leastwise.running.stream import Stream, merge_all
from leastwise.selection.datasets import with_terms
from leastwise.selection.metrics import Scorer
from leastwise.selection.study import Study
from leastwise.sources import Chunk

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Split:
    """The rows that predict a fold, and the fold's own."""

    fold: int
    whole: Dataset
    training: Dataset  # whose design has learned from these rows alone
    held_out_rows: Stream[Chunk]

    @cached_property
    def held_out(self) -> Stream[Batch]:
        return self.batches_of(self.held_out_rows).cached()

    @property
    def has_one_class(self) -> bool:
        """Then nothing is fitted: `zero_coef` predicts that class."""
        return len(self.training.design.response.labels) == 1

    def zero_coef(self, loss: Loss) -> Floats:
        outputs = 1 if self.has_one_class else loss.outputs
        return np.zeros((outputs, self.training.design.width + 1))

    def without_terms(self) -> Split:
        """Or any random effects."""
        bare = with_terms(self.training, [])
        design = replace(design_of(bare), groupings=(), random_effects=None)
        return replace(self, training=bare.with_design(design))

    def with_effects_of(self, fit: Fit) -> Split:
        """With any random effects of this fit to the training rows in the batches' offset."""
        if not fit.design.random_effects:
            return self
        return replace(self, training=with_effects(self.training, fit))

    def batches_of(self, rows: Stream[Chunk]) -> Stream[Batch]:
        """In the columns of the training rows, and in the classes of all the data."""
        whole, coder = design_of(self.whole), coder_of(self.training)
        if whole.response.labels:
            key = whole.outcome.key
            levels = coder.design.levels.with_listed({key: whole.levels.of(key)})
            coder = replace(coder, design=replace(coder.design, levels=levels))
        return rows.map(coder.batch)

    def errors(
        self,
        scorer: Scorer,
        coef: Floats,
        loss: Loss,
        tested: Stream[Batch] | None = None,
        training: Stream[Batch] | None = None,
    ) -> MeanError:
        """Of a fit to the training rows, on the fold unless other rows are to be `tested`.

        `training` spares a reading of those rows, if the caller has kept them.
        """
        labels, known = (it.design.response.labels for it in (self.whole, self.training))
        if labels:
            loss = scorer.common  # which knows every class
        if known != labels:
            places = {label: place for place, label in enumerate(known)}
            coef = loss.with_unseen_classes(coef, np.array([places.get(it, -1) for it in labels]))
        return scorer(tested or self.held_out, coef, loss, training or self.training.batches())


def with_effects(data: Dataset, fit: Fit) -> Dataset:
    """Rows to be scored by the coefficients of a fit to them."""
    return data.with_design(fit.design) if fit.design.random_effects else data


@contextlib.contextmanager
def split_at(study: Study, data: Dataset, fold: int) -> Iterator[Split]:
    """An error that is raised inside says which fold it is owed to."""
    with study.naming_fold(fold):
        yield Split(
            fold, data, study.training(data, fold).find_levels(), study.held_out(data, fold)
        )


def sum_over_folds(study: Study, data: Dataset, summarise: Callable[[Split], T]) -> T:
    def of(fold: int) -> T:
        with split_at(study, data, fold) as split:
            return summarise(split)

    return merge_all(map(of, study.tested))
