"""Where to start on a likelihood that may have several minima."""

from __future__ import annotations

from dataclasses import replace
from operator import attrgetter

from leastwise import tuning
from leastwise.losses.likelihood import Likelihood
from leastwise.objective import LinearObjective, Point
from leastwise.solvers.smooth.newton import faintly_penalised_sample, newton, rough_newton

_ROUGH = 1e-2


def with_best_start(objective: LinearObjective) -> LinearObjective:
    """Newton's method runs on the sample from the minimum of each of the `starting_losses`, and
    the lowest end is the start."""
    loss = objective.loss
    easier = loss.starting_losses() if isinstance(loss, Likelihood) else []
    if not easier or objective.warm_start is not None or objective.size > tuning.SMALL_GRAM_COLUMNS:
        return objective
    sample = faintly_penalised_sample(objective)

    def end_from(other: Likelihood) -> Point:
        point = rough_newton(replace(sample, loss=other), _ROUGH).point
        rows = objective if objective.survey.is_whole else sample
        return newton(replace(rows, warm_start=rows.coefficients(point.parameters))).point

    best = min(map(end_from, easier), key=attrgetter("value"))
    return replace(objective, warm_start=objective.coefficients(best.parameters))
