"""The options, losses and designs that do not go together, and what to do instead."""

from __future__ import annotations

from leastwise import limits
from leastwise.errors import UsageError, option, quoted
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.response import require_settled_events
from leastwise.losses import Loss, Squared
from leastwise.losses.kinked import Kinked
from leastwise.results import Settings
from leastwise.solvers import Solver
from leastwise.solvers.table import name_of, panel_solver

_WITHOUT_ABSORBING = "Make them terms, inside C()"
_WITHOUT_INSTRUMENTS = "Leave out the last part of the formula"


def check_options(
    settings: Settings, design: Design, loss: Loss, solver: Solver, is_loss_named: bool
) -> None:
    _check_loss(settings, loss)
    _check_serving(settings, design, loss)
    _check_term_names(design, loss)
    if settings.where is not None and isinstance(design, FormulaDesign):
        require_settled_events(design.outcome, design.types, design.levels)
    if design.penalised_parts:
        _check_mixed_loss(design, loss)
        _check_mixed_options(settings, design, solver)
    elif settings.reml:
        raise UsageError(
            "reml is for random effects and smooths, and this formula has none.\nLeave it out."
        )
    if loss.compares_rows:
        _check_partial_likelihood(settings, design, loss)
    if not (design.intercept or design.later_parts or loss.named_scores()[0].has_intercept):
        raise UsageError(
            f"under the loss {quoted(loss.name)} the cut-points are the intercepts, and cannot be "
            "left out.\nRemove the '0 +' or '- 1' from the formula."
        )
    if parts := design.later_parts:
        _check_panel_loss(design, loss, is_loss_named)
        _check_panel_options(settings, design, loss, solver, parts)


def check_original_scale(settings: Settings, design: Design) -> None:
    """Not for `learn`, whose test error includes whatever one factor gets wrong."""
    if settings.original_scale and design.response_log and design.groupings:
        raise UsageError(
            "original_scale corrects all rows by one factor, but under random effects that "
            "depends on how well each level is known.\nMake the groups a term, inside C(); or "
            f"leave out {option('original_scale')}, and undo the logarithm to get a median."
        )


def allows_smooths(settings: Settings, design: Design, loss: Loss) -> bool:
    """Whether a fit with these could take a smooth too."""
    try:
        _check_mixed_loss(design, loss)
        _check_mixed_options(settings, design, "auto")
    except UsageError:
        return False
    return True


def _check_loss(settings: Settings, loss: Loss) -> None:
    name = quoted(loss.name)
    if loss.needs_penalty and not settings.penalty:
        raise UsageError(
            f"the loss {name} needs a penalty, which is what makes its margin wide.\nPass "
            f"{option('alpha', 0.01)}, or select with {option('method', 'ridge')}."
        )
    if settings.cov == "jackknife" and not loss.has_residual_variance:
        raise UsageError(
            f"the jackknife is for least squares: the loss {name} would need a new fit without "
            f"each cluster.\nLeave out {option('cov')}; the errors are then clustered as usual."
        )
    has_variance = loss.is_likelihood or loss.has_dispersion or loss.has_residual_variance
    if settings.cov == "quasi" and (loss.outputs > 1 or not has_variance):
        raise UsageError(
            f"cov 'quasi' rescales the variance that a loss gives to one response, and {name} "
            f"gives none.\nPass {option('cov', 'hc1')}."
        )


def _check_mixed_loss(design: Design, loss: Loss) -> None:
    name, classes = quoted(loss.name), len(design.classes or ())
    what = f"{classes} classes" if classes > 2 else f"the loss {name}"
    has_one_score = loss.outputs == 1 and not loss.compares_rows
    has_likelihood = has_one_score and loss.is_likelihood and loss.has_second_derivative
    if design.groupings and not (has_likelihood or design.response.is_least_squares(loss)):
        raise UsageError(
            "random effects are for least squares, the binomial losses, Poisson and the negative "
            f"binomial, not {what}.\nLeave them out, and pass "
            f"{option('cluster', design.groupings[0].name.replace(':', '^'))} for errors that "
            "allow for the groups."
        )
    is_smooth = has_one_score and loss.has_second_derivative and not isinstance(loss, Kinked)
    if not (is_smooth or loss.name == "cox"):
        raise UsageError(
            f"smooths are for a smooth loss of one score, not {what}.\n"
            "Write ns(x, 4) for a spline of a fixed size."
        )


def _check_mixed_options(settings: Settings, design: Design, solver: Solver) -> None:
    parts = design.penalised_parts
    if design.later_parts:
        cure = _WITHOUT_INSTRUMENTS if design.endogenous else f"{_WITHOUT_ABSORBING}, or (1 | g)"
        raise UsageError(f"{parts} do not combine with {design.later_parts}.\n{cure}.")
    if settings.penalty:
        raise UsageError(f"the rows choose the penalty of {parts}.\nLeave out {option('alpha')}.")
    if name_of(solver) != "auto":
        raise UsageError(f"{parts} have a solver of their own.\nLeave out {option('solver')}.")
    if design.is_wide:
        raise UsageError(
            f"{parts} do not combine with words, hashes or sparse columns.\nLeave those out; a "
            "category of many levels can be a random effect, (1 | column)."
        )
    if design.groupings and (settings.is_robust or settings.class_weight is not None):
        given = next(
            it for it in ("cluster", "strata", "class_weight", "cov") if getattr(settings, it)
        )
        raise UsageError(
            f"the errors of random effects come from their likelihood, so {given} does not apply.\n"
            f"Leave out {option(given)}; or leave out the random effects, and cluster by their "
            "groups."
        )


