"""A tree of operations on the cells of one row, which `export` spells for other programs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from leastwise.arrays import Floats

# Databases limit how deep an expression nests, and a sum nests once for each of its terms.
_LONGEST_CHAIN = 40
_LARGEST_COPY = 50  # operations in a value that is written again wherever it is used
# The functions of one number that every engine has, by NumPy's names.
FUNCTIONS = ("log", "log2", "log10", "exp", "sqrt", "absolute", "sin", "cos", "floor", "ceil")


@dataclass(frozen=True, eq=False)
class Tree:
    operation: str
    operands: tuple[Any, ...]

    __array_ufunc__ = None  # so that a NumPy number on the left defers to us

    def __add__(self, other: Value) -> Tree:
        return of("+", self, other)

    def __sub__(self, other: Value) -> Tree:
        return of("-", self, other)

    def __mul__(self, other: Value) -> Tree:
        return of("*", self, other)

    def __truediv__(self, other: Value) -> Tree:
        return of("/", self, other)

    def __mod__(self, other: Value) -> Tree:
        """With the sign of the divisor, as in R and Python and unlike SQL."""
        return self - of("floor", self / other) * other


Value: TypeAlias = Tree | float | str | bool | None


def of(operation: str, *operands: Any) -> Tree:
    return Tree(operation, operands)


def chain(operation: str, values: Iterable[Value]) -> Value:
    """Of "+", "&", "|", "least" or "greatest", with at least one value."""
    parts = list(values)
    if len(parts) > _LONGEST_CHAIN:
        starts = range(0, len(parts), _LONGEST_CHAIN)
        return chain(operation, (chain(operation, parts[j : j + _LONGEST_CHAIN]) for j in starts))
    return of(operation, *parts) if parts[1:] else parts[0]


def total(values: Iterable[Value]) -> Value:
    return chain("+", [one for one in values if one != 0] or [0.0])


def times(weight: Value, value: Value) -> Value:
    return weight if weight == 0 else of("*", weight, value)


def first(cases: Iterable[tuple[Value, Value]], otherwise: Value = None) -> Value:
    """The value of the first case whose test is true."""
    pairs = tuple(cases)
    if isinstance(otherwise, Tree) and otherwise.operation == "cases":  # rather than nest
        later, otherwise = otherwise.operands
        pairs += later
    return of("cases", pairs, otherwise) if pairs else otherwise


def as_number(test: Value) -> Value:
    """1 where the test is true, and 0 where it is false or null."""
    return of("cases", ((test, 1.0),), 0.0)


def is_true(value: Value) -> Value:
    match value:
        case Tree("cases", (((test, 1.0),), 0.0)):
            return test  # type: ignore[no-any-return]
    return of("!=", value, 0.0)


def lookup(key: Value, table: Mapping[Any, Value], otherwise: Value = None) -> Value:
    """The table's values are numbers, or else lookups that all have the same key."""
    pairs = tuple((level, value) for level, value in table.items() if value != otherwise)
    return of("lookup", key, pairs, otherwise) if pairs else otherwise


def sharing(values: Iterable[Value], result: Callable[..., Value]) -> Tree:
    """A function of values that it uses many times, and that are yet written only once."""
    given = tuple(values)
    return of("sharing", given, result(*(of("shared", place) for place in range(len(given)))))


def repeating(value: Value, result: Callable[[Value], Value]) -> Value:
    """As `sharing`, but a short value is copied, since a generated column holds no subquery."""
    return sharing([value], result) if is_long(value) else result(value)


def is_long(value: Value) -> bool:
    return _size(value) > _LARGEST_COPY


def _size(part: object) -> int:
    if isinstance(part, Tree):
        return 1 + _size(part.operands)
    return sum(map(_size, part)) if isinstance(part, tuple) else 0


def chebyshev_nodes(low: float, high: float, count: int) -> Floats:
    return (low + high) / 2 + (high - low) / 2 * np.cos((np.arange(count) + 0.5) * math.pi / count)


def polynomial(x: Value, function: Callable[[Floats], Floats], nodes: Floats) -> Value:
    """The one through a function's values at the nodes: c₀ + (x − t₀)(c₁ + (x − t₁)(c₂ + …)).

    Unlike powers of x, Newton's form keeps its digits at any degree if each node is the furthest
    from those before it (Leja's order).
    """
    nodes = np.array(nodes)
    for k in range(1, len(nodes)):
        best = k + np.abs(nodes[k:, None] - nodes[:k]).prod(axis=1).argmax()
        nodes[[k, best]] = nodes[[best, k]]
    differences = np.array(function(nodes))
    for k in range(1, len(nodes)):
        differences[k:] = np.diff(differences[k - 1 :]) / (nodes[k:] - nodes[:-k])
    result: Value = differences[-1]
    for node, constant in zip(nodes[-2::-1], differences[-2::-1], strict=True):
        result = total([times(result, of("-", x, node)), constant])
    return result
