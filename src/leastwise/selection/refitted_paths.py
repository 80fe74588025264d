"""The candidates for classifiers, other losses and sparse designs, each fitted to the rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.dataset import Dataset
from leastwise.errors import UsageError, option, quoted
from leastwise.fitting.route import Request
from leastwise.formula import Design
from leastwise.losses import Loss
from leastwise.matrix import Batch, Matrix
from leastwise.objective import Survey
from leastwise.selection.plan import Plan
from leastwise.selection.refits import errors_of, has_one_class, held_out_batches
from leastwise.selection.searches import SEARCHES, Judge, Subset
from leastwise.selection.study import Study, coder_of
from leastwise.selection.tally import Tally
from leastwise.selection.trial import Step, Trial, falling, require_rows_to_start, too_long
from leastwise.solvers import Problem, solve
from leastwise.solvers.path import largest_alpha, penalty_path
from leastwise.stream import merge_all

_PENALTIES = 40
_MOST_FITS = 12_000
_MOST_SEARCHED_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class _Fitted:
    coef: Floats
    deviance: float
    converged: bool
    subset: Subset | None = None


def refitted_trial(plan: Plan, request: Request, study: Study) -> Trial:
    [data] = study.datasets
    design, problem = coder_of(data).design, _problem(data, request)
    _check(plan, design, problem)
    require_rows_to_start(plan, design.width + design.intercept, study.fewest_rows)
    largest = _largest(plan, design, study) if plan.is_subset else 0
    if plan.is_penalty and plan.alphas is None:
        share = 1e-8 if not problem.l1_ratio else 1e-3 if study.fewest_rows > design.width else 1e-2
        plan = replace(plan, alphas=falling(largest_alpha(problem), share, _PENALTIES))
    steps = [
        _step(plan, place, fitted, errors_of(problem.batches, design, fitted.coef), design)
        for place, fitted in enumerate(_fits(plan, problem, data, largest))
    ]
    tallies = [_tested(plan, request, study, fold, largest, len(steps)) for fold in study.tested]
    spreads = Survey.of(problem.batches, problem.loss, True).columns.spreads
    return Trial(steps, spreads, merge_all(tallies) if tallies else None)


def _check(plan: Plan, design: Design, problem: Problem) -> None:
    is_wide = design.is_wide or design.width > _MOST_SEARCHED_COLUMNS
    if plan.method == "pcr" or (plan.is_subset and is_wide):
        needs = "least squares on numbers, and " * (plan.method == "pcr" and not design.is_wide)
        raise UsageError(
            f"the method {quoted(plan.method)} is for {needs}dense columns that are not too many.\n"
            f"Pass {option('method', 'lasso')} or {option('method', 'ridge')}."
        )
    if plan.criterion != "cv" and not (
        problem.loss.is_likelihood and (plan.is_subset or problem.l1_ratio == 1)
    ):
        raise UsageError(
            f"{plan.criterion.upper()} needs a likelihood and a count of coefficients, which "
            f"{quoted(plan.method)} with the {problem.loss.name} loss does not give here.\n"
            f"Pass {option('criterion', 'cv')}."
        )


def _largest(plan: Plan, design: Design, study: Study) -> int:
    terms = len(design.terms)
    largest = plan.largest(terms, study.fewest_rows, is_quick=False)
    fits = (len(study.tested) + 1) * {
        "best": sum(math.comb(terms, size) for size in range(largest + 1)),
        "forward": sum(terms - size for size in range(largest)),
        "backward": terms * (terms + 1) // 2,
    }[plan.method]
    if fits > _MOST_FITS:
        raise too_long(plan, terms, f"with this loss it may take over {_MOST_FITS:,} fits")
    return largest


def _problem(data: Dataset, request: Request) -> Problem:
    design, settings = data.design, request.settings
    return Problem(
        data.kept_batches(),
        request.loss_for(design),
        design.names,
        design.intercept,
        l1_ratio=settings.l1_ratio,
        standardize=settings.standardize,
        seed=settings.seed,
    )


def _fits(plan: Plan, problem: Problem, data: Dataset, largest: int) -> Iterator[_Fitted]:
    if plan.alphas is not None:
        for solution in penalty_path(problem, plan.alphas):
            yield _Fitted(solution.coef, 2 * (solution.loss_sum or 0.0), solution.converged)
        return
    columns = [term.columns for term in coder_of(data).design.terms]
    judge = _RefittingJudge(problem, columns, plan.price(data.census.rows))
    yield from map(judge.fitted, SEARCHES[plan.method](judge, largest)[not problem.intercept :])


def _step(plan: Plan, place: int, fitted: _Fitted, errors: Tally, design: Design) -> Step:
    slopes = np.nan_to_num(fitted.coef[:, 1:]).ravel()
    at = np.flatnonzero(slopes)
    return Step(
        at,
        slopes[at],
        float(errors.mean),
        fitted.deviance,
        len(at) + len(fitted.coef) * design.intercept,
        len(at) if fitted.subset is None else len(fitted.subset),
        None if plan.alphas is None else float(plan.alphas[place]),
        fitted.subset,
    )


def _tested(
    plan: Plan, request: Request, study: Study, fold: int, largest: int, count: int
) -> Tally:
    [data] = study.datasets
    with study.without(fold):
        training = study.training(data, fold).surveyed()
        design = coder_of(training).design
        held = held_out_batches(study, data, fold, training)
        fits = iter([_Fitted(np.zeros((1, design.width + 1)), 0.0, True)] * count)
        if not has_one_class(design):
            fits = _fits(plan, _problem(training, request), training, largest)
        tallies = []
        for fitted in fits:
            tallies.append(errors_of(held, design, fitted.coef))
            if plan.is_penalty and not fitted.converged:
                study.doubt(fold, ["some fits did not converge, so their test errors are rough."])
    return Tally.of_fold(tallies[0].weight, np.array([tally.total for tally in tallies]))


class _RefittingJudge(Judge):
    """The deviance is twice the summed loss."""

    def __init__(self, problem: Problem, columns: Sequence[range], price: float) -> None:
        super().__init__(columns, price * problem.loss.outputs)
        batches = problem.batches.map(_dense).cached(attrgetter("nbytes"))
        self._problem = replace(problem, batches=batches)
        self._known: dict[Subset, _Fitted] = {}

    def deviance(self, subset: Subset) -> float:
        return self.fitted(subset).deviance

    def fitted(self, subset: Subset) -> _Fitted:
        subset = tuple(sorted(subset))
        if subset not in self._known:
            self._known[subset] = self._solved(subset)
        return self._known[subset]

    def _solved(self, subset: Subset) -> _Fitted:
        problem, at = self._problem, self.columns_of(subset)
        coef = np.zeros((problem.loss.outputs, problem.width + 1))
        if not (len(at) or problem.intercept):
            return _Fitted(
                coef, 2 * problem.batches.sum(partial(_at_zero, problem.loss)), True, subset
            )
        batches, names = problem.batches.map(partial(_only, at)), [problem.names[j] for j in at]
        solution = solve(replace(problem, batches=batches, names=names), "auto")
        coef[:, np.append(0, at + 1)] = solution.coef
        return _Fitted(coef, 2 * (solution.loss_sum or 0.0), solution.converged, subset)


def _dense(batch: Batch) -> Batch:
    return replace(batch, x=Matrix.of(batch.x.to_numpy()))


def _only(columns: Ints, batch: Batch) -> Batch:
    return replace(batch, x=Matrix.of(batch.x.dense[:, columns]))


def _at_zero(loss: Loss, batch: Batch) -> float:
    scores = np.zeros(len(batch) if loss.outputs == 1 else (len(batch), loss.outputs))
    return float(Tally.of_rows(loss.value(batch.y, scores), batch.weights).total)
