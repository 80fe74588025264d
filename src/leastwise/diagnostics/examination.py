"""Examining a fit on some rows: findings, and all that the pictures of a report need."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.dataset.fresh import FreshRows
from leastwise.diagnostics.checks import Case, findings
from leastwise.diagnostics.finding import Finding
from leastwise.diagnostics.measures import COLUMNS, Gauge, read
from leastwise.diagnostics.probabilities import Calibration, Roc
from leastwise.diagnostics.sample import EXTREMES, Sample, largest
from leastwise.diagnostics.tally import Tally, judged_classes, unit
from leastwise.errors import DataError
from leastwise.metrics import Confusion
from leastwise.model import Fit

_TYPICAL_ROWS_SHOWN = 2_500
_MIDDLE_QUANTILES = 250


@dataclass(frozen=True, eq=False)
class Quantiles:
    """Of the studentised residuals or, where there are none, the residuals over their rms."""

    probabilities: Floats  # (i − ½) / n for the i-th smallest of n
    values: Floats


@dataclass(frozen=True, eq=False)
class Examination:
    findings: list[Finding]  # the gravest first
    # row (from 1), observed, score, the five columns of `diagnose`, is_typical; in row order.
    # With more than two classes, the score is that of the likeliest.
    sample: pl.DataFrame
    inputs: pl.DataFrame  # of the same rows
    rows: int  # that were usable
    is_training: bool  # whether they are the rows that were fitted
    residual_quantiles: Quantiles
    roc: list[Roc]  # for each class, or the later of two; empty for a regression
    calibration: list[Calibration]  # likewise
    scores: dict[str, Any]  # as from `Model.score`


def examine(
    fit: Fit, data: Any, y: Any = None, weights: Any = None, *, batch_rows: int | None = None
) -> Examination:
    """Say what the rows show about the fit, in flat memory and, as a rule, in one pass."""
    rows = read(fit, data, y, weights, batch_rows)
    gauge = Gauge.of(fit, rows)
    tally, count = rows.sum(partial(_tally, gauge))
    if tally is None:
        raise DataError("no rows can be examined: there are none, or each has a missing cell.")
    labels = [(fit.design.classes or [])[place] for place in judged_classes(fit)]
    classes = list(zip(tally.classes, labels, strict=False))
    sample, inputs = _shown(tally.sample)
    is_training = _is_training(fit, tally)
    return Examination(
        findings=findings(Case(gauge, tally, rows, is_training)),
        sample=sample,
        inputs=inputs,
        rows=tally.rows,
        is_training=is_training,
        residual_quantiles=_quantiles(gauge, tally),
        roc=[curve for one, label in classes if (curve := one.roc(label))],
        calibration=[one.calibration(label) for one, label in classes],
        scores=_scores(fit, tally) | {"n_obs": tally.rows, "n_dropped": count - tally.rows},
    )


def _tally(gauge: Gauge, rows: FreshRows) -> tuple[Tally | None, int]:
    return Tally.of(gauge, rows), len(rows.usable)


def _is_training(fit: Fit, tally: Tally) -> bool:
    """A model keeps no rows, but it knows their number, their range and how well it fits them."""
    stats, trained, expected = fit.statistics, fit.census.extent, tally.deviance
    if fit.design.is_classifier:
        if fit.loss.is_likelihood and stats.log_likelihood is not None:
            expected = -2 * stats.log_likelihood
    elif stats.sigma is not None and stats.rank is not None:
        expected = stats.sigma**2 * (fit.census.rows - stats.rank)
    return (
        tally.rows == fit.census.rows
        and (trained is None or np.array_equal(trained.low, tally.extent.low))
        and not abs(tally.deviance - expected) > 1e-5 * expected + 1e-12 * unit(fit) ** 2
    )


def _scores(fit: Fit, tally: Tally) -> dict[str, Any]:
    if isinstance(tally.errors, Confusion):
        return tally.errors.scores(fit.design.classes or ())
    return {} if tally.errors is None else tally.errors.scores(centred=fit.design.intercept)


def _shown(sample: Sample) -> tuple[pl.DataFrame, pl.DataFrame]:
    is_typical = np.zeros(len(sample), dtype=np.bool_)
    is_typical[largest(-sample.figures["lot"], _TYPICAL_ROWS_SHOWN)] = True
    is_typical &= sample.is_typical
    places = np.flatnonzero(is_typical | sample.is_extreme)
    shown = sample[places]
    columns = {name: shown.figures[name] for name in ("observed", "score", *COLUMNS)}
    table = {"row": shown.figures["position"] + 1, **columns, "is_typical": is_typical[places]}
    return pl.DataFrame(table, nan_to_null=True), shown.frame()


def _quantiles(gauge: Gauge, tally: Tally) -> Quantiles:
    """The tails are the extreme rows themselves; between them, values come from the histogram."""
    from scipy.special import ndtr, ndtri

    if tally.residuals is None:
        return Quantiles(np.zeros(0), np.zeros(0))
    below = np.r_[0, np.cumsum(tally.residuals.sums[0])]
    count, kept = below[-1], tally.sample.figures["standardized"]
    values = np.sort(kept[np.isfinite(kept)])
    ranks = np.arange(len(values)) + 0.5
    if count > max(len(values), 2 * EXTREMES):
        reach = -ndtri((EXTREMES + 0.5) / count)
        middle = count * ndtr(np.linspace(-reach, reach, _MIDDLE_QUANTILES))
        between = np.sinh(np.interp(middle, below, tally.residuals.edges))
        between = np.clip(between, values[EXTREMES - 1], values[-EXTREMES])
        values = np.r_[values[:EXTREMES], between, values[-EXTREMES:]]
        ranks = np.r_[ranks[:EXTREMES], middle, count - ranks[:EXTREMES][::-1]]
    elif count > 2 * EXTREMES + _MIDDLE_QUANTILES:
        middle = np.linspace(EXTREMES, count - EXTREMES - 1, _MIDDLE_QUANTILES).astype(np.intp)
        places = np.r_[:EXTREMES, middle, -EXTREMES:0]
        values, ranks = values[places], ranks[places]
    if not gauge.has_influence and tally.deviance:
        values = values * unit(gauge.fit) / np.sqrt(tally.deviance / tally.rows)
    return Quantiles(ranks / count, values)
