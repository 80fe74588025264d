"""Finding rows that the columns fit ever better as coefficients grow, so that no fit is best.

That is so exactly when some direction of the parameters passes the test in `margins`. Newton's
method runs along such a direction by itself, so it need only be confirmed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import Caveat, counted, quoted
from leastwise.losses import Loss
from leastwise.losses.base import SEPARATION_CURE, Form
from leastwise.matrix import Batch
from leastwise.matrix.inverses import inverse_root
from leastwise.objective import LinearObjective, Point, passes
from leastwise.running.stream import merge_all
from leastwise.solvers.checks.margins import separating_signs
from leastwise.solvers.problem import Problem
from leastwise.solvers.smooth.newton import newton

_LEAST_RISE = 1e-3  # a margin's gain, in a step or along a direction, that is more than rounding
_NEGLIGIBLE_SLOPE = 1e-6  # of a row's loss, whose margin may then be on the way to infinity
_MOST_PASSES = 20
_FEWEST_TERMS = 3


@dataclass(frozen=True, eq=False)
class Separation:
    warning: Caveat
    terms: Mask  # outputs × (1 + width): those of the data's columns with no finite estimate
    # A basis of the parameters that the overlapping rows do settle, where one is known.
    identified: Floats = field(default_factory=lambda: np.empty((0, 0)))


class _SlowTails(Loss):
    """√(s² + 4) − t s, where t is another loss's recession, so that the same rows are separated.

    It falls only as 1 / margin. So Newton's method goes far out along a separating direction, where
    under tails like the probit's it stops as soon as the rows' pull is lost in rounding.
    """

    can_separate = is_convex = True

    def __init__(self, loss: Loss) -> None:
        self.loss = loss
        vars(self)["forms"] = loss.forms  # by which a warning is worded

    def value(self, y: Floats, scores: Floats) -> Floats:
        return np.hypot(scores, 2.0) - self.recession(y) * scores

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return scores / np.hypot(scores, 2.0) - self.recession(y)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        return np.asarray(4.0 / np.hypot(scores, 2.0) ** 3)

    def recession(self, y: Floats) -> Floats:
        return self.loss.recession(y)


def find_separation(
    objective: LinearObjective, end: Point | None, names: Sequence[str]
) -> Separation | None:
    """`end` is where Newton's method ended, if it has run."""
    if _has_scale(objective.loss):
        return _with_scale(find_separation(_without_scale(objective), None, names))
    loss, survey = objective.loss, objective.survey
    if end is None:
        if not survey.is_whole and newton(objective.on(survey.sample)).converged:
            return None  # more rows could only tie more margins
        end = newton(objective).point
    if (found := _prove_separation(objective, loss, end, names)) or loss.outputs > 1:
        return found
    start = objective.coefficients(np.zeros(objective.size))
    slow = replace(objective, loss=_SlowTails(loss), warm_start=start, separating_directions=None)
    return _prove_separation(objective, slow.loss, newton(slow).point, names)


def _has_scale(loss: Loss) -> bool:
    """Whether a later score is the same in all rows, and has no part in any margin."""
    return loss.outputs_with_columns < loss.outputs and not loss.overrides("margins")


def _without_scale(objective: LinearObjective) -> LinearObjective:
    """The same rows are separated whatever the scale, the offset and the units of y may be."""
    survey = objective.survey
    sample = survey.sample.without_offset()
    return replace(
        objective,
        rows=objective.map_rows(Batch.without_offset),
        loss=_SlowTails(objective.loss),
        survey=replace(survey, sample=sample, constant=np.zeros(1), spread=1.0),
        warm_start=None,
    )


def _with_scale(found: Separation | None) -> Separation | None:
    """The rows that overlap settle the scale."""
    if found is None:
        return None
    identified = found.identified
    if identified.size:
        identified = np.pad(identified, (0, 1))
        identified[-1, -1] = 1.0
    return Separation(found.warning, np.pad(found.terms, ((0, 1), (0, 0))), identified)


