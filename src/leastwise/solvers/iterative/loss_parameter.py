"""Estimating a loss's own parameter, such as theta or delta, together with the coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.errors import DataError, option
from leastwise.losses.parametric import Parametric
from leastwise.objective import LinearObjective
from leastwise.solvers.descent import Descent

_MOST_ROUNDS = 60
_LONGEST_STEP = 3.0  # in the logarithm
_LEAST = 1e-12  # in units of the score, where the parameter has them
# A scale of the residuals is nothing if it is this small beside the response's spread, or its size.
_LEAST_SCALE, _ROUNDING = 1e-11, 1e-14


def with_parameter(
    objective: LinearObjective,
    run: Callable[[LinearObjective], Descent],
    rank: int,
    tolerance: float,
) -> tuple[LinearObjective, bool]:
    """With the estimated loss and a start at its fit, and whether the search ended."""
    loss, unit = objective.loss, objective.survey.unit
    assert isinstance(loss, Parametric)
    least = max(_LEAST_SCALE * unit, _ROUNDING * abs(objective.survey.constant[0]))

    def refine(parameter: float) -> float:
        nonlocal objective
        objective = replace(objective, loss=(trial := loss.at(parameter)))
        parameters = run(objective).parameters_in(objective)
        objective = replace(objective, warm_start=objective.coefficients(parameters))
        used = rank
        if objective.constraints is not None and rank == objective.size:
            from leastwise.solvers.constrained.likelihood import count_binding

            used -= count_binding(objective, parameters)
        refined = trial.refined(partial(objective.total, parameters), objective.survey.count, used)
        if loss.in_units_of_y and refined <= least:
            raise collapse_error(loss, unit)
        return refined

    start = unit if objective.warm_start is None else loss.parameter
    _, is_settled = fixed_point(refine, start, tolerance, unit)
    return objective, is_settled


def fixed_point(
    refine: Callable[[float], float], start: float, tolerance: float, unit: float = 1.0
) -> tuple[float, bool]:
    """The last parameter that was tried, and whether `refine` leaves it alone.

    Refitting and refining in turn would converge slowly, so the secant method looks for the zero
    of h(φ) = log refine(exp φ) − φ, within the bracket that the signs of h give.
    """
    at, low, high, before = math.log(start), math.log(_LEAST * unit), math.inf, None
    for _ in range(_MOST_ROUNDS):
        parameter = math.exp(at)
        step = gap = math.log(max(refine(parameter), _LEAST * unit)) - at
        low, high = (at, high) if gap > 0 else (low, at)
        if before is not None and (slope := (gap - before[1]) / (at - before[0])) < 0:
            longest = max(abs(gap), _LONGEST_STEP)
            step = float(np.clip(-gap / slope, -longest, longest))
        elif before is not None:
            step = math.copysign(max(abs(gap), 2 * abs(at - before[0])), gap)
        if abs(step) <= tolerance or high - low <= tolerance:
            return parameter, True
        before, at = (at, gap), at + step if low < at + step < high else (low + high) / 2
    return parameter, False


def collapse_error(loss: Parametric, unit: float) -> DataError:
    example = option("loss", f"{loss.name}({unit:.2g})")
    return DataError(
        f"the estimate of {loss.parameter_name} shrinks to nothing, since most rows can be fitted "
        "exactly, as when most responses are equal.\n"
        f"Give {loss.parameter_name} in the units of the response, as in {example}; or, for "
        f"amounts that are mostly 0, fit {option('loss', 'poisson')}."
    )
