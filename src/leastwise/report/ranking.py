"""Compared formulas, and the candidates of a selection, as text."""

from __future__ import annotations

import math

from leastwise.errors import counted, quoted
from leastwise.report.text import paragraphs, sections, table
from leastwise.report.wording import figure
from leastwise.results.selected import Candidate, Selection
from leastwise.selection.comparison import TestErrors
from leastwise.selection.metrics import METRICS

_METHODS = {
    "best": "Best subsets",
    "forward": "Forward stepwise",
    "backward": "Backward stepwise",
    "ridge": "Ridge path",
    "lasso": "Lasso path",
    "enet": "Elastic-net path",
    "pcr": "Principal components",
}
_MOST_CANDIDATES = 16
_MOST_CHANGES = 4


def ranking(result: TestErrors, with_warnings: bool = True) -> str:
    metric = METRICS[result.metric]
    title = metric.title[0].upper() + metric.title[1:]
    lead = f"{title} by {result.method}, on {counted(result.n_obs, 'row')}"
    if result.weights is not None:
        lead += f", weighted by {quoted(result.weights)}"
    if result.n_dropped:
        lead += f"; {result.n_dropped:,} more had a missing cell"
    word = "AUC" if metric.sign < 0 else "error"
    columns = {
        f"train {word}": result.train_errors,
        f"test {word}": result.scores,
        "std error": result.std_errors,
    }
    if result.losses is not None:
        columns["test loss"] = result.losses
    rows = [
        [result.formulas[j], *(figure(one[j]) for one in columns.values())] for j in result.ranking
    ]
    notes = []
    if len(rows) > 1:
        best, *others = result.ranking
        limit = metric.sign * result.scores[best] + result.std_errors[best]
        notes.append(f"Best: {result.best}")
        if close := sum(metric.sign * result.scores[other] <= limit for other in others):
            notes.append(f"Within one standard error of it: {counted(close, 'other formula')}.")
    warnings = [f"Warning: {warning}" for warning in result.warnings if with_warnings]
    return sections(
        paragraphs([lead + "."]),
        table(["formula", *columns], rows),
        paragraphs(notes),
        paragraphs(line for warning in warnings for line in warning.split("\n")),
    )


def path_table(selection: Selection) -> list[str]:
    candidates, shown = selection.candidates, _shown(selection)
    word = "AUC" if METRICS[selection.metric].sign < 0 else "error"
    score = f"test {word}" if selection.criterion == "cv" else selection.criterion.upper()
    columns = {
        "size": [str(candidates[place].size) for place in shown],
        f"train {word}": [_figure(candidates[place].train_error) for place in shown],
        score: [_figure(candidates[place].score) for place in shown],
        "std error": [_figure(candidates[place].std_error) for place in shown],
        "test loss": [_figure(candidates[place].loss) for place in shown],
        "": ["<-" * (place == selection.chosen) for place in shown],
    }
    if candidates[0].alpha is not None:
        columns = {"alpha": [_figure(candidates[place].alpha) for place in shown]} | columns
    elif candidates[0].terms is not None:
        earlier = [None, *(candidates[place] for place in shown)]
        columns = {"terms": list(map(_change, earlier, earlier[1:]))} | columns
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    title = f"{_METHODS.get(selection.method, selection.method)}, {_reason(selection)}."
    notes = []
    if selection.rule != "size" and not candidates[selection.chosen].size:
        notes.append("No term earned its place, so this model predicts the same for all rows.")
    if len(shown) < len(candidates):
        notes.append(f"These are {len(shown)} of {len(candidates):,}; --json and path give all.")
    body = table(list(columns), list(zip(*columns.values(), strict=True)))
    return [*paragraphs([title]), *body, *paragraphs(notes)]


def _reason(selection: Selection) -> str:
    if selection.rule == "size":
        return "at the size asked for"
    if selection.criterion != "cv":
        return f"chosen for the least {selection.criterion.upper()}"
    metric = METRICS[selection.metric]
    best, what = "least" if metric.sign > 0 else "greatest", metric.title
    if selection.metric in ("mse", "error"):
        what = "error"
    if selection.rule == "1se":
        return f"the simplest within one standard error of the {best} test {what}"
    return f"chosen for the {best} cross-validated {what}"


def _shown(selection: Selection) -> list[int]:
    count, chosen = len(selection.candidates), selection.chosen
    if count <= _MOST_CANDIDATES:
        return list(range(count))
    spread = range(0, count, math.ceil(count / (_MOST_CANDIDATES - 4)))
    return sorted({*spread, count - 1, *range(max(chosen - 1, 0), min(chosen + 2, count))})


def _change(before: Candidate | None, after: Candidate | None) -> str:
    """`+ a - b`: how a subset differs from the one on the line above."""
    old, new = (before and before.terms) or [], (after and after.terms) or []
    changes = [f"+ {name}" for name in new if name not in old]
    changes += [f"- {name}" for name in old if name not in new]
    if len(changes) > _MOST_CHANGES:
        changes[_MOST_CHANGES - 1 :] = [f"and {len(changes) - _MOST_CHANGES + 1:,} more"]
    return " ".join(changes) or "(none)"


def _figure(value: float | None) -> str:
    return "" if value is None else figure(value)
