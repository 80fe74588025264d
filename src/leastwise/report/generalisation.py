"""The error to expect on new rows, got as cheaply as the model allows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset.alignment import in_fitted_order
from leastwise.dataset.array_values import as_matrix, as_numbers, label_codes, per_row
from leastwise.errors import LeastwiseError, counted, listed, option, quoted
from leastwise.fitting.plan import Request
from leastwise.formula.rewriting import rewrite
from leastwise.report.plots.subject import Subject
from leastwise.results import Fit
from leastwise.results.selection import Selection
from leastwise.selection.scheme import Scheme
from leastwise.selection.validation import compare_formulas

# The work, in entries of the design, up to which a fit is repeated ten times, and five times.
_TEN_REFITS, _FIVE_REFITS = 2 * 10**5, 10**7
_WORDS_PER_ROW, _WORK_PER_COEFFICIENT = 100, 10
_STEPS_OF_REML = 10  # each costs about as much as a plain fit


@dataclass(frozen=True)
class Generalisation:
    metric: str
    note: str  # how the test error was measured, or why it was not
    test: float | None = None
    std_error: float | None = None
    train: float | None = None
    baseline: float | None = None  # of a model with no terms, where it was cross-validated too
    straight: float | None = None  # of a learned model, without its curves and pairs
    is_held_out: bool = True  # or else `test` is of the rows given

    @classmethod
    def of(cls, subject: Subject) -> Generalisation:
        fit, examination = subject.fit, subject.examination
        if (learning := fit.learning) is not None:
            how = "the penalty was chosen on the same folds"
            if fit.has_learned_terms:
                how = "each fold found its curves, pairs and penalties without its held-out rows"
            note = f"Measured by {learning.method}; {how}."
            if not examination.is_training:
                note += (
                    f" The {counted(examination.rows, 'row')} given are not just those that were "
                    "fitted. Only if the model has seen none of them is theirs a test error too."
                )
            test, std_error, baseline = learning.errors
            here = examination.scores.get(learning.metric)
            straight = None if learning.straight == test else learning.straight
            return cls(learning.metric, note, test, std_error, here, baseline, straight)
        metric = _plainest_metric(fit)
        if not examination.is_training and metric not in examination.scores:
            metric = fit.response.plain_metric
        here = examination.scores.get(metric)
        if not examination.is_training:
            note = (
                f"These {counted(examination.rows, 'row')} are not just those that were fitted, so "
                "nothing was refitted. If the model has seen none of them, this is a test error."
            )
            return cls(metric, note, here, is_held_out=False)
        if fit.selection is not None:
            return _of_selection(fit.selection)
        if fit.design.formula is None and fit.design.is_wide:
            note = "A sparse array is not cross-validated. Score rows that you kept back."
            return cls(metric, note)
        try:
            return _by_refitting(subject)
        except LeastwiseError as fault:
            return cls(metric, f"It could not be measured: {fault}", train=here)


def _plainest_metric(fit: Fit) -> str:
    """The report chooses nothing, so for classes it gives the error rate rather than the loss."""
    return fit.loss.metric or fit.response.plain_metric


def _of_selection(selection: Selection) -> Generalisation:
    chosen = selection.candidates[selection.chosen]
    if selection.criterion != "cv" or chosen.score is None:
        note = (
            "This model was chosen without cross-validation, and refitting only the chosen terms "
            "would flatter them. Select with the criterion 'cv' to get a test error."
        )
        return Generalisation(selection.metric, note, train=chosen.train_error)
    note = (
        "From the selection itself, in which each fold made its own choice. As the pick of "
        f"{counted(len(selection.candidates), 'candidate')}, it is slightly optimistic."
    )
    return Generalisation(
        selection.metric, note, chosen.score, chosen.std_error, chosen.train_error
    )


def _by_refitting(subject: Subject) -> Generalisation:
    fit, settings = subject.fit, subject.fit.settings
    formula, data = fit.formula, subject.given.data
    if formula is None:
        (formula, data), settings = _as_table(subject), settings.classical
    request = Request(
        settings, fit.loss, "sgd" if fit.solver == "sgd" else "auto", metric=_plainest_metric(fit)
    )
    formulas, design = [formula], fit.design
    # Both of these are about terms that the constant lacks.
    is_free = settings.constraints is None and not settings.reml
    if request.metric not in ("mse", "error") and design.intercept and is_free:
        random = (term.spelling for one in design.groupings for term in one.terms)
        bare = rewrite(design, [*(term.spelling for term in design.terms), *random], (), None)
        formulas.append(bare or formula.removesuffix(" + ."))
    result = compare_formulas(formulas, data, request, replace(_scheme(fit), seed=settings.seed))
    notes = [f"Measured by {result.method}, so no row is scored by a fit that has seen it."]
    if names := [one.name for one in design.groupings]:
        notes.append(
            f"It is for more rows of these levels of {listed(names)}. For new levels, "
            f"cross-validate with {option('fold_column')}."
        )
    if settings.weights is not None:
        notes.append(f"Errors are weighted by {quoted(settings.weights)}.")
    if fit.solver in ("gd", "sgd"):
        notes.append("Those fits ran with default solver settings.")
    notes += [f"Note: {one}" for one in result.caveats if one not in fit.warnings][:2]
    error = float(result.std_errors[0])
    return Generalisation(
        result.metric,
        " ".join(notes),
        float(result.scores[0]),
        error if math.isfinite(error) else None,
        float(result.train_errors[0]),
        float(result.scores[1]) if formulas[1:] else None,
    )


def _scheme(fit: Fit) -> Scheme:
    """Least squares gets ten folds from one pass. Other fits pay for each, so the dear get few."""
    rows = fit.census.rows
    cluster = next((way for way in fit.settings.ways if "^" not in way), None)
    entries = _WORDS_PER_ROW * len(fit.coef) if fit.design.is_wide else fit.coef.size
    work = rows * entries + _WORK_PER_COEFFICIENT * fit.coef.size
    if fit.mixed is not None:
        work *= _STEPS_OF_REML
    elif fit.products is not None and fit.is_least_squares:
        work = 0
    folds = 10 if work <= _TEN_REFITS else 5
    if fit.settings.time is not None and fit.design.formula:
        return Scheme(time=fit.settings.time, usual_count=folds)
    clusters = None if fit.covariance is None else fit.covariance.clusters
    # Rows of a cluster give each other away. But a cluster that is a term cannot be held out.
    if clusters and cluster and fit.design.formula and cluster not in fit.design.inputs:
        return Scheme(min(folds, clusters), cluster)
    return Scheme(min(folds, max(rows, 2))) if work <= _FIVE_REFITS else Scheme(holdout=0.2)


def _as_table(subject: Subject) -> tuple[str, dict[str, Floats]]:
    """A dense array as named columns, and the formula that fits them alike."""
    design, given = subject.fit.design, subject.given
    x = np.asarray(as_matrix(in_fitted_order(design, given.data)).dense)
    table = {f"x{place}": column for place, column in enumerate(x.T)}
    roles = {role: one for role, one in given.roles.items() if role not in ("cluster", "time")}
    for name, values in roles.items():
        table[name] = np.asarray(as_numbers(per_row(values, name, len(x)), name))
    y, right = per_row(given.y, "y", len(x)), f"{int(design.intercept)} + ."
    if design.classes:
        return f"C(y) ~ {right}", table | {"y": np.asarray(label_codes(y)[0])}
    return f"y ~ {right}", table | {"y": np.asarray(as_numbers(y, "y"))}
