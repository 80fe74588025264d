"""A fit that is only to predict: any loss of any number of scores, to a few digits.

One score at a time takes a step of reweighted least squares, and its variances a step of Fellner
and Schall's, from the same factor. Least squares reads the rows once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Loss
from leastwise.losses.parametric import Parametric
from leastwise.matrix.groups import GroupedBatch
from leastwise.matrix.inverses import inverse_root
from leastwise.penalty import Penalty
from leastwise.running.stream import Stream
from leastwise.solvers.reml.coordinates import Coordinates
from leastwise.solvers.reml.criterion import Evaluation, GaussianCriterion
from leastwise.solvers.reml.equations import Equations
from leastwise.solvers.reml.evidence import Posterior
from leastwise.solvers.reml.monotone import monotone_minimum
from leastwise.solvers.reml.problem import structure_of
from leastwise.solvers.reml.reweighting import Coefficients, Reweighting
from leastwise.solvers.reml.sparse_factor import Structure
from leastwise.solvers.reml.variances import FIRST_SDS, with_sizes
from leastwise.summaries import CrossProducts
from leastwise.summaries.mixed import MixedSums

_MOST_ROUNDS = 12
_SETTLED = 5.0, 20.0  # a fall in −2 log L that is not worth another round: on few rows, and on many
_SETTLED_SHARE = 3e-3  # between those, for each row
_SLIGHT = 5e-4  # for each row: where a round costs passes, it is not worth that much either
_LEAST_SD, _MOST_SD = 1e-2, 1e7
_STEP = 1e-4


@dataclass(eq=False)
class ScoreFit:
    """What is known of one score."""

    penalty: Penalty
    coordinates: Coordinates
    structure: Structure
    roots: Sequence[Floats]
    evaluation: Evaluation = field(init=False)
    coef: Floats = field(init=False)  # in the coordinates

    @classmethod
    def of(
        cls, penalty: Penalty, sums: MixedSums, known: Mapping[str, Floats], seed: int
    ) -> ScoreFit:
        """`known` are the roots of an earlier fit, by the names of its blocks."""
        coordinates = Coordinates.of(penalty, sums, intercept=True)
        both = zip(_root_names(coordinates), coordinates.roots(*FIRST_SDS), strict=True)
        roots = [known.get(name, root) for name, root in both]
        return cls(penalty, coordinates, structure_of(coordinates, sums, seed), roots)

    def named_roots(self) -> dict[str, Floats]:
        return dict(zip(_root_names(self.coordinates), self.roots, strict=True))

    def step(self, equations: Equations, rows: int, dispersion: float | None = None) -> float:
        """Solve, and move the variances. Gives the fall in −2 log L that this move promises."""
        criterion = GaussianCriterion(equations, True, rows)
        if dispersion is not None:
            criterion = replace(criterion, rows=None, known_dispersion=dispersion)
        self.evaluation = found = criterion.at(self.roots)
        roots, logs = found.fellner_schall_step()
        self.roots = with_sizes(roots, _LEAST_SD, _MOST_SD)
        return sum(abs(np.vdot(*both)) for both in zip(found.slopes, logs, strict=True)) / 2

    def settle(self) -> None:
        """Take the coefficients of the last step, within any constraints."""
        solution = self.evaluation.solution
        self.coef = solution.scales.coefficients(monotone_minimum(self.penalty, solution)[0])

    @property
    def edf(self) -> float:
        return self.evaluation.solution.edf

    def posterior(self) -> Posterior:
        solution, coordinates = self.evaluation.solution, self.coordinates
        mean = solution.u[coordinates.group_size :] / math.sqrt(self.evaluation.dispersion)
        return Posterior(
            mean, solution.root, {it.block.name: it.span for it in coordinates.smooths}
        )

    def in_data_units(self) -> tuple[Floats, tuple[Floats, ...]]:
        coordinates = self.coordinates
        effects = tuple(group.in_data @ group.part(self.coef) for group in coordinates.groups)
        return coordinates.in_data_units(self.coef[coordinates.group_size :]), effects


def _root_names(coordinates: Coordinates) -> list[str]:
    names = [f"{group.block.name}|{columns}" for group, columns in coordinates.sets]
    for one in coordinates.smooths:
        names += [f"{one.block.name}|{j}" for j in range(len(one.block.penalties))]
    return names


@dataclass(frozen=True, eq=False)
class RoughProblem:
    rows: Stream[GroupedBatch] | None  # None where the sums of least squares are all that is left
    loss: Loss
    count: int  # of the rows
    penalty: Callable[[CrossProducts], Penalty]  # its columns are scaled by the first sums
    dispersion: float | None  # None if it is to be estimated
    known_roots: Sequence[Mapping[str, Floats]] = ()  # for each score
    seed: int = 0

    def first_fit(self, score: int, sums: MixedSums) -> ScoreFit:
        known = self.known_roots[score] if self.known_roots else {}
        return ScoreFit.of(self.penalty(sums.products), sums, known, self.seed)

    @property
    def settled(self) -> float:
        return float(np.clip(_SETTLED_SHARE * self.count, *_SETTLED))


def solve_squares(problem: RoughProblem, sums: MixedSums) -> tuple[Coefficients, list[ScoreFit]]:
    fit = problem.first_fit(0, sums)
    equations = Equations.of(fit.coordinates, fit.structure, sums, None)
    for _ in range(_MOST_ROUNDS):
        if fit.step(equations, problem.count) < problem.settled:
            break
    fit.settle()
    coef, effects = fit.in_data_units()
    return Coefficients(coef[None, :], effects), [fit]


def solve_by_rounds(
    problem: RoughProblem, start: Coefficients
) -> tuple[Coefficients, list[ScoreFit], Loss]:
    assert problem.rows is not None
    rows, loss, current = problem.rows, problem.loss, start
    fits: dict[int, ScoreFit] = {}
    for _ in range(_MOST_ROUNDS):
        loss = _refine_parameter(loss, rows, current, problem.count)
        working, promised = Reweighting.of(loss, rows, current), 0.0
        for score in range(loss.outputs_with_columns):
            before, sums = rows.sum(partial(working.sums, current, score))
            fit = fits[score] = fits.get(score) or problem.first_fit(score, sums)
            equations = Equations.of(fit.coordinates, fit.structure, sums, None)
            promised += fit.step(equations, problem.count, problem.dispersion)
            fit.settle()
            coef = current.coef.copy()
            coef[score], effects = fit.in_data_units()
            current, after = _halve_step(
                working, rows, current, Coefficients(coef, effects), before
            )
            promised += 2 * abs(before - after) / fit.evaluation.dispersion
        if loss.outputs > loss.outputs_with_columns:
            current = _with_constants_moved(working, rows, current)
        if promised < max(problem.settled, _SLIGHT * problem.count) * loss.outputs_with_columns:
            break
    return current, list(fits.values()), loss


def _refine_parameter(loss: Loss, rows: Stream[GroupedBatch], at: Coefficients, count: int) -> Loss:
    if not (isinstance(loss, Parametric) and loss.is_estimated):
        return loss
    refined = loss.refined(partial(at.total, loss, rows), count, 1)
    return loss.at(refined) if refined > 0 else loss


def _halve_step(
    working: Reweighting,
    rows: Stream[GroupedBatch],
    old: Coefficients,
    new: Coefficients,
    before: float,
) -> tuple[Coefficients, float]:
    """A stronger penalty may raise the loss a little; a step that overshoots raises it much."""
    loss = working.loss
    for halvings in range(10):
        trial = old.towards(new, 0.5**halvings)
        after = float(trial.total(loss, rows, loss.value))
        if after <= before + 0.1 * abs(before):
            return trial, after
    return old, before


def _with_constants_moved(
    working: Reweighting, rows: Stream[GroupedBatch], at: Coefficients
) -> Coefficients:
    """By Newton's step in the scores that have no columns, such as cut-points or a scale."""
    loss, first = working.loss, working.loss.outputs_with_columns
    before, *sums = at.total(loss, rows, partial(_of_constants, loss))
    gradient, *hessian = np.reshape(sums, (-1, loss.outputs - first))
    root, coef = inverse_root((np.array(hessian) + np.transpose(hessian)) / 2)[0], at.coef.copy()
    coef[first:, 0] -= root @ (root.T @ gradient)
    return _halve_step(working, rows, at, replace(at, coef=coef), before)[0]


def _of_constants(loss: Loss, y: Floats, scores: Floats) -> Floats:
    """For each row: its value, its slopes in the constants, and their differences in each."""
    first = loss.outputs_with_columns
    values, slopes = loss.value_and_derivative(y, scores)
    moved = (loss.derivative(y, scores + step) for step in _STEP * np.eye(loss.outputs)[first:])
    changes = [(one - slopes)[:, first:] / _STEP for one in moved]
    return np.column_stack([values, slopes[:, first:], *changes])
