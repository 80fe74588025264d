"""Examining a fit on some rows: findings, and all that the pictures of a report need."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.dataset import Given, Rows
from leastwise.diagnostics.checks import Case, findings
from leastwise.diagnostics.finding import Finding
from leastwise.diagnostics.measures import COLUMNS, Influence, read_rows
from leastwise.diagnostics.probabilities import Calibration, Roc
from leastwise.diagnostics.residual_sums import ResidualSums, residual_scale, scored_classes
from leastwise.diagnostics.sample import EXTREMES, Sample, largest
from leastwise.errors import Caveat, DataError, quoted
from leastwise.results import Fit
from leastwise.running.stream import Stream

_TYPICAL_ROWS_SHOWN = 2_500
_MIDDLE_QUANTILES = 250


@dataclass(frozen=True, eq=False)
class Quantiles:
    """Of the studentised residuals or, where there are none, the residuals over their rms."""

    probabilities: Floats  # (i − ½) / n for the i-th smallest of n
    values: Floats


@dataclass(frozen=True, eq=False)
class Examination:
    case: Case
    warnings: list[Caveat]  # of findings that could not be looked for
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

    @cached_property
    def findings(self) -> list[Finding]:
        """The gravest first. A picture needs none, so they are looked for when asked."""
        return findings(self.case)

    @property
    def typical(self) -> Sample:
        """A uniform sample, larger than the one that is drawn."""
        return self.case.typical if len(self.case.typical) else self.case.totals.sample


def examine(fit: Fit, given: Given, batch_rows: int | None = None) -> Examination:
    """Say what the rows show about the fit, in flat memory and, as a rule, in one pass."""
    case, dropped = gather_case(fit, read_rows(fit, given, batch_rows))
    totals = case.totals
    labels = [fit.response.labels[place] for place in scored_classes(fit)]
    classes = list(zip(totals.classes, labels, strict=False))
    sample, inputs = _rows_to_draw(totals.sample)
    return Examination(
        case=case,
        warnings=_skipped_checks(case),
        sample=sample,
        inputs=inputs,
        rows=totals.rows,
        is_training=case.is_training,
        residual_quantiles=_quantiles(case.influence, totals),
        roc=[curve for one, label in classes if (curve := one.roc(label))],
        calibration=[one.calibration(label) for one, label in classes],
        scores=totals.errors.scores(fit.design.has_constant)
        | {"n_obs": totals.rows, "n_dropped": dropped},
    )


def gather_case(fit: Fit, rows: Stream[Rows]) -> tuple[Case, int]:
    """All that the checks need of the rows, and the number that were dropped."""
    influence = Influence.of(fit, rows)
    totals, dropped = rows.sum(partial(_sums, influence))
    if totals is None:
        raise DataError("no rows can be examined: there are none, or each has a missing cell.")
    return Case(influence, totals, rows, _is_training(fit, totals)), dropped


def _skipped_checks(case: Case) -> list[Caveat]:
    if not (case.has_scale or case.fit.response.has_checkable_residuals(case.fit.loss)):
        what = (
            "curves, drift and influential rows are not looked for under the loss "
            f"{quoted(case.fit.loss.name)}."
        )
        figure = "residual" if case.fit.loss.compares_rows else "influence"
        return [Caveat("checks_skipped", what, f"Each row's {figure} is in `diagnose`.")]
    if case.missing_role is None:
        return []
    cause, cure = missing_role(case)
    what = f"curves, drift and influential rows were not looked for, since {cause}"
    return [Caveat("checks_skipped", what, cure)]


def missing_role(case: Case) -> tuple[str, str]:
    """The cause and the cure."""
    role = case.missing_role
    cure = "Give data with that column" if case.fit.design.formula else f"Pass it too, as {role}="
    return f"the model has a {role} for each row and these rows have none.", f"{cure}."


def _sums(influence: Influence, rows: Rows) -> tuple[ResidualSums | None, int]:
    return ResidualSums.of(influence, rows), rows.census.dropped


def _is_training(fit: Fit, totals: ResidualSums) -> bool:
    """A model keeps no rows, but it knows their number, their range and how well it fits them."""
    stats, trained, expected = fit.statistics, fit.extent, totals.deviance
    if stats.deviance is not None and (fit.loss.has_deviance or fit.response.has_residuals):
        expected = stats.deviance
    rounding = 1e-12 * residual_scale(fit) ** 2 * totals.errors.weight / totals.rows
    return (
        totals.rows == fit.census.rows
        and (trained is None or np.array_equal(trained.low, totals.extent.low))
        and not abs(totals.deviance - expected) > 1e-5 * expected + rounding
    )


def _rows_to_draw(sample: Sample) -> tuple[pl.DataFrame, pl.DataFrame]:
    is_typical = np.zeros(len(sample), dtype=np.bool_)
    is_typical[largest(-sample.figures["lot"], _TYPICAL_ROWS_SHOWN)] = True
    is_typical &= sample.is_typical
    places = np.flatnonzero(is_typical | sample.is_extreme)
    shown = sample[places]
    columns = {name: shown.figures[name] for name in ("observed", "score", *COLUMNS)}
    table = {"row": shown.figures["position"] + 1, **columns, "is_typical": is_typical[places]}
    return pl.DataFrame(table, nan_to_null=True), shown.inputs


def _quantiles(influence: Influence, totals: ResidualSums) -> Quantiles:
    """The tails are the extreme rows themselves; between them, values come from the histogram."""
    from scipy.special import ndtr, ndtri

    if totals.residuals is None:
        return Quantiles(np.zeros(0), np.zeros(0))
    below = np.r_[0, np.cumsum(totals.residuals.sums[0])]
    count, kept = below[-1], totals.sample.figures["standardized"]
    values = np.sort(kept[np.isfinite(kept)])
    ranks = np.arange(len(values)) + 0.5
    if count > max(len(values), 2 * EXTREMES):
        reach = -ndtri((EXTREMES + 0.5) / count)
        middle = count * ndtr(np.linspace(-reach, reach, _MIDDLE_QUANTILES))
        between = np.sinh(np.interp(middle, below, totals.residuals.edges))
        between = np.clip(between, values[EXTREMES - 1], values[-EXTREMES])
        values = np.r_[values[:EXTREMES], between, values[-EXTREMES:]]
        ranks = np.r_[ranks[:EXTREMES], middle, count - ranks[:EXTREMES][::-1]]
    elif count > 2 * EXTREMES + _MIDDLE_QUANTILES:
        middle = np.linspace(EXTREMES, count - EXTREMES - 1, _MIDDLE_QUANTILES).astype(np.intp)
        places = np.r_[:EXTREMES, middle, -EXTREMES:0]
        values, ranks = values[places], ranks[places]
    if not influence.is_defined and totals.deviance:
        values = values * residual_scale(influence.fit) / np.sqrt(totals.deviance / totals.rows)
    return Quantiles(ranks / count, values)
