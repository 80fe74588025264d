"""The information of a quantile fit that a kernel cannot measure.

A kernel of one width catches next to none of the rows that spread far more than the rest,
and it takes a pile of equal responses, as when they are rounded, for a high density. So measure
how far the fit moves as chance moves the share of rows below it: fit again with each row's τ
raised, and then lowered, by about two standard errors of that share. The density is that change of
τ over the move (after Hendricks and Koenker, 1992). Of moves a and b that is (a² + b²) / (a + b):
their mean where they are alike, and the whole of a jump to one side.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.hessians import RowHessians
from leastwise.losses.quantile import Quantile
from leastwise.matrix import Batch
from leastwise.matrix.inverses import inverse_root
from leastwise.objective import LinearObjective, passes
from leastwise.solvers.kinked.reduction import tilted_minimum
from leastwise.summaries.variances import RowVariances

# Standard errors. Just under 1.96, so that a 95% interval reaches the far end of a jump.
_STANDARD_ERRORS = 1.9
_LEAST_SHARE = 0.25  # of the mean density: where the kernel finds less, it rests on a few rows
_TINY = np.finfo(float).tiny


def density_by_refits(
    objective: LinearObjective, parameters: Floats, kernel: Floats
) -> Density | None:
    """None where the `kernel`'s information, Σ w f x xᵀ / Σ w, can be trusted."""
    grams = objective.sum(partial(_grams, objective.dense_centre))
    plain, squared = map(objective.in_parameters, grams)
    kernel = kernel * objective.weight
    if _has_ties(objective):
        return Density.of(objective, parameters, plain, squared, kernel)
    root = inverse_root(plain)[0]
    least, most = np.linalg.eigvalsh(root.T @ kernel @ root)[[0, -1]]  # densities, by direction
    if least < _LEAST_SHARE * kernel[0, 0] / plain[0, 0]:
        return Density.of(objective, parameters, plain, squared, plain * most)
    return None


def _has_ties(objective: LinearObjective) -> bool:
    """Whether some response has √n / 2 rows, as many as chance moves from one side of a median."""
    sample, rows = objective.survey.sample, objective.survey.count
    places = np.unique(sample.y, return_inverse=True)[1]
    most = np.bincount(places, sample.roles.frequency).max()
    return bool(most >= max(3, sample.count / math.sqrt(rows) / 2))


@dataclass(frozen=True, eq=False)
class _Tilts:
    """For rows measured from the origin."""

    share_variances: RowVariances  # of the share of rows below the fit, near a row
    most: float  # so that τ stays between 0 and 1

    def errors(self, rows: Batch) -> Floats:
        return np.sqrt(np.maximum(self.share_variances(rows.x), _TINY))

    def of(self, errors: Floats) -> Floats:
        return np.minimum(_STANDARD_ERRORS * errors, self.most)


@dataclass(frozen=True, eq=False)
class Density:
    """Of each row's error at 0. It is at most what gives the row's score the kernel's variance,
    since a fit that did not move is not known to be exact."""

    origin: Floats
    tilts: _Tilts
    moves: Floats  # [1, x − origin] × 2: the changes of the coefficients
    kernel_variances: RowVariances

    @classmethod
    def of(
        cls,
        objective: LinearObjective,
        parameters: Floats,
        plain: Floats,
        squared: Floats,
        kernel: Floats,
    ) -> Density:
        """With A = Σ w x xᵀ and B = τ (1 − τ) Σ w² x xᵀ, a share's variance is xᵀ A⁻¹ B A⁻¹ x."""
        loss, origin = objective.loss, objective.dense_centre
        assert isinstance(loss, Quantile)
        tau = loss.parameter
        meat_root = math.sqrt(tau * (1 - tau)) * squared @ inverse_root(squared)[0]

        def variances(curvature: Floats) -> RowVariances:
            root = inverse_root(curvature)[0]
            return RowVariances(objective.coefficients(meat_root.T @ root @ root.T, origin)[:, 0].T)

        tilts = _Tilts(variances(plain), 0.9 * min(tau, 1 - tau))
        ends = [
            tilted_minimum(objective, parameters, partial(_tilt, tilts, origin, sign))
            for sign in (-1, 1)
        ]
        moves = objective.coefficients(np.array(ends) - parameters, origin)[:, 0].T
        return cls(origin, tilts, moves, variances(kernel))

    def __call__(self, batch: Batch) -> Floats:
        rows = passes.shifted(batch, self.origin)
        errors, (down, up) = self.tilts.errors(rows), np.abs(rows.x.matvec(self.moves)).T
        moves = (down**2 + up**2) / np.maximum(down + up, _TINY)
        least = np.sqrt(np.maximum(self.kernel_variances(rows.x), _TINY)) / errors
        return np.asarray(1 / np.maximum(moves / self.tilts.of(errors), least))

    def information(self, objective: LinearObjective) -> Floats:
        """Σ w f x xᵀ / Σ w, in the objective's parameters."""
        table = objective.sum(partial(_gram, self, self.origin))
        return objective.in_parameters(table) / objective.weight


def _tilt(tilts: _Tilts, origin: Floats, sign: int, batch: Batch) -> Floats:
    return sign * tilts.of(tilts.errors(passes.shifted(batch, origin)))


def _gram(factors: Callable[[Batch], Floats], origin: Floats, batch: Batch) -> Floats:
    return passes.weighted_gram(batch, RowHessians(factors(batch)), origin)


def _grams(origin: Floats, batch: Batch) -> tuple[Floats, Floats]:
    plain = passes.weighted_gram(batch, RowHessians(np.ones(len(batch))), origin)
    if batch.weights is None:
        return plain, plain
    return plain, passes.weighted_gram(batch, RowHessians(batch.per_copy(batch.weights)), origin)
