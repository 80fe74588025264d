"""The ways in which a numeric input might enter a formula, from the simplest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.transforms.splines import Knots, Spline


@dataclass(frozen=True)
class Shape:
    terms: tuple[str, ...]  # with {0} for the input
    columns: Callable[[Floats], Floats]  # rows × columns, which span what those terms do
    is_one_function: bool = False


def probes(values: Floats, least: float) -> list[Shape]:
    """A few shapes that between them notice most curves. `least` is the lowest value of all."""
    flexible = _spline(values, 6) if len(values) >= 60 else _powers(values, 3)
    return [_powers(values, 2), *_concave_shapes(least)[:1], flexible]


def replacements(values: Floats, least: float) -> list[Shape]:
    """Shapes to stand in the place of the input's present terms."""
    found = _concave_shapes(least)
    if np.abs(values).max() < 20:
        found.append(Shape(("exp({0})",), partial(_single_column, np.exp), is_one_function=True))
    distinct = len(np.unique(values))
    found += [_powers(values, degree) for degree in (2, 3, 4) if degree < distinct]
    return found + [
        _spline(values, df) for df in (6, 10, 16) if df < min(distinct, len(values) / 10) / 2
    ]


def additions(values: Floats, least: float) -> list[Shape]:
    """Shapes to go beside terms that have to stay. A power comes with all lower ones."""
    powers = [
        Shape(
            ("{0}", *(f"I({{0}}^{k})" for k in range(2, degree + 1))),
            _powers(values, degree).columns,
        )
        for degree in (2, 3, 4)
    ]
    return [*_concave_shapes(least), *powers]


def _concave_shapes(least: float) -> list[Shape]:
    functions: dict[str, np.ufunc] = {}
    if least > 0:
        functions = {"log({0})": np.log, "sqrt({0})": np.sqrt, "I(1 / {0})": np.reciprocal}
    elif least == 0:
        functions = {"log1p({0})": np.log1p, "sqrt({0})": np.sqrt}
    return [
        Shape((term,), partial(_single_column, function), is_one_function=True)
        for term, function in functions.items()
    ]


def _single_column(function: np.ufunc, values: Floats) -> Floats:
    return np.asarray(function(values))[:, None]


def _powers(values: Floats, degree: int) -> Shape:
    centre, scale = float(values.mean()), float(values.std())

    def columns(x: Floats) -> Floats:
        powers = np.polynomial.hermite_e.hermevander((x - centre) / scale, degree)
        return np.asarray(powers[:, 1:], dtype=np.float64)

    return Shape((f"poly({{0}}, {degree})",), columns)


def _spline(values: Floats, df: int) -> Shape:
    knots = Knots(tuple(np.quantile(values, np.linspace(0, 1, df - 1)).tolist()))
    return Shape((f"bs({{0}}, {df})",), lambda x: np.array(Spline(df).apply(x, knots)).T)
