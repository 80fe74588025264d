"""The fits of the groups of one table."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.dataset import Rows
from leastwise.errors import Caveat
from leastwise.formula import FormulaDesign
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.language.syntax import show
from leastwise.formula.values.factors import Factor
from leastwise.formula.values.labels import spell_level
from leastwise.formula.values.levels import KeyedLevels, ListedLevels
from leastwise.inference.covariance import coefficient_table
from leastwise.results.fit import Fit, check_level
from leastwise.solvers.direct.groups import GroupSolutions
from leastwise.sources import Kind
from leastwise.summaries.census import Extent
from leastwise.transforms.categories import Level


@dataclass(frozen=True, eq=False)
class JointFits:
    """The groups that were solved all at once. A whole `Fit` is made only on request."""

    design: FormulaDesign
    is_solved: Mask  # by code
    solutions: GroupSolutions
    ends: Floats  # see `KeyedProducts`
    fit_of: Callable[[int], Fit]

    def outside(self, codes: Ints, rows: Rows) -> int:
        """The cells that lie well outside the range of their group."""
        count = 0
        for j in range(self.ends.shape[1]):
            low, high = Extent(self.ends[0, j, codes], -self.ends[1, j, codes]).far_bounds()
            count += int(np.count_nonzero((rows.number(j) < low) | (rows.number(j) > high)))
        return count


@dataclass(frozen=True, eq=False)
class GroupFits:
    by: Absorbed
    labels: KeyedLevels  # a group's code is its place here
    fits: Mapping[int, Fit]  # but for those that are `together`
    failed: Mapping[int, str]
    together: JointFits | None = None
    warnings: tuple[Caveat, ...] = ()
    where: str | None = None

    @cached_property
    def codes(self) -> list[int]:
        """Of the groups that have a fit, in the order of their levels."""
        return [code for code in self.labels.order.tolist() if code not in self.failed]

    @cached_property
    def names(self) -> list[str]:
        return self.by.spell_levels(self.labels.cells)

    @property
    def columns(self) -> list[str]:
        return [one.inputs[0] for one in self.by.factors]

    @property
    def reasons(self) -> dict[str, str]:
        order = self.labels.order.tolist() if self.failed else []
        return {self.names[code]: self.failed[code] for code in order if code in self.failed}

    def fit(self, code: int) -> Fit:
        """It knows its rows, as if they had been chosen by `where`."""
        fit = (
            self.together.fit_of(code)
            if self.together and code not in self.fits
            else self.fits[code]
        )
        [levels] = self.by.levels([cells.slice(code, 1) for cells in self.labels.cells])
        tests = [f"({self.where})"] if self.where is not None else []
        for one, level in zip(self.by.factors, levels, strict=True):
            value = spell_level(level, one.kind)
            if one.kind is Kind.TEXT or (one.kind is Kind.DATE and isinstance(level, int)):
                value += " 00:00Z" if one.kind is Kind.DATE and one.type.zone else ""
                if "'" in value and '"' in value:  # no formula can spell it
                    return fit
                value = f'"{value}"' if "'" in value else f"'{value}'"
            tests.append(f"{show(one.node)} == {value}")
        return replace(fit, settings=replace(fit.settings, where=" & ".join(tests)))

    def to_dict(self, exponentiate: bool = False) -> dict[str, Any]:
        fits = {self.names[code]: self.fit(code).to_dict(exponentiate) for code in self.codes}
        warnings = list(map(str, self.warnings))
        return {"by": self.columns, "groups": fits, "failed": self.reasons, "warnings": warnings}

    def table(self, level: float = 0.95, exponentiate: bool = False) -> pl.DataFrame:
        """`code`, `term`, the columns of a coefficient table, and `n_obs`."""
        check_level(level)
        parts = [self._table_together(self.together, level, exponentiate)] if self.together else []
        for code, fit in self.fits.items():
            count, table = len(fit.terms), fit.table(level, exponentiate)
            del table["standardized"]
            rows = np.full(count, fit.census.rows)
            parts.append(
                {
                    "code": np.full(count, code),
                    "term": self._terms(code, exponentiate),
                    **table,
                    "n_obs": rows,
                }
            )
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        order = np.argsort(np.argsort(self.labels.order)[columns["code"]], kind="stable")
        return pl.DataFrame({name: one[order] for name, one in columns.items()}, nan_to_null=True)

    @cached_property
    def other_baselines(self) -> dict[int, dict[str, Level]]:
        """By group and factor, where the group lacks the level that is the baseline of others."""
        used = {code: _baselines(fit) for code, fit in self.fits.items()}
        usual: dict[str, Level] = {}
        for key in dict.fromkeys(key for baselines in used.values() for key in baselines):
            seen = {baselines[key]: 1 for baselines in used.values() if key in baselines}
            levels = (fit.design.levels for fit in self.fits.values())
            declared = max((one.of(key).declared for one in levels), key=len)
            usual[key] = ListedLevels(seen, declared).in_order()[0]
        others = {
            code: {key: level for key, level in baselines.items() if level != usual[key]}
            for code, baselines in used.items()
        }
        return {code: found for code, found in others.items() if found}

    def _terms(self, code: int, exponentiate: bool) -> list[str]:
        """Those against another baseline say so, since they stand beside other groups' terms."""
        fit, others = self.fits[code], self.other_baselines.get(code)
        if not others or not isinstance(design := fit.design, FormulaDesign):
            return list(fit.names(exponentiate))

        def against(factors: Iterable[Factor]) -> str:
            levels = [
                spell_level(others[one.key], one.kind) for one in factors if one.key in others
            ]
            return f" vs {', '.join(levels)}" if levels else ""

        endings = [against([design.outcome])]
        for group in design.layout.groups:
            reduced = (axis.factor for axis in group.axes if axis.omitted is not None)
            endings += [against([design.outcome, *reduced])] * group.width
        columns = fit.locate(np.arange(len(fit.terms)))[1].tolist()
        both = zip(fit.names(exponentiate), columns, strict=True)
        return [term + endings[column] for term, column in both]

    def _table_together(
        self, together: JointFits, level: float, exponentiate: bool
    ) -> dict[str, Any]:
        design = together.design
        solutions = together.solutions
        codes = np.flatnonzero(together.is_solved)
        terms = np.array(design.coefficient_names())

        def by_term(values: Floats) -> Floats:
            return values[codes] if design.intercept else values[codes, 1:]

        df = solutions.df[codes, None]
        table = coefficient_table(by_term(solutions.coef), by_term(solutions.std_errors), df, level)
        if exponentiate and len(codes):
            table = self.fit(int(codes[0])).exponentiated(table)
        return {
            "code": np.repeat(codes, len(terms)),
            "term": np.tile(terms, len(codes)),
            **{name: values.ravel() for name, values in table.items()},
            "n_obs": np.repeat(df.astype(np.int64) + len(terms), len(terms)),
        }


