"""What the levels of a design may show to be wrong."""

from __future__ import annotations

from leastwise import limits
from leastwise.errors import DataError, nearest, quoted
from leastwise.formula.values.factors import Factor
from leastwise.formula.values.labels import spell_level
from leastwise.formula.values.layout import Layout
from leastwise.formula.values.levels import SeenLevels


def check_base(factor: Factor, levels: SeenLevels) -> None:
    seen = levels.of(factor.key).counts
    for base in (factor.base, *factor.other_bases):
        if seen and base is not None and base not in seen:
            known = [
                spell_level(level, factor.kind) for level in levels.of(factor.key).in_order()[:2000]
            ]
            name = spell_level(base, factor.kind)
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
