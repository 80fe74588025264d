"""`select`: try a method's candidates, choose one, and fit it to all the rows."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.cluster import runner_for
from leastwise.dataset import Dataset
from leastwise.dataset.tables import numeric_inputs, plan_tables
from leastwise.errors import LeastwiseError, UsageError, announce, counted, option
from leastwise.fitting.api import checked_batch_rows
from leastwise.fitting.least_squares import fit_least_squares
from leastwise.fitting.route import Request, fit_dataset
from leastwise.formula import parse
from leastwise.inference.statistics import Statistics
from leastwise.losses import Loss
from leastwise.model import Fit, Model, Settings
from leastwise.model.selected import Candidate, Selection
from leastwise.selection.plan import Plan
from leastwise.selection.refitted_paths import refitted_trial
from leastwise.selection.scheme import Scheme
from leastwise.selection.study import MOST_SUMMED_COLUMNS, Study, coder_of, has_l1, is_least_squares
from leastwise.selection.summed_paths import largest_subset, summed_trial
from leastwise.selection.sums import FoldSums
from leastwise.selection.trial import Step, Trial
from leastwise.solvers import GD, SGD
from leastwise.solvers.table import name_of
from leastwise.sources import as_source, settled

_STILL_FALLING = 0.99
SELECTION_CAVEAT = (
    "the standard errors and p-values ignore the selection, so the terms look surer than they are."
    "\nFor honest ones, fit the chosen terms to other rows."
)


def select(
    formula: str,
    data: Any,
    *,
    method: str,
    criterion: str = "cv",
    rule: str = "min",
    size: int | None = None,
    alphas: Sequence[float] | None = None,
    folds: int | str | None = None,
    fold_column: str | None = None,
    loss: str | Loss = "auto",
    solver: str | GD | SGD = "auto",
    weights: str | None = None,
    cov: str = "classical",
    cluster: str | None = None,
    alpha: float = 0.0,
    l1_ratio: float | None = None,
    standardize: bool = True,
    batch_rows: int | None = None,
    seed: int = 0,
    client: Any = None,
) -> Model:
    """Choose terms, a penalty or a number of components. `model.path` lists the candidates.

    Args:
        formula: with every term that may be used.
        data: as for `fit`.
        method: "best", "forward" or "backward" for subsets of the terms; "ridge", "lasso" or
            "enet" for a penalty; "pcr" for principal components.
        criterion: "cv", which repeats the whole search without each fold; "aic"; or "bic".
        rule: "min" for the least score, or "1se" for the simplest within a standard error of it.
        size: take this many terms, components or non-zero coefficients instead of choosing.
        alphas: the penalties to try, in place of a path that suits the data. `alpha` stays 0.
        folds, fold_column: as for `cross_validate`.
        l1_ratio: for "enet", where it is 0.5 unless given.

    The other arguments are those of `fit`. `solver`, `cov` and `cluster` serve the final fit only.
    """
    plan = Plan.of(method, criterion, rule, size, alphas)
    settings = Settings(weights, cov, cluster, alpha, 0.0, standardize, seed)
    request = Request(plan.settled(settings, l1_ratio), loss, solver)
    scheme, parsed = Scheme(folds, fold_column, None, seed), parse(formula)
    name_of(solver)  # refuses a wrong one before the search, not after
    source = as_source(data)

    def work() -> Fit:
        [planned] = plan_tables(
            [parsed],
            source,
            weights=weights,
            cluster=cluster,
            fold_column=fold_column,
            classes=request.needs_classes,
            batch_rows=checked_batch_rows(batch_rows),
            runner=runner_for(client),
        )
        if criterion == "cv" and size is not None and folds is None and fold_column is None:
            # Test errors were not asked for and decide nothing, so they must not stand in the way.
            with contextlib.suppress(LeastwiseError):
                return _selected(planned, plan, scheme, request)
            return _selected(planned, plan, None, request)
        return _selected(planned, plan, scheme if criterion == "cv" else None, request)

    fit = settled(source, work)
    announce(fit.warnings)
    # Every such fit has this fault, so it is kept with the model but interrupts nobody.
    caveats = () if fit.covariance is None else (SELECTION_CAVEAT,)
    return Model(replace(fit, warnings=(*fit.warnings, *caveats)))


def _selected(planned: Dataset, plan: Plan, scheme: Scheme | None, request: Request) -> Fit:
    names = [term.name for term in coder_of(planned).design.coded]
    least = int(not planned.design.intercept)
    if not names:
        raise UsageError("the formula has no terms to choose among.\nAdd some, or write y ~ .")
    if plan.is_subset:
        plan.check_size(least, len(names), "term")
        # Before any row is read, on the kindest guess at the columns and rows.
        largest_subset(plan, len(names), len(names), sys.maxsize)
    searching = Request(request.settings, request.loss)
    study = Study.of([planned], scheme, searching, is_search=True)
    design = coder_of(study.datasets[0]).design
    if not design.width:
        raise UsageError("no term of the formula varies in these rows.\nAdd one that does.")
    if plan.is_penalty:
        plan.check_size(0, design.width * request.loss_for(design).outputs, "coefficient")
    if is_least_squares(design, searching) and design.width <= MOST_SUMMED_COLUMNS:
        trial = FoldSums.precisely(study, 0, partial(summed_trial, plan, request.settings))
    else:
        trial = refitted_trial(plan, request, study)
    if trial.tally is not None and not trial.tally.units:
        raise study.strangers.refusal()
    if plan.method == "pcr":
        plan.check_size(least, trial.steps[-1].size, "component")
    candidates = trial.candidates(plan, names, study.datasets[0].census.rows)
    chosen = plan.choose(candidates)
    fit = _refitted(study, plan, trial.steps[chosen], names, request)
    doubts = [*fit.warnings, *study.warnings, *_doubts(plan, candidates, chosen)]
    selection = _record(plan, trial, candidates, chosen, replace(fit, design=design))
    return replace(fit, selection=selection, warnings=tuple(dict.fromkeys(doubts)))


def _refitted(study: Study, plan: Plan, step: Step, names: list[str], request: Request) -> Fit:
    """The chosen candidate as `fit` would give it, on the rows that every candidate had."""
    [data] = study.datasets
    if step.subset is not None:
        data = _keeping(data, [names[term] for term in step.subset])
    request = replace(request, settings=replace(request.settings, alpha=step.alpha or 0.0))
    design, products = coder_of(data).design, study.shares[0].whole.products
    is_summed = is_least_squares(design, request)
    if plan.method == "pcr" or (is_summed and has_l1(request.settings)):
        solver = "pcr" if plan.method == "pcr" else "active-set"
        fit = _as_found(FoldSums(study, data, study.shares[0]), step, request, solver)
    elif is_summed and products is not None:
        fit = fit_least_squares(data, products, request.loss_for(design), request.settings)
    else:
        return fit_dataset(data, request)
    return replace(fit, warnings=(*data.warnings, *fit.warnings))


def _keeping(data: Dataset, names: list[str]) -> Dataset:
    coder = coder_of(data)
    design = coder.design.keeping(names)
    census = data.census.for_inputs(numeric_inputs(design), numeric_inputs(coder.design))
    return replace(data, coder=replace(coder, design=design), known_census=census)


def _as_found(sums: FoldSums, step: Step, request: Request, solver: str) -> Fit:
    """A candidate that has no standard errors, and so needs no further pass."""
    design, census = sums.data.design, sums.data.census
    products, coef = sums.whole().select(design.keys), np.zeros(design.width + 1)
    coef[step.at + 1] = step.slopes
    means, variance = products.means, products.spreads[-1] ** 2
    if design.intercept:
        coef[0] = means[-1] - means[1:-1] @ coef[1:]
    total = variance if design.intercept else variance + means[-1] ** 2
    return Fit(
        design=design,
        settings=request.settings,
        loss=request.loss_for(design),
        solver=solver,
        coef=coef[None, :],
        census=census,
        statistics=Statistics(float(1 - step.train_error / total) if total else None),
        spreads=products.spreads,
    )


def _record(
    plan: Plan, trial: Trial, candidates: list[Candidate], chosen: int, whole: Fit
) -> Selection:
    places, paths = trial.traced()
    intercepts = (places // whole.design.width + 1) * whole.design.intercept
    return Selection(
        plan.method,
        plan.criterion,
        plan.rule if plan.size is None else "size",
        "error" if whole.design.is_classifier else "mse",
        candidates,
        chosen,
        [whole.term(place) for place in (places + intercepts).tolist()],
        paths,
    )


def _doubts(plan: Plan, candidates: list[Candidate], chosen: int) -> list[str]:
    found, cure = candidates[chosen], f"Name other penalties with {option('alphas')}."
    if not plan.is_penalty:
        return []
    if plan.size is not None:
        if found.size == plan.size:
            return []
        return [
            f"no penalty on the path leaves {counted(plan.size, 'coefficient')}; the one chosen "
            f"leaves {found.size:,}.\n{cure}"
        ]
    is_last = 0 < chosen == len(candidates) - 1 and plan.criterion == "cv" and plan.alphas is None
    if is_last and (found.score or 0.0) < _STILL_FALLING * (candidates[-2].score or 0.0):
        return [f"the test error was still falling at the least penalty tried.\n{cure}"]
    return []
