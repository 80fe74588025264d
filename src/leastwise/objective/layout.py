"""Where each score's parameters lie in the one vector that a solver moves."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.losses import Loss
from leastwise.losses.scores import term_mask, without_first_intercept
from leastwise.objective.coordinates import Coordinates


class Layout:
    """Score after score, each with a parameter for every term that it has and `coordinates` keeps.

    A score in the units of y has its parameters in units of y's `spread`, as the others have none.
    A first score with no intercept is centred like any other, so its coefficients get one. That
    does no harm until they are shown, when `as_terms` hands it to the cut-points.
    """

    def __init__(
        self, loss: Loss, coordinates: Coordinates, sides: Mask | None, spread: float
    ) -> None:
        self._coordinates, self._count = coordinates, loss.outputs_with_columns
        self.constants = loss.outputs - self._count
        self._end = self._count * coordinates.size  # of the scores that have columns
        self.has_cut_points = False
        self._kept: Ints | None = None  # places among all that those could have, and the constants
        self.size = self._end
        self.units: Floats | float = 1.0  # of each parameter
        if loss.has_named_scores:
            scores = loss.named_scores()
            mask = term_mask(scores, coordinates.intercept, len(coordinates.scale), sides)
            self._kept = np.flatnonzero(self._flat(mask))
            self.has_cut_points, self.size = not scores[0].has_intercept, len(self._kept)
            units = [[spread if score.in_units_of_y else 1.0] for score in scores]
            self.units = self.from_table(np.broadcast_to(units, mask.shape))

    def coefficients(self, parameters: Floats, origin: Floats | float = 0.0) -> Floats:
        """Outputs × (1 + width) along the last two axes, for the columns [1, x − origin]."""
        coordinates, leading = self._coordinates, parameters.shape[:-1]
        shape = (*leading, self._count, coordinates.size)
        if self._kept is None:
            return coordinates.coefficients(parameters.reshape(shape), origin)
        flat = np.zeros((*leading, self._end + self.constants))
        flat[..., self._kept] = parameters * self.units
        coef = np.zeros((*leading, self._count + self.constants, 1 + len(coordinates.scale)))
        table = flat[..., : self._end].reshape(shape)
        coef[..., : self._count, :] = coordinates.coefficients(table, origin)
        coef[..., self._count :, 0] = flat[..., self._end :]
        return coef

    def as_terms(self, coef: Floats) -> Floats:
        """The same model, with 0 for every coefficient that is no term."""
        return without_first_intercept(coef) if self.has_cut_points else coef

    def parameters(self, coef: Floats) -> Floats:
        """The inverse of `coefficients`, for one fit."""
        table = self._coordinates.parameters(coef[: self._count])
        constants = coef[self._count :, 0]
        if self.has_cut_points:
            constants = constants - table[0, 0]
        return self._kept_entries(np.append(table, constants)) / self.units

    def gradient(self, sums: Floats, origin: Floats | float = 0.0) -> Floats:
        """The transpose of `coefficients`, for flat sums along the last axis: see `passes`."""
        leading, end = sums.shape[:-1], sums.shape[-1] - self.constants
        table = sums[..., :end].reshape(*leading, self._count, end // self._count)
        flat = self._coordinates.gradient(table, origin).reshape(*leading, self._end)
        if self.constants:
            flat = np.concatenate([flat, sums[..., end:]], axis=-1)
        return flat if self._kept is None else flat[..., self._kept] * self.units

    def per_parameter(self, slopes: Floats, level: float = 0.0) -> Floats:
        """From a value for each column, and one for all intercepts."""
        coordinates = self._coordinates
        own = slopes[coordinates.columns]
        flat = np.tile(np.append(level, own) if coordinates.intercept else own, self._count)
        if self.constants:
            flat = np.append(flat, np.full(self.constants, level))
        return self._kept_entries(flat)

    def from_table(self, table: Floats) -> Floats:
        """From a value for each coefficient, outputs × (1 + width)."""
        return self._kept_entries(self._flat(table))

    def largest_by_column(self, values: Floats) -> Floats:
        """From a value for each parameter: the greatest among the scores, for each kept column."""
        if self._kept is not None:
            values, given = np.full(self._end + self.constants, -np.inf), values
            values[self._kept] = given
        table = values[: self._end].reshape(self._count, -1)
        largest: Floats = table[:, self._coordinates.first_slope :].max(axis=0)
        return largest

    def _flat(self, table: Floats | Mask) -> Floats:
        at = self._coordinates.columns + 1
        if self._coordinates.intercept:
            at = np.append(0, at)
        return np.append(table[: self._count, at], table[self._count :, 0])

    def _kept_entries(self, flat: Floats) -> Floats:
        return flat if self._kept is None else flat[..., self._kept]
