"""The coefficient table as HTML."""

from __future__ import annotations

import functools

import jinja2

from leastwise.report.summary import Summary
from leastwise.results import Fit


@functools.cache
def templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("leastwise.report")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def summary(fit: Fit) -> str:
    template = templates().get_template("summary.html")
    return template.render(summary=Summary.of(fit), warnings=fit.warnings)
