"""The commands `cv`, `select` and `learn`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

import leastwise as lw
from leastwise.cli import options
from leastwise.cli.results import fit_and_deliver, to_json
from leastwise.errors import announce

if TYPE_CHECKING:
    from leastwise.sources import Scan

_METHODS = ["best", "forward", "backward", "ridge", "lasso", "enet", "pcr", "pls"]


def _folds(text: str) -> int | str:
    if text != "loo" and not text.removeprefix("-").isdecimal():
        raise ValueError("give a whole number, or loo.")
    return text if text == "loo" else int(text)


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


folds = click.option(
    "--folds", type=_folds, metavar="N|loo", help="How many, or one for each row.  [default: 10]"
)
fold_column = click.option(
    "--fold-column", metavar="COL", help="Hold out the rows of each of its values in turn."
)
time = click.option(
    "--time", metavar="COL", help="Predict each run of its values from the earlier ones."
)
metric = click.option(
    "--metric",
    metavar="NAME",
    help="mse, mae, deviance, loss, error, log_loss, brier, auc or concordance.",
)


@click.command()
@click.argument("formula")
@click.option("--vs", multiple=True, metavar="FORMULA", help="Another formula to compare with it.")
@folds
@fold_column
@time
@metric
@click.option(
    "--holdout", type=float, metavar="SHARE", help="Test once, on this share of the rows."
)
@options.as_json
@options.fitting(covariance=False)
@options.client
@options.reading
def cv(
    formula: str,
    vs: tuple[str, ...],
    data: Scan,
    as_json: bool,
    options: dict[str, Any],
    **choices: Any,
) -> None:
    """Estimate the test error of FORMULA, and rank it among others."""
    from leastwise.report.ranking import ranking

    result = lw.cross_validate([formula, *vs], data, **options, **choices)
    click.echo(to_json(result.to_dict()) if as_json else ranking(result, with_warnings=False))


@click.command()
@click.argument("formula")
@click.option("--method", type=click.Choice(_METHODS), required=True, help="How to search.")
@click.option(
    "--criterion",
    type=click.Choice(["cv", "aic", "bic"]),
    default="cv",
    help="What to choose by.  [default: cv]",
)
@click.option(
    "--rule",
    type=click.Choice(["min", "1se"]),
    default="min",
    help="The least error, or the simplest within one standard error of it.  [default: min]",
)
@click.option("--size", type=int, metavar="K", help="Take this many terms or components.")
@click.option("--alphas", type=_numbers, metavar="A,B,...", help="The penalties to try.")
@folds
@fold_column
@time
@metric
@options.output("Save the chosen model here.", "MODEL")
@options.report
@options.as_json
@options.fitting(covariance=True, without=("time",))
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

    def choose(source: Any) -> lw.Model:
        model = lw.select(formula, source, **options, **choices)
        announce(one for one in model._fit.warnings if one.kind == "selection_ignored")
        return model

    fit_and_deliver(choose, data, output, report, as_json)


def _ways(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    both = [one.rpartition("=") for text in given for one in text.split(",")]
    if not all(name for name, _, _ in both):
        raise click.BadParameter("write COL=increasing or COL=decreasing.")
    return {name.strip(): way.strip() for name, _, way in both} or None


@click.command()
@click.argument("formula")
@click.option(
    "--curves/--no-curves", default=None, help="Bend the numbers that need it.  [default: yes]"
)
@click.option(
    "--pairs",
    type=lambda text: int(text) if text.isdecimal() else text,
    metavar="auto|N",
    help="The most pairs of inputs; 0 for none.",
)
@click.option(
    "--monotone",
    multiple=True,
    callback=_ways,
    metavar="COL=WAY",
    help="Predictions are increasing, or decreasing, in this input.",
)
@click.option("--folds", type=int, metavar="N", help="How many.  [default: 5]")
@fold_column
@time
@metric
@options.output("Save the model here.", "MODEL")
@options.report
@options.as_json
@options.fitting(
    covariance=False, without=("solver", "alpha", "fill", "standardize", "constraints", "reml")
)
@options.client
@options.reading
def learn(
    formula: str,
    data: Scan,
    output: str | None,
    report: str | None,
    as_json: bool,
    options: dict[str, Any],
    **choices: Any,
) -> None:
    """Make the model of FORMULA that predicts best, with nothing to set."""
    choices = {name: value for name, value in choices.items() if value is not None}
    fit_and_deliver(partial(lw.learn, formula, **options, **choices), data, output, report, as_json)
