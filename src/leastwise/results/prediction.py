"""Applying a fit to new rows, a chunk at a time, and noticing where it should not be trusted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.arrays import Floats, Mask
from leastwise.dataset import Given, Rows, reopened
from leastwise.dataset.dataset import require_rows
from leastwise.errors import DataError, UsageError, counted, listed, option, quoted
from leastwise.inference.mean_error import MeanError
from leastwise.inference.metrics import Confusion, SquaredErrors, errors_of
from leastwise.results.fit import Fit, check_level
from leastwise.running.cluster import runner_for
from leastwise.running.stream import merge
from leastwise.summaries.census import Census

INTERVALS = ("confidence", "prediction")
_MOST_COLUMNS_NAMED = 5


@dataclass(frozen=True, eq=False)
class Predicted:
    """Predictions for consecutive rows. `scores` and `margins` are of the usable ones alone."""

    fit: Fit
    rows: Rows
    scores: Floats
    margins: Floats | None

    @cached_property
    def usable(self) -> Mask:
        return self.rows.usable

    def values(self) -> NDArray[Any]:
        """Numbers, NaN for a row with a gap; or class labels, None for such a row."""
        classes = self.fit.design.classes
        if classes is None:
            return self._in_place(self.fit.loss.mean(self.scores))
        if self.usable.all():
            return np.array(classes)[self.fit.loss.likeliest(self.scores)]
        labels = np.full(len(self.usable), None)
        labels[self.usable] = np.array(classes, dtype=object)[self.fit.loss.likeliest(self.scores)]
        return labels

    def probabilities(self) -> Floats:
        return self._in_place(self.fit.loss.probabilities(self.scores))

    def interval(self) -> pl.DataFrame:
        assert self.margins is not None
        mean = self.fit.loss.mean
        ends = np.sort([mean(self.scores - self.margins), mean(self.scores + self.margins)], axis=0)
        columns = {"prediction": mean(self.scores), "lower": ends[0], "upper": ends[1]}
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
        options: dict[str, Any] = {
            "unseen": self.unseen,
            "keep": self.keep,
            "batch_rows": self.batch_rows,
        }
        data = reopened(fit.design, Given(self.data), with_response=False, **options)
        doubts = Doubts()
        for predicted, more in data.rows().map(partial(self._predict, critical)):
            doubts += more
            yield predicted
        self.warnings += [*data.reading_warnings, *doubts.warnings(fit)]
        if self.interval == "prediction" and fit.settings.weights is not None:
            self.warnings.append(
                "the model is weighted, and these intervals are for new rows of weight 1."
            )
        if self.interval and fit.covariance and fit.covariance.unknown is not None:
            self.warnings.append(
                "some terms have no standard error, so intervals that rest on them are too narrow."
            )

    def _predict(self, critical: float, rows: Rows) -> tuple[Predicted, Doubts]:
        fit, margins = self.fit, None
        if self.interval is not None:
            assert fit.covariance is not None
            noise = (fit.statistics.sigma or 0.0) ** 2 if self.interval == "prediction" else 0.0
            margins = critical * np.sqrt(fit.covariance.of_scores(rows.batch.x) + noise)
        return Predicted(fit, rows, fit.scores(rows.batch), margins), Doubts.of(fit, rows)

    def _critical_value(self) -> float:
        if self.interval is None:
            return 0.0
        if self.interval not in INTERVALS:
            raise UsageError(
                f"an interval is {listed(INTERVALS, joiner='or')}, not {self.interval!r}."
            )
        check_level(self.level)
        fit, loss = self.fit, self.fit.loss
        if fit.design.absorbed:
            raise UsageError(
                "an interval needs the errors of the absorbed effects, which are not estimated.\n"
                "Make those categories terms, inside C()."
            )
        if loss.outputs > 1 or (loss.n_classes and not loss.gives_probabilities):
            raise UsageError(
                "an interval is for one number or probability, and this classifier gives "
                f"{'several' if loss.outputs > 1 else 'none'}.\n"
                "Fit 'logistic' to one class against the rest."
            )
        if self.interval == "prediction" and (loss.n_classes or not loss.is_quadratic):
            what = "a classifier" if loss.n_classes else f"fitted with the loss {quoted(loss.name)}"
            raise UsageError(
                f"prediction intervals assume normal errors, and this model is {what}.\n"
                "For one on the mean or the probability, ask for the kind 'confidence'."
            )
        if fit.covariance is not None and not fit.converged:
            raise UsageError(
                "this model has no finite fit, so it has no intervals.\n"
                "Its warnings say what to do."
            )
        if self.fit.covariance is None:
            raise UsageError(
                "intervals need standard errors, and this model has none.\n"
                f"Fit without a penalty, with {option('solver', 'auto')} and more rows than terms."
            )
        return self.fit.covariance.critical_value(self.level)


def score(
    fit: Fit,
    data: Any,
    y: Any = None,
    *,
    unseen: str = "error",
    where: str | None = None,
    batch_rows: int | None = None,
    client: Any = None,
) -> tuple[dict[str, Any], list[str]]:
    """Test scores, in which every usable row counts the same, and warnings."""
    counted_by = {role: name for role, name in fit.settings.roles.items() if role == "frequency"}
    data = reopened(
        fit.design,
        Given(data, y),
        counted_by | ({} if where is None else {"where": where}) or None,
        loss=fit.loss,
        optional=counted_by,
        unseen=unseen,
        batch_rows=batch_rows,
        runner=runner_for(client),
    )
    errors, losses, census, doubts = data.rows().sum(partial(_score, fit))
    if census.excluded and not census.dropped:
        require_rows(census)
    if not errors.rows:
        raise DataError("no rows can be scored: there are none, or each has a missing cell.")
    counts = {"n_obs": errors.rows, "n_dropped": census.dropped}
    if fit.loss.metric == "loss":
        counts = {"loss": float(losses.mean[0])} | counts
        if fit.loss.has_deviance:
            counts = {"deviance": float(losses.mean[1])} | counts
    return errors.scores(fit.design) | counts, [*data.reading_warnings, *doubts.warnings(fit)]


def _score(
    fit: Fit, rows: Rows
) -> tuple[SquaredErrors | Confusion, MeanError | None, Census, Doubts]:
    loss, batch, scores, losses = fit.loss, rows.batch, fit.scores(rows.batch), None
    if loss.metric == "loss":
        values = loss.held_out_value(batch.y, scores, loss), 2 * loss.value(batch.y, scores)
        losses = MeanError.of_rows(np.column_stack(values), batch)
    return (
        errors_of(loss, batch, scores, batch.weights),
        losses,
        rows.census,
        Doubts.of(fit, rows),
    )


@dataclass(frozen=True)
class Doubts:
    outside: Counter[int] = field(default_factory=Counter)  # rows, by input column
    unsettled: int = 0  # rows that depend on a dropped term
    without_effects: int = 0

    @classmethod
    def of(cls, fit: Fit, rows: Rows) -> Doubts:
        outside, unsettled, x = Counter[int](), 0, rows.batch.x
        trained = fit.census.extent
        # Sparse arrays have no ranges, and may meet a model of dense ones or the reverse.
        if trained is not None and len(trained.low) == len(rows.extent.low):
            low, high = trained.widened()
            for j in np.flatnonzero((rows.extent.low < low) | (rows.extent.high > high)).tolist():
                values = rows.number(j)
                outside[j] = int(np.count_nonzero((values < low[j]) | (values > high[j])))
        if (direction := fit.null_direction) is not None:
            sizes, breaches = (
                x.mapped(np.abs).matvec(np.abs(direction)),
                np.abs(x.matvec(direction)),
            )
            unsettled = int(np.count_nonzero(breaches > 1e-6 * sizes))
        return cls(outside, unsettled, rows.census.unsettled)

    def __add__(self, other: Doubts) -> Doubts:
        return Doubts(*merge((*vars(self).values(),), (*vars(other).values(),)))

    def warnings(self, fit: Fit) -> list[str]:
        found = []
        if self.outside:
            names, trained = fit.design.numeric_inputs, fit.census.extent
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
        if self.without_effects:
            found.append(
                f"there is no prediction for {counted(self.without_effects, 'row')}, whose "
                "absorbed effects the training data do not settle: the fit dropped a level, or no "
                "chain of rows connects the levels.\nFit to data with more rows of those levels."
            )
        return found
