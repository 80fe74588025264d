"""What operators mean between terms: the right side of a formula as a list of products."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from leastwise import limits
from leastwise.errors import Caveat, UsageError, quoted
from leastwise.formula.language.functions import RANDOM_EFFECTS
from leastwise.formula.language.syntax import (
    BARS,
    POWER,
    SUM,
    Atom,
    Call,
    Chain,
    Dot,
    Link,
    Literal,
    Members,
    Name,
    Negation,
    Node,
    show,
    walk,
)
from leastwise.formula.language.tokens import fault
from leastwise.transforms.categories import CurveGroups

# Factors as `show` spells them, in the order written. The empty product is the intercept.
Product: TypeAlias = tuple[str, ...]
_Terms: TypeAlias = dict[frozenset[str], Product]

_INTERCEPT: frozenset[str] = frozenset()
MOST_FACTORS = 32
# Terms can repeat or cancel, so their number alone does not bound the time that they take.
_MOST_STEPS = 40 * limits.TERMS


class Doubt(NamedTuple):
    """Terms that look like arithmetic. The warning is due if all these factors are numbers."""

    factors: tuple[str, ...]
    warning: Caveat


class Expansion:
    """The terms of `right`, where '.' stands for the columns `others`."""

    def __init__(self, formula: str, right: Node, others: Sequence[str]) -> None:
        self._formula = formula
        self._others = others
        self._dot_terms: _Terms = {}
        self._steps = 0
        self.atoms: dict[str, Atom] = {}
        self.doubts: list[Doubt] = []
        self.bars: dict[str, Chain] = {}  # the random effects, such as (1 | g)
        terms = self._sum(right, is_outermost=True)
        self._add_curve_groups(terms)
        self.intercept = terms.pop(_INTERCEPT, None) is not None
        self.products = tuple(sorted(terms.values(), key=len))

    def _add_curve_groups(self, terms: _Terms) -> None:
        """A curve averages 0, so s(x, by=g) brings g with it."""
        for key, atom in self.atoms.items():
            if isinstance(atom, Call) and isinstance(atom.transform, CurveGroups):
                is_used = any(key in factors for factors in terms)
                if is_used and frozenset([show(atom.argument)]) not in terms:
                    terms.setdefault(frozenset([key]), (key,))

    def _terms(self, node: Node) -> _Terms:
        match node:
            case Name() | Call():
                key = show(node)
                self.atoms.setdefault(key, node)
                return {frozenset([key]): (key,)}
            case Dot():
                return dict(self._dot(node.at))
            case Literal(value=1) if type(node.value) is int:
                return {_INTERCEPT: ()}
            case Literal():
                raise self._misplaced_literal(node)
            case Negation():
                message = "only a whole term can be taken away.\nFor a negative, write I(-x)."
                raise fault(self._formula, node.at, message)
        assert isinstance(node, Chain)
        if node.precedence == SUM:
            return self._sum(node, is_outermost=False)
        if node.precedence == POWER:
            return self._power(node)
        for link in node.links:
            is_reciprocal = link.sign == "/" and isinstance(node.first, Literal)
            if link.sign not in ("*", ":", "/", "%in%") or _is_constant(link) or is_reciprocal:
                raise self._misplaced_arithmetic(node, link)
        terms = self._terms(node.first)
        is_written_out = not any(isinstance(part, Dot) for part in walk(node))
        for link in node.links:
            right = self._terms(link.operand)
            if is_written_out:
                self._doubt(node, link.sign, terms, right)
            terms = self._apply_operator(terms, link, right)
        return terms

    def _apply_operator(self, left: _Terms, link: Link, right: _Terms) -> _Terms:
        """Nesting is within all the outer factors at once: (a + b) / c is a + b + a:b:c."""
        if link.sign == "%in%":
            return self._products(_all_factors(right), left, link.at)
        products = self._products(_all_factors(left) if link.sign == "/" else left, right, link.at)
        if link.sign == ":":
            return products
        if link.sign == "*":
            self._include(left, right, link.at)
        self._include(left, products, link.at)
        return left

    def _doubt(self, node: Chain, sign: str, left: _Terms, right: _Terms) -> None:
        [ours], [theirs] = _all_factors(left).values(), _all_factors(right).values()
        if sign == "/" and ours and theirs:
            warning = Caveat(
                "nests_not_divides",
                f"outside I(), {quoted(show(node))} nests and does not divide: a / b is a + a:b.",
                f"Write {quoted(f'I({show(node)})')} for the ratio. If nesting is meant, write it "
                "with ':'.",
            )
            self.doubts.append(Doubt(ours + theirs, warning))
        for key in sorted({*ours} & {*theirs}) if sign in ("*", ":") else ():
            warning = Caveat(
                "not_a_square",
                f"outside I(), {quoted(key)} times itself is just {quoted(key)}.",
                f"Write {quoted(f'I({key}^2)')} for its square.",
                subject=key,
            )
            self.doubts.append(Doubt((key,), warning))

    def _dot(self, at: int) -> _Terms:
        if not self._dot_terms:
            for name in self._others:
                self._include(self._dot_terms, self._terms(Name(at, name)), at)
        self._count_steps(len(self._dot_terms), self._dot_terms, at)
        return self._dot_terms

    def _sum(self, node: Node, is_outermost: bool) -> _Terms:
        terms: _Terms = {_INTERCEPT: ()} if is_outermost else {}
        for is_added, operand in _signed_operands(node):
            if isinstance(operand, Literal) and show(operand) in ("0", "1"):
                if is_added == bool(operand.value):
                    terms[_INTERCEPT] = ()
                elif is_outermost:
                    terms.pop(_INTERCEPT, None)
                else:
                    raise self._misplaced_literal(operand)
            elif is_outermost and isinstance(operand, Chain) and operand.links[0].sign in BARS:
                self.bars[show(operand)] = operand
                if not is_added:
                    del self.bars[show(operand)]
            elif is_added:
                self._include(terms, self._terms(operand), operand.at)
            else:
                for factors in self._terms(operand):
                    terms.pop(factors, None)
        return terms

    def _power(self, node: Chain) -> _Terms:
        [link] = node.links
        base = self._terms(node.first)
        if len(base) == 1 and not any(isinstance(part, Dot) for part in walk(node.first)):
            column, power = show(node.first, POWER + 1), show(link.operand, POWER)
            raise fault(
                self._formula,
                link.at,
                f"outside I(), '{link.sign}' makes interactions, and one column has none.\n"
                f"Write {quoted(f'I({column}^{power})')} for the power, "
                f"or {quoted(f'poly({column}, {power})')} for all powers up to it.",
            )
        order = link.operand.value if isinstance(link.operand, Literal) else None
        if type(order) is not int or order < 1:
            message = (
                "the order of interactions must be a whole number from 1.\n"
                "Write (a + b + c)^2, or put arithmetic inside I()."
            )
            raise fault(self._formula, link.operand.at, message)
        terms = base
        for _ in range(min(order, len(base)) - 1):
            terms = self._products(terms, base, link.at)
        return terms

    def _products(self, left: _Terms, right: _Terms, at: int) -> _Terms:
        terms: _Terms = {}
        for factors, product in left.items():
            for more_factors, more in right.items():
                if (both := factors | more_factors) not in terms:
                    terms[both] = product + tuple(key for key in more if key not in factors)
                    if len(both) > MOST_FACTORS:
                        message = f"a term has over {MOST_FACTORS} factors.\nMultiply fewer."
                        raise fault(self._formula, at, message)
            self._count_steps(len(right), terms, at)
        return terms

    def _include(self, terms: _Terms, more: _Terms, at: int) -> None:
        for factors, product in more.items():
            terms.setdefault(factors, product)
        self._count_steps(len(more), terms, at)

    def _count_steps(self, steps: int, terms: _Terms, at: int) -> None:
        self._steps += steps
        count = len(terms) - 1 if _INTERCEPT in terms else len(terms)
        if count > limits.TERMS or self._steps > _MOST_STEPS:
            raise fault(
                self._formula,
                at,
                f"the formula expands to too many terms; the limit is {limits.TERMS:,}.\n"
                "Use fewer columns, or interactions of a lower order.",
            )

    def _misplaced_literal(self, node: Literal) -> UsageError:
        if isinstance(node.value, str):
            message = (
                "text in quotes is not a term.\n"
                f"A column's name goes in backticks: {quoted(f'`{node.value}`')}."
            )
        elif node.value in (0, 1):
            message = (
                "the intercept can only be removed outside all brackets and products.\n"
                "Write y ~ 0 + x."
            )
        else:
            message = (
                f"the number {node.value} is not a term.\nArithmetic goes inside I(), as in "
                f"I({node.value} * x), and a column's name in backticks: `{node.value}`."
            )
        return fault(self._formula, node.at, message)

    def _misplaced_arithmetic(self, node: Chain, link: Link) -> UsageError:
        cure = f"Write {quoted(f'I({show(node)})')}."
        if not self._formula[link.at - 1].isspace():  # as in a column called age>65
            cure += " A column with signs in its name goes in backticks."
        if link.sign in BARS:
            cure = RANDOM_EFFECTS
        cause = "takes terms here, not constants" if _is_constant(link) else "does not join terms"
        return fault(self._formula, link.at, f"'{link.sign}' {cause}.\n{cure}")


def _is_constant(link: Link) -> bool:
    return link.sign in ("/", "%in%") and isinstance(link.operand, Literal | Members)


def _all_factors(terms: _Terms) -> _Terms:
    """One term, the product of them all."""
    product = tuple(dict.fromkeys(key for one in terms.values() for key in one))
    return {frozenset(product): product}


def _signed_operands(node: Node) -> Iterator[tuple[bool, Node]]:
    """The operands of a sum, each with whether it is added."""
    links: Sequence[Link] = ()
    if isinstance(node, Chain) and node.precedence == SUM:
        links, node = node.links, node.first
    for link in Link(node.at, "+", node), *links:
        is_added, operand = link.sign == "+", link.operand
        while isinstance(operand, Negation):
            is_added, operand = not is_added, operand.operand
        yield is_added, operand
