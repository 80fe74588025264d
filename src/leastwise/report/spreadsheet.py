"""Predictions as CSV, in which a user's text stays text when a spreadsheet opens it."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from functools import partial
from typing import IO

import polars as pl

from leastwise.errors import UsageError, printable, quoted
from leastwise.results.contributions import reasons_of
from leastwise.results.group_prediction import GroupPredictions
from leastwise.results.prediction import Predictions
from leastwise.results.responses import ResponsePredictions
from leastwise.sources import Chunk, verbatim

# Spreadsheets run a cell that starts with one of these, unless it is just a number.
_FORMULA_START = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^\s*[+\-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+\-]?[0-9]+)?\s*$"


def write_predictions(
    predictions: Predictions | GroupPredictions, file: IO[bytes], reasons: int | None = None
) -> None:
    explain = None if reasons is None else partial(reasons_of, reasons)
    parts: Iterable[tuple[Chunk, pl.DataFrame]]
    if isinstance(predictions, Predictions):
        parts = (
            (part.rows.read, part.frame().hstack(explain(part.fit, part.rows) if explain else []))
            for part in predictions
        )
    else:
        predictions.explain = explain
        parts = ((chunk, pl.DataFrame([values, *more])) for chunk, values, more in predictions)
    write_frames(
        (_with_kept_columns(chunk, found, predictions.keep) for chunk, found in parts), file
    )


def write_responses(predictions: ResponsePredictions, file: IO[bytes]) -> None:
    parts = ((chunk, found.rename({"row": "row_"}, strict=False)) for chunk, found in predictions)
    write_frames((_with_kept_columns(*part, predictions.keep) for part in parts), file)


def write_frames(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    for index, frame in enumerate(frames):
        frame = frame.with_columns(
            _as_text(column, file.isatty()) for column in frame if column.dtype == pl.String
        )
        if index == 0:
            header = io.StringIO()
            names = _as_text(pl.Series(frame.columns), file.isatty())
            csv.writer(header, lineterminator="\n").writerow(names)
            file.write(header.getvalue().encode())
        # Through a buffer, so that a closed pipe or a full disk raises Python's own error.
        rows = io.BytesIO()
        frame.write_csv(rows, include_header=False)
        file.write(rows.getbuffer())


def _with_kept_columns(chunk: Chunk, results: pl.DataFrame, keep: Sequence[str]) -> pl.DataFrame:
    numbers = pl.Series("row", chunk.positions + 1)
    copied = [chunk.frame[verbatim(name)].alias(name) for name in dict.fromkeys(keep)]
    for column in copied:
        if column.name in ("row", *results.columns):
            raise UsageError(
                f"--keep {quoted(column.name)} would clash with the output's own column of that "
                "name.\nRename it in the data."
            )
    return pl.DataFrame([numbers, *copied, *results])


def _as_text(cells: pl.Series, on_terminal: bool) -> pl.Series:
    if on_terminal:
        cells = cells.map_elements(printable, return_dtype=pl.String)
    is_live = cells.str.contains(_FORMULA_START) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(is_live, cells).alias(cells.name) if is_live.any() else cells
