"""The commands `cv` and `select`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

import leastwise as lw
from leastwise.cli import options
from leastwise.cli.results import fit_and_deliver, to_json

if TYPE_CHECKING:
    from leastwise.sources import Scan


@click.command()
@click.argument("formula")
@options.as_json
@options.fitting(covariance=False)
@options.client
@options.reading
def cv(formula: str, data: Scan, as_json: bool, options: dict[str, Any], **where: Any) -> None:
    """Estimate the test error of FORMULA by cross-validation."""
    result = lw.cross_validate(formula, data, **options, **where)
    click.echo(to_json(result.to_dict()) if as_json else result)


@click.command()
@click.argument("formula")
@click.option("--method", required=True)
@options.output("Save the chosen model here.", "MODEL")
@options.report
@options.as_json
@options.fitting(covariance=True)
@options.client
@options.reading
def select(
    formula: str,
    data: Scan,
    output: str | None,
    report: str | None,
    as_json: bool,
    options: dict[str, Any],
    **choices: Any,
) -> None:
    """Choose among the terms of FORMULA, or choose a penalty."""
    choose = partial(lw.select, formula, **options, **choices)
    fit_and_deliver(choose, data, output, report, as_json)
