"""The model with curves and pairs: whether it beats the straight one, and its test error.

Every fold finds its own terms, knots and penalties, from its training rows alone.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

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
from leastwise.selection.folds import Folds
from leastwise.selection.held_out import Assessment, Tested, studies_by_levels
from leastwise.selection.metrics import Scorer
from leastwise.selection.refits import Split, split_at
from leastwise.selection.shaping import Shaping, Stage
from leastwise.selection.study import Study, usable_rows
from leastwise.selection.wishes import Wishes
from leastwise.sources import Chunk

_ENOUGH_HELD_OUT = 3_000  # rows, after which `learn` tests no more folds of its own choosing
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

    def fit(self, by_levels: Mapping[str, Folds], is_needed: bool) -> Fit | None:
        """None where the formula as it stands does as well, unless this model `is_needed`."""
        [whole] = self.study.datasets
        sample = _sample(whole, self.request.settings.seed)
        study = (
            self.study if self.tests_every_fold else self.study.holding_out(self._held_out(sample))
        )
        with progress("learning") as show:
            show(0.0, "all the rows")
            stages = Shaping(sample, self.request, self.wishes).stages()
            if not (stages[-1].terms.added or is_needed):
                return None
            log = self.request.settings.log_to_undo(whole.design)
            judge = Assessment.of(self.request, whole.design.response, stages[-1].fit.loss, log)
            tests = []
            for done, fold in enumerate(study.tested, start=1):
                show(done / (len(study.tested) + 2), study.folds.name(fold))
                tests.append(self._test(judge, study, sample, fold))
            chosen = self._choice(stages, tests)
            if not (stages[chosen].terms.added or is_needed):
                return None
            show(1 - 1 / (len(study.tested) + 2), "the chosen terms")
            compared = [
                merge_all(one.tested[place] for one in tests) for place in range(len(stages))
            ]
            final = stages[chosen]
            if sample is not whole:
                compared[chosen] = merge_all(
                    self._test_in_full(judge, study, one, chosen) for one in tests
                )
                final = final.terms.fitted(whole, self.request, final)
            learning = judge.learning(
                study, compared[chosen], merge_all(one.constant for one in tests)
            )
            studies = studies_by_levels(replace(self.study, datasets=[sample]), by_levels)
            studies = {
                name: own.holding_out(_ENOUGH_IN_NEW_LEVELS) for name, own in studies.items()
            }
            learning = judge.with_new_levels(learning, studies, partial(self._refit, judge, final))
        learning = replace(learning, straight=float(compared[0][0][0].mean[0]))
        fit = replace(final.fit.fit(self.request.settings), learning=learning)
        fit = with_smearing_and_words(fit, final.fit.data)
        selection = _record(judge, stages, compared, chosen)
        return replace(fit, selection=selection, warnings=(*fit.warnings, *study.warnings))

    def _held_out(self, sample: Dataset) -> float:
        """Forward folds differ from each other, so all count unless the rows are very many."""
        return (
            math.inf
            if self.study.folds.is_forward and sample is self.study.datasets[0]
            else _ENOUGH_HELD_OUT
        )

    def _test(self, judge: Assessment, study: Study, sample: Dataset, fold: int) -> _FoldTest:
        with split_at(study, sample, fold) as split:
            constant = judge.test_constant(study, split)
            if split.has_one_class:
                return _FoldTest(fold, [], [judge.test(study, *judge.refit(split))] * 3, constant)
            stages = Shaping(split.training, self.request, self.wishes).stages()
            tested = {
                one: judge.test(study, *_coded_by(one, split)) for one in dict.fromkeys(stages)
            }
        is_sampled = sample is not self.study.datasets[0]
        return _FoldTest(
            fold, stages if is_sampled else [], [tested[one] for one in stages], constant
        )

    def _test_in_full(
        self, judge: Assessment, study: Study, test: _FoldTest, chosen: int
    ) -> Tested:
        """The terms that a sample of the training rows chose, fitted to all of them."""
        if not test.stages:
            return test.tested[chosen]
        with split_at(study, study.datasets[0], test.fold) as split:
            return judge.test(study, *self._refit(judge, test.stages[chosen], split))

    def _refit(self, judge: Assessment, stage: Stage, split: Split) -> tuple[Split, Floats]:
        if split.has_one_class:
            return judge.refit(split)
        return _coded_by(stage.terms.fitted(split.training, self.request, stage), split)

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


def _sample(data: Dataset, seed: int) -> Dataset:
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
