"""`where`: a condition on rows, written as inside I()."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.errors import UsageError, quoted
from leastwise.formula.language import arithmetic
from leastwise.formula.language.formula import strictest
from leastwise.formula.language.lags import view_of
from leastwise.formula.language.parser import parse_expression
from leastwise.formula.language.syntax import (
    COMPARISON,
    CONSTANTS,
    Call,
    Chain,
    Node,
    columns,
    show,
    walk,
)
from leastwise.formula.language.tokens import fault
from leastwise.formula.values import learning
from leastwise.formula.values.calculator import Calculator
from leastwise.formula.values.comparisons import Comparison, comparisons, refuse_slips, views
from leastwise.formula.values.factors import factor
from leastwise.sources.table import Chunk, ColumnType, Kind, Want
from leastwise.transforms.elementwise import Identity


@dataclass(frozen=True, eq=False)
class Condition:
    text: str
    call: Call  # I(text)
    types: Mapping[str, ColumnType] = field(default_factory=dict)

    @classmethod
    def of(cls, text: str, header: Collection[str] = tuple(CONSTANTS)) -> Condition:
        if not isinstance(text, str):
            raise UsageError(
                f"where is text, not {quoted(type(text).__name__)}.\n"
                "Write a condition such as where='age >= 18'."
            )
        node = parse_expression(text, CONSTANTS.keys() - header)
        call = Call(0, Identity(), (node,), show(node))
        arithmetic.check(text, call)
        for learner in learning.learners([node]).values():
            message = f"{quoted(learner.text)} learns from the rows, so it cannot choose them."
            raise fault(text, learner.at, f"{message}\nCompare the column with a number.")
        return cls(text, call)

    @property
    def wants(self) -> dict[str, Want]:
        found: dict[str, Want] = {}
        for column, want in arithmetic.wants(self.call):
            found[column.name] = strictest(want, found.get(column.name, want))
        return found

    @property
    def views(self) -> dict[str, Want]:
        names = (
            one.name for node in walk(self.call) for one in arithmetic.equated_columns(node) or ()
        )
        return views([self.call]) | {view_of(name, Want.EXACT): Want.EXACT for name in names}

    def with_types(self, types: Mapping[str, ColumnType]) -> Condition:
        if factor(self.text, self.call, types).kind is not Kind.BOOLEAN:
            message = (
                f"{quoted(self.text)} is not true or false.\n"
                f"Compare it with something, as in {quoted(self.call.text + ' != 0')}."
            )
            raise fault(self.text, 0, message)
        refuse_slips(self.text, [self.call], types)
        return replace(self, types=types)

    @property
    def comparisons(self) -> list[Comparison]:
        return list(comparisons([self.call], self.types))

    def holds(self, chunk: Chunk) -> Mask:
        used = chunk.only(columns(self.call))
        return self._holds(self.call.argument, used, np.ones(len(chunk), dtype=np.bool_))

    def _holds(self, node: Node, chunk: Chunk, among: Mask) -> Mask:
        """As in SQL, a test of a gap fails, but the other side of a '|' can still hold. Later
        tests see only the rows that are undecided, so x > 0 & log(x) < 2 never takes log(0)."""
        if isinstance(node, Chain) and node.precedence < COMPARISON:
            found = self._holds(node.first, chunk, among)
            for link in node.links:
                if link.sign == "&":
                    found = self._holds(link.operand, chunk, found)
                else:
                    found |= self._holds(link.operand, chunk, among & ~found)
            return found
        found = among.copy()
        for name in columns(node):
            found &= chunk.frame[name].alias("").is_not_null().to_numpy()  # ^a$ is a pattern
        rows = chunk.filter(found)
        outcome = Calculator(rows, self.types).floats(node) != 0
        pair = [one.name for one in arithmetic.equated_columns(node) or ()]
        kinds = {self.types[name].kind for name in pair}
        if kinds in ({Kind.NUMBER}, {Kind.DATE}):  # whose float64 may be equal though they are not
            ours, theirs = (rows.frame[view_of(name, Want.EXACT)] for name in pair)
            first, second = (rows.frame[name].cast(pl.Float64, strict=False) for name in pair)
            is_fine = (first.abs() >= 2**53) | (Kind.DATE in kinds)
            outcome ^= ((first == second) & is_fine & (ours != theirs)).fill_null(False).to_numpy()
        found[found] = outcome
        return found
