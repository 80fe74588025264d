"""The second derivatives of each row's loss in its scores."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from leastwise.arrays import Floats


@dataclass(frozen=True, eq=False)
class RowHessians:
    """A symmetric matrix H for each row. Off the diagonal it is 0, but for what is given."""

    diagonal: Floats  # in the shape of the scores
    pairs: Mapping[tuple[int, int], Floats] = field(default_factory=dict)  # Hₖₘ, for k < m
    coupling: Floats | None = None  # or u with Hₖₘ = −uₖ uₘ for all pairs, as in the multinomial

    def times(self, moves: Floats) -> Floats:
        """H v for each row, where v has the shape of the scores."""
        products = self.diagonal * moves
        for (k, m), entries in self.pairs.items():
            products[:, k] += entries * moves[:, m]
            products[:, m] += entries * moves[:, k]
        if self.coupling is not None:
            shares = self.coupling * moves
            products -= self.coupling * (shares.sum(axis=1, keepdims=True) - shares)
        return products

    def to_numpy(self) -> Floats:
        """Rows × scores × scores."""
        diagonal = np.asarray(self.diagonal).reshape(len(self.diagonal), -1)
        rows, count = diagonal.shape
        matrices = np.zeros((rows, count, count))
        if self.coupling is not None:
            matrices -= self.coupling[:, :, None] * self.coupling[:, None, :]
        for (k, m), entries in self.pairs.items():
            matrices[:, k, m] = matrices[:, m, k] = entries
        matrices[:, range(count), range(count)] = diagonal
        return matrices
