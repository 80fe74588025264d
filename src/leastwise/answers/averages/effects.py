"""The average slope of the prediction in each number, and its change at each level."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.answers.averages.averaging import Average, Averaging
from leastwise.answers.averages.inputs import Input, held_inputs, inputs_of
from leastwise.answers.averages.scenarios import Scenarios
from leastwise.answers.averages.table import NamedSums, tabulate
from leastwise.answers.estimates import Estimates
from leastwise.arrays import Floats
from leastwise.errors import Caveat, UsageError, listed, option
from leastwise.results.fit import check_level


def effects(averaging: Averaging, level: float) -> Estimates:
    check_level(level)
    fit, every = averaging.fit, inputs_of(averaging.fit)
    # What varies only at random does nothing in a typical group.
    fixed = {name for term in fit.design.terms for name in term.inputs}
    fixed |= {name for one in fit.design.offsets for name in one.inputs}
    inputs = [one for one in every if averaging.with_effects or fixed & {*one.part.inputs}]
    if not inputs:
        raise UsageError(
            "every input varies only at random, and has no effect in a typical group.\n"
            f"Make it a term too, or pass {option('groups', 'these')}."
        )
    averages, warnings = averaging.means(partial(_effect_sums, inputs))
    starts = np.cumsum([0, *map(_count_of_sums, inputs)])
    # Where the rows tell which inputs are dummies, all of them do, and not just a group.
    non_binary = np.sum([one.values[:, 0, 0] for one in averages], axis=0)
    unsmooth: dict[str, None] = {}

    def rows(average: Average) -> NamedSums:
        for one, start, stop in zip(inputs, starts, starts[1:], strict=False):
            sums = average.values[start:stop]
            if one.spread is None:
                for label, mean in list(zip(one.levels, sums, strict=True))[1:]:
                    yield f"{one.title}[T.{label}]", mean - sums[0]
            elif one.is_surely_dummy or (one.levels and not non_binary[stop - 1]):
                yield one.title, sums[1] - sums[0]
            elif np.isnan(sums[-2]).any() or not sums[-2].any():
                unsmooth[one.title] = None
                yield one.title, sums[-2] * np.nan
            else:
                yield one.title, sums[-2]

    found = tabulate(averaging, "Average effects", averages, rows, level, is_difference=True)
    varied = {
        name
        for one in every
        for name in (one.part.factor.inputs if one.part.factor else [one.part.name])
    }
    absorbed = held_inputs(fit)
    unsmooth |= {
        it: None for one in fit.design.factors for it in one.inputs if it not in varied | absorbed
    }
    if unsmooth:
        warnings = [
            *warnings,
            Caveat(
                "no_slope",
                f"there is no slope in {listed(unsmooth)}: the prediction moves in steps, or is "
                "not defined on both sides of some rows.",
                f"Compare predictions at some values of it, as with {option('at')}.",
            ),
        ]
    return replace(found, warnings=[*warnings, *found.warnings])


def _effect_sums(inputs: Sequence[Input], scenarios: Scenarios) -> Floats:
    """For each input its predictions and, if it is a number, its slope and the rows not 0 or 1."""
    sums = []
    for one in inputs:
        sums += one.predictions(scenarios)
        if one.spread is not None:
            slope = scenarios.slope(one.part, one.spread)
            others = 0.0
            if one.levels and not one.is_surely_dummy:
                cells = scenarios.observed.frame[one.part.name]
                others = float(((cells != 0) & (cells != 1)).sum())
            sums += [slope, np.full(slope.shape, others)]
    return np.array(sums)


def _count_of_sums(one: Input) -> int:
    return len(one.levels) if one.spread is None else len(one.levels) + 2
