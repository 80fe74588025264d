"""Handing a result to the user."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import leastwise as lw
from leastwise.cli import process
from leastwise.errors import UsageError, quoted

if TYPE_CHECKING:
    from leastwise.api.groups import Groups
    from leastwise.api.model import Model
    from leastwise.api.responses import Responses
    from leastwise.sources import Scan


def fit_and_deliver(
    fit: Callable[[Any], Any],
    data: Scan,
    output: str | None,
    report: str | None,
    as_json: bool,
    exponentiate: bool = False,
    focus: str | None = None,
) -> None:
    from leastwise.sources import as_source

    if focus is not None and report is None:
        raise UsageError("--focus is for a report.\nAdd --report, or use `leastwise robustness`.")
    process.check_output(output, data.paths)
    process.check_output(report, data.paths)
    if output and report and Path(output).resolve() == Path(report).resolve():
        raise UsageError("the model and the report would overwrite each other.\nName them apart.")
    # A report reads the rows again, so standard input must be kept as one source.
    source = data if report is None else as_source(data)
    model = fit(source)
    if report is not None:
        if not isinstance(model, lw.Model):
            raise UsageError("a report is on one model.\nFit one response at a time.")
        model.report(report, source, focus=focus)
    deliver(model, output, as_json, exponentiate)


def deliver(
    model: Model | Groups | Responses, output: str | None, as_json: bool, exponentiate: bool = False
) -> None:
    """Save the model if asked to, and print it. Its warnings have gone to standard error."""
    from leastwise.report import text

    if output is not None:
        model.save(output)
    if isinstance(model, lw.Model):
        to_dict, summary = model._fit.to_dict, partial(text.summary, model._fit)
    elif isinstance(model, lw.Groups):
        from leastwise.report import groups

        to_dict, summary = model._grouped.to_dict, partial(groups.summary, model._grouped)
    else:
        from leastwise.report import responses

        to_dict = partial(responses.to_dict, model._found)
        summary = partial(responses.summary, model._found)
    click.echo(to_json(to_dict(exponentiate)) if as_json else summary(False, exponentiate))


def one_model(path: str) -> Model:
    return only_model(lw.load(path), path)


def only_model(model: Model | Groups | Responses, path: str) -> Model:
    if not isinstance(model, lw.Model | lw.Groups):
        raise UsageError(
            f"{quoted(path)} holds a model for each response, and this needs one model.\n"
            "Fit that response alone; or in Python, take it with load(path)[response]."
        )
    if not isinstance(model, lw.Model):
        raise UsageError(
            f"{quoted(path)} holds a model for each group, and this needs one model.\n"
            "Fit one group with --where; or in Python, take it with load(path)[level]."
        )
    return model


def to_json(value: object) -> str:
    return json.dumps(value, indent=2, allow_nan=False)
