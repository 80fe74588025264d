"""Finding that a likelihood has no optimum, since it only levels off as some terms run away.

Unlike separation, that need not improve every row, so no margins prove it. But Newton's method
follows such a direction until nothing is left to gain, and there the Hessian is flat along it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import Caveat, listed
from leastwise.losses.likelihood import Likelihood
from leastwise.objective import LinearObjective, Point
from leastwise.solvers.checks.separation import Separation
from leastwise.solvers.smooth.newton import newton

_FLAT = 1e-10  # a curvature of the mean loss, in parameters of standardised columns
_TAIL = 1e-4  # likewise
_ROUNDING = 1e-14  # of the greatest curvature
_PART = 1e-4  # of a flat direction: a term that has more of it is not settled


def find_flat_terms(
    objective: LinearObjective, end: Point, is_newtons: bool, names: Sequence[str]
) -> Separation | None:
    """`end` is where the solver ended, with its Hessian."""
    if not is_newtons:
        end = newton(replace(objective, warm_start=objective.coefficients(end.parameters))).point
    assert end.hessian is not None
    values, vectors = np.linalg.eigh(end.hessian)
    is_flat = np.abs(values) < _FLAT + _ROUNDING * values.max()
    if not is_flat.any():
        return None
    found = _describe(objective, end.parameters, vectors[:, is_flat].T, names)
    return replace(found, identified=vectors[:, ~is_flat]) if is_newtons else found


def find_flat_intercepts(
    objective: LinearObjective, end: Point, names: Sequence[str]
) -> Separation | None:
    """Where a penalty holds every slope, and the solver has formed no Hessian.

    It may have stopped early. But in an exponential tail the slope is as large as the curvature.
    """
    places = np.flatnonzero(objective.per_parameter(np.zeros_like(objective.ridge), 1.0))
    axes = np.equal.outer(places, np.arange(objective.size)).astype(np.float64)
    product = objective.hessian_product(end.parameters)
    curvatures = np.abs([axis @ product(axis) for axis in axes])
    is_tail = (curvatures < _TAIL) & (curvatures < 2 * np.abs(end.gradient[places]))
    if not (is_flat := is_tail | (curvatures < _FLAT)).any():
        return None
    return _describe(objective, end.parameters, axes[is_flat], names)


def moved_terms(objective: LinearObjective, directions: Floats) -> Mask:
    """In the shape of the coefficients: those that move along any of these rows of parameters."""
    coordinates = objective.coordinates
    sizes = np.linalg.norm(objective.layout.as_terms(objective.coefficients(directions)), axis=0)
    terms = sizes * np.r_[1.0, coordinates.scale] > _PART
    # An intercept is judged against the parts that it is the sum of.
    terms[:, 0] &= sizes[:, 0] > _PART * (sizes[:, 1:] @ np.abs(coordinates.centre))
    if objective.basis is not None:
        terms = terms @ np.abs(objective.basis[0].T) > 0
    return np.asarray(terms)


def _describe(
    objective: LinearObjective, parameters: Floats, directions: Floats, names: Sequence[str]
) -> Separation:
    """The warning, and the terms that move along the flat directions."""
    loss = objective.loss
    assert isinstance(loss, Likelihood)
    terms = moved_terms(objective, directions)
    sample, columns = objective.survey.sample, ["Intercept", *names]
    scores = loss.scores(sample, objective.coefficients(parameters))
    reasons = dict(loss.reasons_for_no_optimum(np.asarray(terms.any(axis=1)), sample.y, scores))
    shown = [loss.named_scores()[k].term(columns[j]) for k, j in np.argwhere(terms).tolist()]
    # The names of cut-points need the classes' labels, which a solver is not given.
    arbitrary = "such a cut-point" if objective.layout.has_cut_points else listed(shown)
    warning = Caveat(
        "no_optimum",
        f"no finite fit is best: {'; and '.join(reasons) or 'the likelihood is flat'}. What is "
        f"shown for {arbitrary} is arbitrary, but the other terms hold.",
        " ".join(dict.fromkeys(reasons.values())) or "Fit a simpler model.",
    )
    return Separation(warning, terms)
