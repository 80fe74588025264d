"""The flags that several commands share, and what they turn into."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from leastwise.errors import UsageError

if TYPE_CHECKING:
    from leastwise.solvers import GD, SGD

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


def _class_weights(text: str) -> str | dict[str, float]:
    pairs = (one.rpartition("=") for one in text.split(","))
    return {label.strip(): float(weight) for label, _, weight in pairs} if "=" in text else text


def _join_conditions(
    context: click.Context, flag: click.Parameter, conditions: tuple[str, ...]
) -> str | None:
    if len(conditions) > 1:
        return " & ".join(f"({one})" for one in conditions)
    return conditions[0] if conditions else None


_WHERE: dict[str, Any] = {
    "multiple": True,
    "callback": _join_conditions,
    "metavar": "CONDITION",
    "help": "Use only such rows, as in 'age >= 18'.",
}
_READING: dict[str, dict[str, Any]] = {
    "encoding": {"metavar": "NAME", "help": "Of a text file, such as cp1252.  [default: utf-8]"},
    "separator": {"metavar": "CHAR", "help": "Between cells.  [default: found in the file]"},
    "quote": {"metavar": "CHAR", "help": "Around cells; '' for none."},
    "decimal": {"metavar": "CHAR", "help": "The decimal mark, . or ,"},
    "thousands": {
        "metavar": "MARK",
        "help": "The grouping mark, where 1,250 could be two numbers.",
    },
    "percent": {"metavar": "fraction|number", "help": "Whether 12% is 0.12, or 12."},
    "date_format": {"metavar": "FORMAT", "help": "Such as %d/%m/%Y."},
    "skip": {"type": int, "metavar": "N", "help": "Lines to pass over above the header."},
    "missing": {"multiple": True, "metavar": "TEXT", "help": "Another spelling of a missing cell."},
    "keep_na": {"is_flag": True, "help": "In a text column, NA is a level."},
    "sheet": {"metavar": "NAME", "help": "Of an xlsx workbook."},
}
_DESCENT: dict[str, dict[str, Any]] = {
    "step": {"metavar": "SIZE", "help": "gd, sgd: a number, auto, or for sgd cv."},
    "start": {"metavar": "B0,B1,...", "help": "gd, sgd: the first coefficients, intercept first."},
    "tol": {"type": float, "help": "gd: stop when a step moves less than this."},
    "max_iter": {"type": int, "metavar": "N", "help": "gd: the most steps."},
    "restarts": {"type": int, "metavar": "N", "help": "gd: further, random starts."},
    "backoff": {"negated": True, "help": "gd: lower a step that diverges.  [default: yes]"},
    "momentum": {"type": float, "help": "gd, sgd: the share of the last move to keep."},
    "epochs": {"type": int, "metavar": "N", "help": "sgd: passes over the data."},
    "batch": {"type": int, "metavar": "N", "help": "sgd: rows for each step."},
    "sampling": {"metavar": "NAME", "help": "sgd: how rows are drawn.  [default: shuffle]"},
    "average": {"negated": True, "help": "sgd: average the later iterates.  [default: yes]"},
    "max_rows": {
        "type": int,
        "metavar": "N",
        "help": "sgd: end an endless stream after this many.",
    },
}
_FITTING: dict[str, dict[str, Any]] = {
    "loss": {
        "metavar": "NAME",
        "help": "auto, squared, huber, quantile(TAU), poisson, negative_binomial, gamma, "
        "tweedie(P), logistic, probit, cloglog, exponential, hinge, multinomial, ordinal, "
        "ordinal_probit, tobit, weibull, lognormal, cox, conditional_logit, zero_inflated_poisson, "
        "zero_inflated_negative_binomial, hurdle_poisson or hurdle_negative_binomial.",
    },
    "solver": {
        "metavar": "NAME",
        "help": "auto, direct, newton, newton-cg, proximal-newton, interior-point, lbfgs, "
        "cg, gd or sgd.",
    },
    "where": _WHERE,
    "weights": {"metavar": "COL", "help": "Precision weights: a column, or as in '1 / inc'."},
    "frequency": {"metavar": "COL", "help": "The column of how many rows each stands for."},
    "alpha": {"type": float, "help": "The strength of the penalty.  [default: 0]"},
    "l1_ratio": {"type": float, "help": "0 for ridge, 1 for the lasso."},
    "standardize": {
        "negated": True,
        "help": "Penalise columns scaled by their sd.  [default: yes]",
    },
    "constraints": {
        "multiple": True,
        "metavar": "TEXT",
        "help": "On the coefficients, as in 'price <= 0, a + b = 1'. A . is each slope.",
    },
    "class_weight": {
        "type": _class_weights,
        "metavar": "balanced|CLASS=W,...",
        "help": "Weight the rows of each class.",
    },
    "fill": {"is_flag": True, "help": "Lose no row to a gap or to a new level."},
    "coding": {
        "metavar": "auto|baseline|full",
        "help": "Under a penalty: auto has no baseline class; full, no baseline level.",
    },
    "scale": {
        "metavar": "auto|all|numbers",
        "help": "Which columns to standardise. auto leaves words and hashes.",
    },
    "original_scale": {"negated": True, "help": "After log(y) ~, predict y itself."},
    "reml": {
        "negated": True,
        "help": "For random effects and smooths: REML, or else maximum likelihood.",
    },
    "seed": {"type": int, "metavar": "N", "help": "For whatever is random.  [default: 0]"},
}
_COVARIANCE: dict[str, dict[str, Any]] = {
    "cov": {
        "metavar": "NAME",
        "help": "classical; hc0 to hc3 for robust errors; quasi; jackknife; or newey-west.  "
        "[default: auto]",
    },
    "cluster": {
        "multiple": True,
        "metavar": "COL",
        "help": "Cluster the errors by this column, or by a^b. Repeat it for several ways.",
    },
    "strata": {"metavar": "COL", "help": "The strata of a sample; --cluster is its first stage."},
    "time": {"metavar": "COL", "help": "newey-west: the column that orders the rows."},
    "lags": {"type": int, "metavar": "N", "help": "newey-west: how far errors go together."},
}

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
exponentiate = click.option("--exponentiate", is_flag=True, help="Show odds ratios or rate ratios.")
report = click.option(
    "--report",
    type=click.Path(dir_okay=False, readable=False),
    metavar="HTML",
    help="Write a page of findings and pictures here.",
)
focus = click.option("--focus", metavar="TERM", help="Lead the report with this coefficient.")
level = click.option("--level", type=float, default=0.95, help="Of intervals.  [default: 0.95]")
threshold = click.option(
    "--threshold", type=float, metavar="P", help="Predict the later class from this probability up."
)
where = click.option("--where", **_WHERE)
unseen = click.option(
    "--unseen",
    type=click.Choice(["auto", "error", "null"]),
    default="auto",
    help="What a level that the fit never saw gives. auto is an error, unless the model fills.",
)


def output(what: str, metavar: str, required: bool = False) -> Decorator:
    kind = click.Path(dir_okay=False, readable=False)
    return click.option("-o", "--output", type=kind, metavar=metavar, required=required, help=what)


def client(command: Command) -> Command:
    """Adds --client; the command gets `client`, connected for as long as it runs, or None."""

    @functools.wraps(command)
    def with_client(client: str | None, **arguments: Any) -> None:
        from leastwise.running.cluster import connect

        with connect(client) as connection:
            command(client=connection, **arguments)

    text = "Have this Dask scheduler's workers read the data."
    return click.option("--client", metavar="ADDRESS", help=text)(with_client)


def reading(command: Command, required: bool = True) -> Command:
    """Adds DATA... and the reading flags; the command gets `data`, a scan, and `batch_rows`."""

    @functools.wraps(command)
    def with_scan(data: tuple[str, ...], **arguments: Any) -> None:
        from leastwise.sources import scan

        given = _pop_given(arguments, _READING)
        if given and not data:
            raise UsageError("the flags for reading need DATA.\nGive the rows, or leave them out.")
        command(data=scan(list(data), **given) if data else None, **arguments)

    rows = click.IntRange(min=1)
    flagged = click.option("--batch-rows", type=rows, metavar="N", help="Rows to read at a time.")
    return click.argument("data", nargs=-1, required=required)(_flags(_READING)(flagged(with_scan)))


def optional_reading(command: Command) -> Command:
    """As `reading`, but `data` is None where there is no DATA."""
    return reading(command, required=False)


def fitting(covariance: bool, without: tuple[str, ...] = ()) -> Decorator:
    """Adds the flags of a fit; the command gets `options`, the Python arguments that were given."""
    table = _FITTING | _COVARIANCE if covariance else _FITTING
    table = {name: flag for name, flag in table.items() if name not in without}
    steps = {} if "solver" in without else _DESCENT

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_options(**arguments: Any) -> None:
            options = _pop_given(arguments, table)
            if descent := _pop_given(arguments, steps):
                options["solver"] = _descent(options.get("solver"), descent)
            command(options=options, **arguments)

        return _flags(table | steps)(with_options)

    return decorate


def _flags(table: dict[str, dict[str, Any]]) -> Decorator:
    def decorate(command: Command) -> Command:
        for name, settings in reversed(table.items()):
            flag, rest = name.replace("_", "-"), dict(settings)
            spelling = f"--{flag}/--no-{flag}" if rest.pop("negated", False) else f"--{flag}"
            command = click.option(spelling, name, default=None, **rest)(command)
        return command

    return decorate


def _pop_given(arguments: dict[str, Any], names: dict[str, Any]) -> dict[str, Any]:
    """Remove these flags from `arguments`, and return those that the user gave."""
    values = {name: arguments.pop(name) for name in names}
    return {name: value for name, value in values.items() if value not in (None, ())}


def _descent(solver: str | None, given: dict[str, Any]) -> GD | SGD:
    import inspect

    from leastwise.solvers import GD, SGD

    kinds = {"gd": GD, "sgd": SGD}
    for name in given:
        takers = [key for key, kind in kinds.items() if name in inspect.signature(kind).parameters]
        if solver not in takers:
            raise UsageError(
                f"--{name.replace('_', '-')} is for --solver {' or '.join(takers)}.\n"
                "Name that solver, or leave the flag out."
            )
    try:
        if given.get("step", "auto") not in ("auto", "cv"):
            given["step"] = float(given["step"])
        if "start" in given:
            given["start"] = [float(weight) for weight in given["start"].split(",")]
    except ValueError as fault:
        raise UsageError(f"--step and --start take numbers: {fault}.") from None
    return GD(**given) if solver == "gd" else SGD(**given)
