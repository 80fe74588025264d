"""Applying a fit to new rows, a chunk at a time, and noticing where it should not be trusted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints, Mask
from leastwise.dataset.fresh import FreshRows, fresh_rows, input_names
from leastwise.errors import DataError, UsageError, counted, listed, option, quoted
from leastwise.inference.metrics import Confusion, SquaredErrors
from leastwise.matrix import Matrix
from leastwise.results.fit import Fit
from leastwise.running.cluster import runner_for

INTERVALS = ("confidence", "prediction")
# An input is well outside the training range when it passes an end by this share of the range.
_MARGIN = 0.25
_MOST_COLUMNS_NAMED = 5


def scores(fit: Fit, x: Matrix) -> Floats:
    """b₀ + x·b: one per row, or rows × outputs for more than two classes."""
    slopes = fit.slopes[:, 0] if len(fit.coef) == 1 else fit.slopes
    result = x.matvec(slopes[1:])
    result += slopes[0]
    return np.asarray(result)


def likeliest(class_scores: Floats) -> Ints:
    """The class of the highest score, where the first class scores 0."""
    if class_scores.ndim == 1:
        return (class_scores > 0).astype(np.intp)
    return np.where(class_scores.max(axis=1) > 0, class_scores.argmax(axis=1) + 1, 0)


@dataclass(frozen=True, eq=False)
class Predicted:
    """Predictions for consecutive rows. `scores` and `margins` are of the usable ones alone."""

    fit: Fit
    usable: Mask
    position: int
    scores: Floats
    margins: Floats | None
    copied: pl.DataFrame | None

    def values(self) -> NDArray[Any]:
        """Numbers, NaN for a row with a gap; or class labels, None for such a row."""
        classes = self.fit.design.classes
        if classes is None:
            return self._in_place(self.scores)
        if self.usable.all():
            return np.array(classes)[likeliest(self.scores)]
        labels = np.full(len(self.usable), None)
        labels[self.usable] = np.array(classes, dtype=object)[likeliest(self.scores)]
        return labels

    def probabilities(self) -> Floats:
        return self._in_place(self.fit.loss.probabilities(self.scores))

    def interval(self) -> pl.DataFrame:
        assert self.margins is not None
        columns = {
            "prediction": self.scores,
            "lower": self.scores - self.margins,
            "upper": self.scores + self.margins,
        }
        filled = {name: self._in_place(values) for name, values in columns.items()}
        return pl.DataFrame(filled, nan_to_null=True)

    def _in_place(self, values: Floats) -> Floats:
        if len(values) == len(self.usable):
            return values
        full = np.full((len(self.usable), *values.shape[1:]), np.nan)
        full[self.usable] = values
        return full


@dataclass
class Predictions:
    """Iterate for the chunks, in the order of the data; after that, `warnings` is complete."""

    fit: Fit
    data: Any
    interval: str | None = None
    level: float = 0.95
    unseen: str = "error"
    keep: Sequence[str] = ()
    batch_rows: int | None = None
    warnings: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Predicted]:
        fit, critical = self.fit, self._critical_value()
        rows, reading_warnings = fresh_rows(
            fit.design, self.data, unseen=self.unseen, keep=self.keep, batch_rows=self.batch_rows
        )
        doubts = _Doubts()
        for predicted, more in rows.map(partial(self._predict, critical)):
            doubts += more
            yield predicted
        self.warnings += [*reading_warnings, *doubts.warnings(fit)]
        if self.interval == "prediction" and fit.settings.weights is not None:
            self.warnings.append(
                "the model is weighted, and these intervals are for new rows of weight 1."
            )

    def _predict(self, critical: float, rows: FreshRows) -> tuple[Predicted, _Doubts]:
        fit, margins = self.fit, None
        if self.interval is not None:
            assert fit.covariance is not None and fit.statistics.sigma is not None
            noise = fit.statistics.sigma**2 if self.interval == "prediction" else 0.0
            margins = critical * np.sqrt(fit.covariance.of_scores(rows.batch.x) + noise)
        values = scores(fit, rows.batch.x)
        predicted = Predicted(fit, rows.usable, rows.position, values, margins, rows.copied)
        return predicted, _Doubts.of(fit, rows)

    def _critical_value(self) -> float:
        if self.interval is None:
            return 0.0
        if self.interval not in INTERVALS:
            raise UsageError(
                f"an interval is {listed(INTERVALS, joiner='or')}, not {self.interval!r}."
            )
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise UsageError(f"level must lie between 0 and 1, such as 0.95, not {self.level!r}.")
        if self.fit.design.is_classifier:
            raise UsageError(
                "intervals are for numeric predictions, and this model is a classifier.\n"
                "Its class probabilities say how sure it is."
            )
        if self.fit.covariance is None or self.fit.statistics.sigma is None:
            raise UsageError(
                "intervals need standard errors, and this model has none.\n"
                f"Fit without a penalty, with {option('solver', 'direct')} and more rows than "
                "terms."
            )
        return self.fit.covariance.critical_value(self.level)


def score(
    fit: Fit,
    data: Any,
    y: Any = None,
    *,
    unseen: str = "error",
    batch_rows: int | None = None,
    client: Any = None,
) -> tuple[dict[str, Any], list[str]]:
    """Test scores, in which every usable row counts the same, and warnings."""
    design = fit.design
    rows, reading_warnings = fresh_rows(
        design, data, y, with_response=True, unseen=unseen, batch_rows=batch_rows
    )
    errors, read, doubts = rows.on(runner_for(client)).sum(partial(_score, fit))
    if not errors.rows:
        raise DataError("no rows can be scored: there are none, or each has a missing cell.")
    found = (
        errors.scores(design.classes or ())
        if isinstance(errors, Confusion)
        else errors.scores(centred=design.intercept)
    )
    counts = {"n_obs": errors.rows, "n_dropped": read - errors.rows}
    return found | counts, [*reading_warnings, *doubts.warnings(fit)]


def _score(fit: Fit, rows: FreshRows) -> tuple[SquaredErrors | Confusion, int, _Doubts]:
    values, y = scores(fit, rows.batch.x), rows.batch.y
    errors = (
        Confusion.of(y.astype(np.intp), likeliest(values), fit.loss.probabilities(values))
        if fit.design.is_classifier
        else SquaredErrors.of(y, values)
    )
    return errors, len(rows.usable), _Doubts.of(fit, rows)


@dataclass(frozen=True)
class _Doubts:
    outside: Counter[int] = field(default_factory=Counter)  # rows, by input column
    unsettled: int = 0  # rows that depend on a dropped term

    @classmethod
    def of(cls, fit: Fit, rows: FreshRows) -> _Doubts:
        outside, unsettled, x = Counter[int](), 0, rows.batch.x
        trained = fit.census.extent
        # Sparse arrays have no ranges, and may meet a model of dense ones or the reverse.
        if trained is not None and len(trained.low) == len(rows.extent.low):
            margin = _MARGIN * (trained.high - trained.low)
            low, high = trained.low - margin, trained.high + margin
            for j in np.flatnonzero((rows.extent.low < low) | (rows.extent.high > high)).tolist():
                values = rows.input(j)
                outside[j] = int(np.count_nonzero((values < low[j]) | (values > high[j])))
        if (direction := fit.null_direction) is not None:
            magnitudes = Matrix(
                np.abs(x.dense), x.dense_at, None if x.sparse is None else abs(x.sparse)
            )
            sizes = magnitudes.matvec(np.abs(direction[1:])) + abs(direction[0])
            breaches = np.abs(x.matvec(direction[1:]) + direction[0])
            unsettled = int(np.count_nonzero(breaches > 1e-6 * sizes))
        return cls(outside, unsettled)

    def __add__(self, other: _Doubts) -> _Doubts:
        return _Doubts(self.outside + other.outside, self.unsettled + other.unsettled)

    def warnings(self, fit: Fit) -> list[str]:
        found = []
        if self.outside:
            names, trained = input_names(fit.design), fit.census.extent
            assert trained is not None
            ranked = sorted(self.outside.items(), key=lambda item: (-item[1], item[0]))
            lines = [
                f"{quoted(names[j])} lies well outside its training range "
                f"({trained.low[j]:.6g} to {trained.high[j]:.6g}) in {counted(count, 'row')}"
                for j, count in ranked[:_MOST_COLUMNS_NAMED]
            ]
            if others := len(ranked) - len(lines):
                lines.append(f"so do {counted(others, 'more column')}")
            found.append(
                f"extrapolation: {'; '.join(lines)}.\n"
                "The model has seen nothing like those rows. Check their units, or fit to data "
                "that "
                "covers them."
            )
        if self.unsettled:
            dropped = [fit.terms[j] for j in np.flatnonzero(np.isnan(fit.estimates))]
            found.append(
                "the training data do not settle the prediction for "
                f"{counted(self.unsettled, 'row')}"
                f", where a dropped term ({listed(dropped, most=4, joiner='or')}) no longer "
                "repeats "
                "the others.\nIts effect was taken as 0. Fit to data that includes such rows."
            )
        return found
