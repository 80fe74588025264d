"""The pictures of a model, or of a minimisation. Each is a new Matplotlib figure."""

from leastwise.report.plots.fronts import MinimumPlots, Plots

__all__ = ["MinimumPlots", "Plots"]
