"""Reading hypotheses and constraints, such as `2*a - b = 1, c >= 0`. Nothing is run as code."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats
from leastwise.errors import UsageError, nearest, quoted
from leastwise.penalty import Constraints

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_END_OF_NAME = re.compile(r"(?<=\S)(?=\s*(?:[-+*/^=<>≤≥,)]|\Z))")
_UNKNOWN_NAME = re.compile(r"(?:`[^`]*`|\[[^\]]*\]|\([^)]*\)|[^-+*/^=<>≤≥,)])+")
EXAMPLE = "Write restrictions such as 'a = b', '2*a - b = 1, c = 0' or 'exp(a) / b = 1'."
_EACH_SLOPE = "."
_RELATIONS = {"==": "=", "=": "=", ">=": ">=", "≥": ">=", "<=": "<=", "≤": "<="}
_Function = Callable[[float], float]
# Each with its derivative.
_FUNCTIONS: dict[str, tuple[_Function, _Function]] = {
    "exp": (np.exp, np.exp),
    "expm1": (np.expm1, np.exp),
    "log": (np.log, np.reciprocal),
    "log1p": (np.log1p, lambda x: 1 / (1 + x)),
    "log10": (np.log10, lambda x: 1 / (x * np.log(10))),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "abs": (np.abs, lambda x: x / np.abs(x)),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
    "plogis": (lambda x: 1 / (1 + np.exp(-x)), lambda x: 0.25 * np.cosh(x / 2) ** -2),
}
_CALL = re.compile(rf"(?:np\.)?({'|'.join(_FUNCTIONS)})\s*(?=\()")


def read_constraints(text: str, terms: Sequence[str], slopes: Sequence[int]) -> Constraints:
    """On the coefficients of `terms`. A `.` stands for each of the `slopes`, which are places."""
    with np.errstate(all="ignore"):
        found = _ConstraintReader(text, terms).constraints(slopes)
    table = np.array([row for row, _ in found.values()]).reshape(len(found), len(terms) + 1)
    if not np.isfinite(table).all():
        raise UsageError("a number in the constraints is too large for float64.\nScale it down.")
    is_equality = np.array([one for _, one in found.values()], dtype=np.bool_)
    return Constraints(table[:, :-1], 0.0 - table[:, -1], is_equality, tuple(found))


def spell_term(term: str) -> str:
    """As a hypothesis or a constraint must have it."""
    return f"`{term}`" if _NUMBER.fullmatch(term) else term


class UnknownTerm(UsageError, KeyError):
    __str__ = UsageError.__str__


def place_of(name: str, terms: Sequence[str]) -> int:
    if name in terms:
        return terms.index(name)
    alike = [place for place, term in enumerate(terms) if normal_form(term) == normal_form(name)]
    if len(alike) != 1:
        raise _unknown(name, terms)
    return alike[0]


def _unknown(name: str, terms: Sequence[str]) -> UnknownTerm:
    levels = [term for term in terms if term.startswith(name + "[")]
    offer = nearest("" if levels else name, levels or terms)
    return UnknownTerm(f"the model has no coefficient {quoted(name)}.\n{offer}")


class Reader:
    """Recursive descent. A value is a row of multipliers, one per term, and then a constant."""

    def __init__(self, text: str, terms: Sequence[str], point: Floats) -> None:
        self.point, self.named, self.is_linear = point, set[int](), True
        self.text, self.terms, self.at, self.depth = text, terms, 0, 0
        self.places = {term: place for place, term in enumerate(terms)}
        counts = Counter(map(normal_form, terms))
        self.loose = {normal_form(t): j for j, t in enumerate(terms) if counts[normal_form(t)] == 1}
        self.reach = 2 * max(map(len, terms)) + 20

    def _sum(self) -> Floats:
        total = self._product()
        while sign := self._take("+") or self._take("-"):
            total = total + self._product() * (1 if sign == "+" else -1)
        return total

    def _product(self) -> Floats:
        value = self._signed_power()
        while sign := self._take("*") or self._take("/"):
            other = self._signed_power()
            if sign == "*":
                value = self._times(value, other)
            elif not other @ self.point:
                raise self._fault("divides by 0")
            elif other[:-1].any():
                value = self._times(value, self._apply(other, np.reciprocal, lambda x: -(x**-2)))
            else:
                value = value / other[-1]
        return value

    def _times(self, left: Floats, right: Floats) -> Floats:
        if not (left[:-1].any() and right[:-1].any()):
            return np.asarray(left * right[-1] if left[:-1].any() else right * left[-1])
        self.is_linear = False
        ours, theirs = left @ self.point, right @ self.point
        tangent: Floats = left * theirs + right * ours
        tangent[-1] -= ours * theirs
        return tangent

    def _apply(self, value: Floats, function: _Function, derivative: _Function) -> Floats:
        self.is_linear &= not value[:-1].any()
        at = np.float64(value @ self.point)
        slope = derivative(at) if value[:-1].any() else 0.0
        tangent: Floats = slope * value
        tangent[-1] += function(at) - slope * at
        if not np.isfinite(tangent).all():
            raise self._fault("has no finite value, or no slope, at the estimates")
        return tangent

    def _signed_power(self) -> Floats:
        sign = 1
        while (place := self._term()) is None and (mark := self._take("-") or self._take("+")):
            sign = -sign if mark == "-" else sign
        value = self._operand(place)
        if self._take("^") or self._take("**"):
            power = self._read_nested(self._signed_power)
            if power[:-1].any():
                logarithm = self._apply(value, *_FUNCTIONS["log"])
                return sign * self._apply(self._times(power, logarithm), *_FUNCTIONS["exp"])
            k = power[-1]
            value = self._apply(value, lambda x: x**k, lambda x: k * x ** (k - 1))
        return sign * value

    def _read_nested(self, read: Callable[[], Floats]) -> Floats:
        self.depth += 1
        if self.depth > limits.FORMULA_NESTING:
            raise self._fault("has too many brackets inside one another")
        value = read()
        self.depth -= 1
        return value

    def _operand(self, place: int | None) -> Floats:
        value = np.zeros(len(self.terms) + 1)
        if place is not None:
            value[place] = 1.0
            self.named.add(place)
        elif call := _CALL.match(self.text, self.at):
            self.at = call.end()
            value = self._apply(self._operand(None), *_FUNCTIONS[call[1]])
        elif self._take("("):
            value = self._read_nested(self._sum)
            if not self._take(")"):
                raise self._fault("lacks a closing bracket")
        elif number := _NUMBER.match(self.text, self.at):
            value[-1], self.at = float(number[0]), number.end()
        elif name := _UNKNOWN_NAME.match(self.text, self.at):
            raise _unknown(name[0].strip(), self.terms)
        else:
            raise self._fault("lacks a term or a number")
        return value

    def _term(self) -> int | None:
        """The longest name that starts here, since names may hold signs and commas themselves."""
        self._take("")
        rest = self.text[self.at : self.at + self.reach]
        for end in reversed([match.start() for match in _END_OF_NAME.finditer(rest)]):
            place = self.places.get(rest[:end], self.loose.get(normal_form(rest[:end])))
            if place is not None and not _NUMBER.fullmatch(rest[:end]):
                self.at += end
                return place
        return None

    def _take(self, sign: str) -> str:
        while self.text[self.at : self.at + 1].isspace():
            self.at += 1
        if not self.text.startswith(sign, self.at):
            return ""
        self.at += len(sign)
        return sign

    def _fault(self, what: str) -> UsageError:
        return UsageError(f"the hypothesis {quoted(self.text)} {what}.\n{EXAMPLE}")


class _ConstraintReader(Reader):
    """Only what is linear, with inequalities too. The last term is the `.`."""

    def __init__(self, text: str, terms: Sequence[str]) -> None:
        super().__init__(text, [*terms, _EACH_SLOPE], np.ones(len(terms) + 2))
        self.dots: list[int] = []  # their places in the text

    def constraints(self, slopes: Sequence[int]) -> dict[str, tuple[Floats, bool]]:
        """By name: a row [r, c] for r·b + c ≥ 0, and whether that is an equality."""
        found, dot = {}, len(self.terms) - 1
        for name, relation, row in self._comparisons():
            if not row[:-1].any():
                raise self._fault(f"has no term in {quoted(_EACH_SLOPE.join(name))}")
            for slope in slopes if name[1:] else [dot]:
                own = row.copy()
                own[slope] += row[dot]
                spelled = spell_term(self.terms[slope]).join(name)
                found[spelled] = np.delete(own, dot), relation == "="
        return found

    def _comparisons(self) -> Iterator[tuple[list[str], str, Floats]]:
        """Each with its text, which is cut at every `.`. As in a test, a lone side is 0."""
        while True:
            sides, relations = [self._side()], []
            while sign := next(filter(self._take, _RELATIONS), None):
                relations.append(_RELATIONS[sign])
                sides.append(self._side())
            if self._take("<") or self._take(">"):
                raise UsageError(
                    f"the constraint {quoted(self.text)} has a strict inequality, under which "
                    "no fit may be best.\nWrite <= or >=."
                )
            if not relations:
                sides, relations = [*sides, (["0"], np.zeros(len(self.point)))], ["="]
            for relation, (left, right) in zip(relations, itertools.pairwise(sides), strict=True):
                name = [*left[0][:-1], f"{left[0][-1]} {relation} {right[0][0]}", *right[0][1:]]
                yield name, relation, right[1] - left[1] if relation == "<=" else left[1] - right[1]
            if not self._take(","):
                break
        if self.at < len(self.text):
            raise self._fault(f"has {quoted(self.text[self.at :])} where it should end")

    def _side(self) -> tuple[list[str], Floats]:
        self._take("")
        start, self.dots = self.at, []
        value = self._sum()
        end = len(self.text[: self.at].rstrip())
        cuts = zip([start, *(at + 1 for at in self.dots)], [*self.dots, end], strict=True)
        return [self.text[first:last] for first, last in cuts], value

    def _operand(self, place: int | None) -> Floats:
        if place == len(self.terms) - 1:
            self.dots.append(self.text.rindex(_EACH_SLOPE, 0, self.at))
        return super()._operand(place)

    def _times(self, left: Floats, right: Floats) -> Floats:
        if left[:-1].any() and right[:-1].any():
            raise self._fault("is not linear in the coefficients")
        return super()._times(left, right)

    def _apply(self, value: Floats, function: _Function, derivative: _Function) -> Floats:
        if value[:-1].any():
            raise self._fault("is not linear in the coefficients")
        return super()._apply(value, function, derivative)

    def _fault(self, what: str) -> UsageError:
        return UsageError(
            f"the constraint {quoted(self.text)} {what}.\n"
            "Write constraints such as 'a <= 0, 0 <= b <= 1, c + 2*d = 1', or '. >= 0'."
        )


def normal_form(name: str) -> str:
    """Without backticks or spaces after commas, and with a:b for b:a."""
    label, bar, factors = re.sub(r"`|(?<=,)\s+", "", name).rpartition("|")
    return label + bar + ":".join(sorted(re.split(r"(?<!:):(?!:)(?![^\[(]*[\])])", factors)))
