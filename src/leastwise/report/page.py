"""The report: one HTML file that needs nothing else."""

from __future__ import annotations

import os
from dataclasses import replace

from leastwise.answers.robustness import Sensitivity, examine_coefficient
from leastwise.dataset import Given
from leastwise.dataset.reopening import source_for
from leastwise.diagnostics import Examination, Finding
from leastwise.errors import Caveat, printable
from leastwise.outputs import replacing
from leastwise.report import robustness
from leastwise.report.gallery import Illustration, galleries
from leastwise.report.generalisation import Generalisation
from leastwise.report.notebook import templates
from leastwise.report.plots import intervals
from leastwise.report.plots.subject import Subject
from leastwise.report.story import Story
from leastwise.report.summary import Summary
from leastwise.results import Fit

# With these the page stays small, however long the names and however many the warnings.
_LONGEST_NAME, _LONGEST_TITLE, _LONGEST_PARAGRAPH = 200, 400, 1500
_MOST_DOUBTS = 20


def write_report(
    fit: Fit, path: str | os.PathLike[str], given: Given, focus: str | Sensitivity | None = None
) -> None:
    if fit.design.formula:  # a stream is read more than once
        given = replace(given, data=source_for(fit.design, given.data, rereadable=True))
    with replacing(path) as file:  # opened first, so that a bad path costs no work
        cluster = given.roles.get("cluster")
        inquiry = (
            examine_coefficient(fit, focus, given, cluster) if isinstance(focus, str) else focus
        )
        file.write(_page(Subject(fit, given), inquiry).encode())


def _page(subject: Subject, inquiry: Sensitivity | None) -> str:
    fit, examination, summary = subject.fit, subject.examination, Summary.of(subject.fit)
    doubts = [*map(_as_finding, [*fit.warnings, *examination.warnings]), *examination.findings]
    errors = Generalisation.of(subject)
    story, (shapes, others) = Story(subject, errors, len(doubts)), galleries(subject)
    tables = tuple(replace(one, rows=_with_short_names(one.rows)) for one in summary.tables)
    template = templates().get_template("page.html")
    return template.render(
        title=_truncate(summary.title, _LONGEST_TITLE),
        summary=replace(summary, rows=_with_short_names(summary.rows), tables=tables),
        focus=inquiry and _about_focus(inquiry),
        story=story,
        doubts=doubts[:_MOST_DOUBTS],
        errors=errors,
        shapes=shapes,
        pictures=others.pictures,
        about_pictures=" ".join([*_about_rows(examination), *others.notes]),
        cut=lambda text: _truncate(" ".join(text.split("\n")), _LONGEST_PARAGRAPH),
    )


def _with_short_names(rows: list[list[str]]) -> list[list[str]]:
    return [[_truncate(name, _LONGEST_NAME), *figures] for name, *figures in rows]


def _about_focus(inquiry: Sensitivity) -> dict[str, object]:
    caption = (
        "Lines are intervals under each covariance. Diamonds are the refits that move it most."
    )
    return {
        "name": inquiry.focus,
        "lead": robustness.lead(inquiry),
        "sections": robustness.sections(inquiry),
        "table": robustness.covariance_table(inquiry),
        "picture": Illustration.of(intervals.robustness(inquiry), caption),
    }


def _about_rows(examination: Examination) -> list[str]:
    notes, shown = [], examination.sample.height
    if examination.is_training:
        notes.append("These show the rows that were fitted, which flatters the model.")
    if shown < examination.rows:
        notes.append(
            f"Where rows are dots, {shown:,} of the {examination.rows:,} are drawn: a random "
            "sample, and the most extreme, which therefore look commoner than they are."
        )
    return notes


def _as_finding(warning: Caveat) -> Finding:
    what, cure = warning.what, warning.cure
    return Finding("warning", "A warning from the fit", what[:1].upper() + what[1:], cure)


def _truncate(text: str, longest: int) -> str:
    text = printable(text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 :]}"
