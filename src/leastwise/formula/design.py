"""A formula together with all that it has learned: the recipe from rows to a matrix."""

# The base holds as plain attributes what is worked out here.
# mypy: disable-error-code="override"
from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import Caveat, UsageError, nearest, quoted
from leastwise.formula import learning, level_checks, response, training
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.assembly import assemble, known_places
from leastwise.formula.base import Design
from leastwise.formula.coding import CodedTerm, Piece
from leastwise.formula.columns import filled
from leastwise.formula.comparisons import comparisons, views
from leastwise.formula.counting import count_levels
from leastwise.formula.evaluation import Evaluation, Held
from leastwise.formula.factors import Factor, Role, factor
from leastwise.formula.filling import FILL, Coding, Fills
from leastwise.formula.formula import Formula
from leastwise.formula.layout import Axis, ColumnGroup, Layout, Term, axis_of
from leastwise.formula.levels import Levels, SeenLevels
from leastwise.formula.planning import coded_terms, gap_term
from leastwise.formula.poolability import check_poolable, pooled_types
from leastwise.formula.syntax import Call, Name, columns, is_call, show
from leastwise.formula.tokens import fault
from leastwise.links import Log
from leastwise.matrix import Matrix
from leastwise.matrix.effects import Effects
from leastwise.matrix.names import Names
from leastwise.responses import Response
from leastwise.running.stream import Stream
from leastwise.sources.table import Chunk, ColumnType, Kind, Want
from leastwise.transforms.categories import Level
from leastwise.transforms.elementwise import Gap, Logarithm
from leastwise.transforms.polynomials import Polynomial
from leastwise.transforms.responses import Cbind, LeftSide
from leastwise.transforms.words import Hash, Words