def _prove_separation(
    objective: LinearObjective, loss: Loss, end: Point, names: Sequence[str]
) -> Separation | None:
    """`end` is where Newton's method ended under this `loss`.

    Margins that are huge there, or still rising, are suspects, and the others are tied. Project
    the parameters on the directions that move no tied margin. A suspect that this does not raise is
    tied too. Once all that are left rise, the projection proves the separation.
    """
    coordinates, origin = objective.coordinates, objective.dense_centre
    assert end.hessian is not None
    root = inverse_root(end.hessian)[0]
    points, suspects = [end.parameters, -(root @ (end.gradient @ root))], None
    for _ in range(_MOST_PASSES):
        coefs = [objective.coefficients(each, origin) for each in points]
        rising, rows, table = objective.sum(partial(_tied_sums, loss, origin, coefs))
        if rising in (0, suspects):
            break
        table, suspects = objective.in_parameters(table), rising
        sizes = np.sqrt(np.maximum(table.diagonal(), 1e-3 * objective.survey.rows))
        values, vectors = np.linalg.eigh(table / sizes / sizes[:, None])
        is_free = values <= 1e-11 * values.max()
        if not is_free.any():
            return None
        points.append(
            vectors[:, is_free] @ ((sizes * end.parameters) @ vectors[:, is_free]) / sizes
        )
    if rising != suspects:
        return None
    free = objective.coefficients(vectors[:, is_free].T / sizes * sizes.mean())
    free = objective.layout.as_terms(free)
    # An intercept is judged against the parts that it is the sum of.
    parts = 1 + np.abs(coordinates.centre / coordinates.scale)[coordinates.columns].sum()
    terms = np.linalg.norm(free, axis=0) * np.r_[1 / parts, coordinates.scale] > 1e-6
    at_fault = _columns_by_size(
        objective, objective.coefficients(end.parameters), terms[:, 1:].any(axis=0)
    )
    if is_complete := not table.any():
        at_fault = _fewest_columns(objective, at_fault)
    warning = separation_warning(objective.loss, names, at_fault, None if is_complete else rows)
    if objective.basis is not None:
        terms = terms @ np.abs(objective.basis[0].T) > 0
    return Separation(warning, terms, vectors[:, ~is_free] / sizes[:, None])


def plain_separation(
    objective: LinearObjective, coef: Floats, problem: Problem
) -> Separation | None:
    """For a model too wide for a Hessian: the two kinds that can be seen in one pass.

    The fit itself may get every row right; or one column, or the baseline of a category, may
    separate on its own.
    """
    if _has_scale(objective.loss):
        return _with_scale(plain_separation(_without_scale(objective), coef[:1], problem))
    tied, rows, recessions = objective.sum(partial(_sign_sums, objective.loss, coef))
    is_lopsided = np.asarray(separating_signs(rows, recessions).any(axis=1))
    terms, baselines = np.zeros(coef.shape, dtype=np.bool_), []
    terms[:, 1:] = is_lopsided[1:] if tied else coef[:, 1:].any(axis=0)
    at_fault = _columns_by_size(objective, coef, terms[0, 1:])
    for name, columns in problem.dummies if tied else ():
        of_baseline = (sums[0] - sums[1:][columns].sum(axis=0) for sums in (rows, recessions))
        if separating_signs(*of_baseline).any():
            baselines.append(f"the baseline of {quoted(name)}")
            terms[:, 0] = terms[:, 1:][:, columns] = True
    if tied and not terms.any():
        return None
    warning = separation_warning(
        objective.loss, problem.names, at_fault, 0 if tied else None, baselines
    )
    return Separation(warning, terms)


def _columns_by_size(objective: LinearObjective, coef: Floats, is_at_fault: Mask) -> Ints:
    sizes = np.abs(coef[:, 1:]).max(axis=0) * objective.coordinates.scale
    at = np.flatnonzero(is_at_fault)
    return at[np.argsort(-sizes[at], kind="stable")]


