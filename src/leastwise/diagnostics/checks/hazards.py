"""Hazards that are not proportional: a term of a Cox model whose effect changes with time."""

from __future__ import annotations

import math
from operator import attrgetter

from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.finding import Finding, format_figure, format_p_value
from leastwise.diagnostics.hazards import ProportionalHazards
from leastwise.errors import listed, quoted
from leastwise.losses.cox import Cox

_LEVEL = 0.005  # for all the terms together
_LEAST_CHANGE = math.log(1.5)


def hazards(case: Case) -> Finding | None:
    fit = case.fit
    if not (isinstance(fit.loss, Cox) and case.is_optimum and case.is_narrow) or case.missing_role:
        return None
    if fit.covariance is None:
        return None
    *tests, _ = ProportionalHazards.of(fit, case.rows.map(attrgetter("batch"))).tests()
    found = [
        it for it in tests if it.p_value * len(tests) < _LEVEL and abs(it.change) > _LEAST_CHANGE
    ]
    if not found:
        return None
    worst = min(found, key=lambda test: (test.p_value, -test.statistic))
    course = "changes" if worst.df > 1 else "rises" if worst.change > 0 else "falls"
    return Finding(
        "hazards",
        f"The hazards are not proportional in {listed((test.term for test in found), most=3)}",
        f"The hazard ratio of {quoted(worst.term)} {course} with time (χ² = "
        f"{format_figure(worst.statistic)} on {worst.df} df, {format_p_value(worst.p_value)}), so "
        "the one that is shown is only an average over the follow-up.",
        "If its own effect is not of interest, put it inside strata(), in bands if it is a number. "
        "Otherwise split the rows at some times, as Surv(start, stop, event), and give it an "
        "effect in each period.",
    )
