"""Applying a fit to new rows, a chunk at a time, and noticing where it should not be trusted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.arrays import Data, Floats, Mask
from leastwise.dataset import Given, Needs, Rows, reopen
from leastwise.errors import Caveat, UsageError, counted, listed, option, quoted
from leastwise.formula import FormulaDesign
from leastwise.formula.new_levels import new_groups, new_levels
from leastwise.responses.base import spread_out
from leastwise.results.fit import Fit, check_level
from leastwise.results.outcomes import confidence_ends, has_intervals
from leastwise.results.sets import ready_to_predict
from leastwise.running.stream import merge

INTERVALS = ("confidence", "prediction")
_MOST_COLUMNS_NAMED = 5
_FEWEST_NEW_LEVELS = 5  # rows; a single new customer is no surprise

_Ends = Callable[[Rows, Floats], Floats]  # from rows and their scores, as in a `PredictedChunk`


@dataclass(frozen=True, eq=False)
class PredictedChunk:
    """Predictions for consecutive rows. `scores` and `ends` are of the usable ones alone."""

    fit: Fit
    rows: Rows
    scores: Floats
    ends: Floats | None = None  # of intervals: [lower, upper] × rows × outcomes
    threshold: float | None = None

    @cached_property
    def usable(self) -> Mask:
        return self.rows.usable

    def values(self) -> NDArray[Any]:
        """Numbers, NaN for a row with a gap; or class labels, None for such a row."""
        fit = self.fit
        values = fit.response.predict(fit.loss, self.scores, fit.units, self.threshold)
        return fit.response.with_gaps(values, self.usable)

    def probabilities(self) -> Floats:
        chances = self.fit.response.probabilities(self.fit.loss, self.scores)
        return spread_out(chances, self.usable, np.nan)

    def frame(self) -> pl.DataFrame:
        """The predictions with their intervals or probabilities; null for a row with a gap."""
        fit = self.fit
        classes = fit.response.outcomes(fit.loss)
        if self.ends is None or classes:
            frame = fit.response.prediction_columns(
                fit.loss, self.scores, fit.units, self.threshold
            )
            if self.ends is not None:
                frame = frame.with_columns(
                    pl.Series(f"{name}_{label}", end, nan_to_null=True)
                    for label, ends in zip(classes, self.ends.transpose(2, 0, 1), strict=True)
                    for name, end in zip(("lower", "upper"), ends, strict=True)
                )
        else:
            lower, upper = self.ends[..., 0]
            columns = {"prediction": fit.mean(self.scores), "lower": lower, "upper": upper}
            frame = pl.DataFrame(columns, nan_to_null=True)
        return self.rows.with_gaps(frame)


@dataclass
class Predictions:
    """Iterate for the chunks, in the order of the data; after that, `warnings` is complete."""

    fit: Fit
    data: Data
    interval: str | None = None
    level: float = 0.95
    unseen: str = "auto"
    keep: Sequence[str] = ()
    batch_rows: int | None = None
    threshold: float | None = None
    warnings: list[Caveat] = field(default_factory=list)

    def __iter__(self) -> Iterator[PredictedChunk]:
        fit, ends = self.fit, self._way_to_ends()
        fit.response.check_threshold(fit.loss, self.threshold)
        if self.interval and self.threshold is not None:
            raise UsageError("an interval is for a probability, not a class.\nLeave out threshold.")
        # With roles, even if there are none, the rows can be read twice.
        roles = dict[str, str]() if fit.response.predicts_within_sets else None
        needs = Needs(roles, with_response=False, unseen=self.unseen, keep=self.keep)
        data = reopen(fit.design, Given(self.data), needs, fit.loss, self.batch_rows)
        doubts = UnreliableRows()
        for predicted, more in ready_to_predict(fit, data.rows()).map(partial(self._predict, ends)):
            doubts += more
            yield predicted
        self.warnings += [*data.reading_warnings, *doubts.warnings(fit)]
        if self.interval == "prediction" and fit.settings.weights and not fit.learning:
            self.warnings.append(
                Caveat(
                    "unit_weights",
                    "the model is weighted, and these intervals are for new rows of weight 1.",
                )
            )
        if self.interval and fit.covariance and fit.covariance.unknown is not None:
            self.warnings.append(
                Caveat(
                    "no_standard_errors",
                    "some terms have no standard error, so intervals that rest on them are too "
                    "narrow.",
                )
            )

    def _predict(self, ends_of: _Ends | None, rows: Rows) -> tuple[PredictedChunk, UnreliableRows]:
        fit, scores = self.fit, self.fit.scores(rows.batch)
        ends = ends_of(rows, scores) if ends_of else None
        return PredictedChunk(fit, rows, scores, ends, self.threshold), UnreliableRows.of(fit, rows)

    @property
    def _noise(self) -> float:
        return (self.fit.statistics.sigma or 0.0) ** 2 if self.interval == "prediction" else 0.0

    def _ends_by_terms(self, critical: float, rows: Rows, scores: Floats) -> Floats:
        fit = self.fit
        if scores.ndim > 1 and self.interval == "confidence":
            return confidence_ends(fit, rows.batch.x, scores, critical)
        assert fit.covariance is not None
        variances = fit.covariance.of_scores(rows.batch.x) + self._noise
        return self._ends_about(scores, critical * np.sqrt(variances))

    def _ends_about(self, scores: Floats, margins: Floats) -> Floats:
        return self._in_order(
            np.array([self.fit.loss.mean(scores + it * margins) for it in (-1, 1)])
        )

    def _ends_by_residuals(self, rows: Rows, scores: Floats) -> Floats:
        fit = self.fit
        assert fit.learning is not None
        assert isinstance(fit.design, FormulaDesign)
        found = new_levels(fit.design, rows.used).items()
        new = {column: is_new for factor, is_new in found for column in factor.inputs}
        ends = fit.learning.ends(
            fit.loss, scores, self.level, new | new_groups(fit.design, rows.used)
        )
        return self._in_order(fit.response.as_recorded(ends))

    def _in_order(self, ends: Floats) -> Floats:
        return np.sort(self.fit.units.value(ends), axis=0)[..., None]

    def _way_to_ends(self) -> _Ends | None:
        if self.interval is None:
            return None
        if self.interval not in INTERVALS:
            raise UsageError(
                f"an interval is {listed(INTERVALS, joiner='or')}, not {self.interval!r}."
            )
        check_level(self.level)
        fit = self.fit
        if self.interval == "prediction" and fit.learning and fit.learning.residuals:
            return self._ends_by_residuals
        if fit.design.absorbed:
            raise UsageError(
                "an interval needs the errors of the absorbed effects, which are not estimated.\n"
                "Make those categories terms, inside C()."
            )
        fit.response.check_interval(fit.loss, self.interval)
        if not has_intervals(fit):
            raise UsageError(
                f"under the loss {quoted(fit.loss.name)}, the probabilities of several classes "
                f"have no intervals.\nFit with {option('loss', 'multinomial')}."
            )
        if fit.covariance is not None and not fit.converged:
            raise UsageError(
                "this model has no finite fit, so it has no intervals.\n"
                "Its warnings say what to do."
            )
        if fit.learning and fit.learning.residuals:
            raise UsageError(
                "a confidence interval needs standard errors, and a model from `learn` has none.\n"
                "Ask for a prediction interval, or use `fit` with no penalty."
            )
        if fit.covariance is None and fit.learning is not None:
            raise UsageError(
                "these intervals need standard errors, and a model from `learn` has none.\n"
                "Make one with `fit`, where s(x) is a curve and te(x, z) a pair."
            )
        if self.fit.covariance is None:
            raise UsageError(
                "intervals need standard errors, and this model has none.\n"
                f"Fit without a penalty, with {option('solver', 'auto')} and more rows than terms."
            )
        if not fit.design.groupings:
            return partial(self._ends_by_terms, self.fit.covariance.critical_value(self.level))
        from leastwise.results.mixed_intervals import MixedMargins

        margins = MixedMargins.of(fit, self.level, self._noise)
        return lambda rows, scores: self._ends_about(scores, margins(rows))


def _range_text(low: float, high: float) -> str:
    return f"{low:.6g} to {high:.6g}" if low <= high else "it was empty"


@dataclass(frozen=True)
class UnreliableRows:
    outside: Counter[int] = field(default_factory=Counter)  # rows, by input column
    unsettled: int = 0  # rows that depend on a dropped term
    without_effects: int = 0
    rows: int = 0
    with_new_levels: Counter[str] = field(default_factory=Counter)  # rows, by category

    @classmethod
    def of(cls, fit: Fit, rows: Rows) -> UnreliableRows:
        outside, unsettled, x = Counter[int](), 0, rows.batch.x
        trained = fit.census.extent
        # Sparse arrays have no ranges, and may meet a model of dense ones or the reverse.
        if trained is not None and len(trained.low) == len(rows.extent.low):
            low, high = trained.far_bounds()
            for j in np.flatnonzero((rows.extent.low < low) | (rows.extent.high > high)).tolist():
                values = rows.number(j)
                outside[j] = int(np.count_nonzero((values < low[j]) | (values > high[j])))
        if (direction := fit.null_direction) is not None:
            sizes, breaches = (
                x.map_entries(np.abs).matvec(np.abs(direction)),
                np.abs(x.matvec(direction)),
            )
            unsettled = int(np.count_nonzero(breaches > 1e-6 * sizes))
        design, new = fit.design, Counter[str]()
        if isinstance(design, FormulaDesign):
            for factor, is_new in new_levels(design, rows.used).items():
                new[factor.subject] = int(is_new.sum())
            # The cells of a learned pair are often empty, and its inputs have their own checks.
            cells = {it.name for it in design.groupings if fit.learning and len(it.inputs) > 1}
            for name, is_new in new_groups(design, rows.used).items():
                if name not in cells:
                    new[f"the grouping {quoted(name)}"] = int(is_new.sum())
        return cls(outside, unsettled, rows.census.unsettled, len(rows.batch), new)

    def __add__(self, other: UnreliableRows) -> UnreliableRows:
        return UnreliableRows(*merge((*vars(self).values(),), (*vars(other).values(),)))

    def warnings(self, fit: Fit) -> list[Caveat]:
        found = []
        if self.outside:
            names, trained = fit.design.numeric_inputs, fit.census.extent
            assert trained is not None
            ranked = sorted(self.outside.items(), key=lambda item: (-item[1], item[0]))
            lines = [
                f"{quoted(names[j])} lies well outside its training range "
                f"({_range_text(trained.low[j], trained.high[j])}) in {counted(count, 'row')}"
                for j, count in ranked[:_MOST_COLUMNS_NAMED]
            ]
            if others := len(ranked) - len(lines):
                lines.append(f"so do {counted(others, 'more column')}")
            found.append(
                Caveat(
                    "extrapolation",
                    f"extrapolation: {'; '.join(lines)}.",
                    "The model has seen nothing like those rows. Check their units, or fit to data "
                    "that "
                    "covers them.",
                )
            )
        if self.unsettled:
            dropped = [fit.terms[j] for j in np.flatnonzero(np.isnan(fit.estimates))]
            found.append(
                Caveat(
                    "unsettled_prediction",
                    "the training data do not settle the prediction for "
                    f"{counted(self.unsettled, 'row')}"
                    f", where a dropped term ({listed(dropped, most=4, joiner='or')}) no longer "
                    "repeats "
                    "the others.",
                    "Its effect was taken as 0. Fit to data that includes such rows.",
                )
            )
        found += [
            Caveat(
                "new_levels",
                f"{subject} has a level that the fit never saw in {count:,} of {self.rows:,} rows, "
                "so it tells their predictions nothing.",
                "Check its spelling and letter case, or fit to data that has those levels.",
            )
            for subject, count in self.with_new_levels.items()
            if count >= _FEWEST_NEW_LEVELS and 2 * count > self.rows
        ]
        if self.without_effects:
            found.append(
                Caveat(
                    "no_absorbed_effect",
                    f"there is no prediction for {counted(self.without_effects, 'row')}, whose "
                    "absorbed effects the training data do not settle: the fit dropped a level, no "
                    "chain of rows connects the levels, or the row breaks a relation among levels "
                    "and terms that held in every fitted row.",
                    "Fit to data that includes such rows.",
                )
            )
        return found
