"""Levels that a fold has and its training rows lack."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Mask
from leastwise.dataset.tables import TableCoder
from leastwise.errors import Caveat, DataError, counted, listed, option
from leastwise.formula import FormulaDesign
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.labels import spell_level
from leastwise.selection.folds import Folds
from leastwise.selection.summaries import FoldSummaries
from leastwise.sources import Chunk
from leastwise.transforms.categories import Level


@dataclass(frozen=True, eq=False)
class UnseenLevels:
    """The levels that a fold has and the rows that predict it lack. It cannot be tested on them."""

    # For each level of a factor, the fold that has it.
    folds_of_levels: list[tuple[FormulaDesign, Factor, Mapping[Level, int]]]
    warnings: list[Caveat]

    @classmethod
    def of(
        cls,
        found: Iterable[tuple[FormulaDesign, Mapping[str, Mapping[Level, int]]]],
        folds: Folds,
        metric: str | None = None,
    ) -> UnseenLevels:
        """A class that was not fitted is simply an error, but it has no finite loss."""
        folds_of_levels, warnings = [], []
        for design, by_factor in found:
            for factor in _categories(design):
                if levels := by_factor.get(factor.key):
                    folds_of_levels.append((design, factor, levels))
                    warnings.append(_about_unseen(design, factor, levels, folds))
            if design.outcome.has_levels and (classes := by_factor.get(design.outcome.key)):
                is_tested = metric not in (None, "loss", "log_loss", "deviance")
                if not is_tested:
                    folds_of_levels.append((design, design.outcome, classes))
                warnings.append(_about_unseen(design, design.outcome, classes, folds, is_tested))
        return cls(folds_of_levels, list(dict.fromkeys(warnings)))

    @classmethod
    def of_summaries(
        cls,
        coders: Sequence[TableCoder],
        summaries: Sequence[FoldSummaries],
        folds: Folds,
        metric: str | None = None,
    ) -> UnseenLevels:
        both = zip(coders, summaries, strict=True)
        return cls.of(
            ((it.design, _untrained_levels(one, folds)) for it, one in both), folds, metric
        )

    def can_predict(self, chunk: Chunk, folds: Folds) -> Mask:
        mask = np.ones(len(chunk), dtype=np.bool_)
        for design, factor, folds_of_levels in self.folds_of_levels:
            if factor is design.outcome:
                levels = list(design.response.labels)
                codes = np.asarray(design.response_values(chunk), int)
            else:
                levels, codes = design.labels(chunk)[factor]
            unseen_in = np.array([folds_of_levels.get(one, -1) for one in levels])
            mask &= unseen_in.take(codes) != folds.of(chunk)
        return mask

    def refusal(self) -> DataError:
        cause = self.warnings[0].what if self.warnings else "each has leverage 1."
        return DataError(
            f"no held-out row can be predicted: {cause}\n"
            "Use fewer terms, and leave out any category that is an ID or that defines the folds."
        )


def _categories(design: FormulaDesign) -> list[Factor]:
    return [
        factor for factor in design.factors if factor.role is Role.CATEGORY and not factor.averages
    ]


def _untrained_levels(summaries: FoldSummaries, folds: Folds) -> dict[str, dict[Level, int]]:
    """By factor, the levels that a tested fold has and its training rows lack, with that fold."""
    first, trained = dict[tuple[str, Level], int](), set[tuple[str, Level]]()
    for fold in sorted(summaries.by_fold):
        for key, seen in summaries.by_fold[fold].levels.listed.items():
            for level in seen.counts:
                if first.setdefault((key, level), fold) != fold and not folds.is_forward:
                    trained.add((key, level))
    found = dict[str, dict[Level, int]]()
    for (key, level), fold in first.items():
        if folds.is_tested(fold) and (key, level) not in trained:
            found.setdefault(key, {})[level] = fold
    return found


def _about_unseen(
    design: FormulaDesign,
    factor: Factor,
    levels: Mapping[Level, int],
    folds: Folds,
    is_tested: bool = False,
) -> Caveat:
    names = listed((spell_level(level, factor.kind) for level in sorted(levels)), most=4)
    if folds.is_forward:
        where, fit, rows = "first in a held-out run", "to the earlier rows", "its rows in that run"
    else:
        where, fit = "in one fold only", "without that fold"
        rows = counted(sum(design.levels.of(factor.key).counts[level] for level in levels), "row")
    outcome = (
        f"which adds {rows} to the errors" if is_tested else f"so the test error leaves out {rows}"
    )
    if factor is design.outcome:
        return Caveat(
            "class_in_one_fold",
            f"the response has the class {names} {where}.",
            f"A fit {fit} cannot predict it, {outcome}. Merge rare classes, or add rows.",
        )
    cure = f"Pass {option('fill', True)}" if folds.is_forward else "Merge rare levels"
    return Caveat(
        "level_in_one_fold",
        f"{factor.subject} has the level {names} {where}.",
        f"A fit {fit} cannot predict it, {outcome}. {cure} to test on them all.",
        subject=factor.label,
    )
