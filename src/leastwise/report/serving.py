"""The lines of a summary that say what was filled, pooled and left out, and the test error."""

from __future__ import annotations

from collections.abc import Iterator

from leastwise.diagnostics.finding import format_figure
from leastwise.errors import counted, listed, quoted
from leastwise.formula import FormulaDesign
from leastwise.responses.metrics import METRICS
from leastwise.results import Fit
from leastwise.transforms.categories import MISSING

_MOST_NAMED = 3


def test_error(fit: Fit) -> list[str]:
    if (learning := fit.learning) is None:
        return []
    (value, _, constant), metric = learning.errors, learning.metric
    others = ", ".join(
        f"{_title(name)} {_format_error(name, one)}" for name, one in learning.others.items()
    )
    verdict = (
        "against" if METRICS[metric].sign * (constant - value) > 0 else "which is no better than"
    )
    units = f" in units of {quoted(fit.outcome_name)}" if METRICS[metric].in_units_of_y else ""
    straight = ""
    if learning.straight is not None and learning.straight != value:
        straight = f" and {_format_error(metric, learning.straight)} with no curves or pairs"
    lines = [
        f"Test error: {_title(metric)} {_format_error(metric, value)}{units}, {verdict} "
        f"{_format_error(metric, constant)} for a constant{straight} "
        f"({'; '.join(filter(None, [learning.method, others]))})."
    ]
    if learning.new_levels is not None:
        lines.append(
            f"On levels of {quoted(learning.many_levels)} never seen: {_title(metric)} "
            f"{_format_error(metric, learning.new_levels)}."
        )
    return lines


def preparation(fit: Fit) -> Iterator[str]:
    design = fit.design
    if fit.learning and fit.learning.left_out:
        names = fit.learning.left_out
        yield f"Left out as {'IDs' if names[1:] else 'an ID'}: {listed(names, _MOST_NAMED)}."
    if fit.learning and fit.learning.why_straight:
        yield f"No curves or pairs were tried, since {fit.learning.why_straight}."
    if isinstance(design, FormulaDesign):
        yield from _filled_and_pooled(design)
    if design.class_weights:
        pairs = zip(design.response.labels, design.class_weights, strict=True)
        weights = ", ".join(f"{quoted(label)} {format_figure(weight)}" for label, weight in pairs)
        yield f"Classes are weighted: {weights}."


def _filled_and_pooled(design: FormulaDesign) -> Iterator[str]:
    def some(names: list[str], noun: str, plural: str | None = None) -> str:
        return f"{counted(len(names), noun, plural)} ({listed(names, _MOST_NAMED)})"

    common = {one.name: design.states.common[one.key] for one in design.factors if one.min_count}
    pooled = {name: it.pooled for name, it in common.items() if it.pooled}
    if fills := design.states.fills:
        numbers = list(fills.gappy)
        labels = [one.name for one in design.factors if design.levels.of(one.key).has(MISSING)]
        if numbers:
            yield f"Filled the missing values of {some(numbers, 'number')} with the mean."
        if labels:
            yield f"Missing values are a level in {some(labels, 'category', 'categories')}."
        if held := list(fills.bounds):
            yield f"Holds {some(held, 'number')} within the training range or 4 sd."
    if design.weighed_words:
        yield "Words are weighted by tf-idf."
    if pooled:
        levels = counted(sum(pooled.values()), "rare level")
        yield f"Pooled {levels} as (other), in {some(list(pooled), 'category', 'categories')}."


def _title(metric: str) -> str:
    return {"mae": "MAE", "auc": "AUC", "error": "misclassified"}.get(
        metric, METRICS[metric].shown_title
    )


def _format_error(metric: str, value: float) -> str:
    return f"{value:.1%}" if metric == "error" else format_figure(METRICS[metric].shown(value))
