"""Finding classes that the columns split perfectly, so that no finite fit is best.

Give each row one margin per rival class: its own class's score less the rival's. A fit runs to
infinity exactly when some direction of the weights lowers no margin and raises at least one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import counted, listed, option, quoted
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.pieces import blocks, joined, refilled
from leastwise.objective import Objective, passes
from leastwise.running.stream import merge_all

# Margins, for well-scaled weights of at most 1.
_ZERO = 1e-9
_POSITIVE = 1e-7
_NEW_ROWS = 300  # join the programme after each pass
_MOST_PASSES = 200
_FEWEST_TERMS = 3


@dataclass(frozen=True, eq=False)
class Separation:
    warning: str
    terms: Mask  # outputs × (1 + width): those with no finite estimate
    identified: Floats  # a basis of the weights that the overlapping rows do settle


def find_separation(
    objective: Objective, weights: Floats, names: Sequence[str]
) -> Separation | None:
    """The direct test, by linear programming. The fitted `weights` only rank the terms."""
    coordinates = objective.coordinates
    directions = _directions(objective)
    if not directions:
        return None
    rows, tied, table = objective.sum(partial(_overlap, _Margins.of(objective, directions)))
    values, vectors = np.linalg.eigh(objective.in_weights(table))
    is_free = values <= 1e-11 * values.max()
    is_free[0] = True

    free = objective.coefficients(vectors[:, is_free].T)
    # An intercept is judged against the parts that it is the sum of.
    sizes = np.r_[1.0, coordinates.scale]
    sizes[0] /= 1 + np.abs(coordinates.centre / coordinates.scale)[coordinates.columns].sum()
    terms = np.linalg.norm(free, axis=0) * sizes > 1e-6
    importance = np.abs(objective.coefficients(weights)[:, 1:]).max(axis=0) * coordinates.scale
    at_fault: Ints = np.flatnonzero(terms[:, 1:].any(axis=0))
    at_fault = at_fault[np.argsort(-importance[at_fault], kind="stable")]
    if not tied:
        at_fault = _fewest(objective, at_fault)
    warning = _warning(names, at_fault, rows if tied else None)
    return Separation(warning, terms, vectors[:, ~is_free])


def plain_separation(objective: Objective, coef: Floats, names: Sequence[str]) -> Separation | None:
    """For a model too wide for the programme: the two kinds that can be seen in one pass.

    The fit itself may get every row right, or a column of one sign may never occur in some class.
    """
    margins = _Margins(0.0, [coef])
    tied, above, below = objective.sum(partial(_signs, margins))
    is_lopsided = (above.any(axis=1) != below.any(axis=1)) & ~(above + below).all(axis=1)
    if tied and not is_lopsided.any():
        return None
    at_fault = np.flatnonzero(is_lopsided if tied else coef[:, 1:].any(axis=0))
    importance = np.abs(coef[:, 1:]).max(axis=0) * objective.coordinates.scale
    terms = np.zeros(coef.shape, dtype=np.bool_)
    terms[:, 1 + at_fault] = True
    at_fault = at_fault[np.argsort(-importance[at_fault], kind="stable")]
    return Separation(_warning(names, at_fault, 0 if tied else None), terms, np.empty((0, 0)))


def _warning(names: Sequence[str], columns: Ints, rows: int | None) -> str:
    """`rows` are those separated: None for all, 0 for some."""
    shown = [names[j] for j in columns[:8]] or ["Intercept"]
    terms = listed(shown)
    if len(columns) > len(shown):
        terms = f"{', '.join(map(quoted, shown))} and {len(columns) - len(shown):,} more"
    if rows is None:
        claim = f"complete separation: the classes are told apart without error by {terms}"
    else:
        which = counted(rows, "row") if rows else "some rows"
        claim = f"quasi-complete separation: for {which}, a class is ruled out by {terms}"
    return (
        f"{claim}, so no finite coefficients fit best. The sizes shown for them are arbitrary, "
        "and only the predictions hold.\n"
        f"Drop or merge such terms, or add a ridge penalty with {option('alpha', 0.01)}."
    )


@dataclass(frozen=True, eq=False)
class _Margins:
    """Directions found so far, as coefficients. A margin that one of them raises is settled."""

    origin: passes.Origin
    directions: list[Floats]

    @classmethod
    def of(cls, objective: Objective, directions: list[Floats]) -> _Margins:
        origin = objective.dense_centre
        return cls(origin, [objective.coefficients(each, origin) for each in directions])

    def along(self, coef: Floats, batch: Batch) -> Floats:
        """Rows × classes."""
        scores = passes.scores(passes.shifted(batch.x, self.origin), coef)
        scores = np.column_stack([np.zeros(len(batch)), scores])
        return np.take_along_axis(scores, batch.y.astype(np.intp)[:, None], axis=1) - scores

    def open(self, batch: Batch, classes: int) -> Mask:
        is_open: Mask = batch.y[:, None] != np.arange(classes)
        for coef in self.directions:
            is_open &= self.along(coef, batch) <= _POSITIVE
        return is_open


def _directions(objective: Objective) -> list[Floats]:
    """Directions that between them raise every margin that can be raised.

    Each maximises the sum of the open margins, subject to none being negative. Only the rows that
    break this enter the programme, a few after each pass, so memory does not grow with the rows.
    """
    from scipy.optimize import linprog

    found: list[Floats] = []
    classes, origin = objective.loss.outputs + 1, objective.dense_centre
    sample = objective.survey.sample
    working = sample[:: max(len(sample) // _NEW_ROWS, 1)]
    margins, gain = _Margins.of(objective, found), None
    for _ in range(_MOST_PASSES):
        if gain is None:
            sums = objective.sum(partial(_total_margin, margins, classes))
            gain = objective.coordinates.gradient(sums, origin).ravel()
        if np.abs(gain).max(initial=0.0) <= _ZERO:
            break
        table = _constraints(objective, working, margins.open(working, classes))
        result = linprog(
            -gain / np.abs(gain).max(),
            A_ub=-table,
            b_ub=np.zeros(table.shape[0]),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": _ZERO / 10},
        )
        if result.x is None or gain @ result.x <= _POSITIVE:
            break
        coef = objective.coefficients(result.x, origin)
        worst, raised = objective.sum(partial(_test, margins, coef))
        if len(worst.rows):
            working = joined([working, worst.rows])
        elif raised:
            found.append(result.x)
            margins, gain = _Margins.of(objective, found), None
        else:
            break
    return found


def _fewest(objective: Objective, ranked: Ints) -> Ints:
    """The leading one, two or three columns, if they are enough for a complete separation."""
    for count in range(1, min(_FEWEST_TERMS + 1, len(ranked))):
        columns = np.sort(ranked[:count])
        narrow = replace(objective, coordinates=replace(objective.coordinates, columns=columns))
        margins = _Margins.of(narrow, _directions(narrow))
        if margins.directions and not narrow.sum(partial(_signs, margins))[0]:
            return ranked[:count]
    return ranked


def _constraints(objective: Objective, batch: Batch, is_open: Mask) -> Any:
    """The open margins as a sparse linear map of the weights."""
    from scipy import sparse

    coordinates, at = objective.coordinates, objective.coordinates.columns
    design = (batch.x.to_numpy()[:, at] - coordinates.centre[at]) / coordinates.scale[at]
    if coordinates.intercept:
        design = np.column_stack([np.ones(len(batch)), design])
    rows, rivals = np.nonzero(is_open)
    codes = np.eye(is_open.shape[1])[:, 1:]
    signs = codes[batch.y[rows].astype(np.intp)] - codes[rivals]
    repeated = sparse.csr_array(design)[rows]
    return sparse.hstack([repeated.multiply(sign[:, None]) for sign in signs.T], format="csr")


@dataclass(frozen=True, eq=False)
class _Worst:
    """The rows whose margins are most negative."""

    rows: Batch
    margins: Floats

    @classmethod
    def of(cls, rows: Batch, margins: Floats) -> _Worst:
        at = np.flatnonzero(margins < -_ZERO)
        at = at[np.argsort(margins[at], kind="stable")[:_NEW_ROWS]]
        return cls(rows[at], margins[at])

    def __add__(self, other: _Worst) -> _Worst:
        return self.of(joined([self.rows, other.rows]), np.r_[self.margins, other.margins])


def _test(margins: _Margins, coef: Floats, batch: Batch) -> tuple[_Worst, int]:
    def of(block: Batch) -> tuple[_Worst, int]:
        values = margins.along(coef, block) * margins.open(block, len(coef) + 1)
        return _Worst.of(block, values.min(axis=1)), int((values > _POSITIVE).sum())

    return merge_all(map(of, blocks(batch)))


def _total_margin(margins: _Margins, classes: int, batch: Batch) -> Floats:
    def of(block: Batch) -> Floats:
        signs = -margins.open(block, classes).astype(np.float64)
        signs[np.arange(len(block)), block.y.astype(np.intp)] = -signs.sum(axis=1)
        return passes.column_sums(passes.shifted(block.x, margins.origin), signs[:, 1:])

    return merge_all(map(of, blocks(batch)))


def _overlap(margins: _Margins, batch: Batch) -> tuple[int, int, Floats]:
    """The rows with a settled margin; the open margins; and Σ a aᵀ over those, a their gradient."""
    classes = len(margins.directions[0]) + 1
    codes = np.eye(classes)[:, 1:]

    def of(block: Batch) -> tuple[int, int, Floats]:
        is_open = margins.open(block, classes)
        signs = (codes[block.y.astype(np.intp), None] - codes) * is_open[:, :, None]
        assert isinstance(margins.origin, np.ndarray)
        table = passes.weighted_gram(block, signs.transpose(0, 2, 1) @ signs, margins.origin)
        return int((is_open.sum(axis=1) < classes - 1).sum()), int(is_open.sum()), table

    return merge_all(map(of, blocks(batch)))


def _signs(margins: _Margins, batch: Batch) -> tuple[int, Floats, Floats]:
    """The open margins, and for each column and class the positive and the negative entries."""
    classes = len(margins.directions[0]) + 1

    def of(block: Batch) -> tuple[int, Floats, Floats]:
        x, members = block.x, np.eye(classes)[block.y.astype(np.intp)]

        def count(sign: float) -> Floats:
            dense = (sign * x.dense > 0).astype(np.float64)
            sparse = None if x.sparse is None else refilled(x.sparse, sign * x.sparse.data > 0)
            return Matrix(dense, x.dense_at, sparse).rmatvec(members)

        return int(margins.open(block, classes).sum()), count(1.0), count(-1.0)

    return merge_all(map(of, blocks(batch)))
