"""The left side of a formula on some rows, where it is counts of trials or may be shares."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.errors import DataError, quoted
from leastwise.formula.evaluation import Evaluation
from leastwise.formula.factors import Factor
from leastwise.formula.labels import plain
from leastwise.formula.levels import ListedLevels, SeenLevels
from leastwise.formula.syntax import Call, show
from leastwise.transforms.categories import Level


def trials(outcome: Factor, evaluation: Evaluation) -> tuple[Floats, Floats]:
    """Of cbind: the successes, and the successes and failures together."""
    call, chunk = outcome.node, evaluation.chunk
    assert isinstance(call, Call)
    counts = [np.broadcast_to(evaluation.floats(one), len(chunk)) for one in call.arguments]
    for node, values in zip(call.arguments, counts, strict=True):
        if len(bad := np.flatnonzero(values < 0)):
            raise DataError(
                f"cbind takes counts, but {quoted(show(node))} is {values[bad[0]]:g} at "
                f"{chunk.locate(bad[0])}.\nCorrect the cell, or empty it to leave the row out."
            )
    return counts[0], counts[0] + counts[1]


def are_shares(values: Collection[Level]) -> bool:
    """Rather than two classes: there is a third value, or one between 0 and 1."""
    return len(values) > 2 or any(isinstance(one, float) and 0 < one < 1 for one in values)


def first_values(outcome: Factor, evaluation: Evaluation, rows: Ints | slice) -> SeenLevels:
    """Three of them, which are enough to tell shares from two classes."""
    values, counts = np.unique(evaluation.floats(outcome.node)[rows] + 0.0, return_counts=True)
    few = [plain(value, outcome.kind) for value in values[:3].tolist()]
    return SeenLevels({outcome.key: ListedLevels(dict(zip(few, counts[:3].tolist(), strict=True)))})
