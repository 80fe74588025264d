"""The words behind the buckets that matter most, for people to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints
from leastwise.dataset.dataset import STREAM_HEAD_ROWS, Dataset, admitted
from leastwise.formula import FormulaDesign
from leastwise.formula.syntax import Call
from leastwise.sources import Chunk
from leastwise.transforms.words import Words, murmur3

_MOST_WORDS = 1_000


def telling_words(data: Dataset, sizes: Floats, known: Mapping[int, str]) -> dict[int, str]:
    """By column, for those of the largest `sizes`: the commonest word that falls there."""
    design, found = data.design, dict[int, str]()
    assert isinstance(design, FormulaDesign)
    pieces = data.pieces if data.single_pass is None else data.pieces.head(STREAM_HEAD_ROWS)
    for group in design.groups:
        call, inputs = group.axes[0].factor.node, group.axes[0].factor.inputs
        if isinstance(call, Call) and isinstance(call.transform, Words):
            own = sizes[group.start : group.start + group.width]
            used = np.flatnonzero(own)
            wanted = used[np.argsort(-own[used], kind="stable")[:_MOST_WORDS]]
            rows = pieces.map(partial(admitted, data.coder))
            counts = rows.sum(partial(_counts, call.transform, inputs[0], wanted))
            for bucket, word in sorted(counts, key=lambda pair: (counts[pair], pair)):
                found[group.start + bucket] = word
            found |= {j: known[j] for j in (wanted + group.start).tolist() if j in known}
    return found


def _counts(words: Words, column: str, wanted: Ints, chunk: Chunk) -> Counter[tuple[int, str]]:
    table = words.tokens(chunk.frame[column])[1].alias("word").value_counts()
    buckets = pl.Series("bucket", words.bucket(murmur3(table["word"])))
    table = table.with_columns(buckets).filter(np.isin(buckets.to_numpy(), wanted))
    return Counter({(bucket, word): count for word, count, bucket in table.rows()})
