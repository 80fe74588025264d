"""What the variances minimise: −2 log L, with the coefficients integrated out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from leastwise.arrays import Floats
from leastwise.solvers.reml.equations import Equations, Solution
from leastwise.solvers.reml.variances import Direction, Roots, Scales

_ROUNDING = 1e-15
_MANY_DF = 5_000  # behind every variance: the average information is then as good as the Hessian


@dataclass(frozen=True, eq=False)
class Evaluation:
    solution: Solution
    value: float | None  # None where probes stand in for the determinant
    slopes: Sequence[Floats]  # for each root: the value changes by ⟨slopes, K⟩
    dispersion: float = 1.0
    df: float = math.inf  # on which the dispersion is estimated
    noise: float = 0.0  # of the value and the slopes, beside their parts
    # In the criterion's other parameters: the gradient, and a stand-in for the Hessian's diagonal.
    other_slopes: Floats = field(default_factory=lambda: np.zeros(0))
    other_curvatures: Floats = field(default_factory=lambda: np.zeros(0))

    def gradient(self, directions: Sequence[Direction]) -> Floats:
        own = [np.vdot(self.slopes[one.place], one.change) for one in directions]
        return np.append(own, self.other_slopes)

    def fellner_schall_step(self) -> tuple[list[Floats], list[Floats]]:
        """Ψ ← Λ E^-½ U E^-½ Λᵀ, with U = Σ u uᵀ / φ and E the `traces`. Gives the new roots, and
        the logarithm of the matrix between the Λs."""
        roots, logs, solution = [], [], self.solution
        parts = zip(solution.scales.floored, solution.traces, self.slopes, strict=True)
        for root, trace, slope in parts:
            values, vectors = np.linalg.eigh(trace)
            whitener = vectors / np.sqrt(values.clip(1e-12)) @ vectors.T
            ratios, axes = np.linalg.eigh(np.eye(len(trace)) - whitener @ slope @ whitener)
            ratios = ratios.clip(1e-2, 1e4)
            roots.append(root @ axes * np.sqrt(ratios))
            logs.append(axes * np.log(ratios) @ axes.T)
        return roots, logs

    def average_information(self, directions: Sequence[Direction]) -> Floats:
        """(K u)ᵀ (I − H⁻¹) (K′ u) / φ, less the part that goes with an estimated φ. It is the mean
        of the observed and the expected Hessian, and needs no trace."""
        solution, u = self.solution, self.solution.u
        moves = np.zeros((len(u), len(directions)))
        for column, direction in zip(moves.T, directions, strict=True):
            column[:] = solution.scales.times(direction, u) / math.sqrt(self.dispersion)
        columns = solution.coordinates.dense_size if solution.fixed is None else solution.integrated
        along = u @ moves / math.sqrt(self.dispersion)
        return moves.T @ (moves - solution.solve(moves, columns)) - np.outer(along, along) / self.df


class Criterion(Protocol):
    def at(self, roots: Roots, others: Floats) -> Evaluation:
        """LinAlgError where it cannot be worked out."""

    def for_hessian(self, evaluation: Evaluation) -> Criterion | None:
        """The criterion whose gradient is to be differenced; None for the average information."""


@dataclass(frozen=True, eq=False)
class GaussianCriterion:
    """log |H| + ν log r², where r² is the penalised sum of squares, and ν the rows less any free
    columns that are integrated out. With a known dispersion φ, it is log |H| + r² / φ."""

    equations: Equations
    is_reml: bool
    rows: int | None  # None if the dispersion is known
    wants_hessian: bool = True
    known_dispersion: float = 1.0

    def at(self, roots: Roots, others: Floats | None = None) -> Evaluation:
        coordinates = self.equations.coordinates
        solution = Solution(self.equations, Scales(coordinates, roots), self.is_reml)
        part = solution.start_penalty - solution.fall
        dispersion, df, noise = self.known_dispersion, math.inf, _ROUNDING
        if self.rows is None:
            part /= dispersion
        else:
            total = self.equations.gram[-1, -1]
            least = _ROUNDING * (abs(total) + solution.start_penalty) + np.finfo(float).tiny
            squares = max(total + part, 0.0) + least
            df = self.rows - (coordinates.free.shape[1] if self.is_reml else 0)
            dispersion, noise, part = squares / df, least / squares, df * math.log(squares)
        squared = solution.scales.products(solution.u, solution.u)
        slopes = [own - one / dispersion for own, one in zip(solution.traces, squared, strict=True)]
        value = solution.log_determinant
        return Evaluation(
            solution, None if value is None else value + part, slopes, dispersion, df, noise
        )

    def for_hessian(self, evaluation: Evaluation) -> Criterion | None:
        if not self.wants_hessian or evaluation.value is None:
            return None
        dfs = (np.linalg.eigvalsh(one)[0] for one in evaluation.solution.traces)
        return self if min(evaluation.df, *dfs, _MANY_DF) < _MANY_DF else None
