"""An expression as SQL."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.errors import UsageError, check_choice, listed, quoted
from leastwise.export.dialects import DIALECTS, Dialect
from leastwise.export.prediction import contributions, prediction
from leastwise.expression import Tree, Value, chain
from leastwise.results import Fit

_COMPARISON, _TIGHTEST = 3, 6
# Each operator's text, and how tightly it binds.
_SIGNS = {
    "|": ("OR", 1),
    "&": ("AND", 2),
    "==": ("=", _COMPARISON),
    "!=": ("<>", _COMPARISON),
    **{sign: (sign, _COMPARISON) for sign in ("<", "<=", ">", ">=")},
    **{sign: (sign, 4) for sign in ("+", "-")},
    **{sign: (sign, 5) for sign in ("*", "/")},
}
_SCORES, _KEY = "leastwise_scores", "leastwise_key"
_FEW_BRANCHES = 8
_LOCAL_TIMES = "local times with no zone"
_LACKS = {
    "duration": ("has no durations", "a column of numbers, such as days"),
    "own clock": ("forgets a time's offset", f"times in one zone or offset, or to {_LOCAL_TIMES}"),
}


def to_sql(fit: Fit, dialect: str, by_input: bool = False) -> str:
    """The prediction; or `by_input`, the contributions as a list of named columns."""
    check_choice("dialect", dialect, DIALECTS)
    trees = contributions(fit) if by_input else {"": prediction(fit)}
    names = [name.lower() for name in fit.design.inputs]
    alike = [name for name in fit.design.inputs if names.count(name.lower()) > 1]
    if alike and DIALECTS[dialect].ignores_case:
        raise UsageError(
            f"{dialect} cannot tell the columns {listed(alike)} apart.\nRename one, and fit again."
        )
    writer = _Writer(dialect, DIALECTS[dialect])
    return ",\n".join(
        f"({writer.text(tree)})"
        + (f" AS {_enclose(name, writer.dialect.quote)}" if by_input else "")
        for name, tree in trees.items()
    )


@dataclass(frozen=True)
class _Writer:
    name: str
    dialect: Dialect

    def text(self, value: Value, binding: int = 0) -> str:
        """In brackets only if it binds less tightly than `binding`: SQLite can nest but 100."""
        if not isinstance(value, Tree):
            return self._constant(value)
        match value.operation, value.operands:
            case "column", [name]:
                return _enclose(name, self.dialect.quote)
            case "shared", [place]:
                return self._shared_name(place)
            case "sharing", [values, result]:
                return self._with_shared(values, result)
            case "cases", [pairs, otherwise]:
                return self._case("CASE", pairs, otherwise)
            case "lookup", [key, pairs, otherwise]:
                return self._switch(key, self._any_accents(pairs), otherwise)
            case "highest", [scores, labels]:
                pairs = list(zip(scores, labels, strict=True))
                return self._switch(chain("greatest", scores), pairs, None)
            case operation, [left, *others] if operation in _SIGNS:
                sign, own = _SIGNS[operation]
                parts = [self.text(left, own + 1 if own == _COMPARISON else own)]
                parts += [self.text(one, own + 1) for one in others]
                text = (f"\n  {sign} " if others[1:] else f" {sign} ").join(parts)
                return f"({text})" if own < binding else text
        return self._function(value)

    def _function(self, call: Tree) -> str:
        template = self.dialect.templates.get(call.operation)
        if template is None:
            raise _unreadable(call, self.name)
        has_operator = "{0} " in template  # beside the operand, which then needs its brackets
        parts = [self.text(one, _TIGHTEST if has_operator else 0) for one in call.operands]
        return template.format(*parts, all=", ".join(parts))

    def _shared_name(self, place: int) -> str:
        return f"{_SCORES}[{place + 1}]" if self.dialect.shares_in_list else f"{_SCORES}_{place}"

    def _with_shared(self, values: Sequence[Value], result: Value) -> str:
        if self.dialect.shares_in_list:
            given = ",\n".join(map(self.text, values))
            return f"[{self.text(result)} FOR {_SCORES} IN [[{given}]]][1]"
        given = ",\n".join(
            f"{self.text(one)} AS {self._shared_name(j)}" for j, one in enumerate(values)
        )
        # With an offset, a planner does not copy the values into each place of use.
        return f"(SELECT {self.text(result)} FROM (SELECT {given} LIMIT 1 OFFSET 0) AS scores)"

    def _switch(self, key: Value, pairs: Sequence[tuple[Value, Value]], otherwise: Value) -> str:
        if self.dialect.shares_in_list and len(pairs) > _FEW_BRANCHES:
            # DuckDB would copy the key into each branch.
            switch = self._case(f"CASE {_KEY}", pairs, otherwise)
            return f"[{switch} FOR {_KEY} IN [{self.text(key)}]][1]"
        return self._case(f"CASE {self.text(key)}", pairs, otherwise)

    def _case(self, start: str, pairs: Sequence[tuple[Value, Value]], otherwise: Value) -> str:
        cases = [f"WHEN {self.text(when)} THEN {self.text(then)}" for when, then in pairs]
        if otherwise is not None:
            cases.append(f"ELSE {self.text(otherwise)}")
        return " ".join([start, *cases, "END"])

    def _any_accents(self, pairs: Sequence[tuple[Value, Value]]) -> Sequence[tuple[Value, Value]]:
        """Where cells' accents cannot be composed, a level is also listed with its own apart."""
        if self.dialect.composes_accents:
            return pairs
        apart = [
            (unicodedata.normalize("NFD", level), value)
            for level, value in pairs
            if isinstance(level, str) and not unicodedata.is_normalized("NFD", level)
        ]
        return [*pairs, *apart]

    def _constant(self, value: float | str | bool | None) -> str:
        if isinstance(value, str):
            return _enclose(value, "'")
        if isinstance(value, float):
            digits = repr(float(value)).replace("inf", "1e999")
            return self.dialect.templates["constant"].format(
                digits if "e" in digits else digits + "e0"
            )
        return "NULL" if value is None else str(value).upper()


def _unreadable(reading: Tree, dialect: str) -> UsageError:
    column = reading.operands[-1]
    name = column.operands[0] if isinstance(column, Tree) else column
    lack, cure = _LACKS.get(reading.operation, ("knows no time zones", _LOCAL_TIMES))
    return UsageError(
        f"{dialect} {lack}, so it cannot read {quoted(name)} as the model does.\nFit to {cure}."
    )


def _enclose(text: str, mark: str) -> str:
    if "\0" in text:
        raise UsageError(f"SQL cannot hold the zero byte in {quoted(text)}.\nCorrect the data.")
    return mark + text.replace(mark, 2 * mark) + mark
