"""The candidates from which a selected model was chosen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import polars as pl

from leastwise.arrays import Floats
from leastwise.saved import decode, encode, typed

_OPTIONAL_COLUMNS = ("loss", "error_rate")


@dataclass(frozen=True)
class Candidate:
    size: int  # its terms, principal components or non-zero coefficients
    alpha: float | None  # on a path of penalties
    terms: list[str] | None  # of a subset
    train_error: float | None
    score: float | None  # by the criterion: the cross-validated error, AIC or BIC
    std_error: float | None  # of a cross-validated score
    loss: float | None = None  # the cross-validated loss, where that is not the score over again
    error_rate: float | None = None  # the share of held-out rows misclassified, likewise


@dataclass(frozen=True, eq=False)
class Selection:
    method: str
    criterion: str
    rule: str
    metric: str  # what the errors are
    candidates: list[Candidate]  # from the simplest
    chosen: int
    traced: list[str]  # the coefficients, or the largest few, whose paths are kept
    paths: Floats  # candidates × traced, on standardised columns

    @property
    def extra_columns(self) -> list[str]:
        """The figures beside the score that some candidate has."""
        return [
            key
            for key in _OPTIONAL_COLUMNS
            if any(vars(one)[key] is not None for one in self.candidates)
        ]

    def rows(self) -> list[dict[str, Any]]:
        left_out = {*_OPTIONAL_COLUMNS} - {*self.extra_columns}
        return [
            {key: one for key, one in vars(candidate).items() if key not in left_out}
            | {"chosen": place == self.chosen}
            for place, candidate in enumerate(self.candidates)
        ]

    def frame(self) -> pl.DataFrame:
        figures = dict.fromkeys(("train_error", "score", "std_error"), pl.Float64)
        schema: dict[str, Any] = {
            "size": pl.Int64,
            "alpha": pl.Float64,
            "terms": pl.List(pl.String),
        }
        extra = dict.fromkeys(self.extra_columns, pl.Float64)
        return pl.DataFrame(self.rows(), schema=schema | figures | {"chosen": pl.Boolean} | extra)

    def to_dict(self) -> dict[str, Any]:
        candidates = [vars(candidate) for candidate in self.candidates]
        return vars(self) | {"candidates": candidates, "paths": encode(self.paths)}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Selection:
        candidates = typed(saved["candidates"], list[Candidate])
        traced = typed(saved["traced"], list[str])
        return cls(
            **{key: typed(saved[key], str) for key in ("method", "criterion", "rule", "metric")},
            candidates=candidates,
            chosen=range(len(candidates))[typed(saved["chosen"], int)],
            traced=traced,
            paths=decode(saved["paths"], len(candidates), len(traced)),
        )
