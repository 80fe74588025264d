"""A recipe with all that it has learned: its columns, and their values on any rows."""

# The base holds as plain attributes what is worked out here.
# mypy: disable-error-code="override"
from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.formula import response
from leastwise.formula.language.syntax import Call, Name, is_call
from leastwise.formula.planning import coded_terms
from leastwise.formula.recipe import Recipe
from leastwise.formula.values import level_checks
from leastwise.formula.values.assembly import assemble, known_places
from leastwise.formula.values.columns import fill_gaps
from leastwise.formula.values.evaluation import Evaluation, GivenLevels
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.layout import Axis, Layout, Term, axis_of
from leastwise.formula.values.levels import Levels, SeenLevels
from leastwise.formula.values.states import States
from leastwise.links import Log
from leastwise.matrix import Matrix
from leastwise.matrix.effects import Effects
from leastwise.matrix.names import Names
from leastwise.responses import Response
from leastwise.sources.table import Chunk, Kind
from leastwise.transforms.categories import Level
from leastwise.transforms.elementwise import Gap, Logarithm
from leastwise.transforms.responses import Cbind, LeftSide

if TYPE_CHECKING:
    from leastwise.formula.groupings import CodedGrouping


@dataclass(frozen=True, eq=False)
class FormulaDesign(Recipe):
    """Made in three steps: `plan`, `train`, `with_levels`. The intercept is never a column.

    Before the last step a category has no columns, so `width` is only the least that it can be.
    """

    effects: Effects | None = None
    random_effects: tuple[Floats, ...] | None = None
    states: States = field(default_factory=States)
    levels: SeenLevels = field(default_factory=SeenLevels)
    class_weights: tuple[float, ...] | None = None
    mean_weight: float | None = None  # of sampling weights, which are divided by it

    @property
    def endogenous(self) -> list[Term]:
        return self._terms_among(self.source.endogenous)

    @property
    def instruments(self) -> list[Term]:
        """They have columns while a fit is made, and its model keeps none of them."""
        return self._terms_among(self.source.instruments)

    @cached_property
    def response(self) -> Response:
        return response.response_of(self.outcome, self.classes, self.levels, bool(self.strata))

    @property
    def response_inputs(self) -> list[str]:
        return list(self.outcome.inputs)

    @property
    def response_name(self) -> str:
        return self.outcome.name

    @property
    def response_log(self) -> Log | None:
        match self.outcome.node:
            case Call(transform=Logarithm(link=link)) if self.classes is None:
                return link
        return None

    @property
    def has_trials(self) -> bool:
        return is_call(self.outcome.node, Cbind)

    @property
    def plain_response(self) -> str | None:
        return self.outcome.key if isinstance(self.outcome.node, Name) else None

    def as_regression(self) -> FormulaDesign:
        """With a response of true and false as 1 and 0, and a labelled one as its codes."""
        outcome = self.outcome
        has_numbers = outcome.kind is Kind.BOOLEAN or outcome.type.labels
        if not has_numbers or outcome.node is not self.source.response:  # as in C(y)
            return self
        return replace(self, outcome=replace(outcome, role=Role.NUMBERS))

    def as_classifier(self, may_be_shares: bool = False) -> FormulaDesign:
        if self.outcome.has_levels or is_call(self.outcome.node, LeftSide) or self.strata:
            return self
        outcome = replace(self.outcome, role=Role.CATEGORY)
        return replace(self, outcome=outcome, may_be_shares=may_be_shares)

    def for_refit(self) -> FormulaDesign:
        """With its instruments again, and without fitted effects."""
        whole = coded_terms(self.source, self.types, self.coding)[0] if self.endogenous else None
        return replace(self, coded=whole or self.coded, effects=None, random_effects=None)

    @property
    def is_subset(self) -> bool:
        gaps = len(self.states.fills.gappy) if self.states.fills else 0
        return len(self.coded) < len(self.source.products) + gaps

    def numbers(self, column: pl.Series) -> Floats:
        return fill_gaps(column, self.states.fills)

    def with_levels(self, levels: SeenLevels) -> FormulaDesign:
        if self.may_be_shares and (seen := levels.of(self.outcome.key).counts):
            role = Role.NUMBERS if response.are_shares(seen) else Role.CATEGORY
            outcome = replace(self.outcome, role=role)
            return replace(self, outcome=outcome, may_be_shares=False).with_levels(levels)
        if response.has_events(self.outcome) and set(levels.of(self.outcome.key).counts) == {0}:
            raise response.no_events(self.outcome)
        level_checks.check_classes(self.outcome, levels)
        for one in self.listed_categories:
            level_checks.check_base(one, levels)
        design = replace(self, levels=levels)
        level_checks.check_width(design.layout)
        return design

    def categories(self) -> list[tuple[Factor, Levels, int]]:
        found: list[tuple[Factor, Levels, int]]
        found = [(one, self.levels.of(one.key), 0) for one in self.listed_categories]
        for one, labels in zip(self.absorbed, self.absorbed_labels, strict=True):
            found += one.parts(labels)
        for coded in self.coded_groupings:
            found += coded.grouping.category.parts(coded.labels)
        return found

    # Columns

    @property
    def classes(self) -> list[Level] | None:
        return list(self._classes.labels) if self.outcome.has_levels else None

    @property
    def width(self) -> int:
        return self.layout.width

    @property
    def names(self) -> Sequence[str]:
        return Names(self.width, self.layout.name)

    @property
    def keys(self) -> list[str]:
        return self.layout.keys()

    @cached_property
    def terms(self) -> list[Term]:
        groups, terms = iter(self.layout.groups), []
        start = 0
        for term in self.coded:
            end = start + sum(next(groups).width for _ in term.pieces)
            keys, roles = zip(*((one.key, one.role) for one in term.factors), strict=True)
            is_numeric = set(roles) == {Role.NUMBERS}
            terms.append(Term(term.name, range(start, end), term.inputs, keys, is_numeric))
            start = end
        return terms

    @cached_property
    def sides(self) -> Mask | None:
        if not self.source.sides:
            return None
        of_pieces = [sides for term in self.coded for sides in term.sides]
        widths = [1, *(group.width for group in self.layout.groups)]
        rows = [
            [side.intercept, *(place in sides for sides in of_pieces)]
            for place, side in enumerate(self.source.sides)
        ]
        return np.repeat(np.array(rows, dtype=np.bool_), widths, axis=1)

    # Rows

    def matrix(
        self, chunk: Chunk, *, precise: bool = False, data_rows: float | None = None
    ) -> Matrix:
        """`precise` works in double-double. Without `data_rows`, the chunk is all the data."""
        return assemble(self.layout, self.evaluation(chunk, precise), data_rows)

    def labels(self, chunk: Chunk) -> GivenLevels:
        evaluation = self.evaluation(chunk)
        return {one: evaluation.labels(one) for one in self.factors if one.has_levels}

    def matrix_at_levels(self, chunk: Chunk, given: GivenLevels) -> Matrix:
        evaluation = Evaluation(chunk, self.types, self.states, given=given)
        return assemble(self.layout, evaluation, math.inf)

    @cached_property
    def is_number(self) -> Mask:
        mask = np.zeros(self.width, dtype=np.bool_)
        for group in self.layout.groups:
            own = (axis.factor for axis in group.axes if not is_call(axis.factor.node, Gap))
            has_number = any(one.role in (Role.NUMBERS, Role.SPARSE) for one in own)
            mask[group.start : group.start + group.width] = has_number
        return mask

    @cached_property
    def is_hashed(self) -> Mask:
        groups = self.layout.groups
        hashed = [group.axes[0].factor.role is Role.HASHED for group in groups]
        return np.repeat(np.array(hashed, dtype=np.bool_), [group.width for group in groups])

    @cached_property
    def is_smooth(self) -> Mask:
        groups = self.layout.groups
        smooth = [any(axis.factor.smooth for axis in group.axes) for group in groups]
        return np.repeat(np.array(smooth, dtype=np.bool_), [group.width for group in groups])

    def dummies(self) -> list[Term]:
        return [
            term
            for term, coded in zip(self.terms, self.coded, strict=True)
            if [[(one.factor.role, one.is_reduced) for one in piece] for piece in coded.pieces]
            == [[(Role.CATEGORY, True)]]
        ]

    def offset(self, chunk: Chunk, takes_zero_exposure: bool = False) -> Floats | None:
        """The formula's own, and the fitted effects."""
        written = self.written_offset(chunk, takes_zero_exposure)
        parts = [] if written is None else [written]
        parts += [self.effects.of_rows(self.codes(chunk))] if self.effects else []
        parts += self.row_effects(chunk) if self.random_effects else []
        return np.sum(parts, axis=0) if parts else None

    def row_effects(self, chunk: Chunk) -> list[Floats]:
        if self.random_effects:
            evaluation = self.evaluation(chunk)
            both = zip(self.coded_groupings, self.random_effects, strict=True)
            return [one.row_effects(evaluation, effects) for one, effects in both]
        if self.effects is None:
            return []
        return list(map(np.take, self.effects.values, self.codes(chunk).T))

    def written_offset(self, chunk: Chunk, takes_zero_exposure: bool = False) -> Floats | None:
        """An exposure of 0 is an offset of minus infinity."""
        evaluation, parts = self.evaluation(chunk), []
        for one in self.offsets:
            compute = evaluation.floats_with_infinity if takes_zero_exposure else evaluation.floats
            parts.append(values := compute(one.node))
            if takes_zero_exposure:
                evaluation.check(np.maximum(values, 0.0), one.name, list(one.inputs))
        return np.sum(parts, axis=0) if parts else None

    def codes(self, chunk: Chunk, is_strict: bool = True) -> Ints:
        """Rows × absorbed categories."""
        evaluation = self.evaluation(chunk)
        pairs = zip(self.absorbed, self.absorbed_labels, strict=True)
        return np.array([one.codes(labels, evaluation, is_strict) for one, labels in pairs]).T

    def trials(self, chunk: Chunk) -> tuple[Floats, Floats]:
        """For a response of counts: the successes, and the successes and failures together."""
        return response.trials(self.outcome, self.evaluation(chunk))

    def response_values(self, chunk: Chunk) -> Floats:
        evaluation = self.evaluation(chunk)
        if not self.outcome.has_levels:
            return response.numbers(self.outcome, evaluation)
        cure = "Correct the cell, or fit again with rows of that class."
        places, codes = known_places(self._classes, evaluation, cure)
        return places.astype(np.float64).take(codes)

    def response_roles(self, chunk: Chunk) -> dict[str, Floats]:
        return response.roles(self.outcome, self.evaluation(chunk), self.types, self.levels)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.pieces, self.levels)

    @cached_property
    def coded_groupings(self) -> list[CodedGrouping]:
        if not self.groupings:
            return []
        from leastwise.formula.groupings import CodedGrouping

        return [CodedGrouping.of(one, self.levels) for one in self.groupings]

    @cached_property
    def _classes(self) -> Axis:
        """A base comes first, since classes are compared with the first."""
        seen = self.levels.of(self.outcome.key).counts
        labels = [label for label in axis_of(self.outcome, self.levels).labels if label in seen]
        return Axis(self.outcome, sorted(labels, key=lambda one: one != self.outcome.base), None)

    def _terms_among(self, products: Collection[tuple[str, ...]]) -> list[Term]:
        return [term for term in self.terms if term.factors in products] if products else []

    def evaluation(self, chunk: Chunk, precise: bool = False) -> Evaluation:
        return Evaluation(chunk, self.types, self.states, precise)
