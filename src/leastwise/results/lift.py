"""Observed and predicted means in each tenth of the rows, from the lowest predictions up."""

from __future__ import annotations

from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Given, Rows
from leastwise.errors import Caveat, DataError
from leastwise.responses.ranking import Ranking, order_of_means
from leastwise.results.fit import Fit
from leastwise.results.scoring import rows_to_score
from leastwise.results.unreliable import UnreliableRows

TENTHS = 10


def lift_means(fit: Fit, given: Given) -> tuple[Floats, Floats, list[Caveat]]:
    """The observed means, the predicted ones, and warnings. Each tenth has the same weight, so a
    row, or rows of equal predictions, may be shared among several."""
    data = rows_to_score(fit, given)
    ranking, unreliable = data.rows().sum(partial(_sums, fit))
    if not len(ranking.scores):
        raise DataError("no rows can be drawn: there are none, or each has a missing cell.")
    weight, *totals = np.pad(ranking.tied_weights().cumsum(axis=1), [(0, 0), (1, 0)])
    cuts = np.linspace(0, weight[-1], TENTHS + 1)
    observed, predicted = (np.diff(np.interp(cuts, weight, one)) / cuts[1] for one in totals)
    return observed, predicted, [*data.reading_warnings, *unreliable.warnings(fit)]


def _sums(fit: Fit, rows: Rows) -> tuple[Ranking, UnreliableRows]:
    batch, scores = rows.batch, fit.scores(rows.batch)
    observed = fit.units.value(np.asarray(batch.y))
    predicted = fit.loss.probabilities(scores)[:, 1] if fit.classes else fit.mean(scores)
    amounts = batch.row_weights * np.array([np.ones(len(batch)), observed, predicted])
    return Ranking.of_amounts(order_of_means(predicted), amounts), UnreliableRows.of(fit, rows)
