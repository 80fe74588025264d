"""The commands `update` and `merge`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import leastwise as lw
from leastwise.cli import options, process
from leastwise.cli.results import deliver, one_model

if TYPE_CHECKING:
    from leastwise.sources import Scan


@click.command()
@click.argument("model")
@options.output("Save the new model here; it may be MODEL itself.", "MODEL", required=True)
@click.option(
    "--forget", type=float, default=1.0, metavar="F", help="Multiply the earlier rows' weight by F."
)
@options.as_json
@options.client
@options.reading
def update(model: str, data: Scan, output: str, as_json: bool, **where: Any) -> None:
    """Add the rows of DATA to a saved model."""
    process.check_output(output, data.paths)
    deliver(one_model(model).update(data, **where), output, as_json)


@click.command()
@click.argument("models", nargs=-1, required=True)
@options.output("Save the pooled model here.", "MODEL", required=True)
@options.as_json
def merge(models: tuple[str, ...], output: str, as_json: bool) -> None:
    """Pool least-squares models of separate rows."""
    process.check_output(output, models)
    deliver(lw.merge(map(one_model, models)), output, as_json)
