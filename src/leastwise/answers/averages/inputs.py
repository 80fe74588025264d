"""The inputs of a model that can be varied, each with its levels or its spread."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.answers.averages.parts import Indicators, Part
from leastwise.answers.averages.scenarios import Scenarios
from leastwise.arrays import Floats
from leastwise.errors import UsageError
from leastwise.formula.language.syntax import Name
from leastwise.formula.values.factors import Role
from leastwise.formula.values.labels import spell_level
from leastwise.formula.values.layout import axis_of
from leastwise.results import Fit
from leastwise.transforms.categories import MISSING, OTHER, Level


@dataclass(frozen=True, eq=False)
class Input:
    part: Part
    title: str
    # By their spelling, the baseline first. A number has none, or 0 and 1.
    levels: Mapping[str, Level]
    spread: float | None = None  # of a number
    is_surely_dummy: bool = False  # as the model recorded; failing that, the rows must tell

    @cached_property
    def _indicators(self) -> Indicators | None:
        return Indicators.of(self.part, self.levels.values())

    def predictions(self, scenarios: Scenarios) -> list[Floats]:
        if scenarios.effects is not None and scenarios.effects.regroup_with(self.part.inputs):
            part, levels = self.part, self.levels.values()
            return [scenarios.at_level(part, one).prediction(part, one) for one in levels]
        if self._indicators is not None and not scenarios.varies_at_random(self.part):
            return list(scenarios.predictions(self._indicators))
        return [scenarios.prediction(self.part, level) for level in self.levels.values()]


def held_inputs(fit: Fit) -> set[str]:
    """Those that act through absorbed effects or strata, which have no coefficients."""
    return {*fit.design.absorbed_inputs, *fit.design.strata_inputs}


def inputs_of(fit: Fit) -> list[Input]:
    """In the order of the formula. A category that is computed, such as cut(x, 3), counts apart."""
    design, extent = fit.design, fit.census.extent
    absorbed = held_inputs(fit)
    ranges = [] if extent is None else np.c_[extent.low, extent.high].tolist()
    spans, found = dict(zip(design.numeric_inputs, ranges, strict=False)), dict[str, Input]()
    is_share: dict[str, bool] = {}
    if extent is not None and extent.has_fractions is not None:
        is_share = dict(zip(design.numeric_inputs, extent.has_fractions.tolist(), strict=False))

    def number(name: str) -> Input:
        low, high = spans.get(name, (0.0, 0.0))
        may_be_dummy = name not in spans or ((low, high) == (0, 1) and not is_share.get(name))
        levels, spread = {"0": 0, "1": 1} if may_be_dummy else {}, float(high - low) or 1.0
        is_sure = may_be_dummy and name in is_share
        return Input(Part.of(design, name), str(name), levels, spread, is_sure)

    for one in sorted(design.factors, key=lambda one: not one.has_levels):
        if one.has_levels and not absorbed.intersection(one.inputs):
            axis = axis_of(one, design.levels, is_reduced=True)
            ordered = sorted(axis.labels, key=lambda label: axis.places[label] != axis.omitted)
            levels = {spell_level(label, one.kind): label for label in ordered}
            name, factor = (one.inputs[0], None) if isinstance(one.node, Name) else (one.name, one)
            factor = one if {MISSING, OTHER} & {*axis.labels} else factor  # no cell can say these
            found.setdefault(name, Input(Part.of(design, name, factor), str(name), levels))
        for name in one.inputs if one.role is Role.NUMBERS else ():
            if name not in {*found, *absorbed} and design.kind(name) != "text":
                found[name] = number(name)
    if design.formula is None:
        found = {name: number(name) for name in design.inputs}
    if not found:
        raise UsageError(
            "this model has no inputs that are numbers or categories, and not absorbed, so there "
            "is nothing to vary.\nRead its coefficients with `tidy` or `show`."
        )
    return sorted(found.values(), key=lambda one: one.part.columns.min(initial=design.width))
