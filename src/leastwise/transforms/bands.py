"""`cut`: the band of numbers that each value falls in, as a category."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats, Ints
from leastwise.errors import UsageError
from leastwise.expression import Value, first, of
from leastwise.matrix.doubledouble import Numbers, as_float64
from leastwise.transforms.base import Constant, Numeric, check_truth, check_whole, listed_numbers
from leastwise.transforms.splines import KnotLearner, Knots


@dataclass(frozen=True)
class Bands(Numeric):
    breaks: tuple[float, ...]  # ascending
    labels: tuple[str, ...] | bool  # True to spell the breaks, False for numbers from 1
    include_lowest: bool
    right: bool
    has_jumps = has_domain = True

    def places(self, values: Floats, state: Any) -> Ints:
        """Each value's band from 0, or −1 outside them all."""
        places = np.searchsorted(self.breaks, values, side="left" if self.right else "right") - 1
        last = len(self.breaks) - 2
        if self.include_lowest:
            is_end = (values == self.breaks[0]) | (values == self.breaks[-1])
            places = np.where(is_end, places.clip(0, last), places)
        return np.where(places > last, -1, places)

    def for_singles(self) -> Bands:
        """For a column of float32, whose 0.1 lies on the break 0.1 and not just above it."""
        return replace(self, breaks=tuple(np.array(self.breaks, np.float32).tolist()))

    def edges(self, state: Any) -> list[float]:
        return list(self.breaks)

    def names(self, state: Any) -> list[str]:
        ends = [repr(one).removesuffix(".0").replace("inf", "Inf") for one in self.breaks]
        return self._band_names(ends)

    def apply(self, values: Numbers, state: Any) -> list[Numbers]:
        places = self.places(as_float64(values), state)
        return [np.where(places < 0, np.nan, places + 1.0)]

    def expression(self, operands: Sequence[Value], state: Any) -> Value:
        numbers = [float(band) for band in range(1, len(self.edges(state)))]
        return self.by_band(operands[0], numbers, state)

    def by_band(self, x: Value, results: Sequence[Value], state: Any) -> Value:
        """The expression for the result of the band that x is in; null outside the breaks."""
        low, *inner, high = self.edges(state)
        below = "<=" if self.right else "<"
        cases: list[tuple[Value, Value]] = []
        if math.isfinite(low):
            cases.append((of("<" if self.include_lowest else below, x, low), None))
        cases += [(of(below, x, edge), one) for edge, one in zip(inner, results, strict=False)]
        if not math.isfinite(high):
            return first(cases, results[-1])
        return first([*cases, (of("<=" if self.include_lowest else below, x, high), results[-1])])

    def advice(self) -> str:
        return (
            "The value is outside the breaks. Widen them, to -Inf and Inf if need be; "
            "for a value on the outermost break, add include.lowest=True."
        )

    def _band_names(self, ends: Sequence[str]) -> list[str]:
        if isinstance(self.labels, tuple):
            return list(self.labels)
        form = "({},{}]" if self.right else "[{},{})"
        names = [form.format(*pair) for pair in itertools.pairwise(ends)]
        if self.include_lowest:
            names[0], names[-1] = "[" + names[0][1:], names[-1][:-1] + "]"
        return names


@dataclass(frozen=True)
class EvenBands(Bands, KnotLearner):
    """Of equal width over the training range. The outer two take in whatever lies beyond it."""

    count: int

    @property
    def intervals(self) -> int:
        return 1

    def places(self, values: Floats, state: Knots) -> Ints:
        inner = self.edges(state)[1:-1]
        return np.searchsorted(inner, values, side="left" if self.right else "right")

    def edges(self, state: Knots) -> list[float]:
        return [-np.inf, *self._breaks(state)[1:-1].tolist(), np.inf]

    def names(self, state: Knots) -> list[str]:
        """As in R: the ends moved out by 0.1% of the range, and 3 digits if they are enough."""
        breaks = self._breaks(state)
        breaks[[0, -1]] += (breaks[-1] - breaks[0]) / 1000 * np.array([-1, 1])
        for digits in range(3, 18):
            ends = [f"{one:.{digits}g}" for one in breaks]
            if len(set(ends)) == len(ends):
                return self._band_names(ends)
        return self._band_names([f"{one}#{place}" for place, one in enumerate(ends)])

    def _breaks(self, state: Knots) -> Floats:
        return np.linspace(state.knots[0], state.knots[-1], self.count + 1)


def cut(
    breaks: int | tuple[float, ...],
    labels: Constant = True,
    include_lowest: bool = False,
    right: bool = True,
) -> Bands:
    check_truth("include.lowest", include_lowest)
    check_truth("right", right)
    if isinstance(breaks, tuple):
        ends = listed_numbers("breaks", breaks, may_be_infinite=True)
        count = len(ends) - 1
        if count < 1 or len(set(ends)) < len(ends):
            raise UsageError("cut needs two breaks or more, all different.\nWrite [0, 5, 10].")
    else:
        check_whole("the number of bands", breaks, 2, limits.CLASSES)
        ends, count = (), breaks
    if not isinstance(labels, bool):
        labels = tuple(map(str, labels if isinstance(labels, tuple) else [labels]))
        if not len(labels) == len(set(labels)) == count:
            raise UsageError(
                f"cut needs a different label for each band, and there are {count}.\n"
                "Give that many labels, or none."
            )
    settings = ends, labels, include_lowest, right
    return Bands(*settings) if ends else EvenBands(*settings, count)
