"""Refusing values whose squares float64 cannot hold."""

from __future__ import annotations

import numpy as np

from leastwise.errors import DataError, quoted
from leastwise.formula import Design
from leastwise.matrix.doubledouble import as_float64
from leastwise.summaries import CrossProducts

# Squares must stay clear of float64's ends, with room for double-double's second half.
_LARGEST, _SMALLEST = 1e135, 1e-135


def check_range(products: CrossProducts, design: Design) -> None:
    sums = as_float64(products.sums)
    with np.errstate(over="ignore", invalid="ignore"):
        # The sums of the values survive where those of their squares vanish.
        sizes = np.abs(products.origin) + (np.sqrt(np.abs(sums.diagonal())) + np.abs(sums[0]))
    columns = products.columns_with(design.keys)
    sizes = np.r_[sizes[0], np.where(columns < 0, 0.0, sizes[columns + 1]), sizes[-1]]
    is_extreme = ~(sizes < _LARGEST) | ((sizes > 0) & (sizes < _SMALLEST))
    if is_extreme.any():
        place = int(is_extreme.argmax())
        names = ["the weights", *map(quoted, [*design.names, design.response_name])]
        raise DataError(
            f"the values of {names[place]} are too {'small' if sizes[place] < 1 else 'large'} "
            "to be squared in float64.\nChange their unit, or take logs."
        )
