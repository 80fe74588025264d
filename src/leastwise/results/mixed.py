"""What a fit with random effects or smooths has beside its coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.groupings import CodedGrouping

if TYPE_CHECKING:
    from leastwise.inference.smooth_tests import SmoothTest
    from leastwise.summaries.mixed import MixedSums


@dataclass(frozen=True, eq=False)
class GroupVariance:
    """Of one grouping's effects on [1, z]."""

    root: Floats  # R, where their covariance is R Rᵀ
    share: float | None  # of the variance that the terms leave in a score
    # Levels × [1, z], given the other coefficients. None if probes stood in for a factor.
    std_errors: Floats | None = None
    probe_errors: Floats | None = None  # the standard error that probes add to each sd

    @property
    def sds(self) -> Floats:
        return np.asarray(np.linalg.norm(self.root, axis=1))

    def correlation(self, first: int, second: int) -> float | None:
        size = self.sds[first] * self.sds[second]
        return float(np.clip(self.root[first] @ self.root[second] / size, -1, 1)) if size else None


@dataclass(frozen=True, eq=False)
class Mixed:
    is_reml: bool
    edf: float  # of the whole model, its random effects too
    groupings: tuple[GroupVariance, ...] = ()
    smooths: tuple[SmoothTest, ...] = ()
    # For least squares, with a column for every level; else those of the last weighted least
    # squares. None where they are too large to keep.
    sums: MixedSums | None = None
    # F with F Fᵀ = (Xᵀ W X + S)⁻¹, for leverages. It is kept only if the covariance is robust.
    bread: Floats | None = None
    # Of smooths alone: log L with their bends integrated out, as beside random effects, and the
    # number of its parameters. The fit's own likelihood takes the curves as given.
    marginal_log_likelihood: float | None = None
    marginal_parameters: int | None = None

    @property
    def is_probed(self) -> bool:
        return any(one.probe_errors is not None for one in self.groupings)

    def by_grouping(self, design: Design) -> list[tuple[CodedGrouping, GroupVariance]]:
        assert isinstance(design, FormulaDesign)
        return list(zip(design.coded_groupings, self.groupings, strict=True))

    def sds(self, design: Design) -> dict[str, dict[str, float]]:
        return {coded.name: _by_term(coded, one.sds) for coded, one in self.by_grouping(design)}

    def correlations(self, design: Design) -> dict[str, dict[str, dict[str, float | None]]]:
        """Each pair stands under both its terms. One with an sd of 0 has None."""
        found: dict[str, dict[str, dict[str, float | None]]] = {}
        for coded, one in self.by_grouping(design):
            for pair in (pair for own in coded.block.sets for pair in combinations(own, 2)):
                for j, k in pair, pair[::-1]:
                    row = found.setdefault(coded.name, {}).setdefault(coded.names[j], {})
                    row[coded.names[k]] = one.correlation(j, k)
        return found

    def shares(self, design: Design) -> dict[str, float | None]:
        return {coded.name: one.share for coded, one in self.by_grouping(design)}

    def effects(self, design: Design) -> pl.DataFrame:
        frames = []
        both = zip(self.by_grouping(design), design.random_effects or (), strict=True)
        for (coded, one), effects in both:
            order, levels = coded.labels.order, pl.Series(coded.spell_levels(), dtype=pl.String)
            errors = np.full(effects.shape, np.nan) if one.std_errors is None else one.std_errors
            for column in coded.columns:
                cells = {"grouping": coded.name, "level": levels, "term": coded.names[column]}
                numbers = {"effect": effects[order, column], "std_error": errors[order, column]}
                frames.append(pl.DataFrame(cells | numbers, nan_to_null=True))
        return pl.concat(frames)

    def to_dict(self, design: Design) -> dict[str, Any]:
        found: dict[str, Any] = {"reml": self.is_reml, "edf": self.edf}
        if self.smooths:
            keys = "edf", "statistic", "df", "p_value"
            found["smooths"] = {
                it.name: {key: getattr(it, key) for key in keys} for it in self.smooths
            }
        if groupings := self.by_grouping(design):
            found["n_levels"] = {coded.name: len(coded.labels) for coded, _ in groupings}
            found["random_sd"] = self.sds(design)
            found["random_correlation"] = self.correlations(design)
            found["variance_share"] = self.shares(design)
        if self.is_probed:
            found["probe_error"] = {
                coded.name: _by_term(coded, one.probe_errors)
                for coded, one in groupings
                if one.probe_errors is not None
            }
        return found


def _by_term(coded: CodedGrouping, values: Floats) -> dict[str, float]:
    return {coded.names[column]: float(values[column]) for column in coded.columns}
