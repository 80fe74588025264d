"""Survival curves of groups of rows: as the model has them, and as the rows show."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.arrays import Floats, Mask
from leastwise.dataset import Rows
from leastwise.diagnostics.measures import read_rows
from leastwise.errors import DataError
from leastwise.losses.survival import SurvivalLoss
from leastwise.matrix import Batch, join_batches
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import Key
from leastwise.report.plots.inputs import commonest_levels
from leastwise.report.plots.subject import Subject

_SAMPLE_ROWS = 10_000
_GRID = 200
_RISK_WORDS = {1: ["all rows"], 2: ["lower risk", "higher risk"]}
_RISK_WORDS[3] = ["low risk", "middle risk", "high risk"]


def curves(subject: Subject, by: str | None = None, ax: Axes | None = None) -> Figure:
    """A group's fitted curve is the mean of its rows' own, which is what Kaplan–Meier estimates."""
    fit, axes, key = subject.fit, canvas.axes_for(ax), Key()
    loss = fit.loss
    assert isinstance(loss, SurvivalLoss)
    batch, cells = _sample(subject)
    scores, times = fit.scores(batch), np.linspace(_origin(batch), batch.y.max(), _GRID)
    if by is None:
        thirds = _thirds(loss.risks(scores))
        groups = list(zip(_RISK_WORDS[len(thirds)], thirds, strict=True))
    else:
        groups = list(_groups_of_input(subject, cells[by]))
    for place, (label, is_own) in enumerate(groups):
        own, colour = batch[is_own], canvas.colour(place)
        fitted = np.average(loss.survival(own, scores[is_own], times), 0, own.row_weights)
        key.append((axes.plot(times, fitted, color=colour, linewidth=2, zorder=3)[0], label))
        axes.step(*kaplan_meier(own), where="post", color=colour, linewidth=1, alpha=0.6)
    key.append((axes.plot([], [], color=canvas.GREY, linewidth=1)[0], "observed (Kaplan–Meier)"))
    axes.set(xlim=(times[0], None), ylim=(-0.02, 1.02))
    title = f"Survival by {by or 'predicted risk'}"
    return canvas.finish(axes, title, "time", "share without the event", key)


def kaplan_meier(batch: Batch) -> tuple[Floats, Floats]:
    """Times from the origin, and at each Π (1 − events / at risk) over the times up to it."""
    weights, entry = batch.row_weights, batch.roles.entry
    times, places = np.unique(batch.y, return_inverse=True)
    events = np.bincount(places, np.where(batch.roles.censoring == 0, weights, 0.0))
    changes = np.bincount(places, weights)
    if entry is not None:  # a row is not at risk up to and at its entry
        changes -= np.bincount(np.searchsorted(times, entry, "right"), weights, len(times) + 1)[1:]
    at_risk = np.cumsum(changes[::-1])[::-1]
    return np.r_[_origin(batch), times], np.r_[1.0, np.cumprod(1 - events / at_risk)]


def _origin(batch: Batch) -> float:
    """When the first row comes to be at risk."""
    return 0.0 if batch.roles.entry is None else float(batch.roles.entry.min())


def _sample(subject: Subject) -> tuple[Batch, pl.DataFrame]:
    """Some rows that are spread evenly, and their inputs."""
    rows = read_rows(subject.fit, subject.given)
    if not (count := rows.sum(lambda piece: len(piece.batch))):
        raise DataError("no rows can be drawn: there are none, or each has a missing cell.")
    batches, cells = rows.sum(partial(_some_rows, _SAMPLE_ROWS / count))
    return join_batches(batches), pl.concat(cells, how="vertical_relaxed")


def _some_rows(share: float, rows: Rows) -> tuple[list[Batch], list[pl.DataFrame]]:
    chosen = np.flatnonzero(rows.batch.uniforms() < share)
    return [rows.batch[chosen]], [rows.inputs(chosen)]


def _groups_of_input(subject: Subject, column: pl.Series) -> Iterator[tuple[str, Mask]]:
    spell, most = partial(subject.inputs.format_level, column.name), len(canvas.COLOURS)
    if column.name in subject.inputs.categories or column.n_unique() <= 3:
        levels = commonest_levels(column, most).sort()
        for place, level in enumerate(levels):
            yield spell(level), column.eq_missing(levels.slice(place, 1)).to_numpy()
        return
    values = subject.fit.design.numbers(column)
    for is_own in _thirds(values):
        ends = (values[is_own].min(), values[is_own].max())
        yield " to ".join(dict.fromkeys(f"{end:.4g}" for end in ends)), is_own


def _thirds(values: Floats) -> list[Mask]:
    """From low to high. Equal values stay together, so there may be fewer than three groups."""
    cuts = np.unique(values)
    if len(cuts) > 3:
        cuts = np.quantile(values, [1 / 3, 2 / 3, 1], method="lower")
    groups = ((values > low) & (values <= high) for low, high in pairwise([-np.inf, *cuts]))
    return [is_own for is_own in groups if is_own.any()]
