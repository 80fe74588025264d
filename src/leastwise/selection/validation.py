"""The test errors of some formulas, on the same rows and folds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.dataset.tables import design_of
from leastwise.errors import Caveat, UsageError, listed, quoted
from leastwise.fitting.plan import Request
from leastwise.fitting.route import fit_dataset, least_squares
from leastwise.formula import Formula
from leastwise.formula.language.syntax import show
from leastwise.inference.mean_error import MeanError
from leastwise.losses import Loss
from leastwise.losses.parametric import is_estimated
from leastwise.responses.metrics import METRICS
from leastwise.results import Settings
from leastwise.running.stream import merge_all
from leastwise.selection.comparison import TestErrors, rank_order
from leastwise.selection.folds import EachRow
from leastwise.selection.leverage import LeaveOneOutErrors, has_shortcut, leave_one_out
from leastwise.selection.metrics import (
    LOSS_CURE,
    METRIC,
    Scorer,
    from_squares,
    metric_for,
    repeats_loss,
    shows_error_rate,
)
from leastwise.selection.refits import (
    Split,
    split_at,
    sum_over_folds,
    with_effects,
)
from leastwise.selection.scheme import Scheme, require_plain
from leastwise.selection.strategy import Strategy
from leastwise.selection.study import Study
from leastwise.selection.summed_paths import summed_trial
from leastwise.selection.sums import FoldSums
from leastwise.sources import as_source, revising_kinds


def compare_formulas(
    formulas: str | Iterable[str], data: object, request: Request, scheme: Scheme
) -> TestErrors:
    parsed, source = _parse_formulas(formulas, request), as_source(data)
    scheme = scheme.with_whole_clusters(request.settings.cluster, parsed, source)
    # Clustered rows with no label are left out, as from a fit, but no error is worked out.
    plain = replace(request, settings=request.settings.classical)
    return revising_kinds(
        source,
        lambda: _cross_validate(request.datasets(parsed, source, scheme.roles), scheme, plain),
    )


@dataclass(frozen=True, eq=False)
class _Result:
    train_error: float
    errors: MeanError  # as from a `Scorer`
    warnings: Sequence[Caveat]

    def from_squares(self, metric: str) -> _Result:
        """Where its errors are squared residuals."""
        train_error = self.train_error * (METRICS[metric].of_squares or 0)
        return _Result(train_error, from_squares(metric, self.errors), self.warnings)


def _parse_formulas(formulas: str | Iterable[str], request: Request) -> list[Formula]:
    # `parse` says what is wrong with anything else, such as a frame in the place of the formula.
    is_one = isinstance(formulas, str) or hasattr(formulas, "columns")
    if is_one or not isinstance(formulas, Iterable):
        formulas = [cast(str, formulas)]
    parsed = [request.parse(text) for text in formulas]
    if not parsed:
        raise UsageError("there is no formula to cross-validate.\nGive one, or a list of them.")
    for formula in parsed:
        require_plain(formula)
    first, *others = (show(formula.response) for formula in parsed)
    for other in others:
        if other != first:
            raise UsageError(
                f"the formulas have different responses, {quoted(first)} and {quoted(other)}, so "
                "their errors cannot be compared.\nGive them all the same left side."
            )
    return parsed


def _cross_validate(planned: list[Dataset], scheme: Scheme, request: Request) -> TestErrors:
    designs = (design_of(data) for data in planned)
    is_short = scheme.is_each_row and all(has_shortcut(design, request) for design in designs)
    if is_short and (found := leave_one_out(planned, request)):
        return _by_leverages(found, request)

    study, results = Study.of(planned, scheme, request, is_search=False), []
    # The widest formula lends its theta or delta to all.
    widest = max(study.datasets, key=lambda data: (data.design.width, data.design.formula))
    settings, response, loss = request.settings, widest.design.response, study.plans[0].loss
    metric = metric_for(request.metric, response, loss)
    common = fit_dataset(widest, request).loss if is_estimated(loss) else loss
    scorer = Scorer(metric, response, common, settings.log_to_undo(widest.design))
    for index, data in enumerate(study.datasets):
        if scheme.holdout is None and study.are_summed[index]:
            route = _lasso if settings.needs_lasso_solver and data.design.width else _from_sums
            squares = FoldSums.run_precisely(study, index, partial(route, settings))
            results.append(squares.from_squares(metric))
        else:
            results.append(_by_refits(study, data, request, scorer))
        study.require_tested(results[-1].errors, metric)
    method = study.folds.description(len(study.tested))
    return _collect_results(study.datasets, request, loss, results, method, study.warnings)


def _by_leverages(found: LeaveOneOutErrors, request: Request) -> TestErrors:
    metric = metric_for(request.metric, found.datasets[0].design.response, found.loss)
    errors = found.errors
    results = [
        _Result(train, replace(errors, total=total, squares=squares), found.warnings).from_squares(
            metric
        )
        for train, total, squares in zip(
            found.train_errors, errors.total, errors.squares, strict=True
        )
    ]
    return _collect_results(
        found.datasets, request, found.loss, results, EachRow().description(0), []
    )


def _collect_results(
    datasets: list[Dataset],
    request: Request,
    loss: Loss,
    results: list[_Result],
    method: str,
    warnings: list[Caveat],
) -> TestErrors:
    first = datasets[0]
    response = first.design.response
    metric = metric_for(request.metric, response, loss)
    scores, losses, *rates = np.vstack([result.errors.mean for result in results]).T
    earlier = [one for data in datasets for one in data.warnings]
    earlier += [one for result in results for one in result.warnings]
    found = TestErrors(
        [design_of(data).formula for data in datasets],
        metric,
        scores,
        np.vstack([result.errors.std_error for result in results])[:, METRIC],
        np.array([result.train_error for result in results]),
        method,
        first.census.rows,
        first.census.dropped,
        request.settings.weights,
        list(dict.fromkeys(earlier + warnings)),
        None if repeats_loss(metric, response, loss) else losses,
        rates[0] if shows_error_rate(metric, response) else None,
    )
    by_loss = rank_order(losses, losses)
    if metric == "error" and by_loss != found.ranking:
        found.caveats.append(
            Caveat(
                "metric_disagrees",
                f"the {METRICS[metric].title} and the loss rank the formulas differently: by the "
                f"loss, the order is {listed(found.formulas[j] for j in by_loss)}.",
                LOSS_CURE,
            )
        )
    return found


def _from_sums(settings: Settings, sums: FoldSums) -> _Result:
    design = sums.data.design
    whole = least_squares(design, settings, sums.whole())
    sums.require_precision(whole)
    residuals = whole.residuals
    [squares] = sums.squared_errors(whole.products, residuals.origin, residuals.relation[:, None])
    known, by_fold = whole.warnings(design.names), []
    for split in sums.splits():
        with sums.study.naming_fold(split.fold):
            solution = least_squares(split.design, settings, split.training)
        sums.require_precision(solution)
        sums.study.note_warnings(split.fold, solution.warnings(split.design.names), known)
        residuals = solution.residuals
        by_fold.append(sums.errors(split, residuals.origin, residuals.relation[:, None]))
    return _Result(squares / whole.products.weight, merge_all(by_fold), known)


def _lasso(settings: Settings, sums: FoldSums) -> _Result:
    trial = summed_trial(Strategy.of("enet", "cv", "min", None, [1.0]), settings, sums)
    assert trial.errors is not None
    return _Result(trial.steps[0].train_error, trial.errors, ())


def _by_refits(study: Study, data: Dataset, request: Request, scorer: Scorer) -> _Result:
    if len(study.tested) == 1:
        with split_at(study, data, study.tested[0]) as split:
            fitted, coef, loss, warnings = _fit_without_fold(split, request, scorer.common)
            train = fitted.errors(scorer, coef, loss, fitted.batches_of(split.training.pieces))
            errors = fitted.errors(scorer, coef, loss)
        return _Result(float(train.mean[METRIC]) if train.units else np.nan, errors, warnings)

    def errors_on(split: Split) -> MeanError:
        split, coef, loss, warnings = _fit_without_fold(split, request, scorer.common)
        study.note_warnings(split.fold, warnings, whole.warnings)
        return study.as_fold(split.fold, split.errors(scorer, coef, loss))

    whole = fit_dataset(data, request)
    train_error = float(
        scorer(with_effects(data, whole).batches(), whole.coef, whole.loss).mean[METRIC]
    )
    return _Result(train_error, sum_over_folds(study, data, errors_on), whole.warnings)


def _fit_without_fold(
    split: Split, request: Request, loss: Loss
) -> tuple[Split, Floats, Loss, Sequence[Caveat]]:
    if split.has_one_class:
        return split, split.zero_coef(loss), loss, ()
    fit = fit_dataset(split.training, request)
    return split.with_effects_of(fit), fit.coef, fit.loss, fit.warnings
