"""From a formula and the types of its columns to terms that are coded, but have seen no rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from leastwise.formula.language import arithmetic
from leastwise.formula.language.formula import Formula
from leastwise.formula.language.syntax import Call, Name, spell_column
from leastwise.formula.values.coding import CodedFactor, CodedTerm, code
from leastwise.formula.values.factors import Factor, Role, factors, with_infinite_levels
from leastwise.formula.values.learning import learners
from leastwise.formula.values.states import Coding
from leastwise.sources.table import ColumnType, Kind, Want
from leastwise.transforms.elementwise import Gap

if TYPE_CHECKING:
    from leastwise.formula.groupings import Grouping


def coded_terms(
    formula: Formula, types: Mapping[str, ColumnType], coding: Coding
) -> tuple[tuple[CodedTerm, ...], tuple[Grouping, ...]]:
    """Those that have columns, and those that vary at random."""

    def with_coding(one: Factor) -> Factor:
        may_pool = one.role is Role.CATEGORY and one.kind is not Kind.BOOLEAN and one.base is None
        may_pool = may_pool and not learners([one.node])  # bands that are named by the rows
        min_count = one.min_count or (coding.min_count if may_pool else None)
        return replace(one, is_filled=coding.fill, min_count=min_count)

    found = {
        key: with_coding(with_infinite_levels(one)) for key, one in factors(formula, types).items()
    }
    coded = code(formula, found, coding.is_full)
    if not formula.random:
        return coded, ()
    from leastwise.formula.groupings import plan_groupings

    return coded, plan_groupings(formula, found, types, coding.fill)


def numbers_in(used: Iterable[Factor], types: Mapping[str, ColumnType]) -> list[str]:
    """The columns whose gaps need a number: not those that are only labels."""
    names = (
        column.name
        for one in used
        for column, want in arithmetic.wants(one.node)
        if want is not Want.LABEL and not (one.has_levels and column is one.node)
    )
    return [
        name for name in dict.fromkeys(names) if types[name].kind not in (Kind.TEXT, Kind.SPARSE)
    ]


def gap_term(column: str) -> CodedTerm:
    call = Call(0, Gap(), (Name(0, column),), text := f"missing({spell_column(column)})")
    factor = Factor(text, text, Role.NUMBERS, call, ColumnType(Kind.NUMBER), (column,))
    return CodedTerm((factor,), ((CodedFactor(factor, False),),))
