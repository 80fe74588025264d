"""The test scores of a fit on some rows, each of which counts by its weight."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Floats
from leastwise.dataset import Given, Rows, reopened
from leastwise.dataset.absent_levels import absent_levels
from leastwise.dataset.dataset import require_rows
from leastwise.dataset.tables import TableCoder
from leastwise.errors import Caveat, DataError
from leastwise.inference.mean_error import MeanError
from leastwise.inference.metrics import errors_of
from leastwise.inference.ranking import Ranking
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.results.fit import Fit
from leastwise.results.prediction import Doubts, check_threshold
from leastwise.running.cluster import runner_for
from leastwise.running.stream import merge


def score(
    fit: Fit,
    data: Any,
    y: Any = None,
    weights: ArrayLike | None = None,
    *,
    unseen: str = "auto",
    where: str | None = None,
    threshold: float | None = None,
    batch_rows: int | None = None,
    client: Any = None,
) -> tuple[dict[str, Any], list[Caveat]]:
    """The scores, and warnings."""
    check_threshold(fit, threshold)
    given, roles = Given.of(data, y, weights=weights), fit.settings.roles
    optional = {role: roles[role] for role in ("weights", "frequency") if role in roles}
    chosen = {role: role for role in given.roles} | ({} if where is None else {"where": where})
    record: Any = fit.design
    data = reopened(
        replace(record, class_weights=None) if record.class_weights else record,
        given,
        optional | chosen or None,
        loss=fit.loss,
        optional=optional.keys() - chosen,
        unseen=unseen,
        batch_rows=batch_rows,
        runner=runner_for(client),
    )
    if isinstance(data.coder, TableCoder) and data.coder.condition:
        data.reading_warnings.extend(absent_levels(data.coder.condition, data.pieces))
    errors, means, null, ranking, census, doubts = data.rows().sum(partial(_sums, fit, threshold))
    if census.excluded and not census.dropped:
        require_rows(census)
    if not errors.rows:
        raise DataError("no rows can be scored: there are none, or each has a missing cell.")
    found = errors.scores(fit.design) | means.by_name()
    if ranking is not None:
        found["auc"] = ranking.auc()
    if "deviance" in found:
        share = null.explained(fit.loss, found["deviance"]) if null else found.get("r_squared")
        found["deviance_explained"] = share
    found |= {"n_obs": errors.rows, "n_dropped": census.dropped}
    return found, [*data.reading_warnings, *doubts.warnings(fit)]


@dataclass(frozen=True, eq=False)
class _Means:
    names: tuple[str, ...]
    sums: MeanError

    def __add__(self, other: _Means) -> _Means:
        return _Means(self.names, self.sums + other.sums)

    def by_name(self) -> dict[str, float | None]:
        means = (one if np.isfinite(one) else None for one in self.sums.mean.tolist())
        return dict(zip(self.names, means, strict=True))


@dataclass(frozen=True, eq=False)
class _Constant:
    """The deviance of the best constant for these rows, from one pass. A deviance is a Bregman
    divergence, so for any score s: mean d(y, s) = mean d(y, ȳ) + d(ȳ, s)."""

    weight: float
    totals: Floats  # of the response, or of each class
    deviance: float  # of a score of 0

    @classmethod
    def of(cls, loss: Loss, batch: Batch) -> _Constant:
        weights = batch.row_weights
        if loss.n_classes:
            totals = np.bincount(batch.y.astype(np.intp), weights, loss.n_classes).astype(
                np.float64
            )
            return cls(float(weights.sum()), totals, 0.0)
        deviance = 2 * batch.total(loss.value(batch.y, np.zeros(len(batch))))
        return cls(float(weights.sum()), np.array([weights @ batch.y]), deviance)

    def __add__(self, other: _Constant) -> _Constant:
        return _Constant(*merge((*vars(self).values(),), (*vars(other).values(),)))

    def explained(self, loss: Loss, deviance: float | None) -> float | None:
        means = self.totals / self.weight
        if loss.n_classes:
            null = -2 * float(means @ np.log(np.where(means, means, 1.0)))
        else:
            null = self.deviance / self.weight - 2 * float(loss.value(means, np.zeros(1))[0])
        return 1 - deviance / null if deviance is not None and null > 1e-12 else None


def _sums(fit: Fit, threshold: float | None, rows: Rows) -> tuple[Any, ...]:
    loss, batch, scores = fit.loss, rows.batch, fit.scores(rows.batch)
    y, each, ranking = np.asarray(batch.y), dict[str, Floats](), None
    with np.errstate(over="ignore", invalid="ignore"):
        if not loss.n_classes:
            each["mae"] = np.abs(fit.units.value(y) - fit.mean(scores))
        elif loss.outputs == 1:
            ranking = Ranking.of(scores, y, batch.row_weights)
            each |= {"brier": (y - loss.mean(scores)) ** 2} if loss.gives_probabilities else {}
        is_squares = loss.is_quadratic and not loss.n_classes and fit.smearing is None
        if loss.has_deviance or is_squares:
            each["deviance"] = 2 * loss.value(y, scores)
        if loss.metric == "loss":
            each["loss"] = loss.held_out_value(y, scores, loss)
    table = np.array(list(each.values())).reshape(len(each), len(y)).T
    return (
        errors_of(loss, batch, scores, fit.units, threshold),
        _Means(tuple(each), MeanError.of_rows(table, batch)),
        _Constant.of(loss, batch) if loss.has_deviance else None,
        ranking,
        rows.census,
        Doubts.of(fit, rows),
    )
