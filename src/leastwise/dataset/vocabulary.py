"""The words behind the buckets that matter most, for people to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints
from leastwise.compiled.calls import hash_texts
from leastwise.dataset.dataset import STREAM_HEAD_ROWS, Dataset, admit_rows
from leastwise.formula import FormulaDesign
from leastwise.formula.language.syntax import Call
from leastwise.sources import Chunk
from leastwise.transforms.words import Words

_MOST_WORDS = 1_000
_FEWEST_TEXTS = 10  # a rarer word, such as a name, could give away a text to whoever has the model


def bucket_words(data: Dataset, sizes: Floats, known: Mapping[int, str]) -> dict[int, str]:
    """By column, for those of the largest `sizes`: the commonest word that falls there, if it is
    common enough."""
    design, found = data.design, dict[int, str]()
    assert isinstance(design, FormulaDesign)
    frequency = getattr(data.coder, "roles", {}).get("frequency")
    pieces = data.pieces if data.single_pass is None else data.pieces.head(STREAM_HEAD_ROWS)
    for group in design.layout.groups:
        call, inputs = group.axes[0].factor.node, group.axes[0].factor.inputs
        if isinstance(call, Call) and isinstance(call.transform, Words):
            own = sizes[group.start : group.start + group.width]
            used = np.flatnonzero(own)
            wanted = used[np.argsort(-own[used], kind="stable")[:_MOST_WORDS]]
            rows = pieces.map(partial(admit_rows, data.coder))
            counts = rows.sum(partial(_counts, call.transform, inputs[0], frequency, wanted))
            for bucket, word in sorted(counts, key=lambda pair: (counts[pair], pair)):
                if counts[bucket, word] >= _FEWEST_TEXTS:
                    found[group.start + bucket] = word
            found |= {j: known[j] for j in (wanted + group.start).tolist() if j in known}
    return found


def _counts(
    words: Words, column: str, frequency: str | None, wanted: Ints, chunk: Chunk
) -> Counter[tuple[int, str]]:
    """Of the texts that have each word of the wanted buckets."""
    lengths, tokens = words.tokens(chunk.frame[column])
    uses = pl.DataFrame({"text": np.repeat(np.arange(len(lengths)), lengths), "word": tokens})
    copies = np.ones(len(chunk)) if frequency is None else chunk.frame[frequency].to_numpy()
    uses = uses.with_columns(copies=np.repeat(copies, lengths).astype(np.int64)).unique()
    table = uses.group_by("word").agg(pl.col("copies").sum())
    buckets = pl.Series("bucket", words.bucket(hash_texts(table["word"])))
    table = table.with_columns(buckets).filter(np.isin(buckets.to_numpy(), wanted))
    return Counter({(bucket, word): count for word, count, bucket in table.rows()})
