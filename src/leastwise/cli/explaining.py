"""The commands `importance` and `report`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from leastwise.cli import options, process
from leastwise.cli.results import one_model, to_json
from leastwise.errors import announce

if TYPE_CHECKING:
    from leastwise.sources import Scan


@click.command()
@click.argument("model")
@options.where
@options.unseen
@options.as_json
@options.client
@options.reading
def importance(model: str, data: Scan, as_json: bool, **choices: Any) -> None:
    """Rank the inputs by how far they move the score in DATA."""
    from leastwise.dataset import Given
    from leastwise.report import text
    from leastwise.report.terminal import sections
    from leastwise.results.importance import importance

    table, warnings = importance(one_model(model)._fit, Given(data), **choices)
    announce(warnings)
    if as_json:
        by_input = {one.name: dict(zip(table["input"], one, strict=True)) for one in table[:, 1:]}
        click.echo(to_json(by_input))
    else:
        lead = "The standard deviation of what each input adds to the score."
        click.echo(sections([lead], text.frame(table)))


@click.command()
@click.argument("model")
@options.output("Write the page here.  [default: report.html]", "FILE")
@options.focus
@options.reading
def report(model: str, data: Scan, output: str | None, focus: str | None, **reading: Any) -> None:
    """Write an HTML page on a saved model. DATA are its rows."""
    path = output or "report.html"
    process.check_output(path, [model, *data.paths])
    one_model(model).report(path, data, focus=focus)
    process.print_message("note", f"wrote {path}.")


COMMANDS = importance, report
