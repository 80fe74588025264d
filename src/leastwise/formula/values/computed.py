"""An expression, such as weights="1 / inc", in the place of a column of numbers."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.errors import UsageError, quoted
from leastwise.formula.language import arithmetic
from leastwise.formula.language.parser import parse_expression
from leastwise.formula.language.syntax import CONSTANTS, Call, columns, show
from leastwise.formula.language.tokens import fault
from leastwise.formula.values import learning
from leastwise.formula.values.calculator import Calculator
from leastwise.formula.values.comparisons import refuse_slips
from leastwise.formula.values.condition import Condition
from leastwise.formula.values.factors import factor
from leastwise.sources.table import Chunk, ColumnType, Kind
from leastwise.transforms.elementwise import Identity


@dataclass(frozen=True, eq=False)
class Computed(Condition):
    """Written and read as a condition is, but its value is a number."""

    is_for_all_rows: bool = False  # also those that `where` leaves out

    @classmethod
    def of(cls, text: str, header: Collection[str] = tuple(CONSTANTS)) -> Computed:
        node = parse_expression(text, CONSTANTS.keys() - header)
        call = Call(0, Identity(), (node,), show(node))
        arithmetic.check(text, call)
        for learner in learning.learners([node]).values():
            message = f"{quoted(learner.text)} learns from the rows, so only a term can have it."
            raise fault(text, learner.at, f"{message}\nWrite the number itself.")
        if not columns(call):
            raise UsageError(f"{quoted(text)} uses no column.\nName one, or leave the option out.")
        return cls(text, call)

    def with_types(self, types: Mapping[str, ColumnType]) -> Computed:
        if factor(self.text, self.call, types).kind is Kind.TEXT:
            raise fault(self.text, 0, f"{quoted(self.text)} is text.\nWrite one that is a number.")
        refuse_slips(self.text, [self.call], types)
        return replace(self, types=types)

    def added_to(self, condition: Condition | None, chunk: Chunk) -> Chunk:
        """As a column named by its text, with a gap where an input has one or `where` fails."""
        used = chunk.only(columns(self.call))
        is_wanted = np.ones(len(chunk), np.bool_)
        if condition is not None and not self.is_for_all_rows:
            is_wanted = condition.holds(chunk)
        for name in columns(self.call):
            is_wanted &= used.frame[name].is_not_null().to_numpy()
        values = np.full(len(chunk), np.nan)
        values[is_wanted] = Calculator(used.filter(is_wanted), self.types).floats(self.call)
        return chunk.with_column(pl.Series(self.text, values, nan_to_null=True))


def usual_spelling(text: str) -> str:
    """Of an expression. A column's name need not be one, and is then left as it is."""
    try:
        return show(parse_expression(text, ()))
    except UsageError:
        return text
