"""Several fits in one table, as a paper prints them."""

from __future__ import annotations

import html
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from numbers import Integral

import numpy as np
import polars as pl

from leastwise.answers.coefficient_keys import CoefficientKey, coefficient_keys
from leastwise.arrays import Mask
from leastwise.errors import UsageError, nearest, printable, quoted
from leastwise.losses.quantile import Quantile
from leastwise.losses.scores import Columns
from leastwise.report import mixed, terminal
from leastwise.report.cells import format_number
from leastwise.report.spreadsheet import write_frames
from leastwise.responses.metrics import METRICS
from leastwise.results import Fit

_Labels = dict[CoefficientKey, str]
_STARS = (0.1, 0.05, 0.01)
_TEST = "Test "
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # In braces, so that they neither join into a dash nor pass for an option of the line's end.
    **{sign: f"{{{sign}}}" for sign in "-[]*"},
    '"': "''",
    "“": "``",
    "”": "''",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "−": "$-$",
}


@dataclass(frozen=True)
class _Cell:
    words: str
    is_number: bool = False
    stars: int = 0


@dataclass(frozen=True)
class _Layout:
    head: list[list[_Cell]]
    body: list[list[_Cell]]
    foot: list[list[_Cell]]
    note: str


def table(
    fits: Mapping[str, Fit],
    format: str = "text",
    terms: Sequence[str] | Mapping[str, str] | None = None,
    digits: int = 3,
    stars: bool = True,
    exponentiate: bool = False,
) -> str:
    if format not in (formats := [*_WRITERS, "csv"]):
        raise UsageError(f"there is no format {quoted(format)}.\n{nearest(str(format), formats)}")
    if not (isinstance(digits, Integral) and 1 <= digits <= 17):
        raise UsageError(f"digits must be a whole number from 1 to 17, not {digits!r}.")
    labels = _labels(list(fits.values()), terms, exponentiate)
    if format == "csv":
        return terminal.Text(_as_csv(fits, labels, exponentiate))
    layout = _make_layout(fits, labels, int(digits), stars, exponentiate)
    return terminal.Text(_WRITERS[format](layout))


def _labels(
    fits: list[Fit], terms: Sequence[str] | Mapping[str, str] | None, exponentiate: bool
) -> _Labels:
    """A term of a formula stands for all of its coefficients. Rows that would read alike say
    what their baselines are."""
    names: _Labels = {}
    for fit in fits:
        both = zip(coefficient_keys(fit), fit.names(exponentiate), strict=True)
        for key, name in compress(both, _is_telling(fit)):
            names.setdefault(key, name)
    scores = (one for fit in fits for one in fit.named_scores if one.columns is Columns.NONE)
    constants = {name for one in scores for name in (one.name, one.logarithm_of)}
    names = dict(sorted(names.items(), key=lambda item: item[1] in constants))  # a scale goes last
    others = (one.name for fit in fits for one in _other_figures(fit))
    names |= {_key(name): name for name in sorted(others, key=mixed.place_in_table)}
    labels = names if terms is None else _chosen_terms(names, terms)
    counts = Counter(names[key] for key in labels)
    return {
        key: label if counts[names[key]] == 1 else f"{label} vs {', '.join(key.baselines)}"
        for key, label in labels.items()
    }


def _is_telling(fit: Fit) -> Mask:
    """Of each coefficient. Beside a learned curve or pair, a slope is only a part of the effect."""
    has_curves = fit.has_learned_terms and fit.design.has_smooths
    return np.zeros_like(fit.is_basis) if has_curves else ~fit.is_basis


def _other_figures(fit: Fit) -> list[mixed.Figure]:
    if not fit.has_learned_terms or fit.learning is None:
        return mixed.figures(fit)
    sizes = fit.learning.importance
    return [mixed.Figure(f"importance of {name}", size) for name, size in sizes.items()]


def _key(name: str) -> CoefficientKey:
    """Of a row that is no coefficient."""
    return CoefficientKey((name, ""), frozenset())


def _chosen_terms(names: _Labels, terms: Sequence[str] | Mapping[str, str]) -> _Labels:
    def pieces(name: str) -> list[str]:
        return sorted(name.removeprefix(mixed.EDF).split(":"))

    found: _Labels = {}
    for term in [terms] if isinstance(terms, str) else terms:
        own = [key for key in names if names[key] == term]
        if own := own or [key for key in names if pieces(names[key]) == pieces(term)]:
            found |= dict.fromkeys(own, terms[term] if isinstance(terms, Mapping) else term)
        elif own := [k for k in names if pieces(re.sub(r"\[.*?\]", "", names[k])) == pieces(term)]:
            found |= {key: names[key] for key in own}
        else:
            offer = nearest(term, list(names.values()))
            raise UsageError(f"no model has the term {quoted(term)}.\n{offer}")
    return found


