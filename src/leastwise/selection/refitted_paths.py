"""The candidates for classifiers, other losses and sparse designs, each fitted to the rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.dataset import Dataset
from leastwise.dataset.tables import design_of
from leastwise.errors import Caveat, UsageError, option, quoted
from leastwise.fitting.plan import Request
from leastwise.fitting.route import make_problem
from leastwise.formula import FormulaDesign
from leastwise.inference.mean_error import MeanError
from leastwise.inference.statistics import log_likelihood, other_parameters
from leastwise.losses import Loss
from leastwise.losses.parametric import is_estimated, with_fixed_parameter
from leastwise.losses.scores import sides_of_columns
from leastwise.matrix import Batch, Matrix
from leastwise.objective import Survey
from leastwise.objective.partial import sample_size
from leastwise.selection.metrics import LOSS, METRIC, Scorer
from leastwise.selection.refits import (
    Split,
    split_at,
    sum_over_folds,
)
from leastwise.selection.searches import SEARCHES, Subset, SubsetCriterion
from leastwise.selection.strategy import Strategy
from leastwise.selection.study import Study
from leastwise.selection.trial import (
    Step,
    Trial,
    falling_strengths,
    require_rows_to_start,
    too_long_error,
)
from leastwise.solvers import Estimate, Problem
from leastwise.solvers.iterative.driver import solve
from leastwise.solvers.iterative.path import largest_strength, penalty_path
from leastwise.solvers.lasso.lockstep import Guide

_PENALTIES = 40
_MOST_FITS = 12_000
_PATIENCE = 3  # penalties in a row that add less than a small share to the gain so far
_SMALL_GAIN = 1e-3
_NOT_CONVERGED = Caveat(
    "not_converged", "some fits did not converge, so their test errors are rough."
)


@dataclass(frozen=True, eq=False)
class _Refit:
    coef: Floats
    loss: Loss
    deviance: float = 0.0  # −2 log L or, where there is no likelihood, twice the summed loss
    is_doubtful: bool = False
    subset: Subset | None = None

    @classmethod
    def of(cls, estimate: Estimate, must_converge: bool = False) -> _Refit:
        likelihood = log_likelihood(estimate)
        half = estimate.loss_sum or 0.0 if likelihood is None else -likelihood
        return cls(estimate.coef, estimate.loss, 2 * half, must_converge and not estimate.converged)


def refitted_trial(strategy: Strategy, request: Request, study: Study, metric: str) -> Trial:
    problem = make_problem(study.datasets[0], request)
    with problem.hold_blas():
        return _trial(problem, strategy, request, study, metric)


def _trial(
    problem: Problem, strategy: Strategy, request: Request, study: Study, metric: str
) -> Trial:
    [data] = study.datasets
    design = design_of(data)
    _check(strategy, design, problem)
    require_rows_to_start(strategy, design, study.fewest_rows)
    largest = _largest_subset(strategy, design, study) if strategy.is_subset else 0
    if strategy.is_penalty and strategy.alphas is None:
        strategy = replace(strategy, alphas=_penalties(strategy, problem, study))
    scorer = Scorer(
        metric,
        design.response,
        problem.loss,
        request.settings.log_to_undo(design),
        design.coding.holds_numbers,
    )
    if strategy.is_quick and not is_estimated(problem.loss):
        strategy = _without_weakest_penalties(strategy, request, study, scorer)
    fits_of = partial(_fits, strategy, largest, Guide())
    fits = fits_of(problem, data)
    if is_estimated(problem.loss):  # the fullest candidate lends its theta or delta to all
        fits = list(fits)
        scorer = replace(scorer, common=fits[-1].loss)
    steps = [
        _step(strategy, place, refit, scorer(problem.batches, refit.coef, refit.loss), design)
        for place, refit in enumerate(fits)
    ]

    def errors_on(split: Split) -> MeanError:
        each = list(_held_out_errors(request, study, scorer, split, fits_of, len(steps)))
        totals = np.array([errors.total for errors in each])
        return study.as_fold(split.fold, replace(each[0], total=totals))

    errors = sum_over_folds(study, data, errors_on) if study.tested else None
    spreads = Survey.of(problem.batches, problem.loss, True).columns.spreads
    return Trial(steps, spreads, errors)


def _penalties(strategy: Strategy, problem: Problem, study: Study) -> Floats:
    top, has_l1 = largest_strength(problem), problem.penalty.has_l1
    if strategy.is_quick:
        return falling_strengths(top, 1e-5, 24) if has_l1 else falling_strengths(top / 30, 1e-9, 28)
    share = 1e-8
    if has_l1:
        share = 1e-3 if study.fewest_rows > problem.width else 1e-2
    return falling_strengths(top, share, _PENALTIES)


def _without_weakest_penalties(
    strategy: Strategy, request: Request, study: Study, scorer: Scorer
) -> Strategy:
    """The least penalties cost the most, so they are left out where one fold shows no gain."""
    assert strategy.alphas is not None
    fits_of, losses = partial(_fits, strategy, 0, Guide()), list[float]()
    with split_at(study, study.datasets[0], study.tested[-1]) as split:
        for errors in _held_out_errors(
            request, study, scorer, split, fits_of, len(strategy.alphas)
        ):
            losses.append(float(errors.mean[LOSS]) if errors.units else math.nan)
            if len(losses) > 2 * _PATIENCE:
                best = min(losses[:-_PATIENCE])
                if min(losses[-_PATIENCE:]) > best - _SMALL_GAIN * (losses[0] - best):
                    break
    return replace(strategy, alphas=strategy.alphas[: len(losses)])


def _check(strategy: Strategy, design: FormulaDesign, problem: Problem) -> None:
    is_wide = design.is_wide or design.width > tuning.SMALL_GRAM_COLUMNS
    if strategy.has_components or (strategy.is_subset and is_wide):
        needs = ""
        if strategy.has_components and not design.is_wide:
            needs = "least squares on numbers, by the squared error, and "
        raise UsageError(
            f"the method {quoted(strategy.method)} is for {needs}dense columns that are not too "
            f"many.\nPass {option('method', 'lasso')} or {option('method', 'ridge')}."
        )
    is_likely = problem.loss.has_log_likelihood
    if strategy.criterion != "cv" and not (
        is_likely and (strategy.is_subset or problem.penalty.is_lasso)
    ):
        raise UsageError(
            f"{strategy.criterion.upper()} needs a likelihood and a count of coefficients, which "
            f"{quoted(strategy.method)} with the {problem.loss.name} loss does not give here.\n"
            f"Pass {option('criterion', 'cv')}."
        )


def _largest_subset(strategy: Strategy, design: FormulaDesign, study: Study) -> int:
    terms = len(design.terms)
    largest = strategy.largest(terms, study.fewest_rows, is_quick=False)
    fits = (len(study.tested) + 1) * {
        "best": sum(math.comb(terms, size) for size in range(largest + 1)),
        "forward": sum(terms - size for size in range(largest)),
        "backward": terms * (terms + 1) // 2,
    }[strategy.method]
    if fits > _MOST_FITS:
        raise too_long_error(
            strategy, terms, f"with this loss it may take over {_MOST_FITS:,} fits"
        )
    return largest


def _fits(
    strategy: Strategy, largest: int, guide: Guide, problem: Problem, data: Dataset
) -> Iterable[_Refit]:
    if strategy.alphas is not None:
        problem = replace(problem, solver="auto", is_rough=strategy.is_quick)
        path = penalty_path(problem, strategy.alphas, guide)
        return (_Refit.of(estimate, not strategy.is_quick) for estimate in path)
    columns = [term.columns for term in design_of(data).terms]
    size = sample_size(problem.batches, problem.loss, data.census.rows)
    criterion = _RefitCriterion(problem, columns, strategy.penalty_per_df(size))
    subsets = SEARCHES[strategy.method](criterion, largest)
    return map(criterion.refit, subsets if problem.intercept else subsets[1:])


def _step(
    strategy: Strategy, place: int, refit: _Refit, errors: MeanError, design: FormulaDesign
) -> Step:
    slopes = np.nan_to_num(refit.coef[:, 1:]).ravel()
    at = np.flatnonzero(slopes)
    is_term = design.term_mask(refit.loss.named_scores())
    constants = int(is_term[:, 0].sum())  # the intercepts, cut-points and scales
    return Step(
        at,
        slopes[at],
        float(errors.mean[METRIC]) if errors.units else math.nan,
        refit.deviance,
        len(at) + constants + other_parameters(refit.loss),
        len(at) if refit.subset is None else len(refit.subset),
        None if strategy.alphas is None else float(strategy.alphas[place]),
        refit.subset,
    )


def _held_out_errors(
    request: Request,
    study: Study,
    scorer: Scorer,
    split: Split,
    fits_of: Callable[[Problem, Dataset], Iterable[_Refit]],
    count: int,
) -> Iterator[MeanError]:
    """Of each of the `count` candidates in turn."""
    if split.has_one_class:
        yield from [split.errors(scorer, split.zero_coef(scorer.common), scorer.common)] * count
        return
    problem = make_problem(split.training, request)
    for refit in fits_of(problem, split.training):
        yield split.errors(scorer, refit.coef, refit.loss, training=problem.batches)
        if refit.is_doubtful:
            study.note_warnings(split.fold, [_NOT_CONVERGED])


class _RefitCriterion(SubsetCriterion):
    """In the search, every subset has the theta or delta of the fit with all terms."""

    def __init__(self, problem: Problem, columns: Sequence[range], penalty_per_df: float) -> None:
        super().__init__(columns, penalty_per_df * problem.loss.outputs_with_columns)
        batches = problem.batches.map(_as_dense).cached()
        self._problem = replace(problem, batches=batches, solver="auto", precise=None, dummies=())
        loss = problem.loss
        self._common = (
            with_fixed_parameter(solve(self._problem).loss) if is_estimated(loss) else loss
        )
        self._known: dict[Subset, _Refit] = {}

    def deviance(self, subset: Subset) -> float:
        subset = tuple(sorted(subset))
        if subset not in self._known:
            self._known[subset] = self._fit_subset(subset, self._common)
        return self._known[subset].deviance

    def refit(self, subset: Subset) -> _Refit:
        subset, loss = tuple(sorted(subset)), self._problem.loss
        is_known = subset in self._known and loss is self._common
        return self._known[subset] if is_known else self._fit_subset(subset, loss)

    def _fit_subset(self, subset: Subset, loss: Loss) -> _Refit:
        problem, at = self._problem, self.columns_of(subset)
        coef = np.zeros((loss.outputs, problem.width + 1))
        if not (len(at) or problem.intercept):  # no candidate, and no better than any
            return _Refit(coef, loss, math.inf, subset=subset)
        batches = problem.batches.map(partial(_take_columns, at))
        names = [problem.names[j] for j in at]
        sides = sides_of_columns(problem.sides, at)
        narrowed = replace(problem, batches=batches, names=names, sides=sides, loss=loss)
        refit = _Refit.of(solve(narrowed))
        coef[:, np.append(0, at + 1)] = refit.coef
        return replace(refit, coef=coef, subset=subset)


def _as_dense(batch: Batch) -> Batch:
    return replace(batch, x=Matrix.of(batch.x.to_numpy()))


def _take_columns(columns: Ints, batch: Batch) -> Batch:
    return replace(batch, x=Matrix.of(batch.x.dense[:, columns]))
