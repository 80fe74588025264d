"""The scores that a loss takes for each row, and which coefficients each of them has."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Ints, Mask


class Columns(enum.Enum):
    """Those of which a score is a sum. Scores that have none come last."""

    BEFORE_BAR = 0  # the formula's terms
    AFTER_BAR = 1  # the terms after its bar, or the same where it has no bar
    NONE = 2  # only an intercept, so it is the same in all rows, as a cut-point or a scale is


@dataclass(frozen=True)
class Score:
    """Its terms are called `name|column`, or just `name` where it has no columns."""

    name: str = ""
    columns: Columns = Columns.BEFORE_BAR
    # False for a first score that counts only by its differences from the others, the cut-points.
    has_intercept: bool = True
    in_units_of_y: bool = False  # as a mean of y is, while a logarithm or log odds has no unit
    favours: str = ""  # what a higher score makes likelier, where a reader could not guess
    logarithm_of: str = ""  # the parameter, for a score with no columns that is the log of one

    @classmethod
    def log(cls, parameter: str) -> Score:
        return cls(f"log({parameter})", Columns.NONE, logarithm_of=parameter)

    def term(self, column: str) -> str:
        if self.columns is Columns.NONE:
            return self.name
        return f"{self.name}|{column}" if self.name else column


def term_mask(scores: Sequence[Score], intercept: bool, width: int, sides: Mask | None) -> Mask:
    """Scores × [1, x]: which coefficients are terms of the model. The others are 0.

    `sides` is 2 × [1, x]: what stands before the bar, and what after it; None where all is both.
    """
    mask = np.zeros((len(scores), 1 + width), dtype=np.bool_)
    for row, score in zip(mask, scores, strict=True):
        if score.columns is Columns.NONE:
            row[0] = True
        else:
            row[:] = True if sides is None else sides[score.columns.value]
            row[0] &= intercept and score.has_intercept
    return mask


def sides_of_columns(sides: Mask | None, columns: Ints) -> Mask | None:
    """For a design of the intercept and only these columns."""
    return None if sides is None else sides[:, np.append(0, columns + 1)]


def without_first_intercept(coef: Floats) -> Floats:
    """Scores × [1, x] along the last two axes, with the first intercept taken from every score."""
    moved = coef.copy()
    moved[..., 0] -= coef[..., :1, 0]
    return moved
