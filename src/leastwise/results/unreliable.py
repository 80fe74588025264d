"""The new rows whose predictions should not be trusted, and the warnings about them."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from leastwise.dataset import Rows
from leastwise.errors import Caveat, counted, listed, quoted
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.new_levels import new_groups, new_levels
from leastwise.results.fit import Fit
from leastwise.running.stream import merge

_MOST_COLUMNS_NAMED = 5
_FEWEST_NEW_LEVELS = 5  # rows; a single new customer is no surprise


@dataclass(frozen=True)
class UnreliableRows:
    outside: Counter[int] = field(default_factory=Counter)  # rows, by input column
    unsettled: int = 0  # rows that depend on a dropped term
    without_effects: int = 0
    rows: int = 0
    with_new_levels: Counter[str] = field(default_factory=Counter)  # rows, by category

    @classmethod
    def of(cls, fit: Fit, rows: Rows) -> UnreliableRows:
        outside, unsettled, x = Counter[int](), 0, rows.batch.x
        trained = fit.census.extent
        # Sparse arrays have no ranges, and may meet a model of dense ones or the reverse.
        if trained is not None and len(trained.low) == len(rows.extent.low):
            low, high = trained.far_bounds()
            for j in np.flatnonzero((rows.extent.low < low) | (rows.extent.high > high)).tolist():
                if _covers_cycle(fit.design, j, high[j] - low[j]):
                    continue
                values = rows.number(j)
                outside[j] = int(np.count_nonzero((values < low[j]) | (values > high[j])))
        if (direction := fit.null_direction) is not None:
            sizes = x.map_entries(np.abs).matvec(np.abs(direction))
            breaches = np.abs(x.matvec(direction))
            unsettled = int(np.count_nonzero(breaches > 1e-6 * sizes))
        design, new = fit.design, Counter[str]()
        if isinstance(design, FormulaDesign):
            for factor, is_new in new_levels(design, rows.used).items():
                new[factor.subject] = int(is_new.sum())
            # The cells of a learned pair are often empty, and its inputs have their own checks.
            pairs = (one for one in design.groupings if len(one.category.factors) > 1)
            cells = {one.name for one in pairs if fit.has_learned_terms}
            for name, is_new in new_groups(design, rows.used).items():
                if name not in cells:
                    new[f"the grouping {quoted(name)}"] = int(is_new.sum())
        return cls(outside, unsettled, rows.census.unsettled, len(rows.batch), new)

    def __add__(self, other: UnreliableRows) -> UnreliableRows:
        return UnreliableRows(*merge((*vars(self).values(),), (*vars(other).values(),)))

    def warnings(self, fit: Fit) -> list[Caveat]:
        found = []
        if self.outside:
            names, trained = fit.design.numeric_inputs, fit.census.extent
            assert trained is not None
            ranked = sorted(self.outside.items(), key=lambda item: (-item[1], item[0]))
            lines = [
                f"{quoted(names[j])} lies well outside its training range "
                f"({_range_text(trained.low[j], trained.high[j])}) in {counted(count, 'row')}"
                for j, count in ranked[:_MOST_COLUMNS_NAMED]
            ]
            if others := len(ranked) - len(lines):
                lines.append(f"so do {counted(others, 'more column')}")
            found.append(
                Caveat(
                    "extrapolation",
                    f"extrapolation: {'; '.join(lines)}.",
                    "The model has seen nothing like those rows. Check their units, or fit to data "
                    "that covers them.",
                )
            )
        if self.unsettled:
            dropped = [fit.terms[j] for j in np.flatnonzero(np.isnan(fit.estimates))]
            found.append(
                Caveat(
                    "unsettled_prediction",
                    "the training data do not settle the prediction for "
                    f"{counted(self.unsettled, 'row')}, where a dropped term "
                    f"({listed(dropped, most=4, joiner='or')}) no longer repeats the others.",
                    "Its effect was taken as 0. Fit to data that includes such rows.",
                )
            )
        found += [
            Caveat(
                "new_levels",
                f"{subject} has a level that the fit never saw in {count:,} of {self.rows:,} rows, "
                "so it tells their predictions nothing.",
                "Check its spelling and letter case, or fit to data that has those levels.",
            )
            for subject, count in self.with_new_levels.items()
            if count >= _FEWEST_NEW_LEVELS and 2 * count > self.rows
        ]
        if self.without_effects:
            found.append(
                Caveat(
                    "no_absorbed_effect",
                    f"there is no prediction for {counted(self.without_effects, 'row')}, whose "
                    "absorbed effects the training data do not settle: the fit dropped a level, no "
                    "chain of rows connects the levels, or the row breaks a relation among levels "
                    "and terms that held in every fitted row.",
                    "Fit to data that includes such rows.",
                )
            )
        return found


def _covers_cycle(design: Design, place: int, span: float) -> bool:
    """Whether the input is periodic, and every value repeats one within a range of that span."""
    periods = design.periods if isinstance(design, FormulaDesign) else {}
    return span >= periods.get(design.numeric_inputs[place], math.inf)


def _range_text(low: float, high: float) -> str:
    return f"{low:.6g} to {high:.6g}" if low <= high else "it was empty"
