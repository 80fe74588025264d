"""An inquiry into one coefficient, in words."""

from __future__ import annotations

from collections.abc import Mapping

from leastwise.answers.robustness import Sensitivity
from leastwise.answers.robustness.record import CoefficientTest, Removal
from leastwise.diagnostics.finding import format_figure, format_p_value
from leastwise.errors import counted, listed, quoted
from leastwise.report import terminal
from leastwise.report.cells import format_number, p_value

_MOST_ROWS_NAMED = 8


def summary(found: Sensitivity) -> str:
    parts = [terminal.paragraphs([lead(found)])]
    for title, words in sections(found):
        parts.append(terminal.paragraphs([f"{title}. {words}"]))
        if title == "Standard errors":
            parts.append(terminal.table(*covariance_table(found)))
    return terminal.sections(*parts)


def lead(found: Sensitivity) -> str:
    words = f"The coefficient of {quoted(found.focus)} is {format_figure(found.estimate)}"
    if found.conf_low is None or found.conf_high is None or found.p_value is None:
        return f"{words}, with no standard error."
    interval = f"{format_figure(found.conf_low)} to {format_figure(found.conf_high)}"
    return f"{words} (95% interval {interval}, {format_p_value(found.p_value)})."


def sections(found: Sensitivity) -> list[tuple[str, str]]:
    parts = {
        "Other terms": _range(found, found.without_term, "other term"),
        "Clusters": " ".join(filter(None, _clusters(found))),
        "Standard errors": _errors(found),
        "Rows": _rows(found),
        "An omitted variable": _omitted_variable_note(found),
        "Left out": " ".join(found.left_out),
    }
    return [(title, words) for title, words in parts.items() if words]


def covariance_table(found: Sensitivity) -> tuple[list[str], list[list[str]]]:
    def cells(one: CoefficientTest) -> list[str]:
        error, p, low, high = (float("nan") if it is None else it for it in vars(one).values())
        return [
            format_number(error),
            p_value(p),
            *map(format_number, (low, high)),
        ]

    rows = [[name, *cells(one)] for name, one in judgements(found).items()]
    return ["covariance", "std error", "p", "2.5%", "97.5%"], rows


def judgements(found: Sensitivity) -> dict[str, CoefficientTest]:
    if (drawn := found.wild_bootstrap) is None:
        return found.covariances
    wild = CoefficientTest(None, drawn.p_value, drawn.conf_low, drawn.conf_high)
    return found.covariances | {"wild cluster bootstrap": wild}


def _range(found: Sensitivity, estimates: Mapping[str, float | None], noun: str) -> str:
    values = {name: value for name, value in estimates.items() if value is not None}
    words = []
    if values:
        low, high = min(values, key=values.__getitem__), max(values, key=values.__getitem__)
        ends = (
            f"{format_figure(values[low])} (without {quoted(low)}) to {format_figure(values[high])}"
        )
        words.append(
            f"Without {quoted(low)} it is {format_figure(values[low])}."
            if low == high
            else f"Without each {noun} in turn it runs from {ends} (without {quoted(high)})."
        )
        flips = [name for name, value in values.items() if value * found.estimate < 0]
        words.append(
            f"The sign changes without {listed(flips, 4, 'or')}." if flips else "The sign holds."
        )
    if lost := [name for name in estimates if name not in values]:
        words.append(f"Without {listed(lost, 4, 'or')} there is no estimate at all.")
    return " ".join(words)


def _clusters(found: Sensitivity) -> list[str]:
    if (clusters := found.clusters) is None:
        return []
    name, share = next(iter(clusters.heaviest.items()))
    words = [
        f"The {clusters.count:,} clusters of {quoted(clusters.column)} identify it as well as "
        f"{format_figure(clusters.effective)} equal ones would; {quoted(name)} has "
        f"{share:.0%} of the information.",
    ]
    if drawn := found.wild_bootstrap:
        words.append(
            "That is few for clustered errors, so trust the jackknife or the wild cluster "
            f"bootstrap, which gives p = {drawn.p_value:.2g}."
        )
    if clusters.effective < 3:
        words.append("With so very few, no test by clusters is reliable.")
    return [*words, _range(found, found.without_cluster, "cluster")]


def _errors(found: Sensitivity) -> str:
    tests = {
        name: one.p_value for name, one in judgements(found).items() if one.p_value is not None
    }
    failing = [name for name, p_value in tests.items() if p_value >= 0.05]
    if len(failing) in (0, len(tests)):
        return f"It is significant at 5% under {'none' if failing else 'each'} of these:"
    return f"Its significance at 5% depends on the choice. It is lost under {listed(failing)}:"


def _rows(found: Sensitivity) -> str:
    def outcome(removal: Removal | None, what: str) -> str:
        if removal is None:
            return f"No set of rows was found that {what}."
        shown = ", ".join(map(str, sorted(removal.rows)))
        which = f"{100 * removal.share:.2g}%" + (
            f": {shown}" if len(removal.rows) <= _MOST_ROWS_NAMED else ""
        )
        p_value = "" if removal.p_value is None else f", {format_p_value(removal.p_value)}"
        return (
            f"Removing {counted(removal.n_rows, 'chosen row')} ({which}) {what}: a refit gives "
            f"{format_figure(removal.estimate)}{p_value}."
        )

    if not found.rows_searched:
        return ""
    words = [outcome(found.sign_change, "changes its sign")]
    if found.p_value is not None:
        change = "ends its significance" if found.p_value < 0.05 else "makes it significant"
        words.append(outcome(found.significance_change, change))
    if not (found.sign_change and found.significance_change):
        words.append(f"The search went up to {counted(found.rows_searched, 'row')}.")
    return " ".join(words)


def _omitted_variable_note(found: Sensitivity) -> str:
    if found.robustness_value is None:
        return ""
    words = (
        f"To erase it, one would have to explain {found.robustness_value:.1%} of what the other "
        f"terms leave of both {quoted(found.focus)} and the response"
    )
    if share := found.robustness_value_significance:
        words += f"; to end its significance under classical errors, {share:.1%}"
    others = {name: found.partial_r_squared.get(name, 0.0) for name in found.without_term}
    if not others:
        return words + "."
    name = max(others, key=others.__getitem__)
    return (
        f"{words}. For scale, the strongest other term, {quoted(name)}, explains "
        f"{others[name]:.1%} of what the rest leave of the response."
    )
