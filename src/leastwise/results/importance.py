"""How far each input moves the score: the standard deviation of its contribution in some rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from leastwise.dataset import Dataset, Given, Rows
from leastwise.errors import Caveat, DataError
from leastwise.matrix import Matrix
from leastwise.results.contributions import Contributions
from leastwise.results.fit import Fit
from leastwise.results.scoring import rows_to_score
from leastwise.results.unreliable import UnreliableRows
from leastwise.summaries.moments import Moments

if TYPE_CHECKING:
    from distributed import Client


def importance(
    fit: Fit,
    given: Given,
    *,
    unseen: str = "auto",
    where: str | None = None,
    batch_rows: int | None = None,
    client: Client | None = None,
) -> tuple[pl.DataFrame, list[Caveat]]:
    """`input, importance, share`, from the greatest; and warnings. Among classes it is the root
    of the mean, over the classes, of the variance of what an input adds to one against all."""
    data = rows_to_score(fit, given, unseen, where, batch_rows, client, with_response=False)
    return importance_in(fit, data)


def importance_in(fit: Fit, data: Dataset) -> tuple[pl.DataFrame, list[Caveat]]:
    contributions = Contributions(fit)
    moments, unreliable = data.rows().sum(partial(_moments, contributions))
    if moments is None:
        raise DataError("no rows can be measured: there are none left, or each has a missing cell.")
    names = contributions.compared_names
    variances = moments.spreads.reshape(-1 if names else 1, len(names)) ** 2
    spreads = np.sqrt(variances.mean(axis=0))
    table = pl.DataFrame(
        {
            "input": pl.Series(names, dtype=pl.String),
            "importance": spreads,
            "share": spreads / (spreads.sum() or np.nan),
        },
        nan_to_null=True,
    )
    ranked = table.sort("importance", descending=True, maintain_order=True)
    return ranked, [*data.reading_warnings, *unreliable.warnings(fit)]


def _moments(contributions: Contributions, rows: Rows) -> tuple[Moments | None, UnreliableRows]:
    table = np.hstack(list(contributions.comparable(contributions.uncentred(rows))))
    batch = replace(rows.batch, x=Matrix.of(table))
    has_exposure = np.isfinite(table).all(axis=1)
    return Moments.of(batch[has_exposure]), UnreliableRows.of(contributions.fit, rows)
