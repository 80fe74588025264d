"""Many small pictures in one figure."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.report.plots import canvas

Draw = Callable[[Axes | None], Figure]

NAME_ROOM = 0.95  # for the name of a level; in inches, like all lengths here
_WIDTH, _HEIGHT = 4.3, 3.45
_LEFT, _LEFT_OF_NAMES, _RIGHT, _RIGHT_OF_BAR, _BOTTOM, _TOP = 0.8, 1.3, 0.2, 0.8, 0.6, 0.52


def side_by_side(title: str, pictures: Sequence[Draw], caption: Sequence[str] = ()) -> Figure:
    across = len(pictures) if len(pictures) < 4 else 2 if len(pictures) == 4 else 3
    down = math.ceil(len(pictures) / across)
    width, height = across * _WIDTH, down * _HEIGHT + (0.65 if caption else 0.4)
    figure = canvas.titled_figure(width, height, title, caption)
    for place, draw in enumerate(pictures):
        row, column = divmod(place, across)
        x, y = column * _WIDTH, (down - 1 - row) * _HEIGHT + _BOTTOM
        up = (_HEIGHT - _BOTTOM - _TOP) / height
        axes = figure.add_axes((x / width, y / height, (_WIDTH - _LEFT) / width, up))
        draw(axes)
        left = _LEFT_OF_NAMES if canvas.has_names(axes.yaxis) else _LEFT
        right = _RIGHT_OF_BAR if axes.child_axes else _RIGHT
        axes.set_position(((x + left) / width, y / height, (_WIDTH - left - right) / width, up))
        canvas.fit_labels(axes, _WIDTH - left, _HEIGHT - _TOP)
    return figure
