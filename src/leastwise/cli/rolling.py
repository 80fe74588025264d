"""The command `rolling`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from leastwise.cli import options, process
from leastwise.errors import UsageError, announce, quoted

if TYPE_CHECKING:
    import polars as pl

    from leastwise.sources import Scan

_PICTURE_FORMATS = ("png", "svg", "pdf")


def _window(text: str) -> int | str | None:
    if text.isdecimal():
        return int(text)
    return None if text.lower() in ("all", "none", "expanding") else text


@click.command()
@click.argument("formula")
@click.option(
    "--window",
    default="250",
    metavar="N|SPAN|all",
    help="That many rows, a span such as 90d, or all rows so far.  [default: 250]",
)
@click.option("--time", metavar="COL", help="The column that orders the rows.")
@click.option("--by", multiple=True, metavar="COL", help="The column that tells series apart.")
@click.option("--min-rows", type=int, metavar="N", help="Report windows of this many rows or more.")
@click.option("--weights", metavar="COL", help="The column of precision weights.")
@options.where
@click.option("--plot", metavar="FILE", help="Draw a term over time, as PNG, SVG or PDF.")
@click.option("--focus", metavar="TERM", help="The term to draw.  [default: the first slope]")
@options.output("Write the table here instead of to standard output.", "FILE")
@options.as_json
@options.reading
def rolling(
    formula: str,
    data: Scan,
    window: str,
    by: tuple[str, ...],
    plot: str | None,
    focus: str | None,
    output: str | None,
    as_json: bool,
    **choices: Any,
) -> None:
    """Fit FORMULA to the window of rows up to each time, and write the coefficients as CSV."""
    import polars as pl

    from leastwise.api.rolling import open_rolling, plot_rolling
    from leastwise.outputs import replacing
    from leastwise.report.spreadsheet import write_frames

    picture_format = _picture_format(plot, focus, output)
    process.check_output(output, data.paths)
    process.check_output(plot, data.paths)
    windows = open_rolling(formula, data, _window(window), by=by or None, **choices)
    frames: Iterable[pl.DataFrame] = windows
    if plot is not None:
        figure = plot_rolling(pl.concat(frames := list(windows)), focus)
        with replacing(plot) as file:
            figure.savefig(file, format=picture_format)
    with process.output_file(output) as file:
        (_write_json if as_json else write_frames)(frames, file)
    announce(windows.warnings)


def _picture_format(plot: str | None, focus: str | None, output: str | None) -> str | None:
    if plot is None:
        if focus is not None:
            raise UsageError("--focus names the term to draw.\nAdd --plot.")
        return None
    if output and Path(output).resolve() == Path(plot).resolve():
        raise UsageError("the table and the picture would overwrite each other.\nName them apart.")
    if (suffix := Path(plot).suffix[1:].lower()) not in _PICTURE_FORMATS:
        raise UsageError(f"cannot draw {quoted(plot)}.\nEnd its name with .png, .svg or .pdf.")
    return suffix


def _write_json(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """One list, with an object for each row. Nothing is written before there is a row."""

    def parts() -> Iterator[str]:
        for index, frame in enumerate(frames):
            yield ("," if index else "[") + frame.write_json()[1:-1]
        yield "]\n"

    file.writelines(part.encode() for part in parts())
