"""Compared formulas, and the candidates of a selection, as text."""

from __future__ import annotations

import math
from collections.abc import Sequence

from leastwise.errors import counted, quoted
from leastwise.report.cells import format_number
from leastwise.report.terminal import paragraphs, sections, table, warning_lines
from leastwise.responses.metrics import METRICS
from leastwise.results.selection import Selection
from leastwise.selection.comparison import TestErrors

_METHODS = {
    "best": "Best subsets",
    "forward": "Forward stepwise",
    "backward": "Backward stepwise",
    "ridge": "Ridge path",
    "lasso": "Lasso path",
    "enet": "Elastic-net path",
    "pcr": "Principal components",
    "pls": "Partial least squares",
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
    word = _score_word(result.metric)
    columns = {
        f"train {word}": result.train_errors,
        f"test {word}": result.scores,
        "std error": result.std_errors,
    }
    if result.losses is not None:
        columns["test loss"] = result.losses
    if result.error_rates is not None:
        columns["error rate"] = result.error_rates
    rows = [
        [result.formulas[j], *(format_number(one[j]) for one in columns.values())]
        for j in result.ranking
    ]
    notes = []
    if len(rows) > 1:
        best, *others = result.ranking
        limit = metric.sign * result.scores[best] + result.std_errors[best]
        notes.append(f"Best: {result.best}")
        if close := sum(metric.sign * result.scores[other] <= limit for other in others):
            notes.append(f"Within one standard error of it: {counted(close, 'other formula')}.")
    return sections(
        paragraphs([lead + "."]),
        table(["formula", *columns], rows),
        paragraphs(notes),
        warning_lines(result.caveats if with_warnings else ()),
    )


def path_table(selection: Selection) -> list[str]:
    candidates, places = selection.candidates, _shown_candidates(selection)
    if selection.method == "backward":  # in the order of its steps
        places.reverse()
    shown = [candidates[place] for place in places]
    word = _score_word(selection.metric)
    score = f"test {word}" if selection.criterion == "cv" else selection.criterion.upper()
    columns = {
        "size": [str(one.size) for one in shown],
        f"train {word}": [_figure(one.train_error) for one in shown],
        score: [_figure(one.score) for one in shown],
        "std error": [_figure(one.std_error) for one in shown],
        "test loss": [_figure(one.loss) for one in shown],
        "error rate": [_figure(one.error_rate) for one in shown],
        "": ["<-" if place == selection.chosen else "" for place in places],
    }
    if candidates[0].alpha is not None:
        columns = {"alpha": [_figure(one.alpha) for one in shown]} | columns
    elif candidates[0].terms is not None:
        subsets = [[], *(one.terms or [] for one in shown)]
        changes = list(map(_change, subsets, subsets[1:]))
        if selection.method == "backward":  # the first line is where it starts, and no step
            changes[0] = changes[0].removeprefix("+ ")
        columns = {"terms": changes} | columns
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    title = f"{_METHODS.get(selection.method, selection.method)}, {_reason(selection)}."
    notes = []
    if selection.rule != "size" and not candidates[selection.chosen].size:
        notes.append("No term earned its place, so this model predicts the same for all rows.")
    if len(shown) < len(candidates):
        notes.append(f"These are {len(shown)} of {len(candidates):,}; --json and path give all.")
    body = table(list(columns), list(zip(*columns.values(), strict=True)))
    return [*paragraphs([title]), *body, *paragraphs(notes)]


def _score_word(metric: str) -> str:
    return {"auc": "AUC", "loss": "loss", "concordance": "concordance"}.get(metric, "error")


def _reason(selection: Selection) -> str:
    if selection.rule == "size":
        return "at the size asked for"
    if selection.criterion != "cv":
        return f"chosen for the least {selection.criterion.upper()}"
    if selection.rule == "loss":
        return "chosen for the least cross-validated loss"
    metric = METRICS[selection.metric]
    best, what = "least" if metric.sign > 0 else "greatest", metric.title
    if selection.metric in ("mse", "error"):
        what = "error"
    if selection.rule == "1se":
        return f"the simplest within one standard error of the {best} test {what}"
    return f"chosen for the {best} cross-validated {what}"


def _shown_candidates(selection: Selection) -> list[int]:
    count, chosen = len(selection.candidates), selection.chosen
    if count <= _MOST_CANDIDATES:
        return list(range(count))
    spread = range(0, count, math.ceil(count / (_MOST_CANDIDATES - 4)))
    return sorted({*spread, count - 1, *range(max(chosen - 1, 0), min(chosen + 2, count))})


def _change(old: Sequence[str], new: Sequence[str]) -> str:
    """`+ a - b`: how a subset differs from the one on the line above."""
    changes = [f"+ {name}" for name in new if name not in old]
    changes += [f"- {name}" for name in old if name not in new]
    if len(changes) > _MOST_CHANGES:
        changes[_MOST_CHANGES - 1 :] = [f"and {len(changes) - _MOST_CHANGES + 1:,} more"]
    return " ".join(changes) or "(none)"


def _figure(value: float | None) -> str:
    return "" if value is None else format_number(value)
