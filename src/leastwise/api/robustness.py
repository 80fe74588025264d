"""The result of `Model.robustness`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from leastwise.answers.robustness import Sensitivity

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Robustness(Sensitivity):
    """How far one coefficient rests on other terms, on the covariance and on few rows."""

    def summary(self) -> str:
        """In words."""
        from leastwise.report.robustness import summary

        return summary(self)

    __repr__ = summary

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """The interval under each covariance, and the refits that move the estimate most."""
        from leastwise.report.plots.intervals import robustness

        return robustness(self, ax)
