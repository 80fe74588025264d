"""What the levels of a design may show to be wrong, or doubtful."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from leastwise import limits
from leastwise.errors import Caveat, DataError, counted, listed, nearest, quoted
from leastwise.formula.factors import Factor
from leastwise.formula.labels import folded, spelled
from leastwise.formula.layout import Layout
from leastwise.formula.levels import SeenLevels

_FEWEST_IDENTIFIERS = 20


def check_base(factor: Factor, levels: SeenLevels) -> None:
    seen = levels.of(factor.key).counts
    for base in (factor.base, *factor.other_bases):
        if seen and base is not None and base not in seen:
            known = [
                spelled(level, factor.kind) for level in levels.of(factor.key).in_order()[:2000]
            ]
            name = spelled(base, factor.kind)
            raise DataError(
                f"the base {quoted(name)} is not a level of {factor.subject} in the rows used.\n"
                + nearest(name, known)
            )


def check_classes(response: Factor, levels: SeenLevels) -> None:
    if len(levels.of(response.key).counts) > limits.CLASSES:
        raise DataError(
            f"the response, {response.subject}, has more than {limits.CLASSES:,} classes.\n"
            "Group the rare classes; or, if it is a quantity, fit it as a number."
        )


def check_width(layout: Layout) -> None:
    if layout.width > limits.COLUMNS:
        widest = max(layout.groups, key=lambda group: group.width)
        sizes = " × ".join(
            f"{quoted(one.factor.name)} ({len(one.labels):,})" for one in widest.axes
        )
        raise DataError(
            f"the formula makes {layout.width:,} columns, most of all from {sizes}; the limit is "
            f"{limits.COLUMNS:,}.\nLeave that term out, above all if a column in it is an ID."
        )


def is_identifier(factor: Factor, levels: SeenLevels, n_rows: int) -> bool:
    """Whether most rows have a level to themselves, or nearly."""
    return len(levels.of(factor.key).counts) >= max(_FEWEST_IDENTIFIERS, 0.8 * n_rows)


def single_level(factor: Factor, levels: SeenLevels) -> Iterator[Caveat]:
    if len(seen := levels.of(factor.key).counts) == 1:
        [level] = seen
        yield (
            Caveat(
                "single_level",
                f"{factor.subject} is {quoted(spelled(level, factor.kind))} in every row used, "
                "so its effect cannot be estimated.",
                subject=factor.label,
            )
        )


def respelling_warnings(subject: str, name: str, found: Sequence[str]) -> Iterator[Caveat]:
    """Of the `respellings` of levels in any role: terms, classes, absorbed, clusters and groups."""
    if not found:
        return
    groups: dict[str, list[str]] = {}
    for level, plain in zip(found, folded(pl.Series(found)), strict=True):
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
