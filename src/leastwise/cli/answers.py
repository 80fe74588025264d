"""The commands that question saved models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import leastwise as lw
from leastwise.cli import options, process
from leastwise.cli.results import one_model, only_model, to_json
from leastwise.errors import UsageError, announce, quoted

if TYPE_CHECKING:
    from leastwise.answers.estimates import Estimates
    from leastwise.dataset import Given
    from leastwise.results import Fit
    from leastwise.sources import Scan


@click.command()
@click.argument("model")
@click.option("--means", metavar="COL", help="Give the average prediction at each of its levels.")
@click.option("--contrasts", metavar="COL", help="Give the differences between those.")
@click.option(
    "--adjust",
    metavar="holm|tukey|dunnett|none",
    help="Allow for the number of contrasts.  [default: holm]",
)
@click.option("--control", metavar="LEVEL", help="Compare each level with this one alone.")
@click.option("--balanced", is_flag=True, help="Count other categories' levels equally.")
@click.option(
    "--groups",
    metavar="typical|these",
    help="Random effects of 0, or each row's own.  [default: typical]",
)
@click.option("--at", multiple=True, metavar="COL=A,B", help="Hold an input at each value in turn.")
@click.option("--by", multiple=True, metavar="COL", help="Average within each of its levels.")
@options.level
@options.as_json
@options.client
@options.reading
def effects(
    model: str,
    data: Scan,
    means: str | None,
    contrasts: str | None,
    adjust: str | None,
    control: str | None,
    balanced: bool,
    groups: str | None,
    at: tuple[str, ...],
    by: tuple[str, ...],
    level: float,
    as_json: bool,
    **reading: Any,
) -> None:
    """Give the average effect of each input on the prediction."""
    from leastwise.answers.averages import means as of_levels
    from leastwise.answers.averages.averaging import Averaging
    from leastwise.answers.averages.effects import effects

    if means and contrasts:
        raise UsageError("--means and --contrasts are two tables.\nAsk for one at a time.")
    if not contrasts and (adjust, control) != (None, None):
        raise UsageError("--adjust and --control are for contrasts.\nAdd --contrasts COL.")
    if balanced and not (means or contrasts):
        raise UsageError("--balanced is for means.\nAdd --means COL, or --contrasts COL.")
    if by[1:]:
        raise UsageError("here --by takes one column.\nJoin several into one column first.")
    fit = one_model(model)._fit
    averaging = Averaging(fit, data, _parse_at(at), by[0] if by else None, groups, **reading)
    if contrasts:
        found = of_levels.contrasts(
            averaging, contrasts, level, balanced, adjust or "holm", control
        )
    elif means:
        found = of_levels.means(averaging, means, level, balanced)
    else:
        found = effects(averaging, level)
    announce(found.warnings)
    _show(found, as_json)


def _show(found: Estimates, as_json: bool) -> None:
    import polars as pl

    from leastwise.report import text
    from leastwise.report.terminal import paragraphs, sections

    figures = ("estimate", "std_error", "df", "p_value", "conf_low", "conf_high")
    shown = found.frame.select(
        pl.Series("term", found.names), *(name for name in figures if name in found.frame)
    )
    adjusted = found.adjustment and f", adjusted for the number of pairs {found.adjustment}"
    lead = paragraphs([f"{found.title}, with {100 * found.level:g}% intervals{adjusted}."])
    click.echo(to_json(found.to_dict()) if as_json else sections(lead, text.frame(shown)))


def _parse_at(flags: tuple[str, ...]) -> dict[str, Any]:
    import csv

    held: dict[str, list[str]] = {}
    for flag in flags:
        name, _, values = flag.partition("=")
        if not values:
            raise UsageError(
                f"--at {quoted(flag)} gives no value.\nWrite --at age=40, or age=30,50."
            )
        held.setdefault(name.strip(), []).extend(next(csv.reader([values], skipinitialspace=True)))
    return {name: values if values[1:] else values[0] for name, values in held.items()}


@click.command(context_settings={"ignore_unknown_options": True})  # a hypothesis may start with '-'
@click.argument("model")
@click.argument("hypothesis")
@options.level
@options.as_json
def test(model: str, hypothesis: str, level: float, as_json: bool) -> None:
    """Test a HYPOTHESIS on the coefficients, such as 'a / b = 1', or a whole term."""
    from leastwise.report.terminal import paragraphs

    loaded = lw.load(model)
    if isinstance(loaded, lw.Responses) and level == 0.95:
        found = loaded.test(hypothesis)
    else:
        found = only_model(loaded, model).test(hypothesis, level=level)
    click.echo(to_json(found.to_dict()) if as_json else "\n".join(paragraphs([repr(found)])))


@click.command()
@click.argument("model")
@click.option(
    "--type",
    "kind",
    type=int,
    default=2,
    metavar="1|2|3",
    help="In sequence; given the terms that do not contain it; or given all.  [default: 2]",
)
@options.as_json
@options.client
@options.optional_reading
def anova(model: str, data: Scan | None, kind: int, as_json: bool, **reading: Any) -> None:
    """Test each term. Given the training rows, by likelihood ratios."""
    from leastwise.answers import anova
    from leastwise.answers.refits import Refits
    from leastwise.report import text

    if data is None and any(reading.values()):
        raise UsageError("the flags for reading need DATA.\nGive the rows, or leave them out.")
    if isinstance(loaded := lw.load(model), lw.Responses):
        _joint_anova(loaded, data, kind, as_json)
        return
    fit = only_model(loaded, model)._fit
    refits = None if data is None else Refits.of(fit, _training_rows(fit, data), **reading)
    found = anova.anova(fit, kind, refits)
    announce(found.warnings)
    click.echo(to_json(found.to_dict()) if as_json else text.anova(found))


def _joint_anova(models: lw.Responses, data: Scan | None, kind: int, as_json: bool) -> None:
    from leastwise.report.responses import joint_dict, joint_table
    from leastwise.report.terminal import sections

    if data is not None:
        raise UsageError("the tests of several responses need no rows.\nLeave out DATA.")
    found, tests = models._found, models.anova(type=kind)
    click.echo(to_json(joint_dict(tests)) if as_json else sections(*joint_table(found, tests)))


@click.command()
@click.argument("model")
@click.option("--of", multiple=True, metavar="EXPRESSION", help="Such as 'a / b'. It repeats.")
@click.option("--method", default="profile", metavar="profile|bootstrap", help="[default: profile]")
@click.option("--draws", type=int, metavar="N", help="Of the bootstrap.  [default: 1999]")
@click.option("--seed", type=int, metavar="N", help="Of the bootstrap.  [default: the model's]")
@options.level
@options.exponentiate
@options.as_json
@options.client
@options.reading
def intervals(model: str, data: Scan, of: tuple[str, ...], as_json: bool, **choices: Any) -> None:
    """Give profile or bootstrap intervals. DATA are the training rows."""
    from leastwise.answers import intervals

    fit = one_model(model)._fit
    found = intervals.intervals(fit, _training_rows(fit, data), of or None, **choices)
    announce(found.warnings)
    _show(found, as_json)


def _training_rows(fit: Fit, data: Scan) -> Given:
    from leastwise.dataset import Given
    from leastwise.dataset.reopening import source_for

    return Given(source_for(fit.design, data, rereadable=True))


@click.command()
@click.argument("models", nargs=-1, required=True)
@options.as_json
def compare(models: tuple[str, ...], as_json: bool) -> None:
    """Test nested models against each other."""
    from leastwise.report import text
    from leastwise.report.terminal import paragraphs, sections

    found = lw.compare(map(one_model, models))
    names = (f"{number}: {formula}" for number, formula in found["model", "formula"].rows())
    words = sections(paragraphs(names), *text.comparison(found))
    click.echo(to_json(found.to_dict(as_series=False)) if as_json else words)


@click.command()
@click.argument("models", nargs=-1, required=True)
@click.option(
    "--format",
    type=click.Choice(["text", "markdown", "latex", "html", "csv"]),
    default="text",
    help="[default: text]",
)
@click.option("--terms", multiple=True, metavar="TERM", help="Show only this term. It repeats.")
@click.option("--digits", type=int, default=3, help="Significant digits.  [default: 3]")
@click.option("--stars/--no-stars", default=True, help="Mark small p-values.  [default: yes]")
@options.exponentiate
def table(models: tuple[str, ...], terms: tuple[str, ...], **choices: Any) -> None:
    """Print models side by side, as in a paper."""
    click.echo(lw.table(map(lw.load, models), terms=terms or None, **choices))


@click.command()
@click.argument("model")
@click.option("--focus", required=True, metavar="TERM", help="The coefficient to examine.")
@click.option("--cluster", multiple=True, metavar="COL", help="For a model that has no clusters.")
@options.report
@options.as_json
@options.client
@options.reading
def robustness(
    model: str,
    data: Scan,
    focus: str,
    cluster: tuple[str, ...],
    report: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Say how firm one coefficient is. DATA are the training rows."""
    from leastwise.answers.robustness import examine_coefficient
    from leastwise.report.robustness import summary

    process.check_output(report, [model, *data.paths])
    fit = one_model(model)._fit
    given = _training_rows(fit, data)
    found = examine_coefficient(fit, focus, given, cluster or None, **reading)
    if report is not None:
        from leastwise.report.page import write_report

        write_report(fit, report, given, found)
    click.echo(to_json(found.to_dict()) if as_json else summary(found))


COMMANDS = effects, test, anova, intervals, compare, table, robustness
