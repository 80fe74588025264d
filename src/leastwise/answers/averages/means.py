"""The average prediction with every row at each level of an input, and their differences."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.answers.averages.adjustment import Family
from leastwise.answers.averages.averaging import Average, Averaging
from leastwise.answers.averages.balancing import Balance
from leastwise.answers.averages.inputs import Input, inputs_of
from leastwise.answers.averages.scenarios import Scenarios
from leastwise.answers.averages.table import NamedSums, tabulate
from leastwise.answers.estimates import Estimates
from leastwise.arrays import Floats
from leastwise.errors import UsageError, as_flag, nearest, quoted
from leastwise.formula.values.constants import as_level
from leastwise.formula.values.labels import spell_level
from leastwise.results.fit import check_level
from leastwise.running.stream import merge_all


def means(averaging: Averaging, column: str, level: float, balanced: bool = False) -> Estimates:
    return _means(*_input_with_levels(averaging, column), level, None, balanced)


def contrasts(
    averaging: Averaging, column: str, level: float, balanced: bool, adjust: str, control: object
) -> Estimates:
    averaging, one = _input_with_levels(averaging, column)
    first = None if control is None else _control(averaging, one, control)
    family = Family.of(one.title, list(one.levels), adjust, first)
    return _means(averaging, one, level, family, balanced)


def _means(
    averaging: Averaging, one: Input, level: float, family: Family | None, balanced: bool
) -> Estimates:
    """The average prediction with every row at each level, or a family of their differences."""
    check_level(level)
    balance = Balance()
    if as_flag("balanced", balanced):
        categories = [it for it in inputs_of(averaging.fit) if it.spread is None]
        levels = {it.part: list(it.levels.values()) for it in categories}
        balance = Balance.of(averaging, one.part, levels)
    averages, warnings = averaging.means(partial(_mean_sums, one, balance))
    labels = list(one.levels)

    def rows(average: Average) -> NamedSums:
        values = average.values
        if family is None:
            for label, mean in zip(labels, values, strict=True):
                yield f"{one.title}[{label}]", mean
        else:
            for first, later in family.pairs:
                name = f"{one.title}[{labels[later]} - {labels[first]}]"
                yield name, values[later] - values[first]

    title = "Differences in the average prediction" if family else "Average predictions"
    if balanced:
        title += " over balanced categories"
    found = tabulate(averaging, title, averages, rows, level, family is not None, family)
    return replace(found, warnings=[*warnings, *found.warnings])


def _control(averaging: Averaging, one: Input, control: object) -> str:
    """The level as it is spelled, however it was given."""
    if str(control) in one.levels:
        return str(control)
    design, factor = averaging.fit.design, one.part.factor
    plain = control if isinstance(control, int | float) else str(control)
    level = as_level(plain, design.type_of(one.part.name) if factor is None else factor.type)
    for label, other in one.levels.items():
        if other == level:
            return label
    raise UsageError(
        f"the control {quoted(control)} is not among the levels of {quoted(one.title)}.\n"
        f"{nearest(str(control), one.levels)}"
    )


def _mean_sums(one: Input, balance: Balance, scenarios: Scenarios) -> Floats:
    shares = balance.shares(scenarios)
    return merge_all(share * np.array(one.predictions(own)) for share, own in shares)


def _input_with_levels(averaging: Averaging, name: str) -> tuple[Averaging, Input]:
    """With the levels that `at` gives it, if any."""
    inputs, at = {one.title: one for one in inputs_of(averaging.fit)}, dict(averaging.at or {})
    grouped = [it for one in averaging.fit.design.groupings for it in one.inputs]
    if name in grouped and name not in inputs:
        raise UsageError(
            f"the levels of {quoted(name)} are shrunk as random effects, and have no means here.\n"
            "`random_effects` gives what each level adds."
        )
    if not isinstance(name, str) or name not in inputs:
        raise UsageError(
            f"the model has no input {quoted(name)} that can be varied.\n"
            f"The data comes first, and then the column. {nearest(str(name), inputs)}"
        )
    one = inputs[name]
    if name in at:
        given = [
            averaging.level(name, value) for value in np.ravel(np.array(at.pop(name))).tolist()
        ]
        kind = averaging.fit.design.kind(name)
        one = replace(one, levels={spell_level(level, kind): level for level in given})
    fewest = 1 if name in (averaging.at or {}) else 2
    if len(one.levels) < fewest:
        raise UsageError(
            f"{quoted(name)} has no levels to compare.\nGive it values, as in --at {name}=1,2 "
            f"(Python: at={{{name!r}: [1, 2]}})."
        )
    return replace(averaging, at=at), one
