"""The test errors of some formulas, on the same rows and folds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.errors import UsageError, quoted
from leastwise.fitting.plan import Request, is_summed, plan
from leastwise.fitting.route import fit_dataset, least_squares
from leastwise.formula import Formula, parse
from leastwise.formula.syntax import show
from leastwise.results import Settings
from leastwise.running.stream import merge_all
from leastwise.selection.comparison import TestErrors
from leastwise.selection.folds import EachRow
from leastwise.selection.held_out import MeanError
from leastwise.selection.leverage import has_shortcut, leave_one_out
from leastwise.selection.refits import errors_of, has_one_class, held_out_batches
from leastwise.selection.scheme import Scheme
from leastwise.selection.strategy import Strategy
from leastwise.selection.study import Study, coder_of
from leastwise.selection.summed_paths import summed_trial
from leastwise.selection.sums import FoldSums
from leastwise.sources import as_source, revising_kinds
from leastwise.summaries.redundancy import redundancy_warnings


def compared(formulas: Any, data: Any, request: Request, scheme: Scheme) -> TestErrors:
    parsed, source = _parsed(formulas), as_source(data)
    # Clustered rows with no label are left out, as from a fit, but no error is worked out.
    plain = replace(request, settings=replace(request.settings, cov="classical", cluster=None))
    return revising_kinds(
        source, lambda: _compared(request.tables(parsed, source, scheme.column), scheme, plain)
    )


@dataclass(frozen=True, eq=False)
class _Result:
    train_error: float
    errors: MeanError
    warnings: Sequence[str]


def _parsed(formulas: Any) -> list[Formula]:
    is_several = isinstance(formulas, Iterable) and not (
        isinstance(formulas, str) or hasattr(formulas, "columns")
    )
    parsed = [parse(text) for text in (formulas if is_several else [formulas])]
    if not parsed:
        raise UsageError("there is no formula to cross-validate.\nGive one, or a list of them.")
    first, *others = (show(formula.response) for formula in parsed)
    for other in others:
        if other != first:
            raise UsageError(
                f"the formulas have different responses, {quoted(first)} and {quoted(other)}, so "
                "their errors cannot be compared.\nGive them all the same left side."
            )
    return parsed


def _compared(planned: list[Dataset], scheme: Scheme, request: Request) -> TestErrors:
    is_short = scheme.is_each_row and all(
        has_shortcut(coder_of(one).design, request) for one in planned
    )
    if is_short and (found := leave_one_out(planned, request)):
        figures = found.errors.mean, found.errors.std_error, np.array(found.train_errors)
        return _described(found.datasets, *figures, EachRow().description(0), found.warnings)
    study, results = Study.of(planned, scheme, request, is_search=False), []
    for index, data in enumerate(study.datasets):
        if scheme.holdout is None and is_summed(request, data.design):
            route = _lasso if request.settings.has_l1 and data.design.width else _from_sums
            results.append(FoldSums.precisely(study, index, partial(route, request.settings)))
        else:
            results.append(_by_refits(study, data, request))
        if not results[-1].errors.units:
            raise study.unseen.refusal()
    return _described(
        study.datasets,
        np.hstack([result.errors.mean for result in results]),
        np.hstack([result.errors.std_error for result in results]),
        np.array([result.train_error for result in results]),
        study.folds.description(len(study.tested)),
        [*(warning for result in results for warning in result.warnings), *study.warnings],
    )


def _described(
    datasets: list[Dataset],
    scores: Floats,
    std_errors: Floats,
    train_errors: Floats,
    method: str,
    warnings: list[str],
) -> TestErrors:
    first = datasets[0]
    about_data = [warning for data in datasets for warning in data.warnings]
    return TestErrors(
        [coder_of(data).design.formula for data in datasets],
        "mse" if first.design.classes is None else "error",
        scores,
        std_errors,
        train_errors,
        method,
        first.census.rows,
        first.census.dropped,
        coder_of(first).roles.get("weights"),
        list(dict.fromkeys(about_data + warnings)),
    )


def _from_sums(settings: Settings, sums: FoldSums) -> _Result:
    design = sums.data.design
    whole = least_squares(design, settings, sums.whole())
    sums.require_precision(whole)
    factor = whole.factor
    relation = factor.relations[design.width + 1][:, None]
    [squares] = sums.squared_errors(whole.products, factor.products.origin, relation)
    known, by_fold = redundancy_warnings(factor, design.names), []
    for split in sums.splits():
        solution = least_squares(split.design, settings, split.training)
        sums.require_precision(solution)
        factor = solution.factor
        sums.study.doubt(split.fold, redundancy_warnings(factor, split.design.names), known)
        relation = factor.relations[split.design.width + 1][:, None]
        by_fold.append(sums.errors(split, factor.products.origin, relation))
    return _Result(squares / whole.products.weight, merge_all(by_fold), known)


def _lasso(settings: Settings, sums: FoldSums) -> _Result:
    trial = summed_trial(Strategy.of("enet", "cv", "min", None, [settings.alpha]), settings, sums)
    assert trial.errors is not None
    return _Result(trial.steps[0].train_error, trial.errors, ())


def _by_refits(study: Study, data: Dataset, request: Request) -> _Result:
    design, by_fold = coder_of(data).design, []
    is_holdout = len(study.tested) == 1
    loss = plan(request, design).loss  # refuses a response that no fold could make fit
    if not is_holdout:
        whole = fit_dataset(data, request)
        train_error, known = errors_of(data.batches(), loss, whole.coef).mean, whole.warnings
    for fold in study.tested:
        with study.without(fold):
            training = study.training(data, fold).surveyed()
            coef, warnings = np.zeros((1, training.design.width + 1)), tuple[str, ...]()
            if not has_one_class(coder_of(training).design):
                fit = fit_dataset(training, request)
                coef, warnings = fit.coef, fit.warnings
        rows = errors_of(held_out_batches(study, data, fold, training), loss, coef)
        if is_holdout:
            return _Result(float(errors_of(training.batches(), loss, coef).mean), rows, warnings)
        study.doubt(fold, warnings, known)
        by_fold.append(MeanError.of_fold(rows.weight, rows.total))
    return _Result(float(train_error), merge_all(by_fold), known)
