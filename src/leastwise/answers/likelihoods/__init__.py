"""A fit's deviance at its least, where some combinations of the coefficients are held fixed."""

from __future__ import annotations

from leastwise.answers.likelihoods.plain import (
    AbsorbedLikelihood,
    QuadraticLikelihood,
    SmoothLikelihood,
)
from leastwise.answers.likelihoods.restricted import Likelihood
from leastwise.answers.refits import Refits


def likelihood_of(refits: Refits) -> Likelihood:
    if refits.fit.mixed is not None:
        from leastwise.answers.likelihoods.mixed import MixedLikelihood

        return MixedLikelihood(refits)
    if refits.fit.loss.is_quadratic:
        return QuadraticLikelihood(refits.fit)
    if refits.fit.design.absorbed:
        return AbsorbedLikelihood(refits)
    return SmoothLikelihood(refits)
