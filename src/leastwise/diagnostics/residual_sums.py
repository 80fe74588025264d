"""All that one pass over the rows gathers for an examination."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.dataset import Rows
from leastwise.diagnostics.histogram import Histogram
from leastwise.diagnostics.measures import Influence, Measures, uses_deviance
from leastwise.diagnostics.probabilities import ClassSums
from leastwise.diagnostics.sample import Sample
from leastwise.matrix import Batch
from leastwise.matrix.batch import repetitions
from leastwise.responses import Errors
from leastwise.results import Fit
from leastwise.running.stream import merge, merge_all
from leastwise.summaries.census import Extent

_MOST_CLASSES_FOLLOWED = 10
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples fall evenly between 0 and 1


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Sums over pairs of successive rows, for each series of residuals."""

    first: Floats  # the first row's residuals, and then its response
    last: Floats
    sums: Floats  # Σ eᵢ eᵢ₊₁ and Σ (eᵢ eᵢ₊₁)², by series
    rises: int  # of the response
    falls: int

    @classmethod
    def of(cls, series: Floats, y: Floats) -> Neighbours:
        products = series[:, 1:] * series[:, :-1]
        with np.errstate(over="ignore"):
            sums = np.array([products.sum(axis=1), np.vecdot(products, products)])
        rises, falls = np.count_nonzero(y[1:] > y[:-1]), np.count_nonzero(y[1:] < y[:-1])
        first, last = np.r_[series[:, 0], y[0]], np.r_[series[:, -1], y[-1]]
        return cls(first, last, sums, int(rises), int(falls))

    def __add__(self, other: Neighbours) -> Neighbours:
        pair = np.column_stack([self.last, other.first])
        seam = Neighbours.of(pair[:-1], pair[-1])
        return Neighbours(
            self.first,
            other.last,
            self.sums + seam.sums + other.sums,
            self.rises + seam.rises + other.rises,
            self.falls + seam.falls + other.falls,
        )


@dataclass(frozen=True, eq=False)
class ResidualSums:
    rows: int
    extent: Extent  # of the numeric inputs
    response: Extent
    deviance: float  # the weighted sum of squared residuals
    errors: Errors
    sample: Sample
    residuals: Histogram | None  # of asinh(standardized residual)
    spread: Histogram | None  # see `spread_by_fit`
    course: Histogram  # by position: Σ e for each series of residuals, then Σ e² for each
    neighbours: Neighbours
    classes: tuple[ClassSums, ...]

    @classmethod
    def of(cls, influence: Influence, rows: Rows) -> ResidualSums | None:
        """A row that stands for several is taken that many times."""
        batch, frequency = rows.batch, rows.batch.roles.frequency
        if not len(batch):
            return None
        if frequency is None:
            return cls._of(influence, rows, batch, np.arange(len(batch)), batch.uniforms())
        single, lots = batch.without_frequency(), batch.uniforms()
        return merge_all(
            cls._of(influence, rows, single[at], at, (lots[at] + copies * _GOLDEN_RATIO) % 1)
            for at, copies in repetitions(np.asarray(frequency))
        )

    @classmethod
    def _of(
        cls, influence: Influence, rows: Rows, batch: Batch, at: Ints, lots: Floats
    ) -> ResidualSums:
        fit = influence.fit
        measures = influence(batch)
        standardized = measures.studentized
        if not influence.is_defined:
            standardized = measures.weighted / residual_scale(fit)
        known = standardized[np.isfinite(standardized)]
        series, spread, classes = _series(fit, batch, measures), None, []
        scored = _without_class_weights(fit, batch)
        if (chances := measures.probabilities) is not None:
            classes = [ClassSums.of(chances, place, scored) for place in scored_classes(fit)]
        elif fit.is_least_squares:
            spread = spread_by_fit(measures.scores, series[0], measures.leverage)
        return cls(
            len(batch),
            rows.extent,
            Extent.of(batch.y[:, None]),
            float(measures.weighted @ measures.weighted),
            fit.response.errors(fit.loss, scored, measures.scores, fit.units),
            Sample.of(
                fit, batch, measures, standardized, series, lots, lambda kept: rows.inputs(at[kept])
            ),
            Histogram.of(np.arcsinh(known)) if len(known) else None,
            spread,
            Histogram.of(batch.positions.astype(np.float64), *series, *series**2),
            Neighbours.of(series, batch.y),
            tuple(classes),
        )

    def __add__(self, other: ResidualSums) -> ResidualSums:
        return ResidualSums(
            *(merge(vars(self)[one.name], vars(other)[one.name]) for one in fields(self))
        )


def _without_class_weights(fit: Fit, batch: Batch) -> Batch:
    """They steer the fit, and say nothing of how much a row counts in a score."""
    if fit.design.class_weights is None:
        return batch
    of_rows = np.take(fit.design.class_weights, batch.y.astype(np.intp))
    return batch.with_roles(weights=batch.row_weights / of_rows)


def spread_by_fit(fitted: Floats, errors: Floats, leverage: Floats) -> Histogram:
    """By fitted value: Σ |e|, Σ e, Σ e², Σ e |e| and Σ sign e, for e freed of its leverage."""
    errors = errors / np.sqrt(np.where(leverage < 0.99, 1 - leverage, 1.0))
    sizes = np.abs(errors)
    return Histogram.of(fitted, sizes, errors, sizes * sizes, errors * sizes, np.sign(errors))


def residual_scale(fit: Fit) -> float:
    """A size for residuals that is known before they are, and keeps their powers in range."""
    if uses_deviance(fit):
        return 1.0
    return fit.response_spread or 1.0


def scored_classes(fit: Fit) -> range:
    """Each is judged against the rest. Of two classes, the later says all."""
    count = len(fit.response.labels)
    return range(1, 2) if count == 2 else range(count)


def searched_classes(fit: Fit) -> range:
    """Those whose residuals are searched for patterns."""
    return scored_classes(fit)[:_MOST_CLASSES_FOLLOWED]


def _series(fit: Fit, batch: Batch, measures: Measures) -> Floats:
    """Series × rows: residuals that average 0 wherever the model is right."""
    if measures.probabilities is not None:
        places = np.array(searched_classes(fit))
        series = (batch.y == places[:, None]) - measures.probabilities.T[places]
    elif fit.is_least_squares or not fit.response.has_checkable_residuals(fit.loss):
        return measures.weighted[None, :] / residual_scale(fit)
    else:
        series = -np.atleast_2d(fit.loss.derivative(batch.observed, measures.scores).T)
        if fit.loss.has_deviance:  # Pearson's residuals
            information = fit.loss.fisher_information(batch.observed, measures.scores)
            series = series / np.sqrt(np.maximum(information, np.finfo(float).tiny))
    return np.asarray(series * np.sqrt(batch.row_weights))
