"""What an inquiry into one coefficient found. A part that was left out is empty, or None."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from leastwise.arrays import Floats
from leastwise.saved import finite_or_none


@dataclass(frozen=True)
class CoefficientTest:
    """The coefficient under one covariance, with its 95% interval."""

    std_error: float | None
    p_value: float | None
    conf_low: float | None
    conf_high: float | None

    @classmethod
    def of(cls, table: Mapping[str, Floats], place: int) -> CoefficientTest:
        return cls(*(finite_or_none(table[one.name][place]) for one in fields(cls)))


@dataclass(frozen=True)
class Removal:
    """Rows whose removal changes a conclusion, and the figures of the refit without them."""

    n_rows: int
    share: float
    estimate: float
    p_value: float | None
    rows: list[int]  # from 1, the most telling first


@dataclass(frozen=True)
class Clusters:
    column: str
    count: int
    effective: float  # 1 / Σ L², where L is a cluster's share of the information
    heaviest: dict[str, float]  # L, of the first few


@dataclass(frozen=True)
class Bootstrap:
    p_value: float
    conf_low: float | None
    conf_high: float | None
    draws: int


@dataclass(frozen=True, eq=False)
class Sensitivity:
    focus: str
    n_obs: int
    estimate: float
    std_error: float | None
    p_value: float | None
    conf_low: float | None
    conf_high: float | None
    without_term: dict[str, float | None] = field(default_factory=dict)
    without_cluster: dict[str, float | None] = field(default_factory=dict)
    covariances: dict[str, CoefficientTest] = field(default_factory=dict)
    sign_change: Removal | None = None
    significance_change: Removal | None = None
    rows_searched: int = 0  # the most that either search would have removed
    clusters: Clusters | None = None
    wild_bootstrap: Bootstrap | None = None
    robustness_value: float | None = None
    robustness_value_significance: float | None = None
    # The share of what the other terms leave of the response that each explains.
    partial_r_squared: dict[str, float] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON values."""
        return asdict(self)
