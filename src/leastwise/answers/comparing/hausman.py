"""Hausman's test of random effects against absorbed ones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.answers.coefficient_keys import CoefficientKey, coefficient_keys
from leastwise.answers.comparing.nested import Row, check_alike
from leastwise.answers.comparing.nesting import has_category, has_term
from leastwise.answers.refits import is_settled
from leastwise.answers.wald import covariance_of
from leastwise.arrays import Ints
from leastwise.errors import UsageError
from leastwise.formula import FormulaDesign
from leastwise.inference.distributions import chi2_tail
from leastwise.results import Fit
from leastwise.summaries import factorise
from leastwise.summaries.redundancy import null_direction

_NO_GAIN = 1e-8  # the share of a variance that random effects save, under which they save none
_MUNDLAK = "Add each group's mean of the inputs to a model without them, and `test` those means."


def hausman(random: Fit, absorbed: Fit) -> Row:
    """For the difference d of the slopes, dᵀ (V_absorbed − V_random)⁻ d is χ² if the effects are
    unrelated to the terms.

    Both V take the absorbed fit's residual variance, which is right either way. Their difference
    then has no negative part, and its rank is the df: a term that varies only within the groups
    adds none.
    """
    _check_pair(random, absorbed)
    ours, theirs = _shared_places(random, absorbed)
    root = np.linalg.qr(covariance_of(absorbed).factor[absorbed.places[theirs]].T).R.T
    scale = (absorbed.statistics.sigma or 0.0) / (random.statistics.sigma or 1.0)
    factor = np.linalg.solve(root, scale * covariance_of(random).factor[random.places[ours]])
    gaps = np.linalg.solve(root, absorbed.estimates[theirs] - random.estimates[ours])
    shares, directions = np.linalg.eigh(np.eye(len(root)) - factor @ factor.T)
    if not (is_told := shares > _NO_GAIN).any():
        raise UsageError(
            "the two fits have the same slopes by design, so there is nothing to test.\nHausman's "
            "test needs a term that varies within the groups, and whose mean differs between them."
        )
    statistic = float(((gaps @ directions)[is_told] ** 2 / shares[is_told]).sum())
    df = int(is_told.sum())
    p_value = float(chi2_tail(statistic, df))
    return {"df": df, "statistic": statistic, "p_value": p_value, "test": "Hausman"}


def _shared_places(random: Fit, absorbed: Fit) -> tuple[Ints, Ints]:
    """Of the slopes that both estimate. One that absorbing leaves unsettled means another thing."""
    if absorbed.products is not None:  # they are of what the absorbed effects leave
        within = factorise(absorbed.products.select(absorbed.design.keys), intercept=False)
        absorbed = replace(absorbed, null_direction=null_direction(within))
    ours, theirs = _settled_slopes(random), _settled_slopes(absorbed)
    places = np.array([(ours[key], theirs[key]) for key in ours if key in theirs], np.intp)
    return places.reshape(-1, 2)[:, 0], places.reshape(-1, 2)[:, 1]


def _settled_slopes(fit: Fit) -> dict[CoefficientKey, int]:
    places = np.flatnonzero(np.isfinite(fit.std_errors) & is_settled(fit))
    keys = coefficient_keys(fit)
    return {keys[place]: place for place in places.tolist() if keys[place].factors}


def _check_pair(random: Fit, absorbed: Fit) -> None:
    ours, theirs = random.design, absorbed.design
    assert isinstance(ours, FormulaDesign)
    assert isinstance(theirs, FormulaDesign)
    is_classical = covariance_of(absorbed).kind == "classical" and not theirs.endogenous
    if not (random.is_least_squares and is_classical and absorbed.statistics.sigma):
        raise UsageError(
            "Hausman's test of random effects is for least squares with classical errors.\n"
            f"{_MUNDLAK}"
        )
    check_alike(random, absorbed, with_singletons=True)
    if ours.has_smooths or any(one.columns != [0] for one in ours.coded_groupings):
        raise UsageError(
            f"absorbed effects have no counterpart of random slopes or smooths.\n{_MUNDLAK}"
        )
    grouped = [{it.key for it in one.category.factors} for one in ours.groupings]
    held = [{it.key for it in one.factors} for one in theirs.absorbed]
    are_alike = (
        all(any(map(one.issubset, held)) for one in grouped)
        and all(
            own in grouped or has_category(ours, one)
            for one, own in zip(theirs.absorbed, held, strict=True)
        )
        and all(has_term(theirs, term) for term in ours.terms)
        and all(has_term(ours, term) for term in theirs.terms)
    )
    if not are_alike:
        raise UsageError(
            "Hausman's test needs the same terms in both models, and the groupings of one as the "
            "absorbed categories of the other.\nWrite them as y ~ x + z + (1 | g) and "
            "y ~ x + z | g, even if z is constant within g."
        )