def public_levels(by: Absorbed, labels: KeyedLevels) -> list[tuple[Level, ...]]:
    """By code. A date is given as its text."""
    levels, kinds = by.levels(labels.cells), [one.kind for one in by.factors]
    if Kind.DATE not in kinds:
        return levels
    return [tuple(map(_public_level, level, kinds)) for level in levels]


def _public_level(level: Level, kind: Kind) -> Level:
    return spell_level(level, kind) if kind is Kind.DATE else level


def level_frame(by: Absorbed, labels: KeyedLevels, taken: Collection[str]) -> pl.DataFrame:
    """A row for each code, to stand beside columns whose names are `taken`."""
    names = [one.inputs[0] + ("_" if one.inputs[0] in taken else "") for one in by.factors]
    columns = zip(*public_levels(by, labels), strict=True)
    return pl.DataFrame(dict(zip(names, map(list, columns), strict=True)), strict=False)


def _baselines(fit: Fit) -> dict[str, Level]:
    """By factor. The first class is the baseline of the others, unless cut-points part them."""
    if not isinstance(design := fit.design, FormulaDesign):
        return {}
    axes = (axis for group in design.layout.groups for axis in group.axes)
    found = {one.factor.key: one.labels[one.omitted] for one in axes if one.omitted is not None}
    labels = design.response.labels if fit.named_scores[0].has_intercept else ()
    return found | {design.outcome.key: labels[0]} if labels else found
