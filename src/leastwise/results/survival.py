"""The chance that each of some rows lives past given times."""

from __future__ import annotations

from numbers import Real

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from leastwise.arrays import Data, Floats
from leastwise.errors import Caveat, UsageError, quoted
from leastwise.losses.survival import SurvivalLoss
from leastwise.responses import Lifetimes
from leastwise.responses.base import spread_out
from leastwise.results.fit import Fit
from leastwise.results.prediction import PredictedChunk, Predictions


def survival_table(
    fit: Fit, data: Data, times: ArrayLike, unseen: str
) -> tuple[pl.DataFrame, list[Caveat]]:
    """A row for each of the data's and a column for each time; and warnings."""
    if not isinstance(loss := fit.loss, SurvivalLoss):
        raise UsageError(
            f"survival needs a model of lifetimes, and this is one of {fit.response.description}.\n"
            "Fit one, with a formula such as Surv(time, event) ~ x."
        )
    has_spans = isinstance(fit.response, Lifetimes) and fit.response.has_spans
    times = _checked_times(times, -np.inf if has_spans else 0.0)
    predictions = Predictions(fit, data, unseen=unseen)

    def curves(part: PredictedChunk) -> Floats:
        batch = part.rows.batch
        is_asked = loss.has_curve(batch) | (unseen != "null")
        found = loss.survival(batch[is_asked], part.scores[is_asked], times)
        return spread_out(spread_out(found, is_asked, np.nan), part.usable, np.nan)

    parts = list(map(curves, predictions))
    names = [repr(time).removesuffix(".0") for time in times.tolist()]
    table = pl.DataFrame(dict(zip(names, np.vstack(parts).T, strict=True)), nan_to_null=True)
    return table, predictions.warnings


def _checked_times(times: ArrayLike, least: float) -> Floats:
    values = np.atleast_1d(np.asarray(times, dtype=object))
    if not (len(values) and all(isinstance(it, Real) and float(it) >= least for it in values)):
        raise UsageError(
            f"times must be numbers{' of 0 or more' if least == 0 else ''}, not {quoted(times)}.\n"
            "Give them in the unit of the fitted times, as in times=[30, 365]."
        )
    if len(set(values)) < len(values):
        raise UsageError("a time is given twice, and each names a column.\nGive each once.")
    return values.astype(np.float64) + 0.0
