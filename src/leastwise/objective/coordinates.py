"""The change of variables between a solver's parameters and the model's coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Parameters θ under which a score is θ₀ + Σⱼ θⱼ (xⱼ − centreⱼ) / scaleⱼ, over `columns` only.

    The rows are never centred or scaled, so sparse ones stay sparse: the parameters are converted
    instead. Every method works along the last axis.
    """

    intercept: bool
    columns: Ints
    centre: Floats  # of all columns; zero without an intercept
    scale: Floats  # of all columns

    @property
    def first_slope(self) -> int:
        """Its place among a score's parameters."""
        return 1 if self.intercept else 0

    @property
    def size(self) -> int:
        return self.first_slope + len(self.columns)

    def coefficients(self, parameters: Floats, origin: Floats | float = 0.0) -> Floats:
        """The same scores as coefficients of [1, x − origin]."""
        coef = np.zeros((*parameters.shape[:-1], 1 + len(self.scale)))
        slopes = coef[..., 1:]
        slopes[..., self._at] = parameters[..., self.first_slope :] / self._scale
        if self.intercept:
            coef[..., 0] = parameters[..., 0] - slopes @ self._shift(origin)
        return coef

    def parameters(self, coef: Floats) -> Floats:
        """The inverse of `coefficients`."""
        slopes = coef[..., 1:][..., self._at]
        level = coef[..., 0] + slopes @ self.centre[self._at]
        return self._with_level(level, slopes * self._scale)

    def gradient(self, sums: Floats, origin: Floats | float = 0.0) -> Floats:
        """The transpose of `coefficients`: from Σ r [1, x − origin] to the same in θ's terms."""
        slopes = sums[..., 1:][..., self._at] - sums[..., :1] * self._shift(origin)[self._at]
        slopes /= self._scale
        return self._with_level(sums[..., 0], slopes)

    def _with_level(self, level: Floats, slopes: Floats) -> Floats:
        return np.concatenate([level[..., None], slopes], axis=-1) if self.intercept else slopes

    def _shift(self, origin: Floats | float) -> Floats:
        return self.centre - origin if np.ndim(origin) else self.centre

    @cached_property
    def _at(self) -> Ints | slice:
        return slice(None) if len(self.columns) == len(self.scale) else self.columns

    @cached_property
    def _scale(self) -> Floats:
        return self.scale[self._at]
