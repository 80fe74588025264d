"""What the engine is given, and what it gives back."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.losses import Loss
from leastwise.matrix.groups import GroupedBatch
from leastwise.penalty import Constraints, Penalty
from leastwise.running.stream import Stream
from leastwise.solvers.reml.coordinates import Coordinates, SmoothCoordinates
from leastwise.solvers.reml.equations import Solution
from leastwise.solvers.reml.likelihood import Likelihood, Working
from leastwise.solvers.reml.search import Optimum
from leastwise.solvers.reml.sparse_factor import SparseStructure, Structure
from leastwise.summaries.mixed import MixedSums

_SEPARATED = 1e-6  # of the information at the start


@dataclass(frozen=True, eq=False)
class MixedProblem:
    sums: MixedSums  # under the rows' own weights; for least squares, of its response
    rows: Stream[GroupedBatch] | None  # None where the sums are all that is left
    loss: Loss
    penalty: Penalty
    intercept: bool
    is_least_squares: bool
    is_reml: bool
    has_unit_dispersion: bool
    seed: int = 0
    held: Constraints | None = None  # those of the penalty that are taken as equalities

    @property
    def unit(self) -> float:
        """The size of a score that matters."""
        return (self.sums.products.response_spread or 1.0) if self.loss.in_units_of_y else 1.0

    def coordinates(self, sums: MixedSums, intercept: bool | None = None) -> Coordinates:
        whole = Coordinates.of(
            self.penalty, sums, self.intercept if intercept is None else intercept
        )
        return whole.holding(self.held) if self.held else whole

    def structure(self, coordinates: Coordinates) -> Structure:
        return structure_of(coordinates, self.sums, self.seed)

    def measured_rows(self, coordinates: Coordinates) -> Stream[GroupedBatch]:
        assert self.rows is not None
        return self.rows.map(partial(_from_group_origins, coordinates))


def structure_of(coordinates: Coordinates, sums: MixedSums, seed: int) -> Structure:
    """Exact wherever a factor is affordable."""
    if exact := SparseStructure.of(coordinates.groups, sums):
        return exact
    from leastwise.solvers.reml.probes import ProbedStructure

    return ProbedStructure(coordinates.groups, seed)


def _from_group_origins(coordinates: Coordinates, rows: GroupedBatch) -> GroupedBatch:
    groups = zip(rows.groups, coordinates.groups, strict=True)
    return replace(rows, groups=tuple(own.about(group.origin) for own, group in groups))


@dataclass(frozen=True, eq=False)
class MixedOptimum:
    optimum: Optimum
    loss: Loss
    u: Floats
    # F, where the dense u have the covariance φ F Fᵀ; and the same with what binds as equalities.
    root: Floats
    constrained_root: Floats | None = None
    loss_sum: float = math.nan
    likelihood: Likelihood | None = None  # None for least squares
    has_whole_likelihood: bool = False  # whether the criterion has the saturated model's part
    binds: Mask | None = None  # for each of the penalty's constraints

    @property
    def solution(self) -> Solution:
        return self.optimum.evaluation.solution

    @property
    def working(self) -> Working | None:
        return None if self.likelihood is None else self.likelihood.working

    @property
    def coef(self) -> Floats:
        """Of [1, x], in the data's units."""
        coordinates, scales = self.solution.coordinates, self.solution.scales
        return coordinates.coefficients(scales.dense * self.u[coordinates.group_size :])

    @cached_property
    def smooth_edfs(self) -> list[float]:
        """A free column counts 1, and a penalised one 1 less its share of its prior variance."""
        solution, edfs = self.solution, []
        root = solution.root if self.constrained_root is None else self.constrained_root
        for one in solution.coordinates.smooths:
            most = one.free + one.span.stop - one.span.start
            edf = most - float((root[one.span] ** 2).sum())
            if one.block.rises is not None and self.constrained_root is not None:
                edf -= _directions_held(solution, one, self.constrained_root)
            edfs.append(max(edf, 0.0))
        return edfs

    @cached_property
    def edf(self) -> float:
        coordinates = self.solution.coordinates
        plain = coordinates.free.shape[1] - sum(one.free for one in coordinates.smooths)
        of_groups = sum(
            float(np.trace(one)) for one in self.solution.traces[: len(coordinates.sets)]
        )
        return float(plain + of_groups + sum(self.smooth_edfs))

    @cached_property
    def separated(self) -> Mask | None:
        """Of [1, x]: those in a direction in which the rows' information has all but vanished."""
        coordinates = self.solution.coordinates
        if not coordinates.faint_ridge:
            return None
        free = slice(coordinates.penalised, coordinates.dense_size)
        values, vectors = np.linalg.eigh(self.solution.equations.gram[free, free])
        if not (is_lost := values < _SEPARATED * coordinates.weight).any():
            return None
        moves = np.vstack([np.zeros((coordinates.penalised, is_lost.sum())), vectors[:, is_lost]])
        sizes = np.linalg.norm(coordinates.in_data_units(moves), axis=1)
        whole = coordinates.in_data_units(np.eye(coordinates.dense_size)[:, free])
        return np.asarray(sizes > 1e-2 * np.linalg.norm(whole, axis=1))


def _directions_held(solution: Solution, smooth: SmoothCoordinates, root: Floats) -> int:
    """How many of a monotone smooth's directions the constraints that bind have taken: those at
    right angles to all that is left. They are counted in u, where a variance of 0 hides none."""
    coordinates, left = solution.coordinates, np.linalg.qr(root).Q
    free = np.linalg.svd(coordinates.free[1 + smooth.block.columns], full_matrices=False).Vh
    cosines = np.vstack([left[smooth.span], free[: smooth.free] @ left[coordinates.penalised :]])
    return len(cosines) - int(np.linalg.matrix_rank(cosines, tol=1e-9))
