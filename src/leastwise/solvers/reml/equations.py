"""Penalised least squares at given variances: the step to its minimum, and its determinant."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix.inverses import inverse_cholesky
from leastwise.penalty import Constraints
from leastwise.solvers.constrained.quadratic import minimise_quadratic, null_space
from leastwise.solvers.reml.coordinates import Coordinates
from leastwise.solvers.reml.sparse_factor import GroupFactor, Structure
from leastwise.solvers.reml.variances import Scales
from leastwise.summaries.mixed import MixedSums


@dataclass(frozen=True, eq=False)
class Equations:
    """The sums in the search's coordinates. The last column is the residual at `about`."""

    coordinates: Coordinates
    structure: Structure
    sums: MixedSums
    about: Floats  # coefficients
    gram: Floats  # of the dense columns and the residual
    cross: tuple[Floats, ...]  # for each grouping: ([1, z] − origin) × levels × those

    @classmethod
    def of(
        cls, coordinates: Coordinates, structure: Structure, sums: MixedSums, about: Floats | None
    ) -> Equations:
        """The sums' y is the residual at `about`. Without that, it is the response itself, and the
        residual is taken from the least-squares fit of the free columns."""
        level = sums.products.origin[-1]
        sums = sums.with_origin(np.append(coordinates.origin, level))
        table = np.asarray(sums.products.sums)
        residual = np.r_[level, np.zeros(len(table) - 2), 1.0]
        if about is None:
            about, free = np.zeros(coordinates.size), coordinates.free
            residual[:-1] -= coordinates.base
            fitted = free.T @ (table[:-1] @ residual) / sums.products.weight
            about[len(about) - len(fitted) :] = fitted
            residual[:-1] -= free @ fitted

        def project(sums: Floats) -> Floats:
            rows = sums.reshape(-1, sums.shape[-1])
            columns = np.column_stack([coordinates.project(rows[:, :-1]), rows @ residual])
            return columns.reshape(*sums.shape[:-1], -1)

        cross = tuple(project(one.cross) for one in sums.levels)
        return cls(coordinates, structure, sums, about, project(project(table).T), cross)


