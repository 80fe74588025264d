"""All that follows from a formula and the types of its columns, before any row is read."""

# The base holds as plain attributes what is worked out here.
# mypy: disable-error-code="override"
from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from leastwise.errors import UsageError, nearest, quoted
from leastwise.formula import response
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.base import Design
from leastwise.formula.language.formula import Formula
from leastwise.formula.language.syntax import Call, Name, columns, is_call
from leastwise.formula.language.tokens import fault
from leastwise.formula.planning import coded_terms
from leastwise.formula.values import learning
from leastwise.formula.values.coding import CodedTerm, Piece
from leastwise.formula.values.comparisons import comparisons, views
from leastwise.formula.values.factors import Factor, factor
from leastwise.formula.values.states import FILL, Coding
from leastwise.sources.table import ColumnType, Kind, Want
from leastwise.transforms.elementwise import Gap
from leastwise.transforms.margins import Cycle
from leastwise.transforms.polynomials import Polynomial
from leastwise.transforms.words import Hash, Words

if TYPE_CHECKING:
    from leastwise.formula.groupings import Grouping


@dataclass(frozen=True, eq=False)
class Recipe(Design):
    source: Formula
    types: Mapping[str, ColumnType]  # of all columns that the fit read
    outcome: Factor
    coded: tuple[CodedTerm, ...]
    offsets: tuple[Factor, ...] = ()
    absorbed: tuple[Absorbed, ...] = ()
    # The response is numbers, taken as classes unless the rows show more than two values.
    may_be_shares: bool = False
    coding: Coding = field(default_factory=Coding)
    strata: tuple[Factor, ...] = ()
    groupings: tuple[Grouping, ...] = ()

    @classmethod
    def plan(
        cls, formula: Formula, types: Mapping[str, ColumnType], coding: Coding = Design.coding
    ) -> Self:
        outcome = factor(formula.text, formula.response, types)
        if outcome.is_wide:
            message = "the response cannot be a sparse column.\nPut it on the right side."
            raise fault(formula.text, outcome.node.at, message)
        coded, groupings = coded_terms(formula, types, coding)
        offsets = tuple(factor(formula.text, atom, types) for atom in formula.offsets)
        absorbed = tuple(Absorbed.of(formula.text, one, types) for one in formula.absorbed)
        strata = Absorbed.of(formula.text, formula.strata, types).factors
        if strata:
            outcome = response.with_strata(outcome)
        keyed = [*absorbed, *(one.category for one in groupings)]
        groups = [*strata, *(it for one in keyed for it in one.factors)]
        if any(one.min_count for one in (outcome, *groups)):
            raise UsageError("min_count is for terms.\nPool those levels in the data.")
        parts = formula, types, outcome, coded, offsets, absorbed
        return cls(*parts, coding=coding, strata=strata, groupings=groupings)

    @property
    def formula(self) -> str:
        return self.source.text

    @property
    def intercept(self) -> bool:
        return self.source.intercept

    def with_terms(self, term_names: Collection[str]) -> Self:
        """Only these terms, each coded as it is now."""
        by_name, kept = {term.name: term for term in self.coded}, set(term_names)
        for name in sorted(kept - by_name.keys()):
            raise UsageError(f"there is no term {quoted(name)}.\n{nearest(name, by_name)}")
        return replace(self, coded=tuple(by_name[name] for name in by_name if name in kept))

    def on_side(self, side: int) -> Self:
        """Only the terms before the bar, for 0, or after it, for 1. With no bar, those are all."""
        if not self.source.sides:
            return self
        intercept, products = self.source.sides[side]
        source = replace(self.source, intercept=intercept, products=products, sides=())
        coded = (term.on_side(side) for term in self.coded)
        own = tuple(term for term in coded if term.pieces)
        return replace(self, source=source, coded=own, offsets=() if side else self.offsets)

    @cached_property
    def factors(self) -> list[Factor]:
        """Of the terms, whether they have columns or vary at random."""
        fixed = (one for term in self.coded for one in term.factors)
        return list(dict.fromkeys([*fixed, *(it for one in self.groupings for it in one.factors)]))

    @cached_property
    def listed_categories(self) -> list[Factor]:
        return [one for one in (self.outcome, *self.factors) if one.has_levels]

    @cached_property
    def weighed_words(self) -> list[Factor]:
        return [
            one for one in self.factors if self.coding.weighs_words and is_call(one.node, Words)
        ]

    @cached_property
    def gap_terms(self) -> list[str]:
        return [one.key for one in self.factors if is_call(one.node, Gap)]

    @property
    def pieces(self) -> list[Piece]:
        return [piece for term in self.coded for piece in term.pieces]

    @cached_property
    def saturated_pieces(self) -> list[Piece]:
        """With a column for every level: see `counting.saturated_matrix`."""
        return learning.saturate_pieces(self.pieces, self.movable)

    @property
    def is_wide(self) -> bool:
        return any(one.is_wide for one in self.factors)

    # The columns that it reads

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """Of the formula's columns."""
        return {name: self.types[name].kind for name in self.source.wants}

    def type_of(self, name: str) -> ColumnType:
        return self.types[name]

    @property
    def inputs(self) -> list[str]:
        return _inputs(*self.factors, *self.offsets, *self.keyed_factors)

    @cached_property
    def numeric_inputs(self) -> list[str]:
        names = _inputs(*self.factors, *self.offsets)
        return [name for name in names if self.kinds[name] in (Kind.NUMBER, Kind.DATE)]

    @cached_property
    def periods(self) -> dict[str, float]:
        """The longest period of each input that enters cycles as it stands, and nothing else."""
        periods, others = dict[str, float](), set[str]()
        for one in (*self.factors, *self.offsets):
            if one.smooth is None or not isinstance(one.node, Call):
                others.update(one.inputs)
                continue
            for node, margin in zip(one.node.arguments, one.smooth.margins, strict=False):
                if isinstance(node, Name) and isinstance(margin, Cycle):
                    periods[node.name] = max(margin.period, periods.get(node.name, 0.0))
                else:
                    others.update(columns(node))
        return {name: period for name, period in periods.items() if name not in others}

    @property
    def category_inputs(self) -> list[str]:
        nodes = [one.node for one in self.factors if one.has_levels]
        coded = {node.name for node in nodes if isinstance(node, Name)}
        return [name for name in self.inputs if name in coded or name not in self.numeric_inputs]

    def wants(self, with_response: bool) -> dict[str, Want]:
        """The columns of new rows. Their types decide how they are read, and these how exactly."""
        names = [*self.outcome.inputs, *self.inputs] if with_response else self.inputs
        wants = {name: self._wants[name] for name in (*names, *self.strata_inputs)}
        if with_response:
            return wants
        # To predict from, a code too long for float64 is only one more level that is unseen.
        return {name: Want.CODES if want is Want.LABEL else want for name, want in wants.items()}

    @cached_property
    def _wants(self) -> dict[str, Want]:
        wants = self.source.wants
        labels = {name for name, want in wants.items() if want is Want.LABEL}
        others = [one for one in self.source.nodes if not is_call(one, Hash)]
        hashed = labels.difference(columns(*others)) if self.is_wide else ()
        matched = {one.column.name for one in comparisons(others, self.types)}
        matched.update(
            one.node.name for one in self.listed_categories if isinstance(one.node, Name)
        )
        return (
            dict.fromkeys(wants, Want.NUMBER)
            | dict.fromkeys(matched, Want.CODES)
            | dict.fromkeys(labels, Want.LABEL)
            | dict.fromkeys(hashed, Want.HASHED)
        )

    @cached_property
    def views(self) -> dict[str, Want]:
        return views(self.source.nodes)

    # What it will learn from the rows

    @cached_property
    def learners(self) -> dict[str, Call]:
        used = (self.outcome, *self.factors, *self.offsets, *self.keyed_factors, *self.strata)
        return learning.learners(one.node for one in used)

    @property
    def learns(self) -> bool:
        return bool(self.learners or self.frozen)

    @property
    def frozen(self) -> list[str]:
        movable = {one.key for one in self.movable}
        keys = [key for key in self.learners if key not in movable]
        keys += [one.key for one in self.factors if one.min_count or one in self.weighed_words]
        return [*keys, FILL] if self.coding.fill else keys

    @cached_property
    def movable(self) -> dict[Factor, Polynomial]:
        if self.penalised_parts:  # sums by level are never moved
            return {}
        return learning.movable_factors([self.outcome, *self.offsets], self.factors)


def _inputs(*factors: Factor) -> list[str]:
    return list(dict.fromkeys(name for one in factors for name in one.inputs))
