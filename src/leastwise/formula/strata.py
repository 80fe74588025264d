"""The strata of a formula: which columns they are, and each row's key."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.formula.values.evaluation import Evaluation
from leastwise.formula.values.factors import Factor
from leastwise.formula.values.labels import keys_of
from leastwise.matrix.keys import combine_keys, distinct


def stratum_keys(factors: Sequence[Factor], evaluation: Evaluation) -> Ints:
    """64 bits for each row. A model file keeps them, so they are the same in every version."""
    return combine_keys([_keys(evaluation.cells(one)) for one in factors])


def _keys(cells: pl.Series) -> Ints:
    if cells.dtype.is_float():
        return keys_of([cells])
    labels, codes = distinct(cells)
    digests = (hashlib.blake2b(str(one).encode(), digest_size=8).digest() for one in labels)
    return np.frombuffer(b"".join(digests), "<i8").take(codes)
