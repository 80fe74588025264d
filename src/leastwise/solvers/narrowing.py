"""An objective over some of its columns, whose passes cost nothing for the others."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np

from leastwise.arrays import Ints
from leastwise.matrix import Batch, Matrix
from leastwise.objective import Coordinates, Moments, Objective


def narrowed(objective: Objective, columns: Ints, keep_rows: bool) -> Objective:
    """The objective as if the rows had only these columns, given in rising order.

    With `keep_rows`, the narrow rows are made once and spooled, which pays over many passes.
    """
    coordinates, survey, rows = objective.coordinates, objective.survey, objective.rows
    if len(columns) == len(coordinates.scale):
        return objective
    take = partial(_with_columns, columns)
    sample, moments = take(survey.sample), survey.columns
    if isinstance(rows, Batch):
        rows = sample if rows is survey.sample else take(rows)
    else:
        rows = rows.map(take).cached(attrgetter("nbytes")) if keep_rows else rows.map(take)
    moments = Moments(
        moments.weight, moments.means[columns], moments.squares[columns], moments.stored[columns]
    )
    centre, scale = coordinates.centre[columns], coordinates.scale[columns]
    return replace(
        objective,
        rows=rows,
        survey=replace(survey, sample=sample, columns=moments),
        coordinates=Coordinates(coordinates.intercept, np.arange(len(columns)), centre, scale),
        ridge=objective.ridge[columns],
    )


def compacted(objective: Objective) -> Objective:
    """The same function of the same weights, rid of unused columns if most are so."""
    coordinates = objective.coordinates
    if 2 * len(coordinates.columns) > len(coordinates.scale):
        return objective
    return narrowed(objective, coordinates.columns, keep_rows=True)


def _with_columns(columns: Ints, batch: Batch) -> Batch:
    x = batch.x
    is_taken = np.isin(x.dense_at, columns)
    sparse = None if x.sparse is None else x.sparse[:, columns]
    dense_at = np.searchsorted(columns, x.dense_at[is_taken])
    return replace(batch, x=Matrix(x.dense.compress(is_taken, axis=1), dense_at, sparse))
