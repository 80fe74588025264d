"""`bs`: B-splines with knots at quantiles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.matrix.doubledouble import Numbers, rounded
from leastwise.transforms.base import Learner, Passes, check_whole, finite_numbers
from leastwise.transforms.quantiles import quantiles


@dataclass(frozen=True)
class Knots:
    knots: tuple[float, ...]  # ascending, with the two boundaries


@dataclass(frozen=True)
class Spline(Learner[Knots]):
    df: int
    degree: int = 3

    def __post_init__(self) -> None:
        check_whole("the degree", self.degree, 1, limits.POLYNOMIAL_DEGREE)
        check_whole("df", self.df, self.degree, limits.SPLINE_DF)

    @property
    def basis_size(self) -> int:
        return self.df

    def learn(self) -> Passes[Knots]:
        cuts = yield from quantiles(self.df - self.degree + 1)
        return Knots(tuple(cuts.tolist()))

    def shortfall(self, state: Knots) -> str | None:
        if len(set(state.knots)) > 1:
            return None
        found = "its column is constant" if state.knots else "the rows have 0"
        return f"needs 2 distinct values or more, but {found}.\nLeave the term out."

    def restore(self, saved: dict[str, Any]) -> Knots:
        state = Knots(finite_numbers(saved["knots"]))
        is_ascending = list(state.knots) == sorted(state.knots) and not self.shortfall(state)
        if len(state.knots) != self.df - self.degree + 2 or not is_ascending:
            raise ValueError("the knots do not suit the spline")
        return state

    def apply(self, values: Numbers, state: Knots) -> list[Numbers]:
        """Bᵢ,ₖ = wᵢ,ₖ Bᵢ,ₖ₋₁ + (1 − wᵢ₊₁,ₖ) Bᵢ₊₁,ₖ₋₁  with  wᵢ,ₖ = (x − tᵢ) / (tᵢ₊ₖ − tᵢ).

        Only the degree + 1 splines that live on a value's interval are computed. A value
        beyond a boundary counts as in the nearest interval, which extends its polynomials.
        """
        x = rounded(values)
        knots = np.pad(state.knots, self.degree, mode="edge")
        proper = np.flatnonzero(np.diff(knots))
        interval = np.clip(np.searchsorted(knots, x, side="right") - 1, proper[0], proper[-1])
        alive = [np.ones(len(x))]
        for k in range(1, self.degree + 1):
            raised = [np.zeros(len(x))]
            for place, spline in enumerate(alive, start=1):
                start, end = knots[interval + place - k], knots[interval + place]
                raised[-1] += (end - x) / (end - start) * spline
                raised.append((x - start) / (end - start) * spline)
            alive = raised
        basis = np.zeros((self.df + 1, len(x)))
        for place, spline in enumerate(alive):
            basis[interval - self.degree + place, np.arange(len(x))] = spline
        return list(basis[1:])  # all of them would add up to the intercept
