"""What a coefficient is, so that it can be recognised in another fit."""

from __future__ import annotations

from itertools import compress
from typing import NamedTuple

from leastwise.formula import FormulaDesign
from leastwise.formula.values.labels import spell_level
from leastwise.formula.values.layout import Axis
from leastwise.results import Fit


class CoefficientKey(NamedTuple):
    """Equal for `a:b` and `b:a`, and different for one level against two baselines."""

    of_class: tuple[str, str] | None  # any score's name, and that of the class it is against
    factors: frozenset[tuple[str, str | None]]  # each one's name, and its baseline if it has one

    @property
    def baselines(self) -> list[str]:
        found = [base for _, base in sorted(self.factors, key=str) if base is not None]
        return found if self.of_class is None else [self.of_class[1], *found]


def coefficient_keys(fit: Fit) -> list[CoefficientKey]:
    """In the order of `fit.terms`."""
    design = fit.design
    columns: list[frozenset[tuple[str, str | None]]] = [frozenset()]
    if isinstance(design, FormulaDesign):
        for group in design.layout.groups:
            axes = list(zip(group.axes, group.strides, map(_baseline, group.axes), strict=True))
            columns += [
                frozenset((axis.name(j // stride % len(axis)), base) for axis, stride, base in axes)
                for j in range(group.width)
            ]
    else:
        columns += [frozenset([(name, None)]) for name in design.names]
    labels = fit.response.labels
    against = str(labels[0]) if len(labels) > len(fit.coef) else "none"
    return [
        CoefficientKey((score.name, against) if score.name else None, factors)
        for score, is_own in zip(fit.named_scores, fit.is_term.tolist(), strict=True)
        for factors in compress(columns, is_own)
    ]


def _baseline(axis: Axis) -> str | None:
    if axis.omitted is None:
        return None
    label = axis.labels[axis.omitted]
    return label if isinstance(label, str) else spell_level(label, axis.factor.kind)
