"""Names for the array types used throughout, and for what users pass in."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer]
Mask = NDArray[np.bool_]

# Paths, a URL, a frame, a dict of columns, a function that yields frames, or an array. `sources`
# tells them apart by what they can do, since it imports none of their libraries.
Data = object
PerRow = ArrayLike | None  # a value for each row of an array; or with a formula, a column's name
