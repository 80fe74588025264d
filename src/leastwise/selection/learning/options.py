"""What a user asks of `learn` in the way of curves and pairs, and whether it can be had."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral

from leastwise.errors import UsageError, as_flag, nearest, option, quoted
from leastwise.formula import FormulaDesign
from leastwise.formula.values.factors import Role
from leastwise.losses import Loss
from leastwise.losses.kinked import Kinked
from leastwise.selection.learning.features import MANY_LEVELS, features_of
from leastwise.sources import Kind
from leastwise.transforms.smooths import sign_of

_MOST_COLUMNS = 1_500  # of the straight model; fewer where it has several scores


@dataclass(frozen=True)
class TermOptions:
    curves: bool = True
    pairs: int | None = None  # the most; None to have the rows decide
    monotone: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, curves: object, pairs: object, monotone: object) -> TermOptions:
        curves = as_flag("curves", curves)
        is_count = pairs is not True and isinstance(pairs, Integral) and int(pairs) >= 0
        if not (is_count or (isinstance(pairs, str) and pairs == "auto")):
            raise UsageError(
                f"pairs cannot be {pairs!r}.\nGive 'auto', or the most pairs to have: 0 for none. "
                "To have a pair of your own, write it in the formula, as in te(x, z)."
            )
        if not isinstance(monotone := {} if monotone is None else monotone, Mapping):
            raise UsageError(
                f"monotone cannot be {monotone!r}.\nGive each input its way: "
                "{'debt': 'increasing', 'age': 'decreasing'}."
            )
        for way in monotone.values():
            sign_of(str(way))
        return cls(curves, int(pairs) if isinstance(pairs, Integral) else None, dict(monotone))


def check_term_options(
    term_options: TermOptions, design: FormulaDesign, loss: Loss, has_l1_ratio: bool
) -> str | None:
    """Why there can be no curves or pairs, if so; an error where they were asked for."""
    obstacle = "l1_ratio asks for an elastic net" if has_l1_ratio else _obstacle(design, loss)
    asked = {
        "monotone": term_options.monotone,
        "pairs": term_options.pairs,
        design.penalised_parts: True,
    }
    if obstacle and (names := [name for name, one in asked.items() if name and one]):
        cure = (
            f"Leave out either that or {option('l1_ratio')}" if has_l1_ratio else "Leave that out"
        )
        raise UsageError(f"`learn` cannot have {names[0]} here, since {obstacle}.\n{cure}.")
    if term_options.monotone and loss.outputs_with_columns > 1:
        raise UsageError(
            "monotone needs one score that a prediction rises with, and this model has several.\n"
            "Leave it out; or, for classes in an order, write ordinal(y, [...]) as the response."
        )
    plain = {
        one.factor.inputs[0] for one in features_of(design, term_options.monotone) if one.monotone
    }
    for name in term_options.monotone:
        if name not in design.inputs:
            raise UsageError(
                f"monotone names {quoted(name)}, which is no input.\n{nearest(name, design.inputs)}"
            )
        if name not in plain or any(name in one.inputs for one in design.offsets):
            cure = "Write it alone in the formula, and `learn` will find its curve."
            if design.kinds[name] in (Kind.BOOLEAN, Kind.TEXT):
                cure = "Store it in the data as numbers, such as 0 and 1."
            raise UsageError(
                f"{quoted(name)} can be monotone only if it is a number that is one term as it "
                f"stands.\n{cure}"
            )
    return obstacle


def _obstacle(design: FormulaDesign, loss: Loss) -> str | None:
    if design.is_wide:
        return "the formula has words, hashes or sparse columns"
    if design.source.sides:
        return "the zeros have terms of their own"
    if not design.intercept:
        return "the formula has no intercept"
    if loss.compares_rows:
        return f"the loss {quoted(loss.name)} compares rows with each other"
    if not (loss.has_second_derivative or loss.has_named_scores or isinstance(loss, Kinked)):
        return f"the loss {quoted(loss.name)} has no second derivative"
    scores, width = loss.outputs_with_columns, design.width
    if scores == 1:
        plain = {one.factor for one in features_of(design, {}) if one.factor.role is Role.CATEGORY}
        sizes = (len(design.levels.of(one.key)) for one in plain)
        width -= sum(size for size in sizes if size > MANY_LEVELS)
    if width > _MOST_COLUMNS or width**2 * scores > 2 * _MOST_COLUMNS**2:
        return f"the terms have {width:,} columns already"
    return None