def _figures(
    fit: Fit, keys: Sequence[CoefficientKey], exponentiate: bool
) -> dict[str, list[float]]:
    """NaN for a coefficient that the fit lacks. A ratio's error is by the delta method."""
    found = fit.table(exponentiate=exponentiate)
    if exponentiate:
        found["std_error"] = fit.std_errors * np.abs(fit.ratio_log.derivative(fit.estimates))
    places_shown = compress(enumerate(coefficient_keys(fit)), _is_telling(fit))
    place_of = {key: place for place, key in places_shown}
    for one in _other_figures(fit):
        place_of[_key(one.name)] = len(found["estimate"])
        cells = {"estimate": one.value, "std_error": None, "p_value": one.p_value}
        found |= {name: np.append(found[name], np.float64(it)) for name, it in cells.items()}
    places = [place_of.get(key) for key in keys]
    return {
        column: [math.nan if place is None else found[column][place] for place in places]
        for column in ("estimate", "std_error", "p_value")
    }


def _make_layout(
    fits: Mapping[str, Fit], labels: _Labels, digits: int, stars: bool, exponentiate: bool
) -> _Layout:
    figures, body = [_figures(fit, list(labels), exponentiate) for fit in fits.values()], []
    for j, label in enumerate(labels.values()):
        estimates = [
            _Cell(
                format_number(one["estimate"][j], digits), True, stars * _stars(one["p_value"][j])
            )
            for one in figures
        ]
        errors = [format_number(one["std_error"][j], digits) for one in figures]
        body.append([_Cell(label), *estimates])
        if any(errors):
            body.append([_Cell(""), *(_Cell(it and f"({it})", True) for it in errors)])
    head = [["", *fits], ["Response", *(fit.design.response_name for fit in fits.values())]]
    note = "Ratios, with standard" if exponentiate else "Standard"
    note += " errors in brackets." + (" * p < 0.1, ** p < 0.05, *** p < 0.01." if stars else "")
    if stars and any(label.startswith(mixed.EDF) for label in labels.values()):
        note += " Stars on an edf test the whole smooth."
    return _Layout(
        [list(map(_Cell, row)) for row in head],
        body,
        [
            [_Cell(name), *(_format_cell(name, value, digits) for value in values)]
            for name, values in _footer_rows(list(fits.values())).items()
        ],
        note,
    )


def _stars(p_value: float) -> int:
    return sum(bool(p_value < level) for level in _STARS)


def _format_cell(name: str, value: str | float | None, digits: int) -> _Cell:
    if isinstance(value, str | None):
        return _Cell(value or "")
    if name.startswith(_TEST):  # in the units of the response, which may be small
        return _Cell(format_number(value, digits), is_number=True)
    decimals = 0 if isinstance(value, int) else digits if abs(value) <= 1 else 1
    return _Cell(f"{value:,.{decimals}f}", is_number=True)


def _footer_rows(fits: list[Fit]) -> dict[str, list[str | float | None]]:
    """The lines under the coefficients. One that would be empty for every fit is left out."""
    absorbed = dict.fromkeys(name for fit in fits for name in fit.absorbed or ())
    instrumented = dict.fromkeys(name for fit in fits for name in _first_stage(fit))
    grouped = dict.fromkeys(name for fit in fits for name in _levels(fit))
    tested = dict.fromkeys(name for fit in fits for name in _test_error(fit))
    has_other_losses = {fit.loss.name for fit in fits} != {"squared"}

    def facts(fit: Fit) -> dict[str, str | float | None]:
        settings, stats, own = fit.settings, fit.statistics, fit.absorbed or ()
        likelihood = stats.log_likelihood if has_other_losses or grouped else None
        return {
            **{f"{name} effects": "yes" if name in own else "no" for name in absorbed},
            **{f"First-stage F, {name}": _first_stage(fit).get(name) for name in instrumented},
            "Loss": fit.loss.spelling() if has_other_losses else None,
            "Fitted by": _method(fit),
            "Rows where": settings.where,
            "Weights": settings.weights,
            "Penalty": settings.alpha and f"{settings.alpha:.3g}",
            "Standard errors": _kind_of_errors(fit),
            "Clusters": fit.covariance.clusters if fit.covariance else None,
            "Observations": fit.census.rows,
            **{f"Levels of {name}": _levels(fit).get(name) for name in grouped},
            **{name: _test_error(fit).get(name) for name in tested},
            "R-squared": stats.r_squared,
            "Within R-squared": stats.within_r_squared,
            "Log-likelihood": None if fit.is_restricted else likelihood,
            "Restricted log-likelihood": likelihood if fit.is_restricted else None,
        }

    each = [facts(fit) for fit in fits]
    rows = {name: [one[name] or None for one in each] for name in each[0]}
    return {name: values for name, values in rows.items() if any(values)}


def _method(fit: Fit) -> str | None:
    if fit.learning is not None:
        return "learn"
    return None if fit.mixed is None else "REML" if fit.mixed.is_reml else "ML"


def _test_error(fit: Fit) -> dict[str, float]:
    if (learning := fit.learning) is None:
        return {}
    metric = METRICS[learning.metric]
    return {_TEST + metric.shown_title: metric.shown(learning.error)}