def _fewest_columns(objective: LinearObjective, ranked: Ints) -> Ints:
    """The leading one, two or three columns, if they are enough for a complete separation."""
    for count in range(1, min(_FEWEST_TERMS + 1, len(ranked))):
        narrow = objective.with_columns(np.sort(ranked[:count]))
        sample = narrow.on(narrow.survey.sample)
        for rows in [sample] if narrow.survey.is_whole else [sample, narrow]:
            coef = rows.coefficients(newton(rows).point.parameters)
            if rows.sum(partial(_sign_sums, rows.loss, coef))[0]:
                break
        else:
            return ranked[:count]
    return ranked


def separation_warning(
    loss: Loss, names: Sequence[str], columns: Ints, rows: int | None, baselines: Sequence[str] = ()
) -> Caveat:
    """`rows` are those separated: None for all, 0 for some."""
    shown = [*baselines, *(quoted(names[j]) for j in columns[:8])] or ["'Intercept'"]
    if len(columns) > 8:
        shown.append(f"{len(columns) - 8:,} more")
    terms = " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
    which = counted(rows, "row") if rows else "some rows"
    rest = "and only the predictions hold"
    if not loss.classifies:
        what = "the response is 0"
        if Form.CENSORED in loss.forms:
            what = "the response is at a limit"
        elif Form.LIFETIMES in loss.forms:
            what, rest = "there is no event", "as are the predictions for those rows"
        claim = f"separation: {what} in {which} that can be told from all others by {terms}"
    elif rows is None:
        claim = f"complete separation: the classes are told apart without error by {terms}"
    else:
        claim = f"quasi-complete separation: for {which}, a class is ruled out by {terms}"
    return Caveat(
        "separation",
        f"{claim}, so no finite coefficients fit best. The sizes shown for them are arbitrary, "
        f"{rest}.",
        SEPARATION_CURE,
    )


def _tied_sums(
    loss: Loss, origin: Floats, coefs: list[Floats], batch: Batch
) -> tuple[int, int, Floats]:
    """The suspects, the rows that have one, and a table that is singular as the tied margins are.

    `coefs` are the fit, its next step, and then the directions that a suspect must rise along.
    """

    def of(block: Batch) -> tuple[int, int, Floats]:
        y, rows = block.observed, passes.shifted(block, origin)
        fitted = loss.scores(rows, coefs[0])
        moves = (loss.scores(rows.without_offset(), coef) for coef in coefs[1:])
        step, *along = (loss.margins(y, each) > _LEAST_RISE for each in moves)
        is_flat = np.asarray(loss.margin_slopes(y, fitted)) < _NEGLIGIBLE_SLOPE
        is_rising = np.logical_and.reduce([step | is_flat & (loss.margins(y, fitted) > 0), *along])
        hessians = loss.tied_hessian(y, ~is_rising)
        table = passes.hessian_sums(loss, block.with_roles(weights=None), hessians, origin)
        return int(is_rising.sum()), int(is_rising.any(axis=1).sum()), table

    return merge_all(map(of, batch.blocks(4 * coefs[0].size)))


def _sign_sums(loss: Loss, coef: Floats, batch: Batch) -> tuple[int, Floats, Floats]:
    """The margins that are not positive. Then for each column, the rows in which it is not 0, and
    by score the sum of their recessions, each times the sign of the row's entry."""

    def of(block: Batch) -> tuple[int, Floats, Floats]:
        tied = (loss.margins(block.observed, loss.scores(block, coef)) <= 0).sum()
        if loss.outputs_with_columns > 1:
            # A class's score may fall without end in the rows of the other classes.
            recessions = np.eye(loss.outputs + 1)[np.asarray(block.y, dtype=np.intp)] - 1.0
        else:
            recessions = loss.recession(block.observed)[:, None]
        signs = block.x.map_entries(np.sign)
        rows = signs.map_entries(np.abs).rmatvec(np.ones((len(block), 1)))
        return int(tied), rows, signs.rmatvec(recessions)

    return merge_all(map(of, batch.blocks()))
