"""The commands: thin fronts for the Python calls."""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import click

import leastwise as lw
from leastwise.cli import answers, choosing, explaining, options, pooling, process, rolling
from leastwise.cli.results import deliver, fit_and_deliver, one_model, to_json
from leastwise.errors import UsageError, announce, printable

if TYPE_CHECKING:
    from leastwise.sources import Scan


def main() -> NoReturn:
    process.run(commands)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="leastwise")
def commands() -> None:
    """Linear models from a formula and a file of any size.

    \b
      leastwise fit 'log(price) ~ area + town' sales.csv -o model.json
      leastwise predict model.json listings.csv --interval prediction

    DATA is one or more CSV, TSV, gzip, Parquet, Arrow, xlsx or svmlight files, or - for standard
    input. New here? Try `leastwise demo`.
    """


@commands.command()
@click.argument("formula")
@options.output("Save the model here.", "MODEL")
@click.option("--by", multiple=True, metavar="COL", help="Fit a model for each of its levels.")
@options.report
@options.focus
@options.exponentiate
@options.as_json
@options.fitting(covariance=True)
@options.client
@options.reading
def fit(
    formula: str,
    data: Scan,
    output: str | None,
    by: tuple[str, ...],
    report: str | None,
    focus: str | None,
    as_json: bool,
    exponentiate: bool,
    options: dict[str, Any],
    **reading: Any,
) -> None:
    """Fit FORMULA to DATA and print the coefficients."""
    if by and report:
        raise UsageError("a report is on one model.\nChoose a group with --where instead of --by.")
    work = partial(lw.fit, formula, by=by or None, **options, **reading)
    fit_and_deliver(work, data, output, report, as_json, exponentiate, focus)


@commands.command()
@click.argument("model")
@click.option("--interval", type=click.Choice(["confidence", "prediction"]), help="Add its bounds.")
@options.level
@click.option("--keep", multiple=True, metavar="COL", help="Copy this column to the output.")
@click.option(
    "--reasons", type=click.IntRange(min=1), metavar="N", help="Add the inputs that move it most."
)
@options.threshold
@options.unseen
@options.output("Write the CSV here instead of to standard output.", "FILE")
@options.reading
def predict(
    model: str, data: Scan, output: str | None, reasons: int | None, **choices: Any
) -> None:
    """Write a prediction for each row of DATA, as CSV."""
    from leastwise.report.spreadsheet import write_predictions, write_responses
    from leastwise.report.summary import response_note
    from leastwise.results.group_prediction import GroupPredictions
    from leastwise.results.prediction import Predictions
    from leastwise.results.responses import ResponsePredictions

    process.check_output(output, [model, *data.paths])
    predictions: Predictions | GroupPredictions | ResponsePredictions
    if isinstance(loaded := lw.load(model), lw.Model):
        predictions, fits = Predictions(loaded._fit, data, **choices), [loaded._fit]
    else:
        if choices.pop("interval") or choices.pop("level") != 0.95 or choices.pop("threshold"):
            one_model(model)
        if isinstance(loaded, lw.Groups):
            fits = [loaded._grouped.fit(loaded._grouped.codes[0])]
            predictions = GroupPredictions(loaded._grouped, data, **choices)
        else:
            if reasons:
                one_model(model)
            fits = list(loaded._found.fits.values())
            predictions = ResponsePredictions(loaded._found.fits, data, **choices)
    with process.output_file(output) as file:
        if isinstance(predictions, ResponsePredictions):
            write_responses(predictions, file)
        else:
            write_predictions(predictions, file, reasons)
    announce(predictions.warnings)
    for note in filter(None, map(response_note, fits)):
        process.print_message("note", note[0].lower() + note[1:])


@commands.command()
@click.argument("model")
@options.where
@options.threshold
@options.unseen
@options.as_json
@options.client
@options.reading
def score(model: str, data: Scan, as_json: bool, **choices: Any) -> None:
    """Measure a saved model's error on DATA."""
    from leastwise.report import text
    from leastwise.results import scoring

    scores, warnings = scoring.score(one_model(model)._fit, data, **choices)
    announce(warnings)
    click.echo(to_json(scores) if as_json else text.scores(scores))


@commands.command()
@click.argument("model")
@options.as_json
@options.exponentiate
def show(model: str, as_json: bool, exponentiate: bool) -> None:
    """Print a saved model."""
    loaded = lw.load(model)
    if isinstance(loaded, lw.Model | lw.Groups):
        announce((loaded._fit if isinstance(loaded, lw.Model) else loaded._grouped).warnings)
    else:
        announce(loaded._found.warnings)
    deliver(loaded, None, as_json, exponentiate)


@click.command()
@click.argument("model")
@click.option("--to", type=click.Choice(["sql"]), required=True, help="The language.")
@click.option(
    "--dialect",
    type=click.Choice(["duckdb", "postgres", "sqlite"]),
    default="duckdb",
    help="[default: duckdb]",
)
@click.option("--contributions", is_flag=True, help="Give a column for what each input adds.")
def export(model: str, to: str, dialect: str, contributions: bool) -> None:
    """Print a saved model's prediction as one SQL expression."""
    expression = one_model(model).to_sql(dialect, contributions=contributions)
    lines = expression.split("\n")
    click.echo("\n".join(map(printable, lines)) if sys.stdout.isatty() else expression, color=True)


@commands.command()
def demo() -> None:
    """Fit and explain the example data, the Palmer penguins."""
    from leastwise.cli.demo import walk_through

    click.echo(walk_through())


for command in (
    choosing.cv,
    choosing.select,
    choosing.learn,
    rolling.rolling,
    export,
    pooling.update,
    pooling.merge,
    *answers.COMMANDS,
    *explaining.COMMANDS,
):
    commands.add_command(command)
