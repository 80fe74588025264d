"""What all pictures share: the figure, its colours, its margins, and text that stays text.

Margins are worked out from the widths of a few labels. A layout engine would draw everything twice.
"""

from __future__ import annotations

import contextlib
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, ScalarFormatter
from numpy.typing import ArrayLike

from leastwise.errors import UsageError, printable

# Okabe and Ito's palette, which stays distinct under each kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREEN = COLOURS[:3]
INK, GREY, FAINT = "#1F2933", "#66727F", "#E4E8EC"
MARKERS = "o^sDvP"
Style = dict[str, Any]
TEXT: Style = {"parse_math": False, "usetex": False}

_WIDTH, HEIGHT = 5.6, 4.0  # inches, like all lengths here
_EDGE, _KEY_ROW, _KEY_HANDLE = 0.14, 0.21, 0.52
_SMALL, _NORMAL, _LARGE = 9.0, 10.0, 11.5  # points
_LONGEST_NAME = 3.4
_CAPTION: Style = {"size": _SMALL, "color": GREY, **TEXT}
_CAPTION_ROW = 0.16
_SLANT = 0.3  # the further room that slanting names take
_OWN_AXES_ID = "picture"  # marks axes whose figure is ours to lay out

Key = list[tuple[Any, str]]  # an artist, or a tuple of them, and what it stands for


@contextlib.contextmanager
def _quiet_glyphs() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        yield


