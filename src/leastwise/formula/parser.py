"""Tokens to a syntax tree, by precedence climbing."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from leastwise import limits
from leastwise.errors import UsageError, option, quoted
from leastwise.formula.events import multiply_periods, periods_of
from leastwise.formula.functions import RANDOM_EFFECTS, Function, Setting, columns_setting
from leastwise.formula.lags import lag_of
from leastwise.formula.syntax import (
    COMPARISON,
    CONSTANTS,
    NEGATION,
    POWER,
    PRECEDENCE,
    TRUTHS,
    Call,
    Chain,
    Dot,
    Link,
    Literal,
    Members,
    Name,
    Negation,
    Node,
    Parts,
    show,
)
from leastwise.formula.tokens import BACKTICKS, Token, fault, tokenise
from leastwise.transforms.base import Constant
from leastwise.transforms.categories import Category, Level
from leastwise.transforms.events import Indicators
from leastwise.transforms.lag import Lag

_SHAPE = "A formula is the response, '~', and the terms: y ~ x + z."
_PARTS = "The parts are y ~ terms | absorbed | endogenous ~ instruments, with no brackets."
_INSTRUMENTS = (
    "Instruments come after a '|', with no brackets: y ~ controls | endogenous ~ instruments."
)
_INFINITIES = ("Inf", "inf", "np.inf", "numpy.inf")
_OTHER_CODINGS = re.compile(r"Sum|Helmert|Diff|Poly|contr\..*")
_LONGEST_RANGE = 10_000
_IN_A_PART = PRECEDENCE["|"] + 1


def parse_sides(
    text: str, constants: Collection[str] = (), bar_starts_terms: bool = False
) -> tuple[Node, Parts]:
    """What stands left and right of the '~'. The `constants` are known not to be columns."""
    return _Parser(text, constants).sides(bar_starts_terms)


def parse_expression(text: str, constants: Collection[str] = ()) -> Node:
    """As it would be read inside I()."""
    return _Parser(text, constants).arithmetic()


class _Parser:
    def __init__(self, text: str, constants: Collection[str]) -> None:
        self._text = text
        self._constants = constants
        self._ahead = tokenise(text)[::-1]
        self._depth = 0
        self._open_calls = 0

    def sides(self, bar_starts_terms: bool) -> tuple[Node, Parts]:
        signs = [token[:2] for token in reversed(self._ahead)]
        if ("sign", "~") not in signs:
            raise self._fault(f"the formula has no '~'.\n{_SHAPE}", self._ahead[0])
        if self._sees("~"):
            raise self._fault(f"the formula has no response.\n{_SHAPE}")
        before = signs[: signs.index(("sign", "~"))]
        # Operators in the response are arithmetic, as they are inside a function.
        self._open_calls = int(sum(text not in ("(", ")") for _, text in before) > 1)
        left = self._expression()
        self._open_calls = 0
        self._expect("~")
        right = self._two_sums() if bar_starts_terms else self._parts()
        if self._next.kind != "end":
            raise self._unexpected("an operator such as '+'")
        return left, right

    def arithmetic(self) -> Node:
        self._open_calls = 1
        node = self._expression()
        if self._next.kind != "end":
            raise self._unexpected("an operator such as '&'")
        return node

    def _two_sums(self) -> Parts:
        terms = self._expression(_IN_A_PART)
        second = self._expression(_IN_A_PART) if self._takes("|") else None
        if second is not None and (self._sees("|") or self._sees("~")):
            raise self._fault(
                "under this loss the bar starts the model of the zeros, and there are no absorbed "
                "effects or instruments.\nWrite y ~ x | z, with categories as terms, inside C()."
            )
        return Parts(terms, second=second)

    def _parts(self) -> Parts:
        terms, later = self._expression(_IN_A_PART), list[Node]()
        while self._sees("|") and len(later) < 2:
            bar = self._ahead.pop()
            if self._sees("|"):
                raise self._fault(f"'||' has no meaning here.\n{RANDOM_EFFECTS}", bar)
            later.append(self._expression(_IN_A_PART))
            if self._takes("~"):
                absorbed = later[0] if len(later) == 2 else None
                return Parts(terms, absorbed, later[-1], self._expression(_IN_A_PART))
        if len(later) > 1:
            message = (
                "a third part needs a '~', between the endogenous terms and their instruments.\n"
                f"To absorb this too, join it with '+'; to cluster, pass {option('cluster')}."
            )
            raise fault(self._text, later[1].at, message)
        return Parts(terms, *later)

    def _expression(self, least: int = 1) -> Node:
        if self._depth > limits.FORMULA_NESTING:
            raise self._fault(
                f"the formula is nested more than {limits.FORMULA_NESTING} deep.\n"
                "Use fewer brackets, or compute this part as a column of the data."
            )
        self._depth += 1
        node = self._operand()
        while (precedence := self._precedence()) >= least:
            links: list[Link] = []
            while self._precedence() == precedence:
                if links and precedence == COMPARISON:
                    raise self._fault("comparisons cannot be chained.\nWrite (1 < x) & (x < 2).")
                sign = self._ahead.pop()
                operand: Node
                if sign.text == "%in%" and (self._open_calls or self._sees_list()):
                    operand = self._members()
                elif sign.text == "|" and self._sees("|"):
                    cure = "For 'either', write one '|'." if self._open_calls else RANDOM_EFFECTS
                    raise self._fault(f"'||' has no meaning here.\n{cure}", sign)
                else:  # powers alone group from the right
                    operand = self._expression(
                        precedence if precedence == POWER else precedence + 1
                    )
                links.append(Link(sign.at, sign.text, operand))
            node = Chain(node.at, node, tuple(links))
        self._depth -= 1
        return node

    def _operand(self) -> Node:
        token = self._next
        if self._takes("-"):
            return Negation(token.at, self._expression(NEGATION))
        if self._takes("+"):
            return self._expression(NEGATION)
        if self._takes("."):
            return Dot(token.at)
        if self._takes("("):
            inside = self._expression()
            self._expect(")", token)
            return inside
        if token.kind in ("number", "text"):
            return Literal(token.at, self._scalar())
        if token.kind not in ("name", "backticked") or not token.text:
            raise self._unexpected("a column, a function or a bracket")
        self._ahead.pop()
        if token.kind == "name" and self._sees("("):
            return self._quoted_name(token) if token.text == "Q" else self._call(token)
        if token.kind == "name" and self._open_calls and token.text in self._constants:
            return Literal(token.at, CONSTANTS[token.text], token.text)
        if token.kind == "name" and self._open_calls and token.text in TRUTHS:
            return Literal(token.at, TRUTHS[token.text])
        return Name(token.at, token.text)

    def _quoted_name(self, token: Token) -> Name:
        bracket = self._ahead.pop()
        if self._next.kind != "text" or not self._next.text:
            raise self._fault('Q takes the name of a column, in quotes.\nWrite Q("sale price").')
        name = self._ahead.pop().text
        self._expect(")", bracket)
        return Name(token.at, name)

    def _call(self, token: Token) -> Node:
        with self._pointing_at(token):
            function = Function.named(token.text)
        bracket = self._ahead.pop()
        arguments, settings = self._arguments(function)
        self._expect(")", bracket)
        text = ", ".join([*map(show, arguments), *map(str, settings)])
        with self._pointing_at(token):
            transform = function.bound(len(arguments), settings)
            call = Call(token.at, transform, tuple(arguments), f"{token.text}({text})")
            if isinstance(transform, Indicators):
                periods = _one_category(periods_of(call, transform.periods(), settings))
                return multiply_periods(periods, arguments[1]) if arguments[1:] else periods
            return lag_of(call) if isinstance(transform, Lag) else _one_category(call)

    def _arguments(self, function: Function) -> tuple[list[Node], list[Setting]]:
        arguments: list[Node] = []
        settings: list[Setting] = []
        self._open_calls += 1
        while not arguments or (self._takes(",") and not self._sees(")")):
            names = function.operands[len(arguments) :]
            if settings or (not names and function.parameters and not function.is_variadic):
                settings.append(self._setting(function, len(settings)))
                continue
            own = names[:1] if arguments else (names[0], "x", "text")
            if function.is_variadic and not names:  # as in Surv(start, stop, event=died)
                own = function.operands[-1:]
            if self._next.text in own and function.name != "I":
                self._keyword()
            if arguments and self._sees_keyword():
                if self._next.text in names:
                    order = ", ".join(function.operands)
                    raise self._fault(f"this argument comes too soon.\nGive {order} in that order.")
                settings.append(self._setting(function, len(settings)))
            else:
                arguments.append(self._expression())
        self._open_calls -= 1
        return arguments, settings

    def _setting(self, function: Function, place: int) -> Setting:
        keyword, token = self._keyword(), self._next
        if function.takes_columns(keyword, place):
            return columns_setting(keyword, self._columns())
        if token.kind == "name" and _OTHER_CODINGS.fullmatch(token.text):
            raise self._fault('a category is coded against a baseline.\nWrite C(g, base="b").')
        if token[:2] != ("name", "Treatment"):
            if token.kind == "name" and self._sees_call() and not self._sees_list():
                with self._pointing_at(token):
                    Function.named(token.text)  # it may have something to say of seq()
            return Setting(keyword, self._constant())
        self._ahead.pop()
        base, bracket, text = None, self._next, token.text
        if self._takes("("):
            text += "()"
            if not self._sees(")"):
                inner = self._keyword() if self._next.text == "reference" else None
                base = self._scalar()
                text = f"Treatment({Setting(inner, base)})"
            self._expect(")", bracket)
        # Whatever its place, it can only be the base of a category.
        return Setting("base", base, f"{keyword}={text}" if keyword else text)

    def _columns(self) -> tuple[str, ...]:
        """None, a name, a^b, or a list of names."""
        if self._next[:2] in (("name", "None"), ("name", "NULL")):
            self._ahead.pop()
            return ()
        closer = self._list_closer()
        names = [self._column_name()]
        while self._takes("^") or self._takes("+") or (closer and self._takes(",")):
            names.append(self._column_name())
        if closer:
            self._expect(closer)
        return tuple(dict.fromkeys(names))

    def _column_name(self) -> str:
        if self._next.kind not in ("name", "backticked", "text") or self._sees_call():
            raise self._fault(
                "expected the name of a column.\nCompute it as a column of the data, and name that."
            )
        return self._ahead.pop().text

    def _list_closer(self) -> str | None:
        """Take the start of a list, as Python or R writes one, if there is one."""
        if self._sees_call() and self._next.text == "c":
            self._ahead.pop()
        return "]" if self._takes("[") else ")" if self._takes("(") else None

    def _members(self) -> Members:
        at, values = self._next.at, self._constant()
        return Members(at, values if isinstance(values, tuple) else (values,))

    def _sees_call(self) -> bool:
        return self._next.kind == "name" and self._ahead[-2][:2] == ("sign", "(")

    def _sees_list(self) -> bool:
        return self._sees("[") or (self._sees_call() and self._next.text == "c")

    def _sees_keyword(self) -> bool:
        return self._next.kind == "name" and self._ahead[-2][:2] == ("sign", "=")

    @contextlib.contextmanager
    def _pointing_at(self, token: Token) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            raise self._fault(str(error), token) from None

    def _keyword(self) -> str | None:
        if not self._sees_keyword():
            return None
        keyword = self._ahead.pop().text
        self._ahead.pop()
        return keyword

    def _constant(self) -> Constant:
        """A scalar, or a list of them as Python or R writes one."""
        bracket = self._ahead[-2] if self._sees_call() else self._next
        if not (closer := self._list_closer()):
            return self._range()
        items: list[Level] = []
        while not self._sees(closer):
            item = self._range()
            items += item if isinstance(item, tuple) else [item]
            if not self._takes(","):
                break
        self._expect(closer, bracket)
        return tuple(items)

    def _range(self) -> Constant:
        """A scalar, or the whole numbers 6:8 as R writes them."""
        token, first = self._next, self._scalar()
        if not self._takes(":"):
            return first
        last = self._scalar()
        if not (type(first) is int and type(last) is int and 0 <= last - first < _LONGEST_RANGE):
            message = (
                f"a range runs up through whole numbers, {_LONGEST_RANGE:,} at most.\n"
                "Write 6:8, or list the values."
            )
            raise self._fault(message, token)
        return tuple(range(first, last + 1))

    def _scalar(self) -> Level:
        is_negative = self._takes("-")
        kind, text, *_ = self._next
        value: Level
        if kind == "number":
            value = -float(text) if is_negative else float(text)
            if not math.isfinite(value):
                raise self._fault("this number is too large.\nThe largest is about 1e308.")
            if text.isdigit():
                value = -int(text) if is_negative else int(text)
        elif kind == "name" and text in _INFINITIES:
            value = -math.inf if is_negative else math.inf
        elif kind == "text" and not is_negative:
            value = text
        elif kind == "name" and not is_negative and (text in TRUTHS or text in ("T", "F")):
            value = text[0] in "Tt"
        else:
            raise self._fault(
                "expected a number, True, False, or text in quotes.\n"
                'This cannot be a column or a computation. Write C(town, base="Ely").'
            )
        self._ahead.pop()
        return value

    @property
    def _next(self) -> Token:
        return self._ahead[-1]

    def _precedence(self) -> int:
        return PRECEDENCE.get(self._next.text, 0) if self._next.kind == "sign" else 0

    def _sees(self, sign: str) -> bool:
        return self._next[:2] == ("sign", sign)

    def _takes(self, sign: str) -> bool:
        return self._sees(sign) and bool(self._ahead.pop())

    def _expect(self, sign: str, opener: Token | None = None) -> None:
        if self._takes(sign):
            return
        if opener and self._next.kind == "end":
            raise self._fault(f"this bracket is never closed.\nAdd a '{sign}'.", opener)
        raise self._unexpected(f"'{sign}'")

    def _unexpected(self, expected: str) -> UsageError:
        kind, text, *_ = self._next
        if kind == "end":
            return self._fault(f"the formula ends too soon.\nAdd {expected}.")
        cures = {
            "~": _PARTS if "|" in self._text else f"{_SHAPE} {_INSTRUMENTS}",
            "|": _PARTS,
            "=": "To compare, write '=='." + ("" if self._open_calls else f" {_INSTRUMENTS}"),
            "%/%": "Write floor(a / b).",
            "/": "For a whole quotient, write floor(a / b).",
            "&": "For 'both', write one '&'.",
            ",": "Join terms with '+'.",
            ")": "Remove the bracket, or add what is missing before it.",
        }
        if re.search(r"~.*\[.*~", self._text, re.DOTALL):
            cures["["] = _INSTRUMENTS
        elif "|" in self._text[: self._next.at]:
            cures["["] = "Only intercepts are absorbed; for a slope in each level, add x:C(g)."
        words = {"and": "For 'both', write '&'.", "or": "For 'either', write '|'."}
        words["in"] = "Write x %in% [1, 2]."
        cure = (cures if kind == "sign" else words).get(text.lower(), BACKTICKS)
        return self._fault(f"expected {expected}, but found {quoted(text)}.\n{cure}")

    def _fault(self, message: str, token: Token | None = None) -> UsageError:
        return fault(self._text, (token or self._next).at, message)


def _one_category(call: Call) -> Call:
    """relevel(factor(g), "b") is one category, whose outer settings win."""
    match call:
        case Call(transform=Category() as outer, argument=Call(transform=Category() as inner)):
            assert isinstance(call.argument, Call)
            if outer.levels is None:
                base = inner.base if outer.base is None else outer.base
                outer = replace(
                    outer,
                    base=base,
                    levels=inner.levels,
                    min_count=outer.min_count or inner.min_count,
                )
            return replace(call, transform=outer, arguments=call.argument.arguments)
    return call
