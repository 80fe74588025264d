"""The model with curves and pairs: whether it beats the straight one, and its test error.

Every fold finds its own terms, knots and penalties, from its training rows alone.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.fitting.plan import Request
from leastwise.fitting.rough import RoughFit
from leastwise.fitting.serving import with_smearing_and_words
from leastwise.inference.mean_error import MeanError
from leastwise.matrix.batch import random_keys
from leastwise.responses.metrics import METRICS
from leastwise.results import Fit
from leastwise.results.selected import Candidate, Selection
from leastwise.running.progress import progress
from leastwise.running.stream import merge_all
from leastwise.running.threads import borrow_blas_threads, in_order
from leastwise.selection.folds import Folds
from leastwise.selection.learning.assessment import Assessment, Tested, studies_by_levels
from leastwise.selection.learning.options import Wishes
from leastwise.selection.learning.profile import mean_copies
from leastwise.selection.learning.stages import Shaping, Stage
from leastwise.selection.metrics import Scorer
from leastwise.selection.refits import Split, split_at
from leastwise.selection.study import Study, usable_rows
from leastwise.sources import Chunk

_ENOUGH_HELD_OUT = 2_000  # rows, after which `learn` tests no more folds of its own choosing
_ENOUGH_IN_NEW_LEVELS = 1_000
_SLIGHT = 1e-3  # of what the straight model gains over a constant


@dataclass(frozen=True, eq=False)
class _FoldTest:
    fold: int
    stages: list[Stage]  # none where the training rows have one class
    tested: list[Tested]  # of each stage
    constant: MeanError


@dataclass(frozen=True, eq=False)
class ShapedSearch:
    study: Study
    request: Request
    wishes: Wishes
    tests_every_fold: bool
    copies_by: Sequence[str]  # the columns in which some rows are equal, and not by chance

    def fit(self, by_levels: Mapping[str, Folds], is_needed: bool) -> Fit | None:
        """None where the formula as it stands does as well, unless this model `is_needed`."""
        import_module("scipy.linalg")  # its own BLAS must be loaded by now, to be held too
        study, is_sampled = self._study, self._sample is not self._whole
        with progress("learning") as show, borrow_blas_threads():
            steps = len(study.tested) + 2
            show(0.0, "all the rows")
            shaped = in_order(self._shaped, [None, *study.tested])
            stages = next(shaped)[1]
            if not (stages[-1].terms.added or is_needed):
                return None
            design, tests = self._whole.design, list[_FoldTest]()
            log = self.request.settings.log_to_undo(design)
            judge = Assessment.of(self.request, design.response, stages[-1].fit.loss, log)
            for fold in study.tested:
                show((1 + len(tests)) / steps, study.folds.name(fold))
                tests.append(self._test(judge, *next(shaped)))
            chosen = self._choice(stages, tests)
            if not ((final := stages[chosen]).terms.added or is_needed):
                return None
            show(1 - 1 / steps, "the chosen terms")
            compared = [merge_all(own) for own in zip(*(one.tested for one in tests), strict=True)]
            studies = studies_by_levels(replace(self.study, datasets=[self._sample]), by_levels)
            if is_sampled:
                compared[chosen] = merge_all(self._test_in_full(judge, it, chosen) for it in tests)
                final = self._fitted(final, self._whole)
            learning = judge.with_new_levels(
                judge.learning(study, compared[chosen], merge_all(it.constant for it in tests)),
                {name: own.holding_out(_ENOUGH_IN_NEW_LEVELS) for name, own in studies.items()},
                partial(self._refit, judge, final),
            )
        if stages[chosen] is not stages[0]:
            learning = replace(learning, straight=float(compared[0][0][0].mean[0]))
        fit = replace(final.fit.fit(self.request.settings), learning=learning)
        fit = with_smearing_and_words(fit, final.fit.data)
        selection = _record(judge, stages, compared, chosen)
        return replace(fit, selection=selection, warnings=(*fit.warnings, *study.warnings))

    @property
    def _whole(self) -> Dataset:
        return self.study.datasets[0]

    @cached_property
    def _sample(self) -> Dataset:
        return _sample_of(self._whole, self.request.settings.seed)

    @cached_property
    def _study(self) -> Study:
        """Forward folds differ from each other, so all count unless the rows are very many."""
        if self.tests_every_fold or (self.study.folds.is_forward and self._sample is self._whole):
            return self.study
        return self.study.holding_out(_ENOUGH_HELD_OUT)

    def _shaped(self, fold: int | None) -> tuple[Split | None, list[Stage]]:
        """Of the rows that predict a fold, or else of all."""
        if fold is None:
            return None, self._stages(self._sample)
        with split_at(self._study, self._sample, fold) as split:
            return split, [] if split.has_one_class else self._stages(split.training)

    def _stages(self, data: Dataset) -> list[Stage]:
        return Shaping(data, self.request, self.wishes, mean_copies(data, self.copies_by)).stages()

    def _fitted(self, stage: Stage, data: Dataset) -> Stage:
        return stage.terms.fitted(data, self.request, stage, mean_copies(data, self.copies_by))

    def _test(self, judge: Assessment, split: Split | None, stages: list[Stage]) -> _FoldTest:
        assert split is not None
        study, fold = self._study, split.fold
        with study.naming_fold(fold):
            constant = judge.test_constant(study, split)
            if not stages:
                return _FoldTest(fold, [], [judge.test(study, *judge.refit(split))] * 3, constant)
            tested = {it: judge.test(study, *_coded_by(it, split)) for it in dict.fromkeys(stages)}
        kept = [] if self._sample is self._whole else stages
        return _FoldTest(fold, kept, [tested[one] for one in stages], constant)

    def _test_in_full(self, judge: Assessment, test: _FoldTest, chosen: int) -> Tested:
        """The terms that a sample of the training rows chose, fitted to all of them."""
        if not test.stages:
            return test.tested[chosen]
        with split_at(self._study, self._whole, test.fold) as split:
            return judge.test(self._study, *self._refit(judge, test.stages[chosen], split))

    def _refit(self, judge: Assessment, stage: Stage, split: Split) -> tuple[Split, Floats]:
        if split.has_one_class:
            return judge.refit(split)
        return _coded_by(self._fitted(stage, split.training), split)

    def _choice(self, stages: Sequence[Stage], tests: Sequence[_FoldTest]) -> int:
        """The first stage that no later one beats: by the loss, unless a metric was named. No
        margin for noise is asked, since each term has had to show its worth already."""
        column = 1 if self.request.metric == "loss" else 0
        sign = 1 if column else METRICS[str(self.request.metric)].sign
        if not (scored := [test for test in tests if test.constant.units]):
            return 0
        by_fold = [[one[0][0].mean[column] for one in test.tested] for test in scored]
        errors = np.nan_to_num(sign * np.mean(by_fold, axis=0), nan=np.inf)
        constant = sign * np.mean([test.constant.mean[column] for test in scored])
        chosen, least = 0, _SLIGHT * abs(constant - errors[0])
        for place, error in enumerate(errors):
            if error < errors[chosen] - least:
                chosen = place
        return stages.index(stages[chosen])


def _coded_by(stage: Stage, split: Split) -> tuple[Split, Floats]:
    training = stage.fit.data.with_design(stage.fit.design)
    return replace(split, training=training), stage.fit.coef


def _sample_of(data: Dataset, seed: int) -> Dataset:
    """All the rows if they are few enough to hold, and else as many at random."""
    rows = data.pieces.expected_rows or data.census.rows
    if min(rows, data.census.rows) <= tuning.SHAPING_ROWS:
        return data
    count = usable_rows(data).sum(len)
    if count <= tuning.SHAPING_ROWS:
        return data
    drawn = usable_rows(data).map(partial(drawn_rows, tuning.SHAPING_ROWS / count, seed))
    return replace(data, pieces=drawn.gathered(), known_census=None).find_levels()


def drawn_rows(share: float, seed: int, chunk: Chunk) -> Chunk:
    """By another stream of lots than the folds'."""
    return chunk.filter(random_keys(chunk.positions, seed + 1) < share * 2.0**63)


def _record(
    judge: Assessment, stages: Sequence[Stage], compared: Sequence[Tested], chosen: int
) -> Selection:
    scorer, places = judge.scorers[0], [stages.index(one) for one in dict.fromkeys(stages)]
    candidates = [_candidate(scorer, stages[j].fit, compared[j][0][0]) for j in places]
    paths = np.zeros((len(candidates), 0))
    return Selection(
        "learn", "cv", "loss", scorer.metric, candidates, places.index(chosen), [], paths
    )


def _candidate(scorer: Scorer, fit: RoughFit, tested: MeanError) -> Candidate:
    design, rows = fit.design, fit.data.with_design(fit.design).batches()
    terms = [*(one.name for one in design.terms), *(one.spelling for one in design.source.random)]
    trained = scorer(rows, fit.coef, fit.loss, rows)
    figures = trained.mean[0], tested.mean[0], tested.std_error[0], tested.mean[1]
    train, score, std_error, loss = (float(it) if math.isfinite(it) else None for it in figures)
    return Candidate(len(terms), None, terms, train, score, std_error, loss)