@dataclass(frozen=True, eq=False)
class Solution:
    """The u that minimises ‖r − M Λ (u − u₀)‖² + ‖u‖², where u₀ is that of `Equations.about`.

    The effects of the groupings are eliminated, which leaves S = L Lᵀ in the dense columns. Under
    REML all coefficients are integrated out of the likelihood, and else only the penalised ones.
    """

    equations: Equations
    scales: Scales
    is_reml: bool
    fixed: Floats | None = None  # the free coefficients, if they are not to be solved for

    @property
    def coordinates(self) -> Coordinates:
        return self.equations.coordinates

    @property
    def integrated(self) -> int:
        """Of the dense columns."""
        return self.coordinates.dense_size if self.is_reml else self.coordinates.penalised

    @cached_property
    def start(self) -> Floats:
        return self.scales.spherical(self.equations.about)

    @cached_property
    def right(self) -> Floats:
        """Minus half the gradient at the start."""
        equations = self.equations
        sums = self.scales.gradient(
            [one[..., -1] for one in equations.cross], equations.gram[:-1, -1]
        )
        return sums - self.penalised(self.start)

    def penalised(self, u: Floats) -> Floats:
        """Half the gradient of the penalty."""
        count = self.coordinates.group_size
        return np.append(u[:count], self.coordinates.precisions * u[count:])

    @cached_property
    def factor(self) -> GroupFactor:
        return self.equations.structure.factorise(self.equations.sums, self.scales.loadings)

    @cached_property
    def _eliminated(self) -> tuple[Floats, Floats]:
        """C⁻¹ times the groupings' rows of the dense columns and of `right`; and what they take
        from the products of those."""
        coordinates, count = self.coordinates, self.coordinates.group_size
        table = np.empty((count, coordinates.dense_size + 1))
        parts = zip(coordinates.groups, self.scales.loadings, self.equations.cross, strict=True)
        for group, loading, cross in parts:
            own = group.part(table).reshape(group.width, -1)
            np.matmul(loading.T, cross.reshape(len(cross), -1), out=own)
        table[:, -1] = self.right[:count]
        solved = self.factor.solve(table)
        return solved, table.T @ solved

    @cached_property
    def schur(self) -> Floats:
        dense, gram = self.scales.dense, self.equations.gram[:-1, :-1]
        table = gram - self._eliminated[1][:-1, :-1] if self.coordinates.groups else gram.copy()
        table *= dense
        table *= dense[:, None]
        table[np.diag_indices_from(table)] += self.coordinates.precisions
        return table

    @cached_property
    def root(self) -> Floats:
        """The upper triangle F with F Fᵀ = S⁻¹. Its first columns serve the first u alone."""
        return inverse_cholesky(self.schur).T

    @cached_property
    def _reduced_right(self) -> Floats:
        taken: Floats = self.scales.dense * self._eliminated[1][-1, :-1]
        return self.right[self.coordinates.group_size :] - taken

    def reduced(self, table: Floats) -> Floats:
        """What a gradient in u, or a table of them, is in the dense columns once the groupings'
        effects follow those."""
        count = self.coordinates.group_size
        taken: Floats = (table[:count].T @ self._eliminated[0])[..., :-1] * self.scales.dense
        return table[count:] - taken.T

    def extended(self, dense: Floats, solved: Floats | None = None) -> Floats:
        """A move in the dense u, or a table of them, with the groupings' effects following."""
        moves = (dense.T * self.scales.dense).T
        count, found = self.coordinates.group_size, np.empty((len(self.start), *dense.shape[1:]))
        np.matmul(self._eliminated[0][:, :-1], -moves, out=found[:count])
        if solved is not None:
            found[:count] += solved
        found[count:] = dense
        return found

    def solve(self, table: Floats, columns: int) -> Floats:
        """The inverse Hessian in the groupings and the first dense `columns`, times a table."""
        root, count = self.root[:, :columns], self.coordinates.group_size
        return self.extended(
            root @ (root.T @ self.reduced(table)), self.factor.solve(table[:count])
        )

    @cached_property
    def step(self) -> Floats:
        root, right, dense = self.root, self._reduced_right, np.zeros(self.coordinates.dense_size)
        if self.fixed is not None:
            root = root[:, : self.integrated]
            dense[self.integrated :] = self.fixed - self.start[len(self.start) - len(self.fixed) :]
            right = right - self.schur @ dense
        return self._with_groups(dense + root @ (root.T @ right))

    def constrained_step(self, constraints: Constraints, tilt: Floats) -> tuple[Floats, Floats]:
        """For constraints on the dense coefficients, and with tilt·u taken from the gradient. Also
        gives `root` with those that bind as equalities."""
        dense, about = self.scales.dense, self.equations.about[self.coordinates.group_size :]
        own = constraints.in_terms_of(np.diag(dense), about)
        right = self._reduced_right - tilt
        found = minimise_quadratic(self.schur, right, own.inequalities, own.equalities)
        # More rows may bind, but those repeat these, and their rounding would pass for more.
        held = np.vstack([own.inequalities[0], own.equalities[0]])[found.active]
        basis = null_space(held, np.sqrt(self.schur.diagonal()))
        root = basis @ inverse_cholesky(basis.T @ self.schur @ basis).T
        return self._with_groups(found.solution), root

    def _with_groups(self, dense: Floats) -> Floats:
        return self.extended(dense, self._eliminated[0][:, -1])

    @cached_property
    def u(self) -> Floats:
        return self.start + self.step

    @property
    def coef(self) -> Floats:
        return self.scales.coefficients(self.u)

    @property
    def start_penalty(self) -> float:
        return float(self.start @ self.penalised(self.start))

    @property
    def fall(self) -> float:
        """Of the penalised squares, from the start to the minimum."""
        return float(self.right @ self.step)

    @property
    def log_determinant(self) -> float | None:
        """Of the Hessian in the integrated coefficients, the free ones in the terms' own units."""
        if self.factor.log_determinant is None:
            return None
        dense = np.log(self.root.diagonal()[: self.integrated]).sum()
        units = self.coordinates.free_log_determinant if self.is_reml else 0.0
        return float(self.factor.log_determinant - 2 * (dense + units))

    @cached_property
    def integrated_root(self) -> Floats:
        """G, where the inverse of that Hessian is G Gᵀ + C⁻¹."""
        return self.extended(self.root[:, : self.integrated])

    @cached_property
    def traces(self) -> list[Floats]:
        """For each root, Σ over its levels of I − that inverse: its effective degrees of freedom,
        and the slope of the `log_determinant`."""
        coordinates, root = self.coordinates, self.root[:, : self.integrated]
        moves = np.pad(root * self.scales.dense[:, None], ((0, 1), (0, 0)))
        found = []
        for group, blocks in zip(coordinates.groups, self.factor.level_blocks(), strict=True):
            own = group.levels * np.eye(group.width) - _summed_blocks(blocks)
            own -= _summed_forms(group.part(self._eliminated[0]), moves @ moves.T)
            found += [own[columns, columns] for columns in group.sets]
        return found + self.scales.by_weight(1 - (root[: coordinates.penalised] ** 2).sum(axis=1))

    @property
    def edf(self) -> float:
        """A free column counts 1, and the penalised ones their `traces`."""
        return float(self.coordinates.free.shape[1] + sum(np.trace(one) for one in self.traces))


def _summed_forms(tables: Floats, middle: Floats) -> Floats:
    """tr(Tᵢ M Tⱼᵀ) for each two tables, by way of Tᵢᵀ Tⱼ: that makes no table as long as they."""
    found = np.empty((len(tables), len(tables)))
    for i, j in zip(*np.tril_indices(len(tables)), strict=True):
        found[i, j] = found[j, i] = np.vdot(tables[i].T @ tables[j], middle)
    return found


def _summed_blocks(blocks: Floats) -> Floats:
    """As `sum`, which is slow down a first axis that is long beside the others."""
    return np.asarray(np.tensordot(np.ones(len(blocks)), blocks, 1))
