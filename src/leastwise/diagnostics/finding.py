"""A reason to doubt a model, and the phrases that such reasons share."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from leastwise.errors import printable
from leastwise.formula import Design
from leastwise.formula.rewriting import rewrite

_LONGEST_FORMULA = 240


@dataclass(frozen=True)
class Finding:
    """What is wrong, how that is known, and what would help. All four are plain text."""

    # One of leak, few_rows, response, influence, curvature, knots, odds, hazards, spread,
    # few_levels, group_means, random_slope, outlying_group, effect_distribution, drift, dependence
    # or collinearity
    kind: str
    title: str
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.title}.\n{self.evidence}\n{self.advice}"


def refit_advice(
    design: Design,
    remove: Collection[str] = (),
    add: Sequence[str] = (),
    response: str | None = None,
) -> str:
    """A last sentence that gives the changed formula; empty if there is none, or it is too long."""
    formula = rewrite(design, remove, add, response)
    return f" Try: {printable(formula)}" if formula and len(formula) <= _LONGEST_FORMULA else ""


def format_p_value(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"


def percent(share: float) -> str:
    """Never rounded up to 100%."""
    for decimals in range(5):
        if round(100 * share, decimals) < 100:
            return f"{share:.{decimals}%}"
    return "over 99.9999%"


def format_figure(value: float) -> str:
    """Three digits, or a whole number where that is as short."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
