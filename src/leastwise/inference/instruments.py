"""What the tests of a fit with instruments found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from leastwise.saved import typed


@dataclass(frozen=True)
class Verdict:
    statistic: float  # F, or chi-squared where `df_denominator` is None
    df: int
    df_denominator: int | None
    p_value: float


@dataclass(frozen=True)
class InstrumentTests:
    first_stage_f: dict[str, float | None]
    endogeneity: Verdict | None
    overidentification: Verdict | None

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> InstrumentTests:
        strengths = typed(saved["first_stage_f"], dict)
        return cls(
            {term: typed(value, float | None) for term, value in strengths.items()},
            typed(saved["endogeneity"], Verdict | None),
            typed(saved["overidentification"], Verdict | None),
        )
