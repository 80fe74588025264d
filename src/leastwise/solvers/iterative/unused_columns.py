"""Setting aside the columns that no row uses, in a very wide fit, and putting them back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from operator import methodcaller

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Ints, Mask
from leastwise.compiled import calls
from leastwise.losses.scores import sides_of_columns
from leastwise.matrix import Batch
from leastwise.matrix.blocks import Codes, Renumbering
from leastwise.matrix.names import Names
from leastwise.solvers.problem import Estimate, Problem
from leastwise.solvers.sgd.state import saved_columns
from leastwise.tuning import GRAM_COLUMNS


def without_unused_columns(problem: Problem) -> tuple[Problem, Ints | None]:
    """Rid of the columns that no row uses, if those are most of very many; and the others."""
    width, state, names = problem.width, problem.resume, problem.names
    if width < GRAM_COLUMNS or problem.one_pass or getattr(problem.solver, "start", None):
        return problem, None
    if problem.penalty.constraints is not None:
        return problem, None
    is_used = problem.batches.sum(_UsedColumns.of).mask(width)
    is_used[earlier := saved_columns(state, width)] = True
    if width < 2 * len(used := np.flatnonzero(is_used)):
        return problem, None
    ends = [(name, np.searchsorted(used, [at.start, at.stop])) for name, at in problem.dummies]
    return replace(
        problem,
        batches=problem.batches.map(
            methodcaller("with_columns", Renumbering(used, width))
        ).cached(),
        names=Names(len(used), lambda j: names[used[j]]),
        dummies=[(name, range(*pair)) for name, pair in ends],
        scaled=np.broadcast_to(problem.scaled, width)[used],
        sides=sides_of_columns(problem.sides, used),
        resume=state and state | {"columns": np.searchsorted(used, earlier)},
    ), used


def with_unused_columns(estimate: Estimate, used: Ints | None, width: int) -> Estimate:
    """An estimate for the `used` columns, as one for all."""
    if used is None:
        return estimate
    assert estimate.history is not None
    coef, spreads, state = np.zeros((len(estimate.coef), 1 + width)), None, estimate.state
    coef[:, np.r_[0, used + 1]] = estimate.coef
    if estimate.spreads is not None:
        spreads = np.zeros(width + 2)
        spreads[np.r_[0, used + 1, -1]] = estimate.spreads
    means = estimate.means
    means = means and replace(means, columns=np.bincount(used, means.columns, width).astype(float))
    state = state and state | {"columns": used[state["columns"]]}
    history = replace(estimate.history, coef=None)
    return replace(estimate, coef=coef, spreads=spreads, means=means, state=state, history=history)


@dataclass(frozen=True, eq=False)
class _UsedColumns:
    bits: NDArray[np.uint64]  # one for each code, which is 1 + a column

    @classmethod
    def of(cls, batch: Batch) -> _UsedColumns:
        x = batch.x
        bits = calls.mark_codes(x.dense_at + 1, x.width + 1)
        if x.block:
            codes = x.block.codes if isinstance(x.block, Codes) else x.sparse.indices + 1
            bits |= calls.mark_codes(codes, x.width + 1)
        return cls(bits)

    def mask(self, width: int) -> Mask:
        bits = np.unpackbits(self.bits.view(np.uint8), bitorder="little")
        return bits[1 : width + 1].view(np.bool_)

    def __add__(self, other: _UsedColumns) -> _UsedColumns:
        return _UsedColumns(self.bits | other.bits)
