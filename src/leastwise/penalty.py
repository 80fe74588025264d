"""What is added to the mean loss. Other layers ask it, and never look at its strength."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Constraints:
    """`rows` b ≥ `bounds`, or = where `is_equality`, for coefficients b in the data's units."""

    rows: Floats
    bounds: Floats
    is_equality: Mask
    names: tuple[str, ...]  # each as a user would write it

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, is_kept: Mask) -> Constraints:
        names = tuple(self.names[j] for j in np.flatnonzero(is_kept))
        return Constraints(
            self.rows[is_kept], self.bounds[is_kept], self.is_equality[is_kept], names
        )

    def __add__(self, other: Constraints) -> Constraints:
        return Constraints(
            np.vstack([self.rows, other.rows]),
            np.append(self.bounds, other.bounds),
            np.append(self.is_equality, other.is_equality),
            self.names + other.names,
        )

    @property
    def inequalities(self) -> tuple[Floats, Floats]:
        return self.rows[~self.is_equality], self.bounds[~self.is_equality]

    @property
    def equalities(self) -> tuple[Floats, Floats]:
        return self.rows[self.is_equality], self.bounds[self.is_equality]

    def slack(self, coef: Floats) -> tuple[Floats, Floats]:
        """`rows` b − `bounds`; and the size of its terms, by which to judge its rounding."""
        return self.rows @ coef - self.bounds, np.abs(self.rows) @ np.abs(coef) + np.abs(
            self.bounds
        )

    def placed(self, places: Ints, size: int) -> Constraints:
        """On a longer vector, which has these coefficients at those places."""
        rows = np.zeros((len(self), size))
        rows[:, places] = self.rows
        return replace(self, rows=rows)

    def in_terms_of(self, basis: Floats, origin: Floats | None = None) -> Constraints:
        """On θ, where b = origin + basis θ."""
        bounds = self.bounds if origin is None else self.bounds - self.rows @ origin
        return replace(self, rows=self.rows @ basis, bounds=bounds)


@dataclass(frozen=True, eq=False)
class SmoothBlock:
    """Coefficients b = `basis` γ, at a cost of Σⱼ λⱼ Σᵢ `penalties`ⱼᵢ γᵢ². REML chooses each λ."""

    name: str
    columns: Ints  # of x
    basis: Floats
    penalties: Floats  # a direction that has none is free
    rises: Floats | None = None  # rows r with r·b ≥ 0
    is_centred: bool = True  # or else the intercept is to make up for the columns' means


@dataclass(frozen=True, eq=False)
class RandomBlock:
    """Effects b for each level of a grouping, at a cost of bᵀ Ψ⁻¹ b. REML chooses Ψ."""

    name: str
    names: tuple[str, ...]  # of the constant, and the other columns that may vary
    sets: tuple[tuple[int, ...], ...]  # those that do, of which only the same set's are correlated


@dataclass(frozen=True)
class Penalty:
    """l1 ‖s ⊙ b‖₁ + ridge ‖s ⊙ b‖² / 2, for slopes b whose columns have the scales s.

    It is false where there is none. A path of penalties is the multiples of one. It is infinite
    outside any `constraints`, which are on the flattened coefficients of [1, x], score by score.
    """

    l1: float = 0.0
    ridge: float = 0.0
    constraints: Constraints | None = None
    # Quadratic blocks, on the summed loss, whose weights the rows choose.
    smooths: tuple[SmoothBlock, ...] = ()
    groupings: tuple[RandomBlock, ...] = ()

    @classmethod
    def elastic_net(cls, alpha: float, l1_ratio: float) -> Penalty:
        return cls(alpha * l1_ratio, alpha * (1 - l1_ratio))

    def __bool__(self) -> bool:
        return self.l1 > 0 or self.ridge > 0

    def __rmul__(self, factor: float) -> Penalty:
        return replace(self, l1=factor * self.l1, ridge=factor * self.ridge)

    @property
    def has_l1(self) -> bool:
        """Then the objective has corners, and the minimum has slopes of exactly 0."""
        return self.l1 > 0

    @property
    def is_lasso(self) -> bool:
        """Then the slopes that are not 0 count the degrees of freedom."""
        return self.l1 > 0 and self.ridge == 0

    @property
    def bounds_every_slope(self) -> bool:
        """Then there is a minimum, even where columns repeat or classes are separated."""
        return self.l1 > 0 or self.ridge > 0

    @property
    def allows_inference(self) -> bool:
        """Slopes that are shrunk by a given amount have a bias that no standard error shows."""
        return self.l1 == self.ridge == 0

    def on(self, scales: Floats) -> PenaltyWeights:
        """A scale of 0 leaves a coefficient free, as an intercept is."""
        return PenaltyWeights(self.l1 * scales, self.ridge * scales**2)


NO_PENALTY = Penalty()


@dataclass(frozen=True, eq=False)
class PenaltyWeights:
    """A penalty on some coefficients θ: Σⱼ l1ⱼ |θⱼ| + ridgeⱼ θⱼ² / 2."""

    l1: Floats
    ridge: Floats

    def __getitem__(self, at: Ints) -> PenaltyWeights:
        return PenaltyWeights(self.l1[at], self.ridge[at])

    def __rmul__(self, factor: float) -> PenaltyWeights:
        return PenaltyWeights(factor * self.l1, factor * self.ridge)

    def value(self, parameters: Floats) -> float:
        return float(self.l1 @ np.abs(parameters) + self.ridge @ parameters**2 / 2)

    def change(self, before: Floats, after: Floats) -> float:
        """Weight by weight, so that a small change is not lost beside the whole."""
        squares = (after - before) * (after + before)
        return float(self.l1 @ (np.abs(after) - np.abs(before)) + self.ridge @ squares / 2)

    def violations(self, parameters: Floats, gradient: Floats) -> Floats:
        """The shortest subgradient of a function plus the penalty: zero at the minimum."""
        pull = np.where(
            parameters, self.l1 * np.sign(parameters), np.clip(-gradient, -self.l1, self.l1)
        )
        return gradient + self.ridge * parameters + pull
