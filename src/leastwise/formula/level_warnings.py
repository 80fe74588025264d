"""What the levels of a design may show to be doubtful."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from leastwise.errors import Caveat, counted, listed, quoted
from leastwise.formula.base import Design
from leastwise.formula.design import FormulaDesign
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.labels import fold_case, spell_level
from leastwise.formula.values.levels import SeenLevels

_FEWEST_IDENTIFIERS = 20


def level_warnings(design: Design) -> list[Caveat]:
    if not isinstance(design, FormulaDesign):
        return []
    numbers = {one.key for one in design.factors if one.role is Role.NUMBERS}
    warnings = [one.warning for one in design.source.doubts if numbers.issuperset(one.factors)]
    for one, levels, part in design.categories():
        found = design.states.common[one.key].respellings if one.min_count else ()
        warnings += respelling_warnings(one.subject, one.label, found or levels.respellings(part))
        if one in design.factors:
            warnings += _single_level(one, design.levels)
    warnings += _absent_classes(design)
    for name, levels in design.levels.clusters.items():
        warnings += respelling_warnings(f"column {quoted(name)}", name, levels.respellings())
    return list(dict.fromkeys(warnings))


def identifiers(design: Design, n_rows: int) -> list[str]:
    """The categorical columns in which most rows have a level to themselves, or nearly."""
    many = max(_FEWEST_IDENTIFIERS, 0.8 * n_rows)
    suspects = (one for one in design.factors if one.role is Role.CATEGORY)
    found = [one for one in suspects if len(design.levels.of(one.key)) >= many]
    return list(dict.fromkeys(name for one in found for name in one.inputs))


def _absent_classes(design: FormulaDesign) -> Iterator[Caveat]:
    outcome = design.outcome
    if outcome.role is not Role.ORDINAL:
        return
    seen = design.levels.of(outcome.key).counts
    if absent := [spell_level(one, outcome.kind) for one in outcome.steps if one not in seen]:
        yield Caveat(
            "absent_classes",
            f"{outcome.subject} is never {listed(absent, joiner='or')} in the rows used, so the "
            "model has no term and no probability for that.",
            "Check the spelling, or take it from the list.",
            subject=outcome.label,
        )


def _single_level(factor: Factor, levels: SeenLevels) -> Iterator[Caveat]:
    if len(seen := levels.of(factor.key).counts) == 1:
        [level] = seen
        yield (
            Caveat(
                "single_level",
                f"{factor.subject} is {quoted(spell_level(level, factor.kind))} in every row used, "
                "so its effect cannot be estimated.",
                subject=factor.label,
            )
        )


def respelling_warnings(subject: str, name: str, found: Sequence[str]) -> Iterator[Caveat]:
    """Of the `respellings` of levels in any role: terms, classes, absorbed, clusters and groups."""
    if not found:
        return
    groups: dict[str, list[str]] = {}
    for level, plain in zip(found, fold_case(pl.Series(found)), strict=True):
        groups.setdefault(plain, []).append(level)
    first, *others = groups.values()
    more = f", and {counted(len(others), 'more such group')}" if others else ""
    is_case = len({one.casefold() for one in first}) == 1
    how = "letter case" if is_case else "a last full stop, curly quotes or wide letters"
    yield (
        Caveat(
            "respelled_levels",
            f"{subject} has levels that differ only by {how}: {listed(first)}{more}. "
            "They are kept apart; if they mean the same, spell them alike.",
            subject=name,
        )
    )
