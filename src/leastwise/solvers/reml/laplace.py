"""Laplace's approximation: 2 Σ w loss + ‖u‖² + log |H|, at the mode of the integrated coefficients.

H moves with the mode. With h each row's `ScoreVariances`, and s = H⁻¹ Mᵀ (w h loss‴), that adds
(s uᵀ + u sᵀ) / 2 to the slopes of least squares. Under maximum likelihood the free coefficients are
parameters like the variances, and so is the logarithm of a negative binomial's theta.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeGuard

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Loss
from leastwise.losses.negative_binomial import NegativeBinomial
from leastwise.matrix.groups import GroupedBatch
from leastwise.objective.passes import shifted
from leastwise.solvers.reml.criterion import Criterion, Evaluation, GaussianCriterion
from leastwise.solvers.reml.equations import Solution
from leastwise.solvers.reml.likelihood import Expansion, Likelihood, ModeSearch, Predictor
from leastwise.solvers.reml.score_variances import ScoreVariances
from leastwise.solvers.reml.variances import Roots, Scales

_STEP = 1e-4  # of central differences in a score, or in log theta
_WHITENED_STEP = 1e-3  # and in standard errors
_POISSON_THETA = 1e6
_SAME_EDF = 0.1


class NoOverdispersion(Exception):
    """Theta has no finite estimate."""


@dataclass(eq=False)
class Laplace:
    likelihood: Likelihood
    first: Solution  # from which the other parameters are measured
    best: Expansion  # at the lowest value so far, from which each search for the mode starts
    is_exact: bool  # whether its own Hessian is wanted, or that of least squares will do
    lowest: float = math.inf
    last: Expansion = field(init=False)
    # Where the Hessian is not exact: the smooths' edfs at the last pass for the gradient of
    # log |H|, and that gradient in the coefficients.
    _kept: tuple[Floats, Floats] | None = field(default=None, init=False)

    @property
    def has_theta(self) -> bool:
        return _has_theta(self.likelihood.working.loss)

    @property
    def free_axes(self) -> Floats:
        """The moves of the free coefficients that are parameters. Each shifts the scores by 1."""
        axes = self.first.root[self.first.integrated :, self.first.integrated :]
        return np.asarray(axes / np.linalg.norm(axes, axis=0))

    @property
    def start(self) -> Floats:
        return np.zeros(len(self.free_axes) + (1 if self.has_theta else 0))

    def loss_at(self, others: Floats) -> Loss:
        loss = self.likelihood.working.loss
        return loss.at(loss.parameter * math.exp(others[-1])) if _has_theta(loss) else loss

    def at(self, roots: Roots, others: Floats) -> Evaluation:
        likelihood, axes = self.likelihood.with_loss(self.loss_at(others)), self.free_axes
        scales, fixed = Scales(likelihood.coordinates, roots), None
        if len(axes):
            fixed = self.first.u[len(self.first.u) - len(axes) :] + axes @ others[: len(axes)]
        guess = Solution(self.best.equations, scales, self.first.is_reml, fixed)
        search = ModeSearch(likelihood, guess)
        start = likelihood.expand(guess.coef) if len(others) else self.best
        if not search.run(start, 1e-9 if self.is_exact else 1e-6):
            raise np.linalg.LinAlgError
        mode, self.last = search.reached, search.reached.expansion
        evaluation = self._evaluate(likelihood, mode.solution, mode.value - mode.solution.fall)
        if evaluation.value is None or evaluation.value < self.lowest:
            self.best, self.lowest = mode.expansion, evaluation.value or math.inf
            loss = likelihood.working.loss
            if _has_theta(loss) and loss.parameter > _POISSON_THETA:
                raise NoOverdispersion
        return evaluation

    def for_hessian(self, evaluation: Evaluation) -> Criterion | None:
        if self.is_exact:
            return self
        return GaussianCriterion(evaluation.solution.equations, self.first.is_reml, None)

    def _evaluate(self, likelihood: Likelihood, solution: Solution, value: float) -> Evaluation:
        scales, u = solution.scales, solution.u
        (moves, *theta_moves), of_theta = self._determinant_slopes(likelihood, solution)
        s = solution.solve(moves[:, None], solution.integrated)[:, 0]
        both = zip(solution.traces, scales.products(s - u, u), strict=True)
        slopes = [trace + (own + own.T) / 2 for trace, own in both]
        axes = self.free_axes
        following = following_axes(solution, axes)
        others = following.T @ solution.reduced(moves - 2 * solution.right)
        curvatures = 2 * np.einsum("ij,ij->j", following, solution.schur @ following)
        if of_theta is not None:
            saturated, slope, squares = of_theta
            value -= 2 * saturated
            others = np.append(others, slope - s @ theta_moves[0])
            curvatures = np.append(curvatures, squares)
        determinant = solution.log_determinant
        total = None if determinant is None else value + determinant
        return Evaluation(solution, total, slopes, other_slopes=others, other_curvatures=curvatures)

    def _determinant_slopes(
        self, likelihood: Likelihood, solution: Solution
    ) -> tuple[list[Floats], Floats | None]:
        """Among many rows they add little, and all but stand still while the edfs do."""
        if self.is_exact or likelihood.working.loss.compares_rows:
            return determinant_slopes(likelihood, solution, self.has_theta)
        edfs, scales = np.ravel(solution.traces), solution.scales.dense
        if self._kept is None or np.abs(edfs - self._kept[0]).max(initial=0.0) > _SAME_EDF:
            self._kept = edfs, determinant_slopes(likelihood, solution)[0][0] / scales
        return [self._kept[1] * scales], None


def _has_theta(loss: Loss) -> TypeGuard[NegativeBinomial]:
    return isinstance(loss, NegativeBinomial) and loss.is_estimated


def following_axes(solution: Solution, axes: Floats) -> Floats:
    """Moves of the free coefficients, with the penalised dense ones following."""
    root = solution.root[:, solution.integrated :]
    return np.asarray(root @ np.linalg.solve(root[solution.integrated :], axes))


def determinant_slopes(
    likelihood: Likelihood, solution: Solution, has_theta: bool = False
) -> tuple[list[Floats], Floats | None]:
    """The gradient of log |H| in u; and with a theta, the other sums of `_row_sums`."""
    coordinates, loss = solution.coordinates, likelihood.working.loss
    if loss.compares_rows:
        return [_by_differences(likelihood, solution)], None
    predictor, variances = Predictor.of(coordinates, solution.coef), ScoreVariances.of(solution)
    sums, of_theta = likelihood.rows.sum(partial(_row_sums, loss, has_theta, predictor, variances))
    scales = solution.scales
    return [scales.gradient(own, coordinates.project(dense)) for dense, own in sums], of_theta


def _by_differences(likelihood: Likelihood, solution: Solution) -> Floats:
    """For a Hessian that is no sum over rows. It is right only where it is used: along the moves
    of the mode with each weight, and with the free coefficients."""
    scales, u, root, count = solution.scales, solution.u, solution.root, solution.integrated
    pulls = np.pad(scales.shares, ((0, 0), (0, len(u) - scales.shares.shape[1]))) * u
    whitened = np.pad(pulls @ root[:, :count], ((0, 0), (0, len(u) - count)))
    axes = root @ np.linalg.qr(np.vstack([np.eye(len(u))[count:], whitened]).T).Q

    def determinant(move: Floats) -> float:
        equations = likelihood.expand(scales.coefficients(u + move)).equations
        return replace(solution, equations=equations).log_determinant or 0.0

    slopes = [determinant(step) - determinant(-step) for step in _WHITENED_STEP * axes.T]
    return np.asarray(solution.schur @ (axes @ np.array(slopes)) / (2 * _WHITENED_STEP))


def _row_sums(
    loss: Loss, has_theta: bool, predictor: Predictor, variances: ScoreVariances, rows: GroupedBatch
) -> tuple[tuple[tuple[Floats, tuple[Floats, ...]], ...], Floats | None]:
    """Mᵀ (w h loss‴). With a theta, and ∂ in its logarithm, also Mᵀ (w ∂loss′); and the saturated
    likelihood, Σ w (h ∂loss″ − 2 ∂ log P), and 2 Σ w (∂ log P)²."""
    batch, scores, h = rows.batch, predictor.scores(rows), variances(rows)
    y, x = batch.y, shifted(batch, predictor.origin[1:]).x

    def gradient(values: Floats) -> tuple[Floats, tuple[Floats, ...]]:
        values = batch.weighted(values) / (2 * _STEP)
        return x.rmatvec(values), tuple(group.rmatvec(values) for group in rows.groups)

    third = loss.second_derivative(y, scores + _STEP) - loss.second_derivative(y, scores - _STEP)
    if not (has_theta and isinstance(loss, NegativeBinomial)):
        return (gradient(h * third),), None
    above, below = (loss.at(loss.parameter * math.exp(step)) for step in (_STEP, -_STEP))
    second = (above.second_derivative(y, scores) - below.second_derivative(y, scores)) / (2 * _STEP)
    slopes = loss.parameter * loss.likelihood_slopes(y, scores)[:, 0]
    totals = [
        loss.saturated_log_likelihood(batch, 1.0),
        batch.total(h * second - 2 * slopes),
        2 * batch.total(slopes**2),
    ]
    moves = above.derivative(y, scores) - below.derivative(y, scores)
    return (gradient(h * third), gradient(moves)), np.array(totals)
