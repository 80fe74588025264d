"""The model with curves and pairs: whether it beats the straight one, and its test error.

Every fold finds its own terms, knots and penalties, from its training rows alone.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.fitting.plan import Request
from leastwise.fitting.rough import RoughFit
from leastwise.fitting.serving import with_smearing_and_words
from leastwise.inference.mean_error import MeanError
from leastwise.matrix.keys import random_keys
from leastwise.responses.metrics import METRICS
from leastwise.results import Fit
from leastwise.results.selection import Candidate, Selection
from leastwise.running.progress import progress
from leastwise.running.stream import merge_all
from leastwise.running.threads import borrow_blas_threads, in_order
from leastwise.saved import finite_or_none
from leastwise.selection.datasets import usable_rows
from leastwise.selection.folds import Folds
from leastwise.selection.learning.assessment import Assessment, HeldOutErrors, studies_by_levels
from leastwise.selection.learning.options import TermOptions
from leastwise.selection.learning.profile import mean_copies
from leastwise.selection.learning.stages import Stage, TermSearch
from leastwise.selection.metrics import LOSS, METRIC, Scorer
from leastwise.selection.refits import Split, split_at
from leastwise.selection.study import Study
from leastwise.sources import Chunk

_ENOUGH_HELD_OUT = 2_000  # rows, after which `learn` tests no more folds of its own choosing
_ENOUGH_IN_NEW_LEVELS = 1_000
_SLIGHT = 1e-3  # of what the straight model gains over a constant


@dataclass(frozen=True, eq=False)
class _FoldTest:
    fold: int
    stages: list[Stage]  # none where the training rows have one class
    errors: list[HeldOutErrors]  # of each stage
    constant: MeanError


@dataclass(frozen=True, eq=False)
class NestedSearch:
    study: Study
    request: Request
    term_options: TermOptions
    tests_every_fold: bool
    copies_by: Sequence[str]  # the columns in which some rows are equal, and not by chance

    def fit(self, by_levels: Mapping[str, Folds], is_needed: bool) -> Fit | None:
        """None where the formula as it stands does as well, unless this model `is_needed`."""
        study = self._study
        with progress("learning") as show, borrow_blas_threads(with_scipy=True):
            steps = len(study.tested) + 2
            show(0.0, "all the rows")
            searches = in_order(self._search, [None, *study.tested])
            stages = next(searches)[1]
            if not (stages[-1].terms.added or is_needed):
                return None
            assessment, tests = self._assessment(stages[-1]), list[_FoldTest]()
            for fold in study.tested:
                show((1 + len(tests)) / steps, study.folds.name(fold))
                tests.append(self._test(assessment, *next(searches)))
            chosen = self._choice(stages, tests)
            if not (stages[chosen].terms.added or is_needed):
                return None
            show(1 - 1 / steps, "the chosen terms")
            final, errors = self._on_all_rows(assessment, stages, tests, chosen)
            learning = assessment.with_new_levels(
                assessment.learning(study, errors[chosen], merge_all(it.constant for it in tests)),
                self._studies_of_new_levels(by_levels),
                partial(self._refit, assessment, final),
            )
        if stages[chosen] is not stages[0]:
            learning = replace(learning, straight=float(errors[0].main.mean[METRIC]))
        fit = with_smearing_and_words(final.fit.fit(self.request.settings), final.fit.data)
        selection = _selection_record(assessment.scorers[0], stages, errors, chosen)
        warnings = (*fit.warnings, *study.warnings)
        return replace(fit, learning=learning, selection=selection, warnings=warnings)

    def _assessment(self, stage: Stage) -> Assessment:
        design = self._whole.design
        log = self.request.settings.log_to_undo(design)
        return Assessment.of(self.request, design.response, stage.fit.loss, log)

    def _on_all_rows(
        self, assessment: Assessment, stages: list[Stage], tests: list[_FoldTest], chosen: int
    ) -> tuple[Stage, list[HeldOutErrors]]:
        """The chosen stage, and the errors of each. Where a sample found the terms, the chosen
        ones are fitted and tested again."""
        errors = [merge_all(own) for own in zip(*(one.errors for one in tests), strict=True)]
        if self._sample is self._whole:
            return stages[chosen], errors
        errors[chosen] = merge_all(self._test_in_full(assessment, it, chosen) for it in tests)
        return self._fit_again(stages[chosen], self._whole), errors

    def _studies_of_new_levels(self, by_levels: Mapping[str, Folds]) -> dict[str, Study]:
        studies = studies_by_levels(replace(self.study, datasets=[self._sample]), by_levels)
        return {name: own.holding_out(_ENOUGH_IN_NEW_LEVELS) for name, own in studies.items()}

    @property
    def _whole(self) -> Dataset:
        return self.study.datasets[0]

    @cached_property
    def _sample(self) -> Dataset:
        """All the rows if they are few enough to hold, and else as many at random."""
        data, count = self._whole, self.study.summaries[0].whole.rows
        if min(data.pieces.expected_rows or count, count) <= tuning.SHAPING_ROWS:
            return data
        draw = partial(drawn_rows, tuning.SHAPING_ROWS / count, self.request.settings.seed)
        drawn = usable_rows(data).map(draw).gathered()
        return replace(data, pieces=drawn, known_census=None).find_levels()

    @cached_property
    def _study(self) -> Study:
        """Forward folds differ from each other, so all count unless the rows are very many."""
        if self.tests_every_fold or (self.study.folds.is_forward and self._sample is self._whole):
            return self.study
        return self.study.holding_out(_ENOUGH_HELD_OUT)

    def _search(self, fold: int | None) -> tuple[Split | None, list[Stage]]:
        """Of the rows that predict a fold, or else of all."""
        if fold is None:
            return None, self._stages(self._sample)
        with split_at(self._study, self._sample, fold) as split:
            return split, [] if split.has_one_class else self._stages(split.training)

    def _stages(self, data: Dataset) -> list[Stage]:
        return TermSearch(
            data, self.request, self.term_options, mean_copies(data, self.copies_by)
        ).stages()

    def _fit_again(self, stage: Stage, data: Dataset) -> Stage:
        return stage.terms.fit_to(data, self.request, stage, mean_copies(data, self.copies_by))

    def _test(self, assessment: Assessment, split: Split | None, stages: list[Stage]) -> _FoldTest:
        assert split is not None
        study, fold = self._study, split.fold
        with study.naming_fold(fold):
            constant = assessment.test_constant(study, split)
            if not stages:
                return _FoldTest(
                    fold, [], [assessment.test(study, *assessment.refit(split))] * 3, constant
                )
            tested = {
                it: assessment.test(study, *_coded_by(it, split)) for it in dict.fromkeys(stages)
            }
        kept = [] if self._sample is self._whole else stages
        return _FoldTest(fold, kept, [tested[one] for one in stages], constant)

    def _test_in_full(self, assessment: Assessment, test: _FoldTest, chosen: int) -> HeldOutErrors:
        """The terms that a sample of the training rows chose, fitted to all of them."""
        if not test.stages:
            return test.errors[chosen]
        with split_at(self._study, self._whole, test.fold) as split:
            return assessment.test(
                self._study, *self._refit(assessment, test.stages[chosen], split)
            )

    def _refit(self, assessment: Assessment, stage: Stage, split: Split) -> tuple[Split, Floats]:
        if split.has_one_class:
            return assessment.refit(split)
        return _coded_by(self._fit_again(stage, split.training), split)

    def _choice(self, stages: Sequence[Stage], tests: Sequence[_FoldTest]) -> int:
        """The first stage that no later one beats: by the loss, unless a metric was named. No
        margin for noise is asked, since each term has had to show its worth already."""
        column = LOSS if self.request.metric == "loss" else METRIC
        sign = METRICS[str(self.request.metric)].sign
        if not (scored := [test for test in tests if test.constant.units]):
            return 0
        by_fold = [[one.main.mean[column] for one in test.errors] for test in scored]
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


def drawn_rows(share: float, seed: int, chunk: Chunk) -> Chunk:
    """By another stream of lots than the folds'."""
    return chunk.filter(random_keys(chunk.positions, seed + 1) < share * 2.0**63)


def _selection_record(
    scorer: Scorer, stages: Sequence[Stage], errors: Sequence[HeldOutErrors], chosen: int
) -> Selection:
    places = [stages.index(one) for one in dict.fromkeys(stages)]
    candidates = [_candidate(scorer, stages[j].fit, errors[j].main) for j in places]
    paths = np.zeros((len(candidates), 0))
    return Selection(
        "learn", "cv", "loss", scorer.metric, candidates, places.index(chosen), [], paths
    )


def _candidate(scorer: Scorer, fit: RoughFit, tested: MeanError) -> Candidate:
    design, rows = fit.design, fit.data.with_design(fit.design).batches()
    terms = [*(one.name for one in design.terms), *(one.spelling for one in design.source.random)]
    trained = scorer(rows, fit.coef, fit.loss, rows)
    figures = trained.mean[METRIC], tested.mean[METRIC], tested.std_error[METRIC], tested.mean[LOSS]
    return Candidate(len(terms), None, terms, *map(finite_or_none, figures))
