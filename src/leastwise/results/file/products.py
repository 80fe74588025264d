"""Cross-products as JSON values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.formula import Design
from leastwise.matrix.doubledouble import Double, as_float64
from leastwise.saved import decode, encode, finite_or_none, typed
from leastwise.summaries import CrossProducts


def encode_products(products: CrossProducts) -> dict[str, Any]:
    sums = products.sums
    return {
        "keys": products.keys,
        "origin": encode(products.origin),
        "noise": encode(products.noise),
        "log_weights": products.log_weights,
        "offset_sum": finite_or_none(products.offset_sum),
        "high": encode(np.triu(as_float64(sums))),
        "low": encode(np.triu(sums.low)) if isinstance(sums, Double) else None,
    }


def decode_products(content: dict[str, Any], rows: int, design: Design) -> CrossProducts:
    keys = typed(content["keys"], tuple[str | int])
    size = len(keys) + 2

    def symmetric(key: str) -> Floats:
        upper = decode(content[key], size, size)
        return upper + np.triu(upper, 1).T

    high, offsets = symmetric("high"), typed(content.get("offset_sum"), float | None)
    if not high[0, 0] > 0:
        raise ValueError("the rows of its sums have no weight")
    if offsets is None:  # an older file
        offsets = math.nan if design.offsets else 0.0
    return CrossProducts(
        high if content["low"] is None else Double(high, symmetric("low")),
        decode(content["origin"], size),
        decode(content["noise"], size),
        rows,
        typed(content["log_weights"], float),
        keys,
        offsets,
    )
