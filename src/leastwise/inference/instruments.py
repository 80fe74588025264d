"""What the tests of a fit with instruments found."""

from __future__ import annotations

from dataclasses import dataclass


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
