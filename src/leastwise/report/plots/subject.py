"""A fit together with the rows that its pictures show."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
from matplotlib.axes import Axes

from leastwise.arrays import Floats
from leastwise.dataset import Given
from leastwise.diagnostics import Examination, examine
from leastwise.report.plots.canvas import GREY, Key, dots
from leastwise.report.plots.inputs import Inputs
from leastwise.responses import Response
from leastwise.results import Fit

_SMALL_SAMPLE_RATIO = 3  # rows of the data to one of the sample


@dataclass(frozen=True, eq=False)
class Subject:
    """The rows are read when a picture first needs them, and then once for all pictures."""

    fit: Fit
    given: Given
    whole: Subject | None = None  # if `fit` lacks some of its random effects

    def of_groups(self, *names: str) -> Subject:
        """See `Inputs.of_groups`. The rows keep their own residuals. To `learn` random effects
        are only a way to shrink a category or a pair, and all stay."""
        if self.fit.has_learned_terms:
            return self
        fit = self.inputs.of_groups(names).fit
        return self if fit is self.fit else Subject(fit, self.given, self)

    @cached_property
    def examination(self) -> Examination:
        return self.whole.examination if self.whole else examine(self.fit, self.given)

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.fit)

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The inputs of the sample, with the gaps in numbers filled as the model fills them."""
        rows, numbers = self.examination.inputs, self.fit.design.numbers
        gappy = [rows[name] for name in self.inputs.numbers if rows[name].null_count()]
        return rows.with_columns(pl.Series(one.name, numbers(one)) for one in gappy)

    @property
    def observed(self) -> Floats:
        """This and `fitted` are in the units of the predictions."""
        return self.fit.units.value(self["observed"])

    @property
    def fitted(self) -> Floats:
        return self.fit.units.mean(self["fitted"])

    @cached_property
    def typical_row(self) -> pl.DataFrame:
        return self.inputs.typical(self.typical_rows)

    @cached_property
    def strongest_inputs(self) -> list[str]:
        return self.inputs.by_importance(self.typical_rows)

    @cached_property
    def typical_rows(self) -> pl.DataFrame:
        """The extreme rows stand in only where gaps have left no others in the sample."""
        rows, is_typical = self.rows, self["is_typical"]
        return rows.filter(is_typical) if rows.width and is_typical.any() else rows

    @property
    def response(self) -> Response:
        return self.fit.response

    @property
    def class_names(self) -> list[str]:
        return [str(label) for label in self.response.labels]

    @property
    def outcomes(self) -> list[str]:
        """The classes that each have a curve; none where one curve shows the whole prediction."""
        return [str(label) for label in self.response.outcomes(self.fit.loss)]

    @property
    def predicted_name(self) -> str:
        """What an axis of predictions is called."""
        return self.fit.response.prediction_title(self.fit.loss, self.fit.outcome_name)

    def scatter(self, axes: Axes, x: Floats, y: Floats, label: str = "rows") -> Key:
        """Draw the sample. Where it is a small share of the rows, the extreme ones are set apart:
        they would pass for bands of outliers."""
        if self.examination.rows <= _SMALL_SAMPLE_RATIO * len(x):
            return [(dots(axes, x, y, among=len(x)), label)]
        usual = self["is_typical"]
        return [
            (dots(axes, x[usual], y[usual], among=len(x)), label),
            (dots(axes, x[~usual], y[~usual], among=len(x), marker="D", color=GREY), "extremes"),
        ]

    def __getitem__(self, name: str) -> Any:
        """A column of the examination's sample, as an array."""
        return self.examination.sample[name].to_numpy()
