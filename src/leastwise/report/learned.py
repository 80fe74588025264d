"""The table of a learned model: its inputs and pairs, from the one that matters most."""

from __future__ import annotations

from dataclasses import replace

from leastwise.errors import counted
from leastwise.formula import FormulaDesign
from leastwise.formula.coding import CodedTerm
from leastwise.report.wording import Summary, Table, format_number
from leastwise.results import Fit
from leastwise.results.contributions import Parts
from leastwise.results.fit import SHRINKING_SOLVER

_MOST_SHOWN = 20


def with_inputs(summary: Summary, fit: Fit) -> Summary:
    """Where the terms were learned too, it stands in the place of their coefficients."""
    assert fit.learning is not None
    sizes, shapes = fit.learning.importance, _shapes(fit)
    total, rest = sum(sizes.values()) or 1.0, len(sizes) - _MOST_SHOWN
    rows = [
        [name, shapes.get(name, ""), format_number(size, 3), f"{size / total:.0%}"]
        for name, size in list(sizes.items())[:_MOST_SHOWN]
    ]
    tables = (Table("Inputs", ["input", "as", "importance", "share"], rows),) if rows else ()
    note = "Importance is the sd of what an input adds to the score"
    notes = [f"{note}{f'; there are {rest:,} more' if rest > 0 else ''}."] if rows else []
    if fit.solver != SHRINKING_SOLVER:
        return replace(summary, tables=tables, notes=[*notes, *summary.notes])
    shrunk = f"The {counted(fit.coef.size, 'coefficient')} are shrunk, and have no standard errors."
    notes += [f"{shrunk} plot.shapes and the report draw every curve and pair."]
    return replace(summary, tables=tables, notes=[*notes, *summary.notes[:-1]])


def _shapes(fit: Fit) -> dict[str, str]:
    design = fit.design
    assert isinstance(design, FormulaDesign)
    parts, words = Parts.of(design), dict[int, list[str]]()
    for part, term in zip(parts.of_terms, design.coded, strict=True):
        words.setdefault(part, []).append(_shape_of(term))
    for part in parts.of_effects:
        words.setdefault(part, []).append("random effects")
    found = {}
    for part, own in words.items():
        kinds = ["curve", "surface", "curves by level", "random effects", "levels", "line"]
        found[parts.names[part]] = min(own, key=kinds.index)
    return found


def _shape_of(term: CodedTerm) -> str:
    has_levels = any(one.has_levels for one in term.factors)
    if not any(one.smooth or one.size for one in term.factors):
        return "levels" if has_levels else "line"
    return "curves by level" if has_levels else "surface" if term.inputs[1:] else "curve"
