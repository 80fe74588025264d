"""The functions of the formula language. A new one is a class and a line in `FUNCTIONS`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from leastwise.links import Log, Log1p
from leastwise.transforms.bands import cut
from leastwise.transforms.base import Transform
from leastwise.transforms.categories import Category, Ordinal, Strata, factor, relevel
from leastwise.transforms.combinations import Choice, Greatest, Least, Power
from leastwise.transforms.dates import DatePart
from leastwise.transforms.elementwise import (
    Elementwise,
    Identity,
    Logarithm,
    NumPyRound,
    Offset,
    Round,
    Square,
    Whole,
    log,
)
from leastwise.transforms.events import Indicators
from leastwise.transforms.lag import Lag
from leastwise.transforms.polynomials import Center, Scale, poly
from leastwise.transforms.ramps import Grid, Ntile, Ramp
from leastwise.transforms.responses import Cbind, Limits, Surv
from leastwise.transforms.smooths import Curve, Interaction, Surface
from leastwise.transforms.splines import bs, ns
from leastwise.transforms.words import Hash, Words

# Each is called with the constants that follow its operands: `poly(x, 2)` calls `poly(2)`.
FUNCTIONS: dict[str, Callable[..., Transform]] = {
    "log": log,
    "log2": partial(Logarithm, Log(2.0)),
    "log10": partial(Logarithm, Log(10.0)),
    "log1p": partial(Logarithm, Log1p()),
    "exp": partial(Elementwise, np.exp, "below 709"),
    "sqrt": partial(Elementwise, np.sqrt, "of 0 or more"),
    "abs": partial(Elementwise, np.abs, "that are finite"),
    "sin": partial(Elementwise, np.sin, "that are finite"),
    "cos": partial(Elementwise, np.cos, "that are finite"),
    "square": Square,
    "power": Power,
    "floor": partial(Whole, np.floor),
    **dict.fromkeys(["ceil", "ceiling"], partial(Whole, np.ceil)),
    "round": Round,
    **dict.fromkeys(["np.round", "numpy.round"], NumPyRound),
    **dict.fromkeys(["pmin", "minimum"], Least),
    **dict.fromkeys(["pmax", "maximum"], Greatest),
    **dict.fromkeys(["ifelse", "where"], Choice),
    "year": partial(DatePart, "Y", None, 1970),
    "month": partial(DatePart, "M", "Y", 1),
    "day": partial(DatePart, "D", "M", 1),
    "weekday": partial(DatePart, "D", "W", 1),
    "hour": partial(DatePart, "h", "D", 0),
    "lag": Lag,
    "I": Identity,
    "offset": Offset,
    "cbind": Cbind,
    "censored": Limits,
    "Surv": Surv,
    "strata": Strata,
    "center": Center,
    "scale": Scale,
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "s": Curve,
    "te": Surface,
    "ti": Interaction,
    "ramp": Ramp,
    "grid": Grid,
    "ntile": Ntile,
    "cut": cut,
    "C": Category,
    **dict.fromkeys(["factor", "as.factor"], factor),
    "relevel": relevel,
    "i": Indicators,
    "ordinal": Ordinal,
    "words": Words,
    "hash": Hash,
}