def _levels(fit: Fit) -> dict[str, int]:
    if fit.has_learned_terms:
        return {}
    groupings = fit.mixed.by_grouping(fit.design) if fit.mixed else ()
    return {coded.name: len(coded.labels) for coded, _ in groupings}


def _first_stage(fit: Fit) -> Mapping[str, float | None]:
    return fit.instrument_tests.first_stage_f if fit.instrument_tests else {}


def _kind_of_errors(fit: Fit) -> str:
    if (covariance := fit.covariance) is None:
        return "none"
    if isinstance(fit.loss, Quantile) and covariance.kind == "hc0" and not covariance.clusters:
        return "kernel sandwich"
    if fit.settings.strata is not None:
        return "; by ".join([f"strata {fit.settings.strata}", *fit.settings.ways])
    if not covariance.clusters:
        return covariance.kind
    by = f"by {', '.join(fit.settings.ways)}"
    return f"jackknife {by}" if covariance.kind == "jackknife" else by


def _as_csv(fits: Mapping[str, Fit], labels: _Labels, exponentiate: bool) -> str:
    """Numbers in full, in columns of their own: a spreadsheet would read (0.12) as −0.12."""
    facts = _footer_rows(list(fits.values()))
    columns: dict[str, list[str | None]] = {"term": [*labels.values(), *facts]}
    for j, (name, fit) in enumerate(fits.items()):
        for column, values in _figures(fit, list(labels), exponentiate).items():
            below = [one[j] if column == "estimate" else None for one in facts.values()]
            cells = [None if math.isnan(it) else float(it) for it in values] + below
            columns[f"{column} {name}"] = [None if it is None else str(it) for it in cells]
    file = io.BytesIO()
    write_frames([pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))], file)
    return file.getvalue().decode().removesuffix("\n")


def _as_text(layout: _Layout) -> str:
    has_stars = any(cell.stars for row in layout.body for cell in row)
    header, *rows = (
        [
            row[0].words,
            *(it.words + ("*" * it.stars).ljust(3 if has_stars else 0) for it in row[1:]),
        ]
        for row in (*layout.head, *layout.body, *layout.foot)
    )
    header_line, _, *lines = terminal.table(header, rows, width=10_000)
    rule = "-" * max(map(terminal.columns_of, [header_line, *lines]))
    for place in (len(lines), len(lines) - len(layout.foot), len(layout.head) - 1):
        lines.insert(place, rule)
    return "\n".join([header_line, *lines, layout.note])


def _as_markdown(layout: _Layout) -> str:
    def escaped(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|~&$#!^@:])", r"\\\1", printable(words))

    header, *rows = (
        "| " + " | ".join(escaped(it.words + "*" * it.stars) for it in row) + " |"
        for row in (*layout.head, *layout.body, *layout.foot)
    )
    rule = "| :-- |" + " --: |" * (len(layout.head[0]) - 1)
    return "\n".join([header, rule, *rows, "", escaped(layout.note)])


def _as_latex(layout: _Layout) -> str:
    """It needs no package."""

    def escaped(words: str) -> str:
        return printable(words).translate(str.maketrans(_LATEX))

    def cell(one: _Cell) -> str:
        if not (one.is_number and one.words):
            return escaped(one.words)
        number = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}{}", one.words).replace(",", "{,}")
        return f"${number}" + (f"^{{{'*' * one.stars}}}" if one.stars else "") + "$"

    count = len(layout.head[0])
    lines = [f"\\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\hline"]
    for part in (layout.head, layout.body, layout.foot):
        lines += [*(" & ".join(map(cell, row)) + r" \\" for row in part), r"\hline"]
    note = f"\\multicolumn{{{count}}}{{l}}{{\\footnotesize {escaped(layout.note)}}} \\\\"
    return "\n".join([*lines, note, r"\end{tabular}"])


def _as_html(layout: _Layout) -> str:
    def row(cells: list[_Cell], tag: str) -> str:
        name, *rest = (
            html.escape(printable(it.words)) + (f"<sup>{'*' * it.stars}</sup>" if it.stars else "")
            for it in cells
        )
        figures = "".join(f"<{tag}>{one}</{tag}>" for one in rest)
        return f'<tr><th style="text-align: left">{name}</th>{figures}</tr>'

    lines = [
        '<table style="text-align: center">',
        f'<caption style="caption-side: bottom">{html.escape(layout.note)}</caption>',
    ]
    for part, rows in ("thead", layout.head), ("tbody", layout.body), ("tfoot", layout.foot):
        tag = "th" if part == "thead" else "td"
        lines += [f"<{part}>", *(row(one, tag) for one in rows), f"</{part}>"]
    return "\n".join([*lines, "</table>"])


_WRITERS: dict[str, Callable[[_Layout], str]] = {
    "text": _as_text,
    "markdown": _as_markdown,
    "latex": _as_latex,
    "html": _as_html,
}
