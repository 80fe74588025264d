"""`select`: try a method's candidates, choose one, and fit it to all the rows."""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.dataset import Dataset
from leastwise.dataset.tables import design_of
from leastwise.errors import Caveat, LeastwiseError, UsageError, counted, option
from leastwise.fitting.plan import Request
from leastwise.fitting.route import fit_dataset
from leastwise.fitting.serving import with_smearing_and_words
from leastwise.formula.language.syntax import is_call
from leastwise.inference.draws import are_draws
from leastwise.inference.statistics import Statistics
from leastwise.objective.partial import sample_size
from leastwise.responses.metrics import METRICS
from leastwise.results import Fit
from leastwise.results.selection import Candidate, Selection
from leastwise.selection.datasets import with_terms
from leastwise.selection.metrics import (
    LOSS,
    LOSS_CURE,
    from_squares,
    metric_for,
    repeats_loss,
    shows_error_rate,
)
from leastwise.selection.refitted_paths import refitted_trial
from leastwise.selection.scheme import Scheme, require_plain
from leastwise.selection.strategy import Strategy
from leastwise.selection.study import Study
from leastwise.selection.summed_paths import largest_subset, summed_trial
from leastwise.selection.sums import FoldSums, with_intercepts
from leastwise.selection.trial import Step, Trial
from leastwise.sources import as_source, revising_kinds
from leastwise.transforms.smooths import Smooth

_STILL_FALLING = 0.99
SELECTION_CAVEAT = Caveat(
    "selection_ignored",
    "the standard errors and p-values ignore the selection, so the terms look surer than they are.",
    "For honest ones, fit the chosen terms to other rows.",
)


def select_fit(
    formula: str, data: object, request: Request, strategy: Strategy, scheme: Scheme
) -> Fit:
    parsed, source = request.parse(formula), as_source(data)
    require_plain(parsed)
    if parsed.random or any(is_call(one, Smooth) for one in parsed.atoms.values()):
        raise UsageError(
            "the rows choose the penalty of random effects and smooths, so there is none to "
            "select.\nFit the formula as it is, or compare some with `cross_validate`."
        )
    if strategy.criterion != "cv":
        _refuse_options_of_folds(request, scheme, strategy.criterion)

    def work() -> Fit:
        is_optional = strategy.size is not None and scheme.folds is None and scheme.is_by_position
        own = scheme
        if strategy.criterion == "cv":
            own = scheme.with_whole_clusters(request.settings.cluster, [parsed], source)
        [planned] = request.datasets([parsed], source, own.roles)
        if strategy.criterion == "cv":
            try:
                return _search(planned, strategy, own, request)
            except LeastwiseError:
                # Test errors that were not asked for, and decide nothing, must not be in the way.
                if not is_optional:
                    raise
        return _search(planned, strategy, None, request)

    return revising_kinds(source, work)


def _refuse_options_of_folds(request: Request, scheme: Scheme, criterion: str) -> None:
    given = {"metric": request.metric, "folds": scheme.folds, "fold_column": scheme.column}
    if request.settings.time is None:  # else it serves Newey–West errors
        given["time"] = scheme.time
    for name, value in given.items():
        if value is not None:
            raise UsageError(
                f"{name} is for cross-validation, and the criterion {criterion!r} has no folds.\n"
                "Leave out one of the two."
            )


def _search(planned: Dataset, strategy: Strategy, scheme: Scheme | None, request: Request) -> Fit:
    names = [term.name for term in design_of(planned).coded]
    least = 0 if planned.design.intercept else 1
    if not names:
        raise UsageError("the formula has no terms to choose among.\nAdd some, or write y ~ .")
    if strategy.is_subset:
        strategy.check_size(least, len(names), "term")
        # Before any row is read, on the kindest guess at the columns and rows.
        largest_subset(strategy, len(names), len(names), sys.maxsize)
    study = Study.of([planned], scheme, request, is_search=True)
    design = design_of(study.datasets[0])
    if not design.width:
        raise UsageError("no term of the formula varies in these rows.\nAdd one that does.")
    if strategy.criterion != "cv":
        _require_a_likelihood(study, request, strategy.criterion)
    metric = metric_for(request.metric, design.response, study.plans[0].loss)
    return fit_best_candidate(
        study, strategy, request, metric, try_candidates(study, strategy, request, metric)
    )


