"""The functions of the formula language. A new one is a class and a line in `FUNCTIONS`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from leastwise.transforms.base import Transform
from leastwise.transforms.categories import Category, Ordinal
from leastwise.transforms.elementwise import Elementwise, Identity, Offset, Trials
from leastwise.transforms.polynomials import Center, Scale, poly
from leastwise.transforms.splines import Spline
from leastwise.transforms.words import Words

# Each is called with what follows the first argument: `poly(x, 2)` calls `poly(2)`.
FUNCTIONS: dict[str, Callable[..., Transform]] = {
    "log": partial(Elementwise, np.log, "above 0"),
    "log2": partial(Elementwise, np.log2, "above 0"),
    "log10": partial(Elementwise, np.log10, "above 0"),
    "log1p": partial(Elementwise, np.log1p, "above -1"),
    "exp": partial(Elementwise, np.exp, "below 709"),
    "sqrt": partial(Elementwise, np.sqrt, "of 0 or more"),
    "abs": partial(Elementwise, np.abs, "that are finite"),
    "sin": partial(Elementwise, np.sin, "that are finite"),
    "cos": partial(Elementwise, np.cos, "that are finite"),
    "I": Identity,
    "offset": Offset,
    "cbind": Trials,
    "center": Center,
    "scale": Scale,
    "poly": poly,
    "bs": Spline,
    "C": Category,
    "ordinal": Ordinal,
    "words": Words,
}