class Picture(Figure):
    """A figure that a notebook shows without pyplot, and that is silent about missing glyphs."""

    def draw(self, renderer: RendererBase) -> None:
        with _quiet_glyphs():
            super().draw(renderer)

    def get_tightbbox(self, *args: Any, **kwargs: Any) -> Any:
        with _quiet_glyphs():
            return super().get_tightbbox(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def axes_for(ax: Axes | None, height: float = HEIGHT) -> Axes:
    """A user's axes, or else those of a new figure."""
    axes = (
        _figure(height).add_subplot(gid=_OWN_AXES_ID)
        if ax is None
        else _check_axes(ax, "rectilinear")
    )
    axes.set(facecolor="white", axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(GREY)
    axes.tick_params(labelsize=_SMALL, colors=GREY, labelcolor=INK, length=0, pad=5)
    axes.grid(color=FAINT, linewidth=0.7)
    for axis in (axes.xaxis, axes.yaxis):
        _number(axis)
    return axes


def axes_3d_for(ax: Axes | None) -> Any:
    """Three dimensions, in which things are drawn in the order given."""
    if ax is None:
        axes: Any = _figure(HEIGHT).add_subplot(projection="3d", gid=_OWN_AXES_ID)
    else:
        axes = _check_axes(ax, "3d")
    axes.computed_zorder = False
    axes.set_facecolor("none")
    axes.grid(False)
    axes.tick_params(labelsize=_SMALL - 1, colors=GREY, labelcolor=INK, pad=0)
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        _number(axis, ticks=4)
        axis.pane.set(facecolor="#F3F6F8", edgecolor="#C5CDD5")
        axis.line.set_color(GREY)
    return axes


def finish(
    axes: Axes, title: str, x: str, y: str, key: Key | None = None, caption: Sequence[str] = ()
) -> Figure:
    """Label the picture, put its caption and key under the title, and fit the margins to them.

    The `caption` is phrases, between which a line may break.
    """
    if axes.get_gid() != _OWN_AXES_ID:
        return _finish_users_axes(axes, title, (x, y), key or [], caption)
    figure = axes.figure
    assert isinstance(figure, Figure)
    left = 0.82
    if has_names(axes.yaxis):
        left = 0.48 + max(_width(one.get_text(), _SMALL) for one in axes.get_yticklabels())
        figure.set_figwidth(max(_WIDTH, left + 2.9))
    width, height = figure.get_size_inches()
    top = _draw_heading(figure, title, key or [], caption)
    right, lower = 1.0 if axes.child_axes else 0.26, _SLANT if _is_slanted(axes) else 0.0
    bottom = 0.6 + lower
    figure.subplots_adjust(left / width, bottom / height, 1 - right / width, 1 - top / height)
    style = {"size": _NORMAL, "color": INK, **TEXT}
    axes.set_xlabel(shorten(x, width - 0.4, _NORMAL), **style)
    axes.set_ylabel(shorten(y, height - 0.5, _NORMAL), **style)
    # A label that is left to place itself measures every tick first.
    across, up = width - left - right, height - top - bottom
    spill = max(_width(axes.get_xlabel(), _NORMAL) / 2 - across / 2 - 0.2, 0.0)
    axes.xaxis.set_label_coords(0.5 - spill / across, -(0.31 + lower) / up)
    axes.yaxis.set_label_coords((0.27 - left) / across, 0.5)
    return figure


def finish_3d(axes: Any, title: str, labels: Sequence[str], key: Key) -> Figure:
    if axes.get_gid() != _OWN_AXES_ID:
        return _finish_users_axes(axes, title, labels, key)
    figure: Figure = axes.figure
    top = _draw_heading(figure, title, key)
    figure.subplots_adjust(0.0, 0.07, 0.97, 1 - (top - 0.4) / figure.get_figheight())
    for axis, label in zip((axes.xaxis, axes.yaxis, axes.zaxis), labels, strict=True):
        axis.set_label_text(shorten(label, 2.6), size=_SMALL, color=INK, **TEXT)
    return figure


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def dots(axes: Axes, *at: ArrayLike, group: int = 0, among: int, **style: Any) -> Line2D:
    """Rows as one artist, the smaller and paler the more of them there are in the picture."""
    size, alpha = (5.5, 0.8) if among <= 100 else (4.0, 0.55) if among <= 800 else (3.0, 0.4)
    marker = MARKERS[group % len(MARKERS)]
    usual: Style = {"marker": marker, "markersize": size, "alpha": alpha, "color": colour(group)}
    usual |= {"linestyle": "", "markeredgewidth": 0, "rasterized": among > 400}
    return axes.plot(*at, **usual | style)[0]


def reference_line(axes: Axes, through: tuple[float, float], slope: float) -> Artist:
    """The line on which things would lie if all were well."""
    return axes.axline(through, slope=slope, color=GREY, linewidth=1, linestyle=(0, (4, 3)))


def note(axes: Axes, text: str, at: tuple[float, float], offset: tuple[float, float]) -> None:
    """A few words beside a place, `offset` points away."""
    style: Style = {"size": _SMALL - 0.5, "color": INK, "ha": "left" if offset[0] > 0 else "right"}
    axes.annotate(text, at, offset, textcoords="offset points", va="center", **style)


def class_count_note(classes: int, most: int = len(COLOURS)) -> str:
    """The end of a title, if there are more classes than the picture has room for."""
    return f" ({most} of {classes} classes)" if classes > most else ""


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Names down the left side, the first on top."""
    axes.set_yticks(range(len(names)), [shorten(name) for name in names], **TEXT)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.yaxis.set_gid("names")


def name_columns(axes: Axes, names: Sequence[str]) -> None:
    """Names along the bottom, slanting if they would not fit side by side."""
    names = [shorten(name, 0.75) for name in names]
    is_crowded = len(names) * max(_width(name, _SMALL) + 0.06 for name in names) > 2.2
    slant: Style = {"rotation": 40, "ha": "right", "rotation_mode": "anchor", "size": _SMALL - 1.5}
    axes.set_xticks(range(len(names)), names, **TEXT, **(slant if is_crowded else {}))


def colour_bar(axes: Axes, mesh: ScalarMappable, label: str) -> None:
    bar = axes.figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.tick_params(labelsize=_SMALL - 1, labelcolor=INK, length=0, pad=2)
    bar.ax.spines[:].set_visible(False)
    bar.set_label(shorten(label, 2.2), size=_SMALL, color=INK, labelpad=2, **TEXT)


def titled_figure(width: float, height: float, title: str, caption: Sequence[str]) -> Figure:
    """With no axes yet."""
    figure = _figure(height)
    figure.set_figwidth(width)
    _draw_heading(figure, title, [], caption)
    return figure


def fit_labels(axes: Axes, width: float, height: float) -> None:
    """Of a panel, to the room that it has."""
    title = axes.get_title("left")
    for text in axes.get_children():
        if isinstance(text, Text) and text.get_text() == title:
            text.set_text(shorten(title, width / 1.15, _NORMAL))
    axes.xaxis.label.set_text(
        "" if _is_slanted(axes) else shorten(axes.get_xlabel(), width, _NORMAL)
    )
    axes.yaxis.label.set_text(
        "" if has_names(axes.yaxis) else shorten(axes.get_ylabel(), height, _NORMAL)
    )


def height_for(rows: int) -> float:
    return max(1.36 + 0.165 * rows, HEIGHT if rows > 3 else 3.0)


def logarithmic(axis: Axis) -> None:
    """A log scale with plain labels: the usual ones need the slow parser of mathematics."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(numticks=7, subs=(1, 2, 5) if high < 150 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def whole_numbers(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def shorten(text: str, room: float = _LONGEST_NAME, size: float = _SMALL) -> str:
    """Printable, and without its middle if it is too long: names often differ only at the end."""
    text = printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")  # not XML
    width = _width(text[:300], size)
    if width <= room:
        return text
    half = max(int(min(len(text), 300) * room / width) // 2 - 1, 1)
    return f"{text[:half]}…{text[-half:]}"


def _check_axes(ax: Axes, projection: str) -> Axes:
    if not isinstance(ax, Axes) or ax.name != projection:
        make = "projection='3d'" if projection == "3d" else ""
        raise UsageError(
            f"this picture needs one Matplotlib Axes of {3 if make else 2} dimensions as ax.\n"
            f"Make it with figure.add_subplot({make}), or leave out ax."
        )
    if ax.get_gid() == _OWN_AXES_ID:  # of an earlier picture, which is laid out already
        ax.set_gid(None)
    return ax


def _finish_users_axes(
    axes: Axes, title: str, labels: Sequence[str], key: Key, caption: Sequence[str] = ()
) -> Figure:
    """The figure and its layout are the user's, so all goes on the axes."""
    style: Style = {"size": _NORMAL, "color": INK, **TEXT}
    lines = _wrap(caption, axes.bbox.width / axes.figure.dpi)
    if lines:
        place: Style = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "bottom"}
        axes.annotate("\n".join(lines), (0, 1), (0, 4), **place, **_CAPTION)
    pad = 6 + 72 * _CAPTION_ROW * len(lines) if lines else None
    axes.set_title(shorten(title, _WIDTH), loc="left", weight="bold", pad=pad, **style)
    for name, label in zip("xyz", labels, strict=False):
        getattr(axes, f"{name}axis").set_label_text(shorten(label), **style)
    if key:
        artists, blanks = [artist for artist, _ in key], [" "] * len(key)
        tight: Style = {"ncols": 1 + len(key) // 4, "columnspacing": 0.8, "labelspacing": 0.25}
        legend = axes.legend(artists, blanks, fontsize=_SMALL, handlelength=1.2, **tight)
        _label_key(legend, [shorten(label) for _, label in key])
    figure = axes.figure.figure  # the whole, if the axes are in a subfigure
    assert isinstance(figure, Figure)
    return figure


def _figure(height: float) -> Figure:
    figure = Picture((_WIDTH, height), dpi=110, facecolor="white")
    figure.set_layout_engine("none")
    return figure


def _number(axis: Axis, ticks: int = 6) -> None:
    formatter = ScalarFormatter(useMathText=False)
    formatter.set_powerlimits((-4, 6))
    axis.set_major_formatter(formatter)
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))


def _is_slanted(axes: Axes) -> bool:
    return bool(axes.xaxis.majorTicks[0].label1.get_rotation())


def has_names(axis: Axis) -> bool:
    return axis.get_gid() == "names"


def _draw_heading(figure: Figure, title: str, key: Key, caption: Sequence[str] = ()) -> float:
    """Write the title, the caption and the key, and say how much height they take."""
    width, height = figure.get_size_inches()
    room = width - 2 * _EDGE
    style = {"size": _LARGE, "color": INK, "weight": "bold", "ha": "left", **TEXT}
    title = shorten(title, room / 1.15, _LARGE)  # bold is that much wider
    figure.suptitle(title, x=_EDGE / width, y=1 - 0.1 / height, **style)
    if lines := _wrap(caption, room):
        figure.text(_EDGE / width, 1 - 0.35 / height, "\n".join(lines), va="top", **_CAPTION)
    lower = _CAPTION_ROW * len(lines)
    if not key:
        return 0.5 + lower
    labels = [shorten(label, room - _KEY_HANDLE) for _, label in key]
    widths = [_width(label, _SMALL) + _KEY_HANDLE for label in labels]
    columns = len(key)
    while columns > 1 and sum(map(max, np.array_split(widths, columns))) > room:
        columns -= 1
    legend = figure.legend(
        [artist for artist, _ in key],
        [" "] * len(key),
        loc="upper left",
        bbox_to_anchor=(_EDGE / width, 1 - (0.38 + lower) / height),
        ncols=columns,
        fontsize=_SMALL,
        frameon=False,
        borderpad=0,
        borderaxespad=0,
        columnspacing=1.4,
        handlelength=1.8,
        handletextpad=0.6,
    )
    _label_key(legend, labels)
    return 0.55 + lower + _KEY_ROW * math.ceil(len(key) / columns)


def _wrap(phrases: Sequence[str], room: float) -> list[str]:
    lines: list[str] = []
    for phrase in (shorten(one, room) for one in phrases):
        if lines and _width(joined := f"{lines[-1]} {phrase}", _SMALL) <= room:
            lines[-1] = joined
        else:
            lines.append(phrase)
    return lines


def _label_key(legend: Legend, labels: Sequence[str]) -> None:
    """The labels go in afterwards, since a legend may skip one that starts with an underscore."""
    for text, handle, label in zip(legend.get_texts(), legend.legend_handles, labels, strict=True):
        text.set(text=label, color=INK, **TEXT)
        if isinstance(handle, Line2D):
            handle.set(alpha=1.0, markersize=5.5, rasterized=False)


def _width(text: str, size: float) -> float:
    with _quiet_glyphs():
        font = FontProperties(size=size)
        return float(text_to_path.get_text_width_height_descent(text, font, False)[0]) / 72
