"""Rows that are ready for a solver."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints, Mask
from leastwise.matrix.matrix import Matrix


@dataclass(frozen=True, eq=False)
class Batch:
    """Complete, finite rows of positive weight. It may be empty."""

    x: Matrix
    y: Floats  # the response; for classes, each row's place in the list of classes
    weights: Floats | None = None
    clusters: NDArray[Any] | None = None
    # The rows' places in the whole data, from 0; one number where they are consecutive.
    places: Ints | int = 0
    is_of_large_data: bool = False  # so that compiled loops are worth their import

    def __len__(self) -> int:
        return len(self.y)

    @property
    def nbytes(self) -> int:
        """Roughly, for deciding what to keep in memory."""
        sparse = self.x.size - self.x.dense.size
        return self.x.dense.nbytes + 12 * sparse + 24 * len(self)

    @property
    def suits_kernels(self) -> bool:
        x = self.x
        return self.is_of_large_data and not x.is_on_device and x.dense.dtype.kind == "f"

    @property
    def positions(self) -> Ints:
        if isinstance(self.places, int):
            return np.arange(self.places, self.places + len(self))
        return self.places

    def __getitem__(self, rows: slice | Ints | Mask) -> Batch:
        places: Ints | int
        if isinstance(rows, slice) and rows.step is None and isinstance(self.places, int):
            places = self.places + rows.indices(len(self))[0]
        else:
            places = self.positions[rows]
        return Batch(
            self.x[rows],
            self.y[rows],
            None if self.weights is None else self.weights[rows],
            None if self.clusters is None else self.clusters[rows],
            places,
            self.is_of_large_data,
        )
