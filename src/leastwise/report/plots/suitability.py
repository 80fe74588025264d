"""Which pictures can be drawn of which models."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from leastwise.diagnostics.measures import has_hat_matrix
from leastwise.errors import UsageError
from leastwise.formula import FormulaDesign
from leastwise.losses.base import Form
from leastwise.report.plots.inputs import Inputs
from leastwise.results import Fit


def _has_inputs(fit: Fit, numbers: int, most_categories: int = 0) -> bool:
    inputs = Inputs(fit)
    is_few = len(inputs.numbers) == numbers and len(inputs.categories) <= most_categories
    return is_few and not fit.design.absorbed and len(fit.design.groupings) <= most_categories


def _has_curve(fit: Fit) -> bool:
    return _has_inputs(fit, 1, most_categories=0 if fit.response.outcomes(fit.loss) else 1)


def _has_events(fit: Fit) -> bool:
    design = fit.design
    has_events = isinstance(design, FormulaDesign) and bool(design.layout.events())
    return has_events and fit.loss.outputs_with_columns == 1


def _has_influence(fit: Fit) -> bool:
    has_scale = fit.loss.has_deviance or bool(fit.statistics.sigma)
    return has_scale and has_hat_matrix(fit) and not fit.is_shrunk


def _has_residuals(fit: Fit) -> bool:
    return not fit.response.outcomes(fit.loss)


def _has_probabilities(fit: Fit) -> bool:
    return fit.loss.gives_probabilities


def _shows_predictions(fit: Fit) -> bool:
    return not {"observed", "confusion"}.isdisjoint(fit.response.pictures)


def _has_one_mean(fit: Fit) -> bool:
    if fit.classes:
        return len(fit.classes) == 2 and fit.loss.gives_probabilities
    return fit.response.has_residuals


def _has_contours(fit: Fit) -> bool:
    is_plain = Form.PLAIN in fit.loss.forms and not fit.loss.has_named_scores
    return is_plain and len(fit.estimates) > 0 and not (fit.design.later_parts or fit.mixed)


def _has_coefficients(fit: Fit) -> bool:
    if fit.has_learned_terms and fit.design.has_smooths:
        return False  # a slope beside a curve is only a part of the effect
    is_shown = np.isfinite(fit.estimates) & ~fit.is_basis
    if fit.design.has_smooths:  # the intercept is not all there is, and would mislead
        is_shown &= fit.locate(np.arange(len(is_shown)))[1] > 0
    return bool(is_shown.any())


def _has_shapes(fit: Fit) -> bool:
    design = fit.design
    return any(not one.is_wide for one in design.factors) or bool(Inputs(fit).names)


def _has_scores(fit: Fit) -> bool:
    candidates = fit.selection.candidates if fit.selection else []
    return any(one.score is not None for one in candidates)


def _is_projection(fit: Fit) -> bool:
    is_plain = fit.products is not None and fit.has_leverages and fit.is_optimum
    return is_plain and bool(fit.slopes[1:].any())


# What each picture needs, as a test and in words, from the most telling picture to the least.
_NEEDS: dict[str, tuple[Callable[[Fit], bool], str]] = {
    "events": (
        _has_events,
        "a term such as i(period, treated, ref=3), with one coefficient a period",
    ),
    "survival": (lambda fit: True, "lifetimes, as in Surv(time, event)"),
    "curve": (
        _has_curve,
        "one numeric input, and one category at most, or none if classes are three or more",
    ),
    "boundary": (
        lambda fit: _has_inputs(fit, 2),
        "a classifier with two inputs, both numeric",
    ),
    "plane": (
        lambda fit: _has_inputs(fit, 2),
        "a numeric response and two inputs, both numeric",
    ),
    "effect": (
        lambda fit: bool(Inputs(fit).names) and not fit.response.predicts_within_sets,
        "inputs that are numbers or categories, and no matched sets",
    ),
    "shapes": (_has_shapes, "inputs that are numbers or categories"),
    "random_effects": (lambda fit: bool(fit.design.groupings), "a term such as (1 | group)"),
    "predictions": (_shows_predictions, "a response of numbers or classes"),
    "coefficients": (
        _has_coefficients,
        "a coefficient, other than those of a smooth's basis or beside the curves of `learn`",
    ),
    "roc": (_has_probabilities, "a classifier that gives probabilities"),
    "calibration": (_has_probabilities, "a classifier that gives probabilities"),
    "lift": (_has_one_mean, "a response of numbers, or two classes with their probabilities"),
    "residuals": (_has_residuals, "a numeric response, or two classes"),
    "qq": (
        lambda fit: not fit.loss.has_terms_after_bar,
        "a numeric response, and no model of the zeros",
    ),
    "influence": (
        _has_influence,
        "least squares or a loss with a deviance, and no penalty, monotone curve, "
        "random effects or '|'",
    ),
    "projection": (
        _is_projection,
        "least squares solved directly, with a slope, and no penalty, smooth, constraint or '|'",
    ),
    "contours": (
        _has_contours,
        "a coefficient, and no smooths, '|', censoring, cut-points or scale",
    ),
    "history": (
        lambda fit: fit.history is not None and len(fit.history.loss) > 0,
        "an iterative solver, and a model that was not loaded from a file",
    ),
    "cross_validation": (_has_scores, "a model that `select` chose by its score"),
    "paths": (
        lambda fit: fit.selection is not None and bool(fit.selection.traced),
        "a model that `select` chose, or a straight one from `learn`",
    ),
}


# Those that show the rows' own responses, and so suit only some kinds of response.
_OF_RESPONSES = {"curve", "boundary", "plane", "roc", "calibration", "residuals", "qq", "survival"}


def suits(picture: str, fit: Fit) -> bool:
    if picture in _OF_RESPONSES and picture not in fit.response.pictures:
        return False
    return _NEEDS[picture][0](fit)


def require(picture: str, fit: Fit) -> None:
    if not suits(picture, fit):
        suitable = ", ".join(f"plot.{name}" for name in _NEEDS if suits(name, fit))
        has_need, need = _NEEDS[picture]
        fault = f"needs {need}"
        if has_need(fit) and "survival" in fit.response.pictures:
            fault = "shows exact responses, and a censored lifetime is only a bound"
        raise UsageError(f"plot.{picture} {fault}.\nThese suit this model: {suitable}.")
