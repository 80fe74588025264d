"""The test scores of a fit on some rows, each of which counts by its weight."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Data, Floats, PerRow
from leastwise.dataset import Dataset, Given, Needs, Rows, reopen
from leastwise.dataset.absent_levels import absent_levels
from leastwise.dataset.dataset import require_rows
from leastwise.dataset.tables import TableCoder
from leastwise.errors import Caveat, DataError
from leastwise.formula import FormulaDesign
from leastwise.inference.mean_error import MeanError
from leastwise.responses.base import Errors
from leastwise.responses.metrics import Predictions
from leastwise.responses.ranking import Ordering
from leastwise.results.fit import Fit
from leastwise.results.unreliable import UnreliableRows
from leastwise.running.cluster import runner_for
from leastwise.saved import finite_or_none
from leastwise.summaries.census import Census

if TYPE_CHECKING:
    from distributed import Client


def score(
    fit: Fit,
    data: Data,
    y: PerRow = None,
    weights: ArrayLike | None = None,
    *,
    unseen: str = "auto",
    where: str | None = None,
    threshold: float | None = None,
    batch_rows: int | None = None,
    client: Client | None = None,
) -> tuple[dict[str, Any], list[Caveat]]:
    """The scores, and warnings."""
    fit.response.check_threshold(fit.loss, threshold)
    data = rows_to_score(fit, Given.of(data, y, weights=weights), unseen, where, batch_rows, client)
    if isinstance(data.coder, TableCoder) and data.coder.condition:
        data.reading_warnings.extend(absent_levels(data.coder.condition, data.pieces))
    errors, means, null, ranking, census, unreliable = data.rows().sum(
        partial(_sums, fit, threshold)
    )
    if census.excluded and not census.dropped:
        require_rows(census)
    if not errors.rows:
        raise DataError("no rows can be scored: there are none, or each has a missing cell.")
    found = errors.scores(fit.design.has_constant) | means.by_name()
    if fit.loss.compares_rows:
        from leastwise.objective.partial import total_loss

        batches = data.rows().map(attrgetter("batch"))
        found["loss"] = total_loss(batches, fit.loss, fit.slopes.T) / errors.weight
    if ranking is not None:
        found[ranking.metric] = ranking.value()
    if null is not None:
        found["deviance_explained"] = _deviance_explained(
            fit, found["deviance"], null / errors.weight
        )
    elif "deviance" in found:
        found["deviance_explained"] = found.get("r_squared")
    found |= {"n_obs": errors.rows, "n_dropped": census.dropped}
    return found, [*data.reading_warnings, *unreliable.warnings(fit)]


def rows_to_score(
    fit: Fit,
    given: Given,
    unseen: str = "auto",
    where: str | None = None,
    batch_rows: int | None = None,
    client: Client | None = None,
    with_response: bool = True,
) -> Dataset:
    """They count by the model's weights and frequencies, where the data have those."""
    roles = fit.settings.roles
    optional = {role: roles[role] for role in ("weights", "frequency") if role in roles}
    chosen = {role: role for role in given.roles} | ({} if where is None else {"where": where})
    # With roles, even if there are none, the rows can be read twice.
    wanted = optional | chosen if fit.loss.compares_rows else optional | chosen or None
    needs = Needs(wanted, optional.keys() - chosen, with_response, unseen)
    design = fit.design.with_class_weights(None)
    if isinstance(design, FormulaDesign) and design.mean_weight:
        design = replace(design, mean_weight=None)
    return reopen(design, given, needs, fit.loss, batch_rows, runner_for(client))


@dataclass(frozen=True, eq=False)
class _Means:
    names: tuple[str, ...]
    sums: MeanError

    def __add__(self, other: _Means) -> _Means:
        return _Means(self.names, self.sums + other.sums)

    def by_name(self) -> dict[str, float | None]:
        return dict(zip(self.names, map(finite_or_none, self.sums.mean), strict=True))


def _deviance_explained(fit: Fit, deviance: float | None, null_means: Floats) -> float | None:
    null = fit.response.null_deviance(fit.loss, null_means)
    return 1 - deviance / null if deviance is not None and null > 1e-12 else None


def _sums(
    fit: Fit, threshold: float | None, rows: Rows
) -> tuple[Errors, _Means, Floats | None, Ordering | None, Census, UnreliableRows]:
    response, loss, batch, scores = fit.response, fit.loss, rows.batch, fit.scores(rows.batch)
    with np.errstate(over="ignore", invalid="ignore"):
        predictions = Predictions(loss, batch, scores, fit.units)
        each = {name: predictions.by(name) for name in response.row_metrics(loss, fit.units)}
        ranking = response.ranking(loss, batch, scores, fit.units)
    table = np.array(list(each.values())).reshape(len(each), len(batch)).T
    return (
        response.errors(loss, batch, scores, fit.units, threshold),
        _Means(tuple(each), MeanError.of_rows(table, batch)),
        response.null_sums(loss, batch) if loss.has_deviance else None,
        ranking,
        rows.census,
        UnreliableRows.of(fit, rows),
    )
