"""The table of a learned model: its inputs and pairs, from the one that matters most."""

from __future__ import annotations

import math

from leastwise.errors import counted
from leastwise.formula import FormulaDesign
from leastwise.formula.language.syntax import Call, walk
from leastwise.formula.values.coding import CodedTerm
from leastwise.links import IDENTITY, LOG
from leastwise.report.cells import Table, format_number
from leastwise.results import Fit
from leastwise.results.contributions import Parts
from leastwise.transforms.dates import DatePart

_MOST_SHOWN = 20
_MOST_DECIMALS = 6
# Where an input has several kinds of term, the first of these stands for it.
_KINDS = [
    "curve",
    "surface",
    "curves by level",
    "shrunken cells",
    "shrunken levels",
    "levels",
    "line",
]
_CYCLES = {("h", "D"): "hour", ("D", "W"): "weekday", ("M", "Y"): "season"}


def inputs_table(fit: Fit) -> tuple[tuple[Table, ...], list[str]]:
    """And its notes. Where the terms were learned too, it replaces their coefficients."""
    assert fit.learning is not None
    sizes, shapes = fit.learning.importance, _shapes(fit)
    total, rest = sum(sizes.values()) or 1.0, len(sizes) - _MOST_SHOWN
    largest = max(sizes.values(), default=0.0)
    rows = [
        [name, shapes.get(name, ""), _format_size(size, largest), f"{size / total:.0%}"]
        for name, size in list(sizes.items())[:_MOST_SHOWN]
    ]
    tables = (Table("Inputs", ["input", "as", "importance", "share"], rows),) if rows else ()
    notes = [f"Importance is the sd of what an input adds to {score_title(fit)}."] if rows else []
    if any(":" in row[0] for row in rows):
        notes.append("A pair, a:b, counts only what it adds to its two inputs.")
    if rest > 0:
        notes.append(f"These are the first {_MOST_SHOWN} of {len(sizes):,}; --json gives all.")
    if not fit.has_learned_terms:
        return tables, notes
    shrunk = f"The {counted(len(fit.estimates), 'coefficient')} are shrunk"
    if fit.design.has_smooths:
        notes.append(f"{shrunk}, and mean little one by one.")
        notes.append("plot.shapes and the report draw every curve and pair.")
    else:
        notes.append(f"{shrunk}; --json and tidy() give them.")
    return tables, notes


def score_title(fit: Fit) -> str:
    """What the terms add up to."""
    loss, name = fit.loss, fit.design.response_name
    if loss.name in ("logistic", "multinomial"):
        return "the log odds"
    is_plain = not (fit.classes or loss.has_named_scores or loss.compares_rows)
    if is_plain and loss.mean_link in (IDENTITY, LOG):
        return name if loss.mean_link == IDENTITY else f"log mean {name}"
    return "the score"


def _format_size(size: float, largest: float) -> str:
    """To the decimals of the largest, so that a trifle looks like one."""
    if not 10.0**-_MOST_DECIMALS < largest / 100 < 10.0**_MOST_DECIMALS:
        return format_number(size, 3)
    return f"{size:,.{max(2 - math.floor(math.log10(largest)), 0)}f}"


def _shapes(fit: Fit) -> dict[str, str]:
    design = fit.design
    assert isinstance(design, FormulaDesign)
    parts, kinds, cycles = Parts.of(design), dict[int, list[str]](), dict[int, list[str]]()
    for part, term in zip(parts.of_terms, design.coded, strict=True):
        kinds.setdefault(part, []).append(_shape_of(term))
        cycles.setdefault(part, []).extend(_cycles_of(term))
    for part in parts.of_effects:
        kinds.setdefault(part, []).append(
            "shrunken cells" if parts.inputs[part][1:] else "shrunken levels"
        )
    found = {}
    for part, own in kinds.items():
        words = [min(own, key=_KINDS.index)]
        if named := [one for one in _CYCLES.values() if one in cycles.get(part, ())]:
            words = [*(words if parts.inputs[part][1:] else ["trend"]), *named]
        for score in fit.named_scores:  # as in zero|x
            found[score.term(parts.names[part])] = ", ".join(words)
        found[parts.names[part]] = ", ".join(words)
    return found


def _shape_of(term: CodedTerm) -> str:
    has_levels = any(one.has_levels for one in term.factors)
    if not any(one.smooth or one.size for one in term.factors):
        return "levels" if has_levels else "line"
    return "curves by level" if has_levels else "surface" if term.inputs[1:] else "curve"


def _cycles_of(term: CodedTerm) -> list[str]:
    nodes = (node for one in term.factors if one.smooth for node in walk(one.node))
    calls = (node.transform for node in nodes if isinstance(node, Call))
    units = ((one.unit, one.within or "") for one in calls if isinstance(one, DatePart))
    return [_CYCLES[one] for one in units if one in _CYCLES]