def _require_a_likelihood(study: Study, request: Request, criterion: str) -> None:
    data, settings = study.datasets[0], request.settings
    if settings.has_sampling_weights:
        raise UsageError(
            f"{criterion.upper()} needs a likelihood, and sampling weights give none.\n"
            f"Pass {option('criterion', 'cv')}."
        )
    if settings.class_weight is None and are_draws(
        data.batches(), study.plans[0].loss, data.design.response, settings.weights is not None
    ):
        return
    raise UsageError(
        f"{criterion.upper()} needs whole counts, trials and weights of classes. With these, the "
        f"choice would depend on their units.\nPass {option('criterion', 'cv')}."
    )


def try_candidates(study: Study, strategy: Strategy, request: Request, metric: str) -> Trial:
    """The method's candidates, and their errors by the metric."""
    design = study.datasets[0].design
    if strategy.is_penalty:
        is_term = design.term_mask(study.plans[0].loss.named_scores())
        strategy.check_size(0, int(is_term[:, 1:].sum()), "coefficient")
    if _is_by_sums(study, strategy):
        trial = FoldSums.run_precisely(study, 0, partial(summed_trial, strategy, request.settings))
        factor = METRICS[metric].of_squares or 1.0
        steps = [replace(step, train_error=factor * step.train_error) for step in trial.steps]
        trial = replace(
            trial, steps=steps, errors=trial.errors and from_squares(metric, trial.errors)
        )
    else:
        trial = refitted_trial(strategy, replace(request, solver="auto"), study, metric)
    if trial.errors is not None:
        study.require_tested(trial.errors, metric)
    if strategy.has_components:
        strategy.check_size(0 if design.intercept else 1, trial.steps[-1].size, "component")
    return trial


def _is_by_sums(study: Study, strategy: Strategy) -> bool:
    """Sums cost the cube of the columns, so a quick path uses the rows where those are fewer."""
    [data], most = study.datasets, tuning.GRAM_COLUMNS
    if strategy.is_quick:
        most = min(max(data.census.rows, tuning.SMALL_GRAM_COLUMNS), most)
    return study.are_summed[0] and data.design.width <= most


def fit_best_candidate(
    study: Study, strategy: Strategy, request: Request, metric: str, trial: Trial
) -> Fit:
    [data] = study.datasets
    design = design_of(data)
    names, loss = [term.name for term in design.coded], study.plans[0].loss
    is_undone = request.settings.original_scale and metric == "mse"
    shows_loss = is_undone or not repeats_loss(metric, design.response, loss)
    shows_rate = shows_error_rate(metric, design.response)
    size = sample_size(data.batches(), loss, data.census.rows)
    candidates = trial.candidates(strategy, names, size, shows_loss, shows_rate)
    sign = METRICS[metric].sign if strategy.criterion == "cv" else 1
    chosen = strategy.choose(candidates, sign)
    fit = _fit_candidate(
        study, strategy, trial.steps[chosen], names, replace(request, metric="loss")
    )
    warnings = [*fit.warnings, *study.warnings, *_about_path(strategy, candidates, chosen, sign)]
    if metric == "error" and strategy.size is None:
        warnings += _about_ranking_by_loss(strategy, trial, chosen)
    selection = _selection_record(
        strategy, trial, metric, candidates, chosen, replace(fit, design=design)
    )
    return replace(fit, selection=selection, warnings=tuple(dict.fromkeys(warnings)))


