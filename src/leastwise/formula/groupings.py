"""A grouping of random effects: its levels, the columns that vary between them, and their rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints
from leastwise.errors import quoted
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.language.formula import Formula, Side
from leastwise.formula.language.random_terms import RandomTerm
from leastwise.formula.language.tokens import fault
from leastwise.formula.values.assembly import assemble
from leastwise.formula.values.coding import CodedTerm, Piece, code_side
from leastwise.formula.values.evaluation import Evaluation
from leastwise.formula.values.factors import Factor
from leastwise.formula.values.labels import keys_of
from leastwise.formula.values.layout import Layout
from leastwise.formula.values.levels import KeyedLevels, SeenLevels
from leastwise.matrix.groups import GroupRows
from leastwise.penalty import RandomBlock
from leastwise.sources.table import ColumnType, Kind
from leastwise.transforms.categories import MISSING


@dataclass(frozen=True, eq=False)
class Grouping:
    """Its columns are [1, z]: the constant, whether or not it varies, and those of its terms."""

    category: Absorbed
    terms: tuple[RandomTerm, ...]
    coded: tuple[tuple[CodedTerm, ...], ...]  # of each of those

    @property
    def name(self) -> str:
        return self.category.name

    @property
    def key(self) -> str:
        return self.category.key

    @cached_property
    def pieces(self) -> list[Piece]:
        return [piece for own in self.coded for term in own for piece in term.pieces]

    @cached_property
    def factors(self) -> list[Factor]:
        """Of the terms that vary."""
        return list(dict.fromkeys(it for own in self.coded for term in own for it in term.factors))

    @property
    def inputs(self) -> list[str]:
        used = *self.category.factors, *self.factors
        return list(dict.fromkeys(name for one in used for name in one.inputs))

    def cells(self, evaluation: Evaluation) -> list[pl.Series]:
        """Where gaps are filled, they are a level: among numbers, NaN."""
        return [
            evaluation.cells(one).fill_null(MISSING if one.kind is Kind.TEXT else math.nan)
            for one in self.category.factors
        ]

    def labels(self, evaluation: Evaluation) -> KeyedLevels:
        return self.category.labels_of(self.cells(evaluation))


@dataclass(frozen=True, eq=False)
class CodedGrouping:
    """A grouping whose levels, and those of its categories, are known."""

    grouping: Grouping
    labels: KeyedLevels
    layout: Layout

    @classmethod
    def of(cls, grouping: Grouping, levels: SeenLevels) -> CodedGrouping:
        return cls(grouping, levels.groupings[grouping.key], Layout(grouping.pieces, levels))

    @property
    def name(self) -> str:
        return self.grouping.name

    @cached_property
    def names(self) -> list[str]:
        """Of [1, z]."""
        return ["Intercept", *map(self.layout.name, range(self.layout.width))]

    @cached_property
    def block(self) -> RandomBlock:
        """Under `||` each column has a variance and no covariance."""
        groups, sets = iter(self.layout.groups), list[tuple[int, ...]]()
        for term, coded in zip(self.grouping.terms, self.grouping.coded, strict=True):
            own = [next(groups) for one in coded for _ in one.pieces]
            columns = [0] if term.intercept else []
            columns += [1 + group.start + j for group in own for j in range(group.width)]
            sets += [tuple(columns)] if term.is_correlated else [(one,) for one in columns]
        return RandomBlock(self.name, tuple(self.names), tuple(filter(None, sets)))

    @property
    def columns(self) -> list[int]:
        """Those of [1, z] that vary."""
        return [column for own in self.block.sets for column in own]

    @property
    def owners(self) -> list[frozenset[str]]:
        """The factors of each of [1, z]."""
        terms = (term for own in self.grouping.coded for term in own for _ in term.pieces)
        return [frozenset()] + [
            frozenset(one.key for one in term.factors)
            for term, group in zip(terms, self.layout.groups, strict=True)
            for _ in range(group.width)
        ]

    def codes(self, evaluation: Evaluation) -> Ints:
        """−1 for a level that the fit never saw."""
        return self.labels.codes(keys_of(self.grouping.cells(evaluation)))

    def rows(self, evaluation: Evaluation) -> GroupRows:
        z = assemble(self.layout, evaluation, 0).to_numpy()
        return GroupRows.of(self.labels.keys, self.codes(evaluation), tuple(self.layout.keys()), z)

    def row_effects(self, evaluation: Evaluation, effects: Floats) -> Floats:
        """For effects of levels × [1, z]. Those of a new level are 0."""
        codes = self.codes(evaluation)
        own = effects.take(codes, axis=0)
        found = own[:, 0]
        if self.layout.width:
            z = assemble(self.layout, evaluation, 0).to_numpy()
            found = found + np.einsum("ij,ij->i", own[:, 1:], z)
        return np.where(codes < 0, 0.0, found)

    def spell_levels(self) -> list[str]:
        """In the order of `labels.order`."""
        cells = [column.gather(self.labels.order) for column in self.labels.cells]
        return self.grouping.category.spell_levels(cells)


def plan_groupings(
    formula: Formula, factors: dict[str, Factor], types: Mapping[str, ColumnType], is_filled: bool
) -> tuple[Grouping, ...]:
    by_group: dict[frozenset[str], list[RandomTerm]] = {}
    for term in formula.random:
        by_group.setdefault(term.group_key, []).append(term)
    found = []
    for terms in by_group.values():
        _refuse_repeats(formula.text, terms)
        parts = Absorbed.of(formula.text, terms[0].group, types).factors
        category = Absorbed(tuple(replace(one, is_filled=is_filled) for one in parts), ":")
        coded = (code_side(formula, Side(it.intercept, it.products), factors) for it in terms)
        found.append(Grouping(category, tuple(terms), tuple(map(tuple, coded))))
    return tuple(found)


def _refuse_repeats(text: str, terms: Sequence[RandomTerm]) -> None:
    seen: dict[frozenset[str], RandomTerm] = {}
    for term in terms:
        for product in (*([()] if term.intercept else []), *term.products):
            if (first := seen.setdefault(frozenset(product), term)) is not term:
                what = quoted(":".join(product)) if product else "the intercept"
                message = (
                    f"{what} varies in both {first.spelling} and {term.spelling}, and its "
                    "variance cannot be split between them.\nName it once: (x | g) has an "
                    "intercept, and (0 + x | g) has none."
                )
                raise fault(text, term.at, message)
