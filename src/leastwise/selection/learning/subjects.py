"""A number that stands for a subject, where the rows repeat subjects and have no ID.

Curves through such numbers can tell the subjects apart, which is of no use for new ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from leastwise.arrays import Ints
from leastwise.dataset import Dataset
from leastwise.dataset.tables import design_of
from leastwise.matrix.keys import combine_keys
from leastwise.selection.datasets import usable_rows
from leastwise.selection.folds import cell_hashes
from leastwise.sources import Chunk, Kind

_HEAD_ROWS, _MOST_COLUMNS = 20_000, 40
_FEWEST_SUBJECTS, _FEWEST_VALUES, _ROWS_OF_EACH = 15, 8, 3
_TIES = 1.25  # subjects for each value of the number, since two may share an age


def subject_number(data: Dataset) -> str | None:
    """The first, from the most values, whose rows all but share their value of another number."""
    design = design_of(data)
    names = [one for one in design.inputs if design.kinds[one] is Kind.NUMBER][:_MOST_COLUMNS]
    if len(names) < 2:
        return None
    parts = usable_rows(data).head(_HEAD_ROWS).sum(partial(_keys, names))
    keys = dict(zip(names, np.hstack(parts)[:, :_HEAD_ROWS], strict=True))
    counts = {name: len(np.unique(own)) for name, own in keys.items()}
    most = len(keys[names[0]]) / _ROWS_OF_EACH
    repeated = [name for name in names if _FEWEST_VALUES <= counts[name] <= most]
    repeated.sort(key=lambda name: -counts[name])
    for place, name in enumerate(repeated):
        for other in repeated[place + 1 :] if counts[name] >= _FEWEST_SUBJECTS else ():
            if len(np.unique(combine_keys([keys[name], keys[other]]))) <= _TIES * counts[name]:
                return name
    return None


def _keys(names: Sequence[str], chunk: Chunk) -> list[Ints]:
    return [np.array([cell_hashes(chunk.frame[name].alias("")) for name in names])]
