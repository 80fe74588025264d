"""`cross_validate`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.cluster import runner_for
from leastwise.dataset import Dataset
from leastwise.dataset.tables import plan_tables
from leastwise.errors import UsageError, announce, quoted
from leastwise.fitting import least_squares
from leastwise.fitting.api import checked_batch_rows
from leastwise.fitting.route import Request, fit_dataset
from leastwise.formula import Formula, TooWide, parse
from leastwise.formula.syntax import show
from leastwise.losses import Loss
from leastwise.model import Settings
from leastwise.selection.comparison import Comparison
from leastwise.selection.folds import EachRow
from leastwise.selection.leverage import has_shortcut, leave_one_out
from leastwise.selection.plan import Plan
from leastwise.selection.refits import errors_of, has_one_class, held_out_batches
from leastwise.selection.scheme import Scheme
from leastwise.selection.study import Study, coder_of, has_l1, is_least_squares
from leastwise.selection.summed_paths import summed_trial
from leastwise.selection.sums import FoldSums
from leastwise.selection.tally import Tally
from leastwise.solvers import GD, SGD
from leastwise.sources import as_source, settled
from leastwise.stream import merge_all
from leastwise.summaries.redundancy import redundancy_warnings


def cross_validate(
    formulas: str | Iterable[str],
    data: Any,
    *,
    folds: int | str | None = None,
    fold_column: str | None = None,
    holdout: float | None = None,
    loss: str | Loss = "auto",
    solver: str | GD | SGD = "auto",
    weights: str | None = None,
    cov: str = "classical",
    cluster: str | None = None,
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    standardize: bool = True,
    batch_rows: int | None = None,
    seed: int = 0,
    client: Any = None,
) -> Comparison:
    """Estimate the test error of one formula, or of several on the same rows and folds.

    The score is the mean squared error, or for classes the share misclassified, over all held-out
    rows; with `weights`, the weighted mean. Print the result for a ranking.

    Args:
        formulas: one, or a list with the same response.
        data: as for `fit`.
        folds: how many (10 by default), or "loo" to leave out one row at a time.
        fold_column: hold out the rows of each of its values in turn. With `folds` too, its values
            are dealt whole into that many folds.
        holdout: instead of folds, test once on this share of the rows.
        seed: for dealing the rows.

    The other arguments are those of `fit`. `cov` and `cluster` change no prediction.
    """
    Settings(weights, cov, cluster, alpha, l1_ratio, standardize, seed)
    settings = Settings(weights, alpha=alpha, l1_ratio=l1_ratio, standardize=standardize, seed=seed)
    request, scheme = Request(settings, loss, solver), Scheme(folds, fold_column, holdout, seed)
    parsed, source = _parsed(formulas), as_source(data)

    def work() -> Comparison:
        planned = plan_tables(
            parsed,
            source,
            weights=weights,
            cluster=cluster,
            fold_column=fold_column,
            classes=request.needs_classes,
            batch_rows=checked_batch_rows(batch_rows),
            runner=runner_for(client),
        )
        return _compared(planned, scheme, request)

    result = settled(source, work)
    announce(result.warnings)
    return result


@dataclass(frozen=True, eq=False)
class _Result:
    train_error: float
    tally: Tally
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


def _compared(planned: list[Dataset], scheme: Scheme, request: Request) -> Comparison:
    if scheme.is_each_row and all(has_shortcut(coder_of(one).design, request) for one in planned):
        with contextlib.suppress(TooWide):
            found = leave_one_out(planned, request)
            figures = found.tally.mean, found.tally.std_error, np.array(found.train_errors)
            return _described(found.datasets, *figures, EachRow().description(0), found.warnings)
    study, results = Study.of(planned, scheme, request, is_search=False), []
    for index, data in enumerate(study.datasets):
        is_summed = scheme.holdout is None and is_least_squares(coder_of(data).design, request)
        if is_summed:
            route = _lasso if has_l1(request.settings) and data.design.width else _from_sums
            results.append(FoldSums.precisely(study, index, partial(route, request.settings)))
        else:
            results.append(_by_refits(study, data, request))
        if not results[-1].tally.units:
            raise study.strangers.refusal()
    return _described(
        study.datasets,
        np.hstack([result.tally.mean for result in results]),
        np.hstack([result.tally.std_error for result in results]),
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
) -> Comparison:
    first = datasets[0]
    about_data = [warning for data in datasets for warning in data.warnings]
    return Comparison(
        [coder_of(data).design.formula for data in datasets],
        "error" if first.design.is_classifier else "mse",
        scores,
        std_errors,
        train_errors,
        method,
        first.census.rows,
        first.census.dropped,
        coder_of(first).weights,
        list(dict.fromkeys(about_data + warnings)),
    )


def _from_sums(settings: Settings, sums: FoldSums) -> _Result:
    design = sums.data.design
    whole = least_squares.solve(design, settings, sums.whole())
    sums.require_precision(whole)
    factor = whole.factor
    relation = factor.relations[design.width + 1][:, None]
    [squares] = sums.squared_errors(whole.products, factor.products.origin, relation)
    known, tallies = redundancy_warnings(factor, design.names), []
    for split in sums.splits():
        solution = least_squares.solve(split.design, settings, split.training)
        sums.require_precision(solution)
        factor = solution.factor
        sums.study.doubt(split.fold, redundancy_warnings(factor, split.design.names), known)
        relation = factor.relations[split.design.width + 1][:, None]
        tallies.append(sums.tally(split, factor.products.origin, relation))
    return _Result(squares / whole.products.weight, merge_all(tallies), known)


def _lasso(settings: Settings, sums: FoldSums) -> _Result:
    trial = summed_trial(Plan.of("enet", "cv", "min", None, [settings.alpha]), settings, sums)
    assert trial.tally is not None
    return _Result(trial.steps[0].train_error, trial.tally, ())


def _by_refits(study: Study, data: Dataset, request: Request) -> _Result:
    design, tallies = coder_of(data).design, []
    is_holdout = len(study.tested) == 1
    request.loss_for(design)  # refuses a response that no fold could make fit
    if not is_holdout:
        whole = fit_dataset(data, request)
        train_error, known = errors_of(data.batches(), design, whole.coef).mean, whole.warnings
    for fold in study.tested:
        with study.without(fold):
            training = study.training(data, fold).surveyed()
            coef, warnings = np.zeros((1, training.design.width + 1)), tuple[str, ...]()
            if not has_one_class(coder_of(training).design):
                fit = fit_dataset(training, request)
                coef, warnings = fit.coef, fit.warnings
        rows = errors_of(held_out_batches(study, data, fold, training), design, coef)
        if is_holdout:
            return _Result(float(errors_of(training.batches(), design, coef).mean), rows, warnings)
        study.doubt(fold, warnings, known)
        tallies.append(Tally.of_fold(rows.weight, rows.total))
    return _Result(float(train_error), merge_all(tallies), known)
