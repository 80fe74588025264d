"""`center`, `scale` and `poly`: the functions that are polynomials in their argument."""

from __future__ import annotations

import itertools
import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats
from leastwise.errors import counted
from leastwise.expression import Value, polynomial, times, total
from leastwise.matrix.doubledouble import Numbers
from leastwise.transforms.base import (
    Learner,
    Numeric,
    Passes,
    check_truth,
    check_whole,
    finite_numbers,
)
from leastwise.transforms.recurrence import Quadrature, Recurrence


class Polynomial(Numeric, Learner[Recurrence]):
    """Gives the columns gain × pₖ(x) for k ≥ 1. Whatever rows they were learned from, they and
    the constant span the same space, which is why fits of separate rows can be pooled."""

    @property
    @abstractmethod
    def nodes(self) -> int:
        """The size of its quadrature, and so the fewest distinct values that will do."""

    @abstractmethod
    def scaling(self, state: Recurrence) -> tuple[Sequence[float], float]:
        """The norms of the recurrence, one for each column, and the gain."""

    def learn(self) -> Passes[Recurrence]:
        quadrature: Quadrature = yield partial(Quadrature.of, self.nodes)
        return quadrature.recurrence()

    def pool(self, one: Recurrence, other: Recurrence) -> Recurrence:
        if not (one.count and other.count):
            return one if one.count else other
        return (one.quadrature(self.nodes) + other.quadrature(self.nodes)).recurrence()

    def shortfall(self, state: Recurrence) -> str | None:
        found = len(state.centres)
        if found >= self.nodes:
            return None
        cure = f"Lower the degree to {found - 1}." if found > 1 else "Leave the term out."
        return (
            f"needs {counted(self.nodes, 'distinct value')} or more, but "
            + ("its column is constant" if found == 1 else f"the rows have {found}")
            + f".\n{cure}"
        )

    def restore(self, saved: dict[str, Any]) -> Recurrence:
        check_whole("count", saved["count"], self.nodes, 2**63)
        [origin] = finite_numbers([saved["origin"]])
        centres, norms = finite_numbers(saved["centres"]), finite_numbers(saved["norms"])
        if not len(centres) == len(norms) + 1 == self.nodes or min(norms, default=1) <= 0:
            raise ValueError("the recurrence does not suit the degree")
        return Recurrence(saved["count"], origin, centres, norms)

    def apply(self, values: Numbers, state: Recurrence) -> list[Numbers]:
        shifted = values - state.origin
        return self._recur(state, 1.0, lambda column, centre: (shifted - centre) * column)

    def expression(self, operands: Sequence[Value], state: Recurrence) -> Value:
        return self.basis_expression(operands[0], np.ones(1), state)

    def basis_expression(self, x: Value, weights: Floats, state: Recurrence) -> Value:
        nodes = state.origin + state.quadrature(self.nodes).nodes
        if len(nodes) == 1:  # a line needs a second
            nodes = np.r_[nodes, nodes + 1 + np.abs(nodes)]
        return polynomial(x, partial(self.weighted_sum, weights, state), nodes)

    def change_of_basis(self, old: Recurrence, new: Recurrence) -> Floats:
        """U such that [1, columns under `new`] = [1, columns under `old`] U.

        The new recurrence is run on coefficients in the old pₖ, where multiplying by
        x − origin is multiplying by the old Jacobi matrix.
        """
        norms, gain = self.scaling(old)
        jacobi = np.diag([*old.centres[: len(norms)], 0.0]) + np.diag(norms, 1) + np.diag(norms, -1)
        shift = old.origin - new.origin
        one = np.eye(len(jacobi))[0]
        columns = self._recur(new, one, lambda p, centre: jacobi @ p + (shift - centre) * p)
        change = np.column_stack([one, *columns])
        change[1:] /= gain
        return change

    def _recur(self, state: Recurrence, one: Any, times: Callable[[Any, float], Any]) -> list[Any]:
        """The columns, given `times(p, c)`, the product of p and x − origin − c."""
        norms, gain = self.scaling(state)
        columns = [one * gain]
        for k, norm in enumerate(norms):
            column = times(columns[k], state.centres[k])
            if k:
                column = column - columns[k - 1] * norms[k - 1]
            columns.append(column / norm)
        return columns[1:]


@dataclass(frozen=True)
class Center(Polynomial):
    """x − mean."""

    @property
    def nodes(self) -> int:
        return 1

    def scaling(self, state: Recurrence) -> tuple[Sequence[float], float]:
        return [1.0], 1.0


@dataclass(frozen=True)
class Scale(Polynomial):
    """(x − mean) / sd, with n − 1 in the sd."""

    @property
    def nodes(self) -> int:
        return 2

    def scaling(self, state: Recurrence) -> tuple[Sequence[float], float]:
        return state.norms, math.sqrt((state.count - 1) / state.count)


@dataclass(frozen=True)
class Orthogonal(Polynomial):
    """R's basis: each column has length 1 over the training rows."""

    degree: int

    @property
    def basis_size(self) -> int:
        return self.degree

    @property
    def nodes(self) -> int:
        return self.degree + 1

    def scaling(self, state: Recurrence) -> tuple[Sequence[float], float]:
        return state.norms, 1 / math.sqrt(state.count)


@dataclass(frozen=True)
class Powers(Numeric):
    """x, x², ..."""

    degree: int

    @property
    def basis_size(self) -> int:
        return self.degree

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return list(itertools.accumulate([values] * self.degree, operator.mul))

    def basis_expression(self, x: Value, weights: Floats, state: None) -> Value:
        result: Value = 0.0
        for weight in weights[::-1]:
            result = times(total([result, weight]), x)
        return result


def poly(degree: int = 1, raw: bool = False) -> Numeric:
    check_whole("the degree", degree, 1, limits.POLYNOMIAL_DEGREE)
    check_truth("raw", raw)
    return Powers(degree) if raw else Orthogonal(degree)