@dataclass(frozen=True, eq=False)
class FormulaDesign(Design):
    """Made in three steps: `plan`, `learn`, `with_levels`. The intercept is never a column."""

    source: Formula
    types: Mapping[str, ColumnType]  # of all columns that the fit read
    outcome: Factor
    coded: tuple[CodedTerm, ...]
    offsets: tuple[Factor, ...] = ()
    absorbed: tuple[Absorbed, ...] = ()
    effects: Effects | None = None
    # The response is numbers, taken as classes unless the rows show more than two values.
    may_be_shares: bool = False
    states: Mapping[str, Any] = field(default_factory=dict)  # by the text of the call
    levels: SeenLevels = field(default_factory=SeenLevels)
    coding: Coding = field(default_factory=Coding)
    class_weights: tuple[float, ...] | None = None

    @classmethod
    def plan(
        cls, formula: Formula, types: Mapping[str, ColumnType], coding: Coding = Design.coding
    ) -> FormulaDesign:
        outcome = factor(formula.text, formula.response, types)
        if outcome.is_wide:
            message = "the response cannot be a sparse column.\nPut it on the right side."
            raise fault(formula.text, outcome.node.at, message)
        coded = coded_terms(formula, types, coding)
        offsets = tuple(factor(formula.text, atom, types) for atom in formula.offsets)
        absorbed = tuple(Absorbed.of(formula.text, one, types) for one in formula.absorbed)
        if any(one.min_count for one in (outcome, *(it for one in absorbed for it in one.factors))):
            raise UsageError("min_count is for terms.\nPool those levels in the data.")
        return cls(formula, types, outcome, coded, offsets, absorbed, coding=coding)

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """Of the formula's columns."""
        return {name: self.types[name].kind for name in self.source.wants}

    @property
    def formula(self) -> str:
        return self.source.text

    @property
    def intercept(self) -> bool:
        return self.source.intercept

    @property
    def inputs(self) -> list[str]:
        return _inputs(*self.factors, *self.offsets, *self.absorbed_factors)

    @property
    def absorbed_factors(self) -> list[Factor]:
        return [one for absorbed in self.absorbed for one in absorbed.factors]

    @property
    def endogenous(self) -> list[Term]:
        return self._terms_among(self.source.endogenous)

    @property
    def instruments(self) -> list[Term]:
        """They have columns while a fit is made, and its model keeps none of them."""
        return self._terms_among(self.source.instruments)

    @cached_property
    def response(self) -> Response:
        return response.response_of(self.outcome, self.classes, self.levels)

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

    @cached_property
    def numeric_inputs(self) -> list[str]:
        names = _inputs(*self.factors, *self.offsets)
        return [name for name in names if self.kinds[name] in (Kind.NUMBER, Kind.DATE)]

    @property
    def category_inputs(self) -> list[str]:
        nodes = [one.node for one in self.factors if one.has_levels]
        coded = {node.name for node in nodes if isinstance(node, Name)}
        return [name for name in self.inputs if name in coded or name not in self.numeric_inputs]

    def type_of(self, name: str) -> ColumnType:
        return self.types[name]

    @property
    def is_wide(self) -> bool:
        return any(one.is_wide for one in self.factors)

    def wants(self, with_response: bool) -> dict[str, Want]:
        """The columns of new rows. Their types decide how they are read, and these how exactly."""
        names = self.response_inputs + self.inputs if with_response else self.inputs
        wants = {name: self._wants[name] for name in names}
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
        matched.update(one.node.name for one in self._categories if isinstance(one.node, Name))
        return (
            dict.fromkeys(wants, Want.NUMBER)
            | dict.fromkeys(matched, Want.CODES)
            | dict.fromkeys(labels, Want.LABEL)
            | dict.fromkeys(hashed, Want.HASHED)
        )

    @cached_property
    def views(self) -> dict[str, Want]:
        return views(self.source.nodes)

    def as_regression(self) -> FormulaDesign:
        """With a response of true and false as 1 and 0, and a labelled one as its codes."""
        outcome = self.outcome
        has_numbers = outcome.kind is Kind.BOOLEAN or outcome.type.labels
        if not has_numbers or outcome.node is not self.source.response:  # as in C(y)
            return self
        return replace(self, outcome=replace(outcome, role=Role.NUMBERS))

    def as_classifier(self, may_be_shares: bool = False) -> FormulaDesign:
        if self.outcome.has_levels or is_call(self.outcome.node, LeftSide):
            return self
        outcome = replace(self.outcome, role=Role.CATEGORY)
        return replace(self, outcome=outcome, may_be_shares=may_be_shares)

    def keeping(self, term_names: Collection[str]) -> FormulaDesign:
        """Only these terms, each coded as it is now."""
        by_name, kept = {term.name: term for term in self.coded}, set(term_names)
        for name in sorted(kept - by_name.keys()):
            raise UsageError(f"there is no term {quoted(name)}.\n{nearest(name, by_name)}")
        return replace(self, coded=tuple(by_name[name] for name in by_name if name in kept))

    def unfitted(self) -> FormulaDesign:
        """With its instruments again, and without absorbed effects."""
        whole = coded_terms(self.source, self.types, self.coding) if self.endogenous else None
        return replace(self, coded=whole or self.coded, effects=None)

    def rewritten(self, remove: Collection[str], add: Sequence[str], response: str | None) -> str:
        gone = {*remove, *(term.spelling for term in self.endogenous), *self.gap_terms}
        kept = [term.spelling for term in self.terms if term.spelling not in gone]
        kept += [one.key for one in self.offsets]
        right = " + ".join(["0"] * (not self.has_constant) + kept + list(add)) or "1"
        if self.source.others and not self.is_subset:
            # A formula with '.' is shorter as it was written.
            changes = [*(f"- {term}" for term in remove), *(f"+ {term}" for term in add)]
            right = " ".join([show(self.source.right.terms), *changes])
        return f"{response or self.outcome.key} ~ {right}{self.source.right.tail}"

    # Learning

    @cached_property
    def learners(self) -> dict[str, Call]:
        used = (self.outcome, *self.factors, *self.offsets, *self.absorbed_factors)
        return learning.learners(one.node for one in used)

    @property
    def learns(self) -> bool:
        return bool(self.learners or self.frozen)

    @cached_property
    def gap_terms(self) -> list[str]:
        return [one.key for one in self.factors if is_call(one.node, Gap)]

    @property
    def is_subset(self) -> bool:
        gaps = len(self.states[FILL].gappy) if FILL in self.states else 0
        return len(self.coded) < len(self.source.products) + gaps

    def with_fills(self, fills: Fills) -> FormulaDesign:
        gaps = [one for one in map(gap_term, fills.gappy) if one.name not in self.gap_terms]
        return replace(self, coded=(*self.coded, *gaps), states={**self.states, FILL: fills})

    def numbers(self, column: pl.Series) -> Floats:
        return filled(column, self.states)

    def learn(
        self, chunks: Stream[Chunk], frequency: str | None = None, *, for_pooling: bool = False
    ) -> FormulaDesign:
        """With the states of the functions that learn taken from these rows.

        With `for_pooling` the rows are a share of the whole, to be `pooled` with others: they may
        be too few to fit alone, the `frozen` states stay as they are, and no levels are kept.
        """
        return training.trained(self, chunks, frequency, for_pooling)

    @cached_property
    def weighed_words(self) -> list[Factor]:
        return [
            one for one in self.factors if self.coding.weighs_words and is_call(one.node, Words)
        ]

    def levels_in(self, chunk: Chunk, frequency: str | None = None) -> SeenLevels:
        evaluation = self._evaluation(chunk)
        absorbed = {one.key: one.labels(evaluation) for one in self.absorbed}
        return replace(self._levels(evaluation, frequency), absorbed=absorbed)

    def levels_in_each(
        self, chunk: Chunk, shares: Iterable[Ints], frequency: str | None
    ) -> list[SeenLevels]:
        """Of several sets of its rows, with the chunk's labels told apart only once."""
        return list(map(partial(self._levels, self._evaluation(chunk), frequency), shares))

    def with_levels(self, levels: SeenLevels) -> FormulaDesign:
        if self.may_be_shares and (seen := levels.of(self.outcome.key).counts):
            role = Role.NUMBERS if response.are_shares(seen) else Role.CATEGORY
            outcome = replace(self.outcome, role=role)
            return replace(self, outcome=outcome, may_be_shares=False).with_levels(levels)
        if response.has_events(self.outcome) and set(levels.of(self.outcome.key).counts) == {0}:
            raise response.no_events(self.outcome)
        level_checks.check_classes(self.outcome, levels)
        for one in self._categories:
            level_checks.check_base(one, levels)
        design = replace(self, levels=levels)
        level_checks.check_width(design._layout)
        return design

    def categories(self) -> list[tuple[Factor, Levels, int]]:
        found: list[tuple[Factor, Levels, int]]
        found = [(one, self.levels.of(one.key), 0) for one in self._categories]
        for one in self.absorbed:
            found += one.parts(self.levels.absorbed[one.key])
        return found

    def level_warnings(self) -> list[Caveat]:
        numbers = {one.key for one in self.factors if one.role is Role.NUMBERS}
        warnings = [one.warning for one in self.source.doubts if numbers.issuperset(one.factors)]
        for one, levels, part in self.categories():
            found = self.states[one.key].respellings if one.min_count else ()
            warnings += level_checks.respelling_warnings(
                one.subject, one.label, found or levels.respellings(part)
            )
            if one in self.factors:
                warnings += level_checks.single_level(one, self.levels)
        for name, levels in self.levels.clusters.items():
            warnings += level_checks.respelling_warnings(
                f"column {quoted(name)}", name, levels.respellings()
            )
        return list(dict.fromkeys(warnings))

    def identifiers(self, n_rows: int) -> list[str]:
        suspects = (one for one in self.factors if one.role is Role.CATEGORY)
        found = [one for one in suspects if level_checks.is_identifier(one, self.levels, n_rows)]
        return list(dict.fromkeys(name for one in found for name in one.inputs))

    # Columns

    @property
    def classes(self) -> list[Level] | None:
        return list(self._classes.labels) if self.outcome.has_levels else None

    @property
    def width(self) -> int:
        return self._layout.width

    @property
    def names(self) -> Sequence[str]:
        return Names(self.width, self._layout.name)

    @property
    def keys(self) -> list[str]:
        return self._layout.keys()

    @property
    def terms(self) -> list[Term]:
        groups, terms = iter(self._layout.groups), []
        start = 0
        for term in self.coded:
            end = start + sum(next(groups).width for _ in term.pieces)
            keys, roles = zip(*((one.key, one.role) for one in term.factors), strict=True)
            is_numeric = set(roles) == {Role.NUMBERS}
            terms.append(Term(term.name, range(start, end), term.inputs, keys, is_numeric))
            start = end
        return terms

    # Rows

    def matrix(
        self, chunk: Chunk, *, precise: bool = False, data_rows: float | None = None
    ) -> Matrix:
        """`precise` works in double-double. Without `data_rows`, the chunk is all the data."""
        return assemble(self._layout, self._evaluation(chunk, precise), data_rows)

    def labels(self, chunk: Chunk) -> Held:
        evaluation = self._evaluation(chunk)
        return {one: evaluation.labels(one) for one in self.factors if one.has_levels}

    def matrix_holding(self, chunk: Chunk, held: Held) -> Matrix:
        evaluation = Evaluation(chunk, self.types, self.states, held=held)
        return assemble(self._layout, evaluation, math.inf)

    @cached_property
    def is_number(self) -> Mask:
        mask = np.zeros(self.width, dtype=np.bool_)
        for group in self._layout.groups:
            own = (axis.factor for axis in group.axes if not is_call(axis.factor.node, Gap))
            has_number = any(one.role in (Role.NUMBERS, Role.SPARSE) for one in own)
            mask[group.start : group.start + group.width] = has_number
        return mask

    @cached_property
    def is_hashed(self) -> Mask:
        groups = self._layout.groups
        hashed = [group.axes[0].factor.role is Role.HASHED for group in groups]
        return np.repeat(np.array(hashed, dtype=np.bool_), [group.width for group in groups])

    @property
    def groups(self) -> list[ColumnGroup]:
        return self._layout.groups

    def dummies(self) -> list[Term]:
        return [
            term
            for term, coded in zip(self.terms, self.coded, strict=True)
            if [[(one.factor.role, one.is_reduced) for one in piece] for piece in coded.pieces]
            == [[(Role.CATEGORY, True)]]
        ]

    def events(self) -> list[ColumnGroup]:
        """Each i() that has a column for each level; those that multiply something come first."""
        groups = [one for one in self._layout.groups if one.axes[0].factor.is_event]
        found = [one for one in groups if 0 < one.width == len(one.axes[0])]
        return sorted(found, key=lambda one: len(one.axes) == 1)

    def offset(self, chunk: Chunk, takes_zero_exposure: bool = False) -> Floats | None:
        """An exposure of 0 is an offset of minus infinity."""
        evaluation, parts = self._evaluation(chunk), []
        for one in self.offsets:
            compute = evaluation.extended if takes_zero_exposure else evaluation.floats
            parts.append(values := compute(one.node))
            if takes_zero_exposure:
                evaluation.check(np.maximum(values, 0.0), one.name, list(one.inputs))
        parts += [self.effects.of_rows(self.codes(chunk))] if self.effects else []
        return np.sum(parts, axis=0) if parts else None

    def codes(self, chunk: Chunk, is_strict: bool = True) -> Ints:
        """Rows × absorbed categories."""
        evaluation, labels = self._evaluation(chunk), self.levels.absorbed
        return np.array(
            [one.codes(labels[one.key], evaluation, is_strict) for one in self.absorbed]
        ).T

    def unsettled(self, chunk: Chunk) -> Mask:
        """The rows whose absorbed levels the fit saw, and yet whose score it leaves open."""
        assert self.effects is not None
        codes = self.codes(chunk, is_strict=False)
        is_unsettled = np.isnan(self.effects.of_rows(codes))
        for direction in self.effects.free:
            x = None if direction.slopes is None else self.matrix(chunk)
            is_unsettled |= direction.moves(codes, x)
        return np.asarray(is_unsettled & (codes >= 0).all(axis=1))

    def trials(self, chunk: Chunk) -> tuple[Floats, Floats]:
        """For a response of counts: the successes, and the successes and failures together."""
        return response.trials(self.outcome, self._evaluation(chunk))

    def response_values(self, chunk: Chunk) -> Floats:
        evaluation = self._evaluation(chunk)
        if not self.outcome.has_levels:
            return response.numbers(self.outcome, evaluation)
        cure = "Correct the cell, or fit again with rows of that class."
        places, codes = known_places(self._classes, evaluation, cure)
        return places.astype(np.float64).take(codes)

    def response_roles(self, chunk: Chunk) -> dict[str, Floats]:
        return response.roles(self.outcome, self._evaluation(chunk), self.types, self.levels)

    def unseen(self, chunk: Chunk) -> Mask:
        evaluation = self._evaluation(chunk)
        mask = np.zeros(len(chunk), dtype=bool)
        for axis in self._layout.axes:
            if axis.factor.has_levels and not axis.factor.averages:
                places, codes = evaluation.places(axis)
                mask |= (places < 0).take(codes)
        if self.absorbed:
            mask |= (self.codes(chunk, is_strict=False) < 0).any(axis=1)
        return mask

    def saturated(
        self,
        chunk: Chunk,
        *,
        precise: bool = False,
        data_rows: float | None = None,
        most_columns: int | None = None,
        frequency: str | None = None,
    ) -> tuple[list[str], Matrix | None, SeenLevels]:
        """A column for every level in the chunk, so that it can be summed before the other
        chunks' levels are known. Any column of the final design is among these, or is 0 here.
        There is no matrix if it would have more than `most_columns`."""
        evaluation = self._evaluation(chunk, precise)
        levels = self._levels(evaluation, frequency)
        layout = Layout(self._saturated_pieces, levels)
        if most_columns is not None and layout.width > most_columns:
            return [], None, levels
        level_checks.check_width(layout)
        return layout.keys(), assemble(layout, evaluation, data_rows), levels

    # Pooling

    @property
    def frozen(self) -> list[str]:
        moving = {one.key for one in self._moving}
        pooled = [one.key for one in self.factors if one.min_count or one in self.weighed_words]
        return (
            [key for key in self.learners if key not in moving] + pooled + [FILL] * self.coding.fill
        )

    def same_frozen(self, other: FormulaDesign) -> bool:
        return all(self.states.get(key) == other.states.get(key) for key in self.frozen)

    def pooled(self, other: FormulaDesign) -> FormulaDesign:
        if not isinstance(other, FormulaDesign):
            super().pooled(other)
        check_poolable(self, other)
        states = dict(self.states)
        for one, transform in self._moving.items():
            states[one.key] = transform.pooled(self.states[one.key], other.states[one.key])
        pooled = replace(self, states=states, types=pooled_types(self, other))
        return pooled.with_levels(self.levels + other.levels)

    def change_of_basis(self, old: FormulaDesign, keys: Sequence[str]) -> Floats | None:
        return learning.change_of_basis(self._moving, old.states, self.states, keys)

    @cached_property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(one for term in self.coded for one in term.factors))

    @cached_property
    def _categories(self) -> list[Factor]:
        return [one for one in (self.outcome, *self.factors) if one.has_levels]

    @cached_property
    def _moving(self) -> dict[Factor, Polynomial]:
        return learning.movable([self.outcome, *self.offsets], self.factors)

    @property
    def _pieces(self) -> list[Piece]:
        return [piece for term in self.coded for piece in term.pieces]

    @cached_property
    def _saturated_pieces(self) -> list[Piece]:
        return learning.saturated(self._pieces, self._moving)

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self._pieces, self.levels)

    @cached_property
    def _classes(self) -> Axis:
        """A base comes first, since classes are compared with the first."""
        seen = self.levels.of(self.outcome.key).counts
        labels = [label for label in axis_of(self.outcome, self.levels).labels if label in seen]
        return Axis(self.outcome, sorted(labels, key=lambda one: one != self.outcome.base), None)

    def _terms_among(self, products: Collection[tuple[str, ...]]) -> list[Term]:
        return [term for term in self.terms if term.factors in products] if products else []

    def _evaluation(self, chunk: Chunk, precise: bool = False) -> Evaluation:
        return Evaluation(chunk, self.types, self.states, precise)

    def _levels(
        self, evaluation: Evaluation, frequency: str | None, rows: Ints | slice = slice(None)
    ) -> SeenLevels:
        factors = self.factors if self.may_be_shares else [self.outcome, *self.factors]
        levels = count_levels(evaluation, factors, rows, frequency)
        if self.may_be_shares:
            return levels + response.first_values(self.outcome, evaluation, rows)
        if response.has_events(self.outcome):
            return levels + response.event_levels(self.outcome, evaluation, rows)
        level_checks.check_classes(self.outcome, levels)
        return levels


def _inputs(*factors: Factor) -> list[str]:
    return list(dict.fromkeys(name for one in factors for name in one.inputs))
