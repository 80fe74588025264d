"""What a likelihood must give for tests and profiles, and the algebra of a restriction."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix import Batch, Matrix


@dataclass(frozen=True, eq=False)
class Restricted:
    coef: Floats  # flattened, with 0 for a term that was dropped
    rise: float  # of the deviance above its least; NaN if the fit failed
    parameters: Floats | None = None  # from which a fit nearby can start


class Likelihood(Protocol):
    optimum: Restricted

    def restricted(self, rows: Floats, values: Floats, near: Restricted) -> Restricted:
        """The best fit with `rows` · coef = `values`."""

    def unit(self, row: Floats) -> float:
        """A change in `row` · coef that moves the scores markedly."""


def shortest_step(rows: Floats, gaps: Floats) -> Floats:
    """The least u with `rows` · u = `gaps`."""
    basis, root = np.linalg.qr(rows.T)
    return np.asarray(basis @ np.linalg.solve(root.T, gaps))


def along(start: Floats, directions: Floats, batch: Batch) -> Batch:
    moved = replace(batch, x=Matrix.of(batch.x.matvec(directions)))
    return moved.with_roles(offset=batch.scores(start[None]))
