"""What the tests of a fit with instruments found."""

from __future__ import annotations

from dataclasses import dataclass

from leastwise.saved import typed


@dataclass(frozen=True)
class HypothesisTest:
    statistic: float  # F, or chi-squared where `df_denominator` is None
    df: int
    df_denominator: int | None
    p_value: float


@dataclass(frozen=True)
class InstrumentTests:
    first_stage_f: dict[str, float | None]
    endogeneity: HypothesisTest | None
    overidentification: HypothesisTest | None

    @classmethod
    def from_dict(cls, saved: dict[str, object]) -> InstrumentTests:
        strengths = typed(saved["first_stage_f"], dict)
        return cls(
            {term: typed(value, float | None) for term, value in strengths.items()},
            typed(saved["endogeneity"], HypothesisTest | None),
            typed(saved["overidentification"], HypothesisTest | None),
        )