def _check_term_names(design: Design, loss: Loss) -> None:
    for name in (score.name for score in loss.named_scores() if score.logarithm_of):
        if any(term.name == name for term in design.terms):
            raise UsageError(
                f"the loss {quoted(loss.name)} has a term {quoted(name)} of its own, so the "
                f"formula's could not be told from it.\nWrite I({name})."
            )


def _check_partial_likelihood(settings: Settings, design: Design, loss: Loss) -> None:
    name = quoted(loss.name)
    if design.absorbed:
        raise UsageError(
            f"the loss {name} has strata in the place of absorbed effects.\n"
            f"Leave out the '|', and write strata({design.absorbed[0].factors[0].key}) as a term."
        )
    if not (design.intercept or design.later_parts):
        raise UsageError(
            f"the loss {name} has no intercept to leave out.\n"
            "Remove the '0 +' or '- 1' from the formula."
        )
    if settings.strata and not settings.cluster and design.response.predicts_within_sets:
        raise UsageError(
            "a matched set is sampled as a whole, so with strata its rows need a cluster.\n"
            f"Name the sets, or larger units that hold them, with {option('cluster')}."
        )
    if settings.cov in ("hc2", "hc3", "quasi"):
        raise UsageError(
            f"cov {quoted(settings.cov)} needs a variance for each row by itself, and the loss "
            f"{name} compares rows with each other.\nPass {option('cov', 'hc1')}."
        )


def _check_serving(settings: Settings, design: Design, loss: Loss) -> None:
    if settings.shapes_penalty and not settings.penalty:
        given = "coding 'full'" if settings.coding == "full" else "scale 'numbers'"
        raise UsageError(
            f"{given} says how a penalty applies, and there is none.\n"
            f"Leave it out, or pass {option('alpha', 0.01)}."
        )
    if settings.fill and design.later_parts:
        other = "" if design.endogenous else ", or make the categories terms, inside C()"
        raise UsageError(
            f"fill is for prediction, and does not combine with {design.later_parts}: filled cells "
            f"would bias the estimates.\nLeave it out{other}."
        )
    if settings.class_weight is not None and design.classes is None:
        raise UsageError(
            f"class_weight is for classes, and {quoted(design.response_name)} is fitted as a "
            f"number.\nPass {option('loss', 'logistic')}, or use {option('weights')}."
        )
    if settings.original_scale and not (design.response_log and loss.in_units_of_y):
        raise UsageError(
            "original_scale undoes a logarithm of y, under least squares or Huber's or the "
            f"quantile loss. This is {quoted(design.response_name)} under {quoted(loss.name)}.\n"
            "Leave it out."
        )


def _check_panel_loss(design: Design, loss: Loss, is_named: bool) -> None:
    classes = len(design.classes or ())
    if type(loss) is Squared and not classes:
        return
    what = "classes" if classes else f"the loss {quoted(loss.name)}"
    by_squares = (
        f"the probability by least squares, with {option('loss', 'squared')} and a response from 0 "
        "to 1"
    )
    if design.endogenous:
        is_probability = classes or loss.classifies
        cure = f"Fit {by_squares}" if is_probability else _WITHOUT_INSTRUMENTS
        raise UsageError(f"instruments are for least squares, not {what}.\n{cure}.")
    if classes > 2:
        raise UsageError(
            f"absorbed effects are for numbers or two classes, not {classes}.\n"
            "Fit one class against the others; or, if each level has many rows, make them terms, "
            "inside C()."
        )
    # An effect for each small group, such as a matched pair, would double a log odds ratio.
    is_served = loss.absorbs_effects and loss.outputs == 1
    if classes and not (is_served and is_named):
        raise UsageError(
            "with absorbed effects, two classes need a binomial loss to be named, since on small "
            f"groups its coefficients are biased.\nPass {option('loss', 'logistic')}; or fit "
            f"{by_squares}."
        )
    if not is_served:
        raise UsageError(
            "absorbed effects are for least squares and the losses for counts, amounts and "
            f"probabilities, not {what}.\n{_WITHOUT_ABSORBING}."
        )


def _check_panel_options(
    settings: Settings, design: Design, loss: Loss, solver: Solver, parts: str
) -> None:
    has_instruments = bool(design.endogenous)
    instead = _WITHOUT_INSTRUMENTS if has_instruments else _WITHOUT_ABSORBING
    if has_instruments and design.absorbed:
        instead = "Leave out the instruments and make the absorbed categories terms, inside C()"
    if settings.penalty:
        raise UsageError(
            f"{parts} do not combine with a penalty.\n{instead}, or leave out {option('alpha')}."
        )
    if settings.constraints is not None:
        raise UsageError(
            f"{parts} do not combine with constraints.\n{instead}, or leave those out."
        )
    if name_of(solver) not in ("auto", panel_solver(loss)):
        raise UsageError(f"{parts} have a solver of their own.\nLeave out {option('solver')}.")
    if design.is_wide or not limits.holds_gram(design.width):
        raise UsageError(
            f"with {parts} every column is dense, and these terms have too many.\n"
            "Leave out words and sparse columns, and absorb large categories."
        )
    if settings.cov in ("hc2", "hc3") or (settings.cov == "jackknife" and has_instruments):
        cure = f"Leave out {option('cov')}" if settings.cluster else f"Pass {option('cov', 'hc1')}"
        raise UsageError(
            f"cov {quoted(settings.cov)} needs leverages, which a fit with {parts} does not have.\n"
            f"{cure}."
        )
