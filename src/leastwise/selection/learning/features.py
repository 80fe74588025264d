"""The inputs that `learn` may bend or pair, and the terms that it writes for them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from leastwise.formula import FormulaDesign
from leastwise.formula.language.parser import parse_expression
from leastwise.formula.language.syntax import Name, Node
from leastwise.formula.values.factors import Factor, Role

MANY_LEVELS = 50  # above which a category is a random effect


@dataclass(frozen=True, eq=False)
class Feature:
    """A number, a category, or a cycle of a date."""

    text: str  # as a formula spells it
    factor: Factor  # of the term that it comes from
    monotone: str | None = None

    @property
    def is_category(self) -> bool:
        return self.factor.has_levels

    @property
    def node(self) -> Node:
        return self.factor.node if self.text == self.factor.key else parse_expression(self.text)

    def curve(self, knots: int) -> str:
        way = f", monotone={self.monotone!r}" if self.monotone else ""
        return f"ramp({self.text}, k={knots}{way})"

    def bands(self, count: int) -> str:
        return self.text if self.is_category else f"ntile({self.text}, {count})"


def surface(first: Feature, second: Feature, knots: tuple[int, int]) -> str:
    ways = [one.monotone or "" for one in (first, second)]
    monotone = f", monotone={ways}" if any(ways) else ""
    return f"grid({first.text}, {second.text}, k={list(knots)}{monotone})"


def features_of(design: FormulaDesign, monotone: Mapping[str, str]) -> list[Feature]:
    """Those of the columns that are a term as they stand, and are in no other."""
    own = [term for term in design.coded if term.name not in design.gap_terms]
    uses = [name for term in own for name in term.inputs]
    uses += [name for grouping in design.groupings for name in grouping.inputs]
    found = []
    for factor, *others in (term.factors for term in own):
        if others or not isinstance(factor.node, Name) or uses.count(name := factor.node.name) > 1:
            continue
        if factor.role is Role.CATEGORY:
            found.append(Feature(factor.key, factor))
        elif factor.role is Role.NUMBERS:
            found.append(Feature(factor.key, factor, monotone.get(name)))
            if design.types[name].is_calendar and name not in monotone:
                found += [Feature(text, factor) for text in _cycles_of(factor.key)]
    return found


def _cycles_of(date: str) -> list[str]:
    """The hour, the weekday, and the place in the year."""
    return [f"hour({date})", f"weekday({date})", f"month({date}) + day({date}) / 32"]


def zoned_cycles(design: FormulaDesign) -> list[str]:
    """Those whose date has a zone or offsets."""
    cycles = (one for one in features_of(design, {}) if one.text != one.factor.key)
    return [f"I({one.text})" for one in cycles if one.factor.type.zone is not None]
