"""The steps of `learn`: prepare the rows, try straight and shaped models, and keep the best."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.dataset import Dataset
from leastwise.dataset.tables import design_of
from leastwise.errors import Caveat, UsageError, listed, option, quoted
from leastwise.fitting.plan import Request
from leastwise.formula import Design
from leastwise.formula.language.syntax import Name, show
from leastwise.formula.values.states import Coding
from leastwise.links import LOG
from leastwise.responses.metrics import METRICS
from leastwise.results import Fit
from leastwise.results.importance import importance_in
from leastwise.results.learning import Learning
from leastwise.running.threads import borrow_blas_threads
from leastwise.selection.choice import fit_best_candidate, try_candidates
from leastwise.selection.datasets import with_cached_chunks
from leastwise.selection.folds import Folds
from leastwise.selection.learning import wild
from leastwise.selection.learning.assessment import assess_fit, in_original_units, reported_metrics
from leastwise.selection.learning.features import zoned_cycles
from leastwise.selection.learning.options import TermOptions, check_term_options
from leastwise.selection.learning.profile import Profile
from leastwise.selection.learning.search import NestedSearch, drawn_rows
from leastwise.selection.learning.subjects import subject_number
from leastwise.selection.metrics import LOSS, METRIC, metric_for
from leastwise.selection.scheme import Scheme, require_plain
from leastwise.selection.strategy import Strategy
from leastwise.selection.study import Study
from leastwise.selection.trial import Trial
from leastwise.sources import Chunk, Kind, as_source, revising_kinds

_SPARSE_RATIO = 0.5
_MANY_NUMBERS = 100
_FEW_ROWS = 10  # on fewer, the stated mean squared error is about two thirds of the true one
_HEAD_ROWS = 20_000
_MIN_COUNT, _MOST_LEVELS = 5, 20_000
_CATEGORIES_HELD_OUT = 3  # each costs a fit for every fold
_MOST_NAMED = 3  # warnings about one kind of thing


def learn_fit(
    formula: str,
    data: object,
    request: Request,
    scheme: Scheme,
    given_options: Collection[str],
    term_options: TermOptions,
) -> Fit:
    """`given_options` are the options that the user gave, and so are not ours to set."""
    parsed, source = request.parse(formula), as_source(data)
    require_plain(parsed)

    def work() -> Fit:
        formulas = [parsed]
        [raw] = request.datasets(formulas, source, scheme.roles)
        if cycles := zoned_cycles(design_of(raw)):  # which need the offsets of their times
            formulas.append(request.parse(f"{show(parsed.response)} ~ {' + '.join(cycles)}"))
            raw = request.datasets(formulas, source, scheme.roles)[0]
        [raw] = with_cached_chunks([replace(raw, pieces=raw.pieces.with_positions())])
        if raw.pieces.sum(len) <= tuning.SHAPING_ROWS:
            raw = replace(raw, pieces=raw.pieces.gathered())
        profile = Profile.of(raw)
        prepared = _with_preprocessing(request, raw, given_options, profile.rows)

        def dataset_with(preprocessing: Coding) -> Dataset:
            again, *_ = replace(prepared, preprocessing=preprocessing).datasets(
                formulas, source, scheme.roles
            )
            return _without_identifiers(profile.identifiers, replace(raw, coder=again.coder))

        unbounded = dataset_with(replace(prepared.preprocessing, holds_numbers=False))
        cells = wild.wild_cells(unbounded, _for_formula(prepared, raw.design), profile.rows)
        mistyped = tuple(dict.fromkeys(one.column for one in cells))
        rows = wild.without_cells(
            cells, dataset_with(replace(prepared.preprocessing, mistyped=mistyped))
        )
        fit = _choose_and_test(
            rows, prepared, _for_rows_to_come(scheme, profile), profile, given_options, term_options
        )
        return replace(fit, warnings=(*wild.warnings_of(cells), *fit.warnings))

    return revising_kinds(source, work)


def _for_rows_to_come(scheme: Scheme, profile: Profile) -> Scheme:
    """Unless the user has said what the folds are."""
    if not scheme.is_by_position or scheme.is_each_row:
        return scheme
    if profile.time is None:
        return replace(scheme, copies_by=profile.copies_by)
    return replace(scheme, time=profile.time, folds=min(scheme.count, profile.times - 1))


def _choose_and_test(
    data: Dataset,
    request: Request,
    scheme: Scheme,
    profile: Profile,
    given_options: Collection[str],
    term_options: TermOptions,
) -> Fit:
    study = Study.of([data], scheme, _for_formula(request, data.design), is_search=True)
    design, loss = design_of(study.datasets[0]), study.plans[0].loss
    metric_for(request.metric, design.response, loss)  # refuses one that does not suit
    # To hold out a category's levels would split the strata, and so flatter the error.
    categories = () if design.strata else profile.many_levels[:_CATEGORIES_HELD_OUT]
    by_levels = {name: scheme.of_new_levels(study.folds, name) for name in categories}
    obstacle = check_term_options(term_options, design, loss, "l1_ratio" in given_options)
    is_needed = bool(term_options.monotone or design.penalised_parts)
    # Among many numbers, a sparse elastic net may beat any curves.
    numbers = int(design.is_number.sum())
    has_rival = not is_needed and numbers >= min(_MANY_NUMBERS, max(profile.rows / 10, 10))
    best = None
    if obstacle is None and (is_needed or term_options.curves or term_options.pairs != 0):
        is_given = scheme.folds is not None or scheme.column is not None
        search = NestedSearch(
            study, request, term_options, is_given or has_rival, profile.copies_by
        )
        subject = subject_number(data) if scheme.is_by_position else None
        by_subject = {subject: scheme.of_new_levels(study.folds, subject)} if subject else {}
        best = search.fit(by_levels | by_subject, is_needed)
    if best is None or has_rival:
        straight = _straight_fit(study, request, by_levels, "l1_ratio" not in given_options)
        best = straight if best is None else _better(straight, best)
    assert best.learning is not None
    learning = replace(
        best.learning,
        left_out=tuple(profile.identifiers),
        formula=design.formula,
        why_straight=obstacle if term_options.curves and "l1_ratio" not in given_options else None,
        importance={} if design.is_wide else _importance(best, study.datasets[0]),
    )
    doubts = *_about_new_levels(learning), *_about_few_rows(profile.rows)
    warnings = (*_one_of_each_kind(best.warnings), *doubts)
    return replace(best, learning=learning, warnings=warnings)


def _for_formula(request: Request, design: Design) -> Request:
    """One that has its own penalties takes no elastic net."""
    if not design.penalised_parts:
        return request
    return replace(
        request, settings=replace(request.settings, alpha=0.0, coding="auto", scale="auto")
    )


def _straight_fit(
    study: Study, request: Request, by_levels: Mapping[str, Folds], tries_sparse: bool
) -> Fit:
    # On many small matrices, BLAS's threads spend their time waiting for each other.
    is_narrow = study.datasets[0].design.width <= tuning.SMALL_GRAM_COLUMNS
    with borrow_blas_threads() if is_narrow else contextlib.nullcontext():
        best = _best_fit(study, request, tries_sparse)
        again = replace(request, settings=best.settings)
        return replace(best, learning=assess_fit(study, best, again, by_levels))


def _better(straight: Fit, shaped: Fit) -> Fit:
    assert straight.learning is not None
    assert shaped.learning is not None
    error, sign = straight.learning.error, METRICS[straight.learning.metric].sign
    if sign * error <= sign * shaped.learning.error:
        return straight
    return replace(shaped, learning=replace(shaped.learning, straight=error))


def _importance(fit: Fit, data: Dataset) -> dict[str, float]:
    """In a sample of the rows, if they are many."""
    share = tuning.SAMPLE_ROWS / data.census.rows
    drawn = (
        data.pieces.map(partial(drawn_rows, share, fit.settings.seed)) if share < 1 else data.pieces
    )
    table = importance_in(fit, replace(data.with_design(fit.design), pieces=drawn))[0]
    return dict(table.select("input", "importance").iter_rows())


def _with_preprocessing(
    request: Request, data: Dataset, given_options: Collection[str], rows: int
) -> Request:
    design, settings = data.design, request.settings
    loss = design.response.loss(request.loss) if design.classes is None else None
    is_log = design.response_log is not None and bool(loss and loss.in_units_of_y)
    preprocessing = Coding(
        min_count=max(_MIN_COUNT, rows // _MOST_LEVELS),
        weighs_words=True,
        holds_numbers=is_log or bool(loss and loss.mean_link == LOG),
    )
    if "original_scale" not in given_options:
        settings = replace(settings, original_scale=is_log)
    if request.loss == "auto" and not data.design.strata and _is_zero_or_one(data):
        request = replace(request, loss="logistic")
    return replace(request, settings=settings, preprocessing=preprocessing, avoids_gram=True)


def _is_zero_or_one(data: Dataset) -> bool:
    """Of the response. As a rule, its first rows settle that it is not."""
    outcome = design_of(data).outcome
    if not (isinstance(outcome.node, Name) and outcome.kind is Kind.NUMBER):
        return False
    count = partial(_others_than_zero_or_one, outcome.node.name)
    return not (data.pieces.head(_HEAD_ROWS).sum(count) or data.pieces.sum(count))


def _others_than_zero_or_one(name: str, chunk: Chunk) -> int:
    values = chunk.frame[name].to_numpy()
    return int(np.count_nonzero(np.abs(values * (values - 1)) > 0))


def _without_identifiers(identifiers: list[str], data: Dataset) -> Dataset:
    design = design_of(data)
    names = [term.name for term in design.coded if {*identifiers}.isdisjoint(term.inputs)]
    if not names:
        why = f": {listed(identifiers)} looks like an ID" if identifiers else ""
        raise UsageError(
            f"there is nothing to learn from{why}.\nAdd terms, as in y ~ x + z; for free text, "
            "write words(column)."
        )
    return data.with_design(design.with_terms(names))


@dataclass(frozen=True)
class _Path:
    """The penalties of one l1_ratio, tried on every fold."""

    strategy: Strategy
    request: Request
    trial: Trial

    @classmethod
    def of(cls, study: Study, request: Request, metric: str, ratio: float) -> _Path:
        method, is_by_loss = "enet" if ratio else "ridge", request.metric == "loss"
        strategy = Strategy(method, "cv", "min", None, None, is_quick=True, is_by_loss=is_by_loss)
        settings = replace(request.settings, l1_ratio=ratio)
        request = replace(request, settings=settings)
        return cls(strategy, request, try_candidates(study, strategy, request, metric))

    def best_score(self, metric: str, std_errors: float = 0.0) -> float:
        """Less is better. It is made worse by this many of its standard errors."""
        errors = self.trial.errors
        assert errors is not None
        column, sign = (LOSS, 1) if self.strategy.is_by_loss else (METRIC, METRICS[metric].sign)
        scores = np.nan_to_num(sign * errors.mean[:, column], nan=np.inf, posinf=np.inf)
        best = scores.argmin()
        return float(scores[best] + std_errors * np.nan_to_num(errors.std_error[best, column]))


def _best_fit(study: Study, request: Request, tries_sparse: bool) -> Fit:
    """Its candidates are scored as its test error will be, though by default the loss chooses."""
    design = study.datasets[0].design
    loss = study.plans[0].loss
    metric = reported_metrics(request, design.response, loss)[0]
    path = _Path.of(study, request, metric, request.settings.l1_ratio)
    # Among many words or levels each tells a little, which suits ridge, and the other is slow.
    is_narrow = (design.width + 1) * loss.outputs_with_columns <= tuning.SMALL_GRAM_COLUMNS
    if tries_sparse and (is_narrow or design.is_number.sum() >= _MANY_NUMBERS):
        # It can stake much on one rare level, so it has to win clearly.
        sparse = _Path.of(study, request, metric, _SPARSE_RATIO)
        path = sparse if sparse.best_score(metric, 0.5) < path.best_score(metric) else path
    trial, log = path.trial, request.settings.log_to_undo(design)
    if log and trial.coefs and metric == "mse":
        trial = in_original_units(study, trial, log)
    return fit_best_candidate(study, path.strategy, path.request, metric, trial)


def _about_few_rows(rows: int) -> list[Caveat]:
    if rows >= _FEW_ROWS:
        return []
    return [
        Caveat(
            "few_rows",
            f"the test error rests on only {rows} rows, which chose the model too, so it is "
            "likely to be well below the error on new rows.",
            "Score the model on other rows, or gather more.",
        )
    ]


def _about_new_levels(learning: Learning) -> list[Caveat]:
    usual, new, column = learning.error, learning.new_levels, learning.many_levels
    metric = METRICS[learning.metric]
    if new is None:
        return []
    # An AUC is best at 1.
    is_much_worse = new > 2 * usual if metric.sign > 0 else 1 - new > 2 * (1 - usual)
    if not is_much_worse:
        return []
    return [
        Caveat(
            "new_levels",
            f"the test error is for levels of {quoted(column)} that were fitted. On levels never "
            f"seen the {metric.shown_title} is {metric.shown(new):.4g}, "
            f"not {metric.shown(usual):.4g}.",
            f"If the rows to come have new levels, pass "
            f"{option('fold_column', column)} and {option('folds', 5)}.",
        )
    ]


def _one_of_each_kind(warnings: tuple[Caveat, ...]) -> tuple[Caveat, ...]:
    """What is said of several columns is said once."""
    alike: dict[Caveat | str, list[Caveat]] = {}
    for warning in warnings:
        alike.setdefault(warning if warning.subject is None else warning.kind, []).append(warning)
    found = []
    for first, *others in alike.values():
        if names := dict.fromkeys(one.subject for one in others if one.subject != first.subject):
            first = replace(
                first, what=f"{first.what} The same goes for {listed(names, _MOST_NAMED)}."
            )
        found.append(first)
    return tuple(found)
