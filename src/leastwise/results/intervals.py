"""Intervals around predictions: from the covariance or, after `learn`, held-out residuals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Rows
from leastwise.errors import Caveat, UsageError, listed, option, quoted
from leastwise.formula import FormulaDesign
from leastwise.formula.new_levels import new_groups, new_levels
from leastwise.results.fit import Fit, check_level
from leastwise.results.outcomes import confidence_ends, has_intervals

if TYPE_CHECKING:
    from leastwise.results.mixed_intervals import MixedMargins

_KINDS = ("confidence", "prediction")
_UNIT_WEIGHTS = Caveat(
    "unit_weights", "the model is weighted, and these intervals are for new rows of weight 1."
)
_TOO_NARROW = Caveat(
    "no_standard_errors",
    "some terms have no standard error, so intervals that rest on them are too narrow.",
)


@dataclass(frozen=True, eq=False)
class Intervals:
    fit: Fit
    kind: str
    level: float
    # In standard errors; or with random effects, by row. None where residuals give the ends.
    half_width: float | MixedMargins | None

    @classmethod
    def of(cls, fit: Fit, kind: str, level: float) -> Intervals:
        if kind not in _KINDS:
            raise UsageError(f"an interval is {listed(_KINDS, joiner='or')}, not {kind!r}.")
        check_level(level)
        if kind == "prediction" and fit.learning and fit.learning.residuals:
            return cls(fit, kind, level, None)
        _require_errors(fit, kind)
        covariance = fit.require_covariance("intervals")
        if not fit.design.groupings:
            return cls(fit, kind, level, covariance.critical_value(level))
        from leastwise.results.mixed_intervals import MixedMargins

        return cls(fit, kind, level, MixedMargins.of(fit, level, _noise(fit, kind)))

    def ends(self, rows: Rows, scores: Floats) -> Floats:
        """[lower, upper] × rows × outcomes."""
        fit, half_width = self.fit, self.half_width
        if half_width is None:
            ends = self._ends_by_residuals(rows, scores)
        elif not isinstance(half_width, float):
            ends = self._ends_about(scores, half_width(rows))
        elif self.kind == "confidence":
            return confidence_ends(fit, rows.batch.x, scores, half_width)
        else:
            assert fit.covariance is not None
            variances = fit.covariance.of_scores(rows.batch.x) + _noise(fit, self.kind)
            ends = self._ends_about(scores, half_width * np.sqrt(variances))
        return np.sort(fit.units.value(ends), axis=0)[..., None]

    def warnings(self) -> Iterator[Caveat]:
        fit = self.fit
        are_precisions = fit.settings.weights and not fit.settings.has_sampling_weights
        if self.kind == "prediction" and are_precisions and self.half_width is not None:
            yield _UNIT_WEIGHTS
        if fit.covariance and fit.covariance.unknown is not None:
            yield _TOO_NARROW

    def _ends_about(self, scores: Floats, margins: Floats) -> Floats:
        return np.array([self.fit.loss.mean(scores + sign * margins) for sign in (-1, 1)])

    def _ends_by_residuals(self, rows: Rows, scores: Floats) -> Floats:
        fit = self.fit
        assert fit.learning is not None
        assert isinstance(fit.design, FormulaDesign)
        found = new_levels(fit.design, rows.used).items()
        new = {column: is_new for factor, is_new in found for column in factor.inputs}
        new |= new_groups(fit.design, rows.used)
        return fit.response.as_recorded(fit.learning.ends(fit.loss, scores, self.level, new))


def _noise(fit: Fit, kind: str) -> float:
    """The variance that a new response adds."""
    return (fit.statistics.sigma or 0.0) ** 2 if kind == "prediction" else 0.0


def _require_errors(fit: Fit, kind: str) -> None:
    if fit.design.absorbed:
        raise UsageError(
            "an interval needs the errors of the absorbed effects, which are not estimated.\n"
            "Make those categories terms, inside C()."
        )
    fit.response.check_interval(fit.loss, kind)
    if not has_intervals(fit):
        raise UsageError(
            f"under the loss {quoted(fit.loss.name)}, the probabilities of several classes "
            f"have no intervals.\nFit with {option('loss', 'multinomial')}."
        )
    if fit.covariance is not None and not fit.converged:
        raise UsageError(
            "this model has no finite fit, so it has no intervals.\nIts warnings say what to do."
        )
    if fit.learning and fit.learning.residuals:
        raise UsageError(
            "a confidence interval needs standard errors, and a model from `learn` has none.\n"
            "Ask for a prediction interval, or use `fit` with no penalty."
        )