def _fit_candidate(
    study: Study, strategy: Strategy, step: Step, names: list[str], request: Request
) -> Fit:
    """The chosen candidate as `fit` would give it, on the rows that every candidate had."""
    [data] = study.datasets
    if step.subset is not None:
        data = with_terms(data, [names[term] for term in step.subset])
    request = replace(request, settings=replace(request.settings, alpha=step.alpha or 0.0))
    is_by_sums = _is_by_sums(study, strategy)
    is_summed_lasso = (
        is_by_sums and request.settings.needs_lasso_solver and request.solver == "auto"
    )
    if strategy.has_components or is_summed_lasso:
        solver = strategy.method if strategy.has_components else "active-set"
        sums = FoldSums(study, data, study.summaries[0])
        return with_smearing_and_words(_fit_from_step(sums, step, request, solver), data)
    return fit_dataset(data, request, study.summaries[0].whole.products if is_by_sums else None)


def _fit_from_step(sums: FoldSums, step: Step, request: Request, solver: str) -> Fit:
    """A candidate that has no standard errors, and so needs no further pass."""
    design, census = sums.data.design, sums.data.census
    products, slopes = sums.whole().select(design.keys), np.zeros((design.width, 1))
    slopes[step.at, 0] = step.slopes
    coef = with_intercepts(products, design.intercept, slopes)
    total = products.total_squares(design.intercept) / products.weight
    return Fit(
        design=design,
        settings=request.settings,
        loss=sums.study.plans[0].loss,
        solver=solver,
        coef=coef,
        census=census,
        statistics=Statistics(float(1 - step.mean_square / total) if total else None),
        spreads=products.spreads,
        means=products.training_means,
        warnings=tuple(sums.data.warnings),
    )


def _selection_record(
    strategy: Strategy,
    trial: Trial,
    metric: str,
    candidates: list[Candidate],
    chosen: int,
    whole: Fit,
) -> Selection:
    places, paths = trial.largest_paths()
    design = whole.design
    slopes = (divmod(place, design.width) for place in places.tolist())
    rule = "loss" if strategy.is_by_loss else strategy.rule
    return Selection(
        strategy.method,
        strategy.criterion,
        rule if strategy.size is None else "size",
        metric,
        candidates,
        chosen,
        [whole.named_scores[score].term(design.names[column]) for score, column in slopes],
        paths,
    )


def _about_ranking_by_loss(strategy: Strategy, trial: Trial, chosen: int) -> list[Caveat]:
    """Neighbours on a path differ too little to be worth a word, and '1se' gives up some loss."""
    if trial.errors is None:
        return []
    losses, least = trial.errors.mean[:, LOSS], int(trial.errors.mean[:, LOSS].argmin())
    slack = abs(losses[least]) * (1 - _STILL_FALLING if strategy.is_penalty else 1e-9)
    slack += trial.errors.std_error[least, LOSS] if strategy.rule == "1se" else 0.0
    if not losses[chosen] > losses[least] + slack:
        return []
    step = trial.steps[least]
    which = f"size {step.size:,}" if step.alpha is None else f"alpha {step.alpha:.4g}"
    return [
        Caveat(
            "metric_disagrees",
            f"the {METRICS['error'].title} and the loss rank the candidates differently: "
            f"the one of {which} has a loss of {losses[least]:.4g}, and the one chosen "
            f"{losses[chosen]:.4g}.",
            LOSS_CURE,
        )
    ]


def _about_path(
    strategy: Strategy, candidates: list[Candidate], chosen: int, sign: int
) -> list[Caveat]:
    found, cure = candidates[chosen], f"Name other penalties with {option('alphas')}."
    if not strategy.is_penalty or strategy.is_quick:
        return []
    if strategy.size is not None:
        if found.size == strategy.size:
            return []
        return [
            Caveat(
                "size_not_reached",
                f"no penalty on the path leaves {counted(strategy.size, 'coefficient')}; the one "
                f"chosen leaves {found.size:,}.",
                cure,
            )
        ]
    is_last = (
        0 < chosen == len(candidates) - 1 and strategy.criterion == "cv" and strategy.alphas is None
    )
    if (
        is_last
        and sign > 0
        and (found.score or 0.0) < _STILL_FALLING * (candidates[-2].score or 0.0)
    ):
        return [
            Caveat(
                "path_too_short",
                "the test error was still falling at the least penalty tried.",
                cure,
            )
        ]
    return []
