"""Where to start on a likelihood that may have several minima."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

from leastwise import tuning
from leastwise.errors import Caveat, option
from leastwise.losses.likelihood import Likelihood
from leastwise.objective import LinearObjective
from leastwise.solvers.descent import Descent
from leastwise.solvers.problem import Problem
from leastwise.solvers.smooth.newton import faintly_penalised_sample, newton, rough_newton

_ROUGH = 1e-2
_NO_GAIN, _CLEAR_GAIN = 1e-3, 5.0  # in log-likelihood
_MOST_EXCESS = 20.0  # likewise: a start that is so much worse than a minimum is not followed
_VALUE = attrgetter("point.value")


def from_best_start(
    run: Callable[[LinearObjective], Descent], objective: LinearObjective, problem: Problem
) -> Descent:
    """Newton's method runs on the sample from the minimum of each of the `starting_losses`.

    The solver then starts at the lowest end. But terms that run to infinity can often fit a few
    rows by heart, so a finite minimum is kept unless they gain clearly on it.
    """
    loss, survey = objective.loss, objective.survey
    easier = loss.starting_losses() if isinstance(loss, Likelihood) else []
    suits_newton = objective.size <= tuning.SMALL_GRAM_COLUMNS and not problem.penalty.has_l1
    if not (easier and suits_newton and objective.warm_start is None):
        return run(objective)
    sample = faintly_penalised_sample(objective)
    rows = objective if survey.is_whole else sample

    def end_from(other: Likelihood) -> Descent:
        start = rough_newton(replace(sample, loss=other), _ROUGH).point.parameters
        return newton(replace(rows, warm_start=rows.coefficients(start)))

    ends = list(map(end_from, easier))
    if finite := [end for end in ends if end.converged]:
        ends += _ends_near_limit(rows, min(finite, key=_VALUE))
    ends.sort(key=_VALUE)
    best = next((end for end in ends if end.converged), ends[0])
    gain = (best.point.value - ends[0].point.value) * survey.sample.count
    if gain > _CLEAR_GAIN:
        best, gain = ends[0], 0.0
    if not (survey.is_whole and problem.solver == "newton"):
        best = run(replace(objective, warm_start=objective.coefficients(best.point.parameters)))
    if survey.is_whole and gain > _NO_GAIN:
        best.warnings.append(_only_local(gain))
    return best


def _ends_near_limit(objective: LinearObjective, end: Descent) -> list[Descent]:
    loss, sample = objective.loss, objective.survey.sample
    assert isinstance(loss, Likelihood)
    coef = objective.coefficients(end.point.parameters)
    if (far := loss.start_near_limit(sample.y, loss.scores(sample, coef), coef)) is None:
        return []
    restart = replace(objective, warm_start=far)
    excess = (restart.at(restart.start).value - end.point.value) * sample.count
    return [newton(restart)] if excess < _MOST_EXCESS else []


def _only_local(gain: float) -> Caveat:
    return Caveat(
        "local_optimum",
        f"this is the best finite fit that was found, but the log-likelihood is {gain:.2g} higher "
        "where some terms run to infinity. So the data settle these estimates poorly.",
        f"Use fewer terms, or add a ridge penalty with {option('alpha', 0.01)}.",
    )
