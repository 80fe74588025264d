"""Telling the inputs that an experimenter set from those that were only observed."""

from __future__ import annotations

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.diagnostics.checks.case import Case

_MOST_DISTINCT = 2 / 3  # of the rows
_OF_CHANCE = 0.25


def discrete_inputs(case: Case) -> list[str]:
    """Those whose values repeat, as the settings of an experiment do."""
    frame = case.typical.inputs
    return [one.name for one in frame if one.n_unique() <= _MOST_DISTINCT * len(one)]


def planned_inputs(case: Case) -> list[str]:
    """The discrete inputs, if they are too well balanced to have been drawn at random: each has
    its values equally often, but for a lost run or two, or they are all but orthogonal."""
    names, frame = discrete_inputs(case), case.typical.inputs
    if not (names and case.is_narrow):
        return []
    if all(np.ptp(frame[name].unique_counts().to_numpy()) <= 1 for name in names):
        return names
    if len(names) < 2:
        return []
    # Between unrelated inputs of a and b columns, the squared correlations sum to a b / (n − 1).
    bases = [_centred_basis(case, frame[name]) for name in names]
    sizes, whole = np.array([one.shape[1] for one in bases]), np.hstack(bases)
    found = np.sum((whole.T @ whole) ** 2) - sizes.sum()
    by_chance = (sizes.sum() ** 2 - sizes @ sizes) / (frame.height - 1)
    return names if found < _OF_CHANCE * by_chance else []


def _centred_basis(case: Case, column: pl.Series) -> Floats:
    """Orthonormal and centred: of a number, or of the dummies of a category."""
    if column.name in case.fit.design.category_inputs:
        if column.n_unique() == 1:
            return np.empty((len(column), 0))
        values = column.to_dummies(drop_first=True).to_numpy().astype(np.float64)
    else:
        values = case.numbers[column.name][:, None]
    return np.asarray(np.linalg.qr(values - values.mean(axis=0)).Q)
