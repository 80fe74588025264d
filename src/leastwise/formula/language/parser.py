"""Tokens to a syntax tree, by precedence climbing."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace

from leastwise import limits
from leastwise.errors import option
from leastwise.formula.language.events import multiply_periods, periods_of
from leastwise.formula.language.functions import RANDOM_EFFECTS, Function, Setting, columns_setting
from leastwise.formula.language.lags import lag_of
from leastwise.formula.language.literals import read_constant, read_scalar
from leastwise.formula.language.syntax import (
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
from leastwise.formula.language.tokens import SHAPE, Cursor, Token, fault
from leastwise.transforms.categories import Category, CurveGroups
from leastwise.transforms.events import Indicators
from leastwise.transforms.lag import Lag

_OTHER_CODINGS = re.compile(r"Sum|Helmert|Diff|Poly|contr\..*")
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
        self._tokens = Cursor(text)
        self._constants = constants
        self._depth = 0

    def sides(self, bar_starts_terms: bool) -> tuple[Node, Parts]:
        tokens = self._tokens
        signs = [token[:2] for token in tokens.rest]
        if ("sign", "~") not in signs:
            raise tokens.fault(f"the formula has no '~'.\n{SHAPE}", tokens.rest[-1])
        if tokens.sees("~"):
            raise tokens.fault(f"the formula has no response.\n{SHAPE}")
        before = signs[: signs.index(("sign", "~"))]
        # Operators in the response are arithmetic, as they are inside a function.
        tokens.open_calls = int(sum(text not in ("(", ")") for _, text in before) > 1)
        left = self._expression()
        tokens.open_calls = 0
        tokens.expect("~")
        right = self._two_sums() if bar_starts_terms else self._parts()
        if tokens.next.kind != "end":
            raise tokens.unexpected("an operator such as '+'")
        return left, right

    def arithmetic(self) -> Node:
        tokens = self._tokens
        tokens.open_calls = 1
        node = self._expression()
        if tokens.next.kind != "end":
            raise tokens.unexpected("an operator such as '&'")
        return node

    def _two_sums(self) -> Parts:
        tokens = self._tokens
        terms = self._expression(_IN_A_PART)
        second = self._expression(_IN_A_PART) if tokens.takes("|") else None
        if second is not None and (tokens.sees("|") or tokens.sees("~")):
            raise tokens.fault(
                "under this loss the bar starts the model of the zeros, and there are no absorbed "
                "effects or instruments.\nWrite y ~ x | z, with categories as terms, inside C()."
            )
        return Parts(terms, second=second)

    def _parts(self) -> Parts:
        tokens = self._tokens
        terms, later = self._expression(_IN_A_PART), list[Node]()
        while tokens.sees("|") and len(later) < 2:
            bar = tokens.take()
            if tokens.sees("|"):
                raise tokens.fault(f"'||' has no meaning here.\n{RANDOM_EFFECTS}", bar)
            later.append(self._expression(_IN_A_PART))
            if tokens.takes("~"):
                absorbed = later[0] if len(later) == 2 else None
                return Parts(terms, absorbed, later[-1], self._expression(_IN_A_PART))
        if len(later) > 1:
            message = (
                "a third part needs a '~', between the endogenous terms and their instruments.\n"
                f"To absorb this too, join it with '+'; to cluster, pass {option('cluster')}."
            )
            raise fault(tokens.text, later[1].at, message)
        return Parts(terms, *later)

    def _expression(self, least: int = 1) -> Node:
        tokens = self._tokens
        if self._depth > limits.FORMULA_NESTING:
            raise tokens.fault(
                f"the formula is nested more than {limits.FORMULA_NESTING} deep.\n"
                "Use fewer brackets, or compute this part as a column of the data."
            )
        self._depth += 1
        node = self._operand()
        while (precedence := self._precedence()) >= least:
            links: list[Link] = []
            while self._precedence() == precedence:
                if links and precedence == COMPARISON:
                    raise tokens.fault("comparisons cannot be chained.\nWrite (1 < x) & (x < 2).")
                sign = tokens.take()
                operand: Node
                if sign.text == "%in%" and (tokens.open_calls or tokens.sees_list()):
                    operand = self._members()
                elif sign.text == "|" and tokens.sees("|"):
                    if tokens.open_calls:
                        message = "'||' has no meaning here.\nFor 'either', write one '|'."
                        raise tokens.fault(message, sign)
                    tokens.take()
                    sign, operand = sign._replace(text="||"), self._expression(precedence + 1)
                else:  # powers alone group from the right
                    operand = self._expression(
                        precedence if precedence == POWER else precedence + 1
                    )
                links.append(Link(sign.at, sign.text, operand))
            node = Chain(node.at, node, tuple(links))
        self._depth -= 1
        return node

    def _operand(self) -> Node:
        tokens = self._tokens
        token = tokens.next
        if tokens.takes("-"):
            return Negation(token.at, self._expression(NEGATION))
        if tokens.takes("+"):
            return self._expression(NEGATION)
        if tokens.takes("."):
            return Dot(token.at)
        if tokens.takes("("):
            inside = self._expression()
            tokens.expect(")", token)
            return inside
        if token.kind in ("number", "text"):
            return Literal(token.at, read_scalar(tokens))
        if token.kind not in ("name", "backticked") or not token.text:
            raise tokens.unexpected("a column, a function or a bracket")
        tokens.take()
        if token.kind == "name" and tokens.sees("("):
            return self._quoted_name(token) if token.text == "Q" else self._call(token)
        if token.kind == "name" and tokens.open_calls and token.text in self._constants:
            return Literal(token.at, CONSTANTS[token.text], token.text)
        if token.kind == "name" and tokens.open_calls and token.text in TRUTHS:
            return Literal(token.at, TRUTHS[token.text])
        return Name(token.at, token.text)

    def _quoted_name(self, token: Token) -> Name:
        tokens = self._tokens
        bracket = tokens.take()
        if tokens.next.kind != "text" or not tokens.next.text:
            raise tokens.fault('Q takes the name of a column, in quotes.\nWrite Q("sale price").')
        name = tokens.take().text
        tokens.expect(")", bracket)
        return Name(token.at, name)

    def _call(self, token: Token) -> Node:
        tokens = self._tokens
        with tokens.pointing_at(token):
            function = Function.named(token.text, tokens.call_as_name(token))
        bracket = tokens.take()
        arguments, settings = self._arguments(function)
        tokens.expect(")", bracket)
        groups = [one.value for one in settings if one.keyword in function.term_settings]
        settings = [one for one in settings if one.keyword not in function.term_settings]
        text = ", ".join([*map(show, arguments), *map(str, settings)])
        with tokens.pointing_at(token):
            transform = function.bound(len(arguments), settings)
            call = Call(token.at, transform, tuple(arguments), f"{token.text}({text})")
            if groups:
                links = (Link(one.at, ":", _curve_groups(one)) for one in groups)
                return Chain(call.at, call, tuple(links))
            if isinstance(transform, Indicators):
                periods = _one_category(periods_of(call, transform.periods(), settings))
                return multiply_periods(periods, arguments[1]) if arguments[1:] else periods
            return lag_of(call) if isinstance(transform, Lag) else _one_category(call)

    def _arguments(self, function: Function) -> tuple[list[Node], list[Setting]]:
        tokens = self._tokens
        arguments: list[Node] = []
        settings: list[Setting] = []
        tokens.open_calls += 1
        while not arguments or (tokens.takes(",") and not tokens.sees(")")):
            names = function.operands[len(arguments) :]
            if settings or (not names and function.parameters and not function.is_variadic):
                settings.append(self._setting(function, len(settings)))
                continue
            own = names[:1] if arguments else (names[0], "x", "text")
            if function.is_variadic and not names:  # as in Surv(start, stop, event=died)
                own = function.operands[-1:]
            if tokens.next.text in own and function.name != "I":
                tokens.keyword()
            if arguments and tokens.sees_keyword():
                if tokens.next.text in names:
                    order = ", ".join(function.operands)
                    raise tokens.fault(
                        f"this argument comes too soon.\nGive {order} in that order."
                    )
                settings.append(self._setting(function, len(settings)))
            else:
                arguments.append(self._expression())
        tokens.open_calls -= 1
        return arguments, settings

    def _setting(self, function: Function, place: int) -> Setting:
        tokens = self._tokens
        keyword, token = tokens.keyword(), tokens.next
        if keyword in function.term_settings:
            return Setting(keyword, self._expression())
        if function.takes_columns(keyword, place):
            return columns_setting(keyword, self._columns())
        if token.kind == "name" and _OTHER_CODINGS.fullmatch(token.text):
            raise tokens.fault('a category is coded against a baseline.\nWrite C(g, base="b").')
        if token[:2] != ("name", "Treatment"):
            if token.kind == "name" and tokens.sees_call() and not tokens.sees_list():
                with tokens.pointing_at(token):
                    Function.named(token.text)  # it may have something to say of seq()
            return Setting(keyword, read_constant(tokens))
        tokens.take()
        base, bracket, text = None, tokens.next, token.text
        if tokens.takes("("):
            text += "()"
            if not tokens.sees(")"):
                inner = tokens.keyword() if tokens.next.text == "reference" else None
                base = read_scalar(tokens)
                text = f"Treatment({Setting(inner, base)})"
            tokens.expect(")", bracket)
        # Whatever its place, it can only be the base of a category.
        return Setting("base", base, f"{keyword}={text}" if keyword else text)

    def _columns(self) -> tuple[str, ...]:
        """None, a name, a^b, or a list of names."""
        tokens = self._tokens
        if tokens.next[:2] in (("name", "None"), ("name", "NULL")):
            tokens.take()
            return ()
        closer = tokens.list_closer()
        names = [self._column_name()]
        while tokens.takes("^") or tokens.takes("+") or (closer and tokens.takes(",")):
            names.append(self._column_name())
        if closer:
            tokens.expect(closer)
        return tuple(dict.fromkeys(names))

    def _column_name(self) -> str:
        tokens = self._tokens
        if tokens.next.kind not in ("name", "backticked", "text") or tokens.sees_call():
            raise tokens.fault(
                "expected the name of a column.\nCompute it as a column of the data, and name that."
            )
        return tokens.take().text

    def _members(self) -> Members:
        at, values = self._tokens.next.at, read_constant(self._tokens)
        return Members(at, values if isinstance(values, tuple) else (values,))

    def _precedence(self) -> int:
        return PRECEDENCE.get(self._tokens.next.text, 0) if self._tokens.next.kind == "sign" else 0


def _curve_groups(node: Node) -> Call:
    """They are a category even if they are numbered."""
    if isinstance(node, Call) and isinstance(node.transform, Category):
        return replace(node, transform=CurveGroups(**vars(node.transform)))
    return Call(node.at, CurveGroups(is_implied=True), (node,), f"C({show(node)})")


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
