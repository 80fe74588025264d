"""From the name of a function and its constant arguments to a `Transform`, or to a way out."""

from __future__ import annotations

import difflib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from leastwise.errors import UsageError, listed, option, printable, quoted
from leastwise.formula.language.syntax import constant_text, spell_column
from leastwise.transforms import FUNCTIONS
from leastwise.transforms.base import Transform

_PREFIX = re.compile(r"^(?:np\.|numpy\.|splines::|survival::)")

# What other programs call a function of ours, or one that does the same job.
_ELSEWHERE = {
    "log": "ln",
    "center": "centre demean",
    "scale": "standardize standardise zscore",
    "ordinal": "ordered as.ordered",
    "ns": "rcs cr nsk naturalspline",
    "bs": "bspline spline lspline",
    "poly": "pol polym",
    "pmax": "fmax greatest",
    "pmin": "fmin least",
    "power": "pow",
    "abs": "fabs absolute",
    "round": "rint around",
    "ifelse": "if if_else fifelse iif case_when",
    "factor": "as_factor as.character category categorical",
    "relevel": "fct_relevel",
    "cut": "digitize findinterval bin",
    "lag": "l shift",
    "weekday": "wday dayofweek day_of_week dow",
    "day": "mday",
    "censored": "tobit cens",
    "Surv": "surv",
}
RANDOM_EFFECTS = "A random effect is a term in brackets, added to the others: y ~ x + (1 | group)."
# What is well known and has no function here.
_NOT_OFFERED = {
    "frailty": f"There are no frailties. Leave the term out and pass {option('cluster', 'group')}.",
    "cluster": f"Leave the term out, and pass {option('cluster', 'group')}.",
    "tt": "For a term that changes with time, give a row for each span: Surv(start, stop, event).",
    "t2 lo loess pspline smooth": "Write s(x) for a smooth curve, or te(x, z) for a surface.",
    "re random error": RANDOM_EFFECTS,
    "treatment": "It goes inside C: C(g, Treatment(reference='b')).",
    "lead f": "There are no leads; put the later value first, as in y ~ lag(x, 1).",
    "d diff": "A change from the row before is I(x - lag(x)).",
    "interaction": "Write a:b.",
    "mean sd std var median quantile sum nrow length": (
        "For a figure of the whole column, write the number itself. In a term, center(x) is "
        "x − mean, and scale(x) divides by the sd too."
    ),
    "max": "Did you mean 'pmax'? For the greatest of the whole column, write the number itself.",
    "min": "Did you mean 'pmin'? For the least of the whole column, write the number itself.",
    "clip": "Write pmin(pmax(x, 0), 1).",
    "as.numeric as.double as.integer int float": "Write I(1 * (x > 0)) for a test as a number.",
    "is.na isna isnan isnull": "A row with a gap in a column of the formula is left out.",
    "c seq": "A list is written out, as in cut(x, c(0, 5, 10)); terms are joined with '+'.",
}


class Setting(NamedTuple):
    """An argument that is a constant."""

    keyword: str | None
    value: Any
    text: str | None = None  # if it was written in another way

    def __str__(self) -> str:
        text = constant_text(self.value)
        return self.text or (f"{self.keyword}={text}" if self.keyword else text)


def columns_setting(keyword: str | None, names: tuple[str, ...]) -> Setting:
    text = "^".join(map(spell_column, names)) or "None"
    return Setting(keyword, names, f"{keyword}={text}" if keyword else text)


class Function(NamedTuple):
    name: str  # as written
    make: Callable[..., Transform]

    @classmethod
    def named(cls, name: str, column: str | None = None) -> Function:
        """`column` is the whole call, if that could be the name of one."""
        if make := FUNCTIONS.get(name) or FUNCTIONS.get(_PREFIX.sub("", name)):
            return cls(name, make)
        suggestion, known = _suggestion(name), sorted(one for one in FUNCTIONS if "." not in one)
        cure = (
            suggestion or f"Compute it as a column of the data, or choose from {', '.join(known)}."
        )
        if column and (not suggestion or column[len(name)].isspace()):
            cure += f" If it is a column already, it goes in backticks: `{printable(column)}`."
        raise UsageError(f"there is no function {quoted(name)}.\n{cure}")

    @property
    def operands(self) -> tuple[str, ...]:
        return getattr(self.make, "operands", Transform.operands)

    @property
    def is_variadic(self) -> bool:
        return getattr(self.make, "is_variadic", False)

    @property
    def term_settings(self) -> tuple[str, ...]:
        """The arguments that are terms by which the call is multiplied."""
        return getattr(self.make, "term_settings", ())

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """The arguments that are constants."""
        return inspect.signature(self.make).parameters

    def takes_columns(self, keyword: str | None, place: int) -> bool:
        """Whether the setting of this name, or else in this place, names columns."""
        names = [keyword] if keyword else list(self.parameters)[place : place + 1]
        return any(name in getattr(self.make, "column_settings", ()) for name in names)

    def bound(self, operands: int, settings: Sequence[Setting]) -> Transform:
        function, parameters, given = self.name, self.parameters, {}
        usage = f"Write {function}({', '.join([*self.operands, *parameters])})."
        has_spare = operands > len(self.operands) and not self.is_variadic
        if has_spare or not all(setting.keyword for setting in settings[len(parameters) :]):
            raise UsageError(f"{function} was given too many arguments.\n{usage}")
        for place, setting in enumerate(settings):
            written = setting.keyword or list(parameters)[place]
            if (name := written.replace(".", "_")) not in parameters:
                raise UsageError(f"{function} has no argument {quoted(written)}.\n{usage}")
            if name in given:
                raise UsageError(f"{function} was given {quoted(name)} twice.\n{usage}")
            given[name] = setting.value
        required = [name for name, one in parameters.items() if one.default is one.empty]
        lacking = self.operands[operands : getattr(self.make, "fewest_operands", None)]
        if missing := [*lacking, *(one for one in required if one not in given)]:
            raise UsageError(f"{function} needs {listed(missing)}.\n{usage}")
        return self.make(**given)


def _suggestion(name: str) -> str | None:
    """A name is offered for its meaning, or for a slip of one key: `rcs` is no kind of `cos`."""
    bare = re.sub(r"^(?:.*::|np\.|numpy\.|math\.)", "", name)
    if bare in FUNCTIONS:
        return f"Did you mean {quoted(bare)}?"
    folded = bare.casefold()
    for names, sentence in _NOT_OFFERED.items():
        if folded in names.split():
            return sentence
    known = [one for one in FUNCTIONS if "." not in one]
    meant = [ours for ours, theirs in _ELSEWHERE.items() if folded in theirs.split()]
    meant += [one for one in known if len(one) > 1 and sorted(one) == sorted(folded)]
    if len(folded) > 4:
        meant += difflib.get_close_matches(folded, known, cutoff=0.85)
    return f"Did you mean {quoted(meant[0])}?" if meant else None
