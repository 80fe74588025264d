"""Quantile regression: the line that has the share τ of the rows below it."""

from __future__ import annotations

import copy
import math
from statistics import NormalDist
from typing import Self

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.base import Plain, Total
from leastwise.losses.kinked import Kinked
from leastwise.losses.parametric import Parametric

_NORMAL = NormalDist()
_KERNEL_SHARE = 0.5  # the sd of the normal kernel, as a share of Hall and Sheather's interval
_ON_THE_FIT = 1e-11  # a residual this small beside the response is only rounding
# Where the response is far from 0 it must also be small beside the others, or smaller still.
_BESIDE_RESIDUALS, _SURELY_ROUNDING = 1e-7, 1e-14


class Quantile(Parametric, Kinked):
    """τ (y − s) for a row above the fit, and (1 − τ) (s − y) for one below."""

    name = compiled_name = "quantile"
    model_title = "Quantile regression"
    parameter_name, bounds, example = "tau", (0.0, 1.0), 0.5
    in_units_of_y, most_classes = True, 0
    # From a fit's residuals: their sd were they normal, the kernel's, and their rounding.
    spread, bandwidth, rounding = 1.0, 1.0, 0.0

    def kink(self, y: Floats) -> Floats:
        return y

    def middle_slope(self, y: Floats) -> float:
        return 0.5 - self.parameter

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return super().derivative(y, scores) * (np.abs(scores - y) > self.rounding)

    def fisher_information(self, y: Floats, scores: Floats) -> Floats:
        """Powell's kernel estimate of the density of each row's error at 0."""
        heights = np.exp(-0.5 * ((scores - y) / self.bandwidth) ** 2)
        # The fit goes through some rows whatever the density is.
        heights = heights * (1.0 - 0.5 * (np.abs(scores - y) <= self.rounding))
        return heights / (self.bandwidth * math.sqrt(2 * math.pi))

    def calibrated(self, total: Total, rows: int) -> Self:
        """The spread comes from the mean of log |r|, which is a sum, and which outliers hardly
        move. The interval is τ ± n^(−1/3) 1.96^(2/3) (1.5 φ(q)² / (2 q² + 1))^(1/3), q = Φ⁻¹(τ)."""
        from scipy.special import ndtri

        other, tau, q = copy.copy(self), self.parameter, _NORMAL.inv_cdf(self.parameter)
        logs, weight, residuals = total(_row_sizes)
        if weight:
            size = math.exp(logs / weight)
            beside_residuals = _SURELY_ROUNDING * size + _BESIDE_RESIDUALS * residuals / weight
            other.rounding = min(_ON_THE_FIT * size, beside_residuals)
        logs, weight = total(other._log_residuals)
        if_normal = np.log(np.abs(ndtri(np.linspace(0, 1, 20_002)[1:-1]) - q) + 1e-5).mean()
        other.spread = math.exp(logs / weight - if_normal) if weight else other.rounding or 1e-100
        reach = (1.96**2 * 1.5 * _NORMAL.pdf(q) ** 2 / (2 * q * q + 1) / rows) ** (1 / 3)
        reach = min(reach, 0.8 * min(tau, 1 - tau))
        interval = _NORMAL.inv_cdf(tau + reach) - _NORMAL.inv_cdf(tau - reach)
        other.bandwidth = _KERNEL_SHARE * other.spread * interval
        other.slope_variance = tau * (1 - tau)
        return other

    def is_at_edge(self, rows: int) -> bool:
        """At most n τ rows lie below a fit, and n (1 − τ) above it."""
        return rows * min(self.parameter, 1 - self.parameter) < 1 - 1e-9

    def typical_curvature(self) -> float:
        return _NORMAL.pdf(_NORMAL.inv_cdf(self.parameter)) / self.spread

    def saved_parameters(self) -> dict[str, Plain]:
        return super().saved_parameters() | {"spread": self.spread}

    def with_saved_parameters(self, saved: dict[str, float]) -> Self:
        other = super().with_saved_parameters(saved)
        other.spread = abs(saved["spread"]) or 1.0
        return other

    def _log_residuals(self, y: Floats, scores: Floats) -> Floats:
        return _logs_above(np.abs(scores - y), self.rounding)


def _row_sizes(y: Floats, scores: Floats) -> Floats:
    return np.column_stack([_logs_above(np.abs(y), 0.0), np.abs(scores - y)])


def _logs_above(sizes: Floats, floor: float) -> Floats:
    """Of the sizes above the floor: their logarithms, and ones."""
    is_above = sizes > floor
    return np.array([np.log(np.where(is_above, sizes, 1.0)), is_above]).T
