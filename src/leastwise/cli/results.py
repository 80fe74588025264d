"""Handing a result to the user."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from leastwise.cli import process
from leastwise.errors import UsageError

if TYPE_CHECKING:
    from leastwise.api.model import Model
    from leastwise.sources import Scan


def fit_and_deliver(
    fit: Callable[[Any], Model],
    data: Scan,
    output: str | None,
    report: str | None,
    as_json: bool,
    exponentiate: bool = False,
) -> None:
    from leastwise.sources import as_source

    process.protect(output, data.paths)
    process.protect(report, data.paths)
    if output and report and Path(output).resolve() == Path(report).resolve():
        raise UsageError("the model and the report would overwrite each other.\nName them apart.")
    # A report reads the rows again, so standard input must be kept as one source.
    source = data if report is None else as_source(data)
    model = fit(source)
    if report is not None:
        model.report(report, source)
    deliver(model, output, as_json, exponentiate)


def deliver(model: Model, output: str | None, as_json: bool, exponentiate: bool = False) -> None:
    """Save the model if asked to, and print it. Its warnings have gone to standard error."""
    from leastwise.report.text import summary

    if output is not None:
        model.save(output)
    click.echo(
        to_json(model._fit.to_dict(exponentiate))
        if as_json
        else summary(model._fit, False, exponentiate)
    )


def to_json(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False)
