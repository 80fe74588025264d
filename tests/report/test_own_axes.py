import inspect
import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import leastwise as lw
from leastwise.api.minimum import MinimumPlots
from leastwise.api.plots import Plots

RNG = np.random.default_rng(0)
DATA = {name: RNG.normal(size=60) for name in "xzy"} | {"c": RNG.choice(["a", "$b"], 60)}


def test_every_picture_takes_axes():
    for kind in (Plots, MinimumPlots):
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            assert name.startswith("_") or "ax" in inspect.signature(method).parameters


def test_pictures_share_a_figure_and_leave_its_layout_alone():
    figure, line = Figure(figsize=(9, 7)), lw.fit("y ~ x + z", DATA)
    axes = [figure.add_subplot(2, 3, j + 1, projection="3d" if j == 5 else None) for j in range(6)]
    boxes = [one.get_position(original=True).bounds for one in axes]
    drawn = [
        lw.fit("c ~ x", DATA).plot.roc(DATA, ax=axes[0]),
        line.plot.coefficients(ax=axes[1]),
        line.plot.effects(DATA, ax=axes[2]),
        lw.fit("y ~ c", DATA).plot.effect("c", DATA, ax=axes[3]),
        line.robustness("x", DATA).plot(ax=axes[4]),
        line.plot.plane(DATA, ax=axes[5]),
    ]
    assert all(one is figure for one in drawn)
    assert all(one.has_data() and one.get_title("left") and one.get_xlabel() for one in axes)
    assert [one.get_position(original=True).bounds for one in axes] == boxes
    assert (figure.get_size_inches().tolist(), figure.legends, figure.texts) == ([9, 7], [], [])
    figure.savefig(io.BytesIO(), format="svg")


def test_the_wrong_axes_and_unknown_options_are_named():
    model = lw.fit("y ~ x + z", DATA)
    with pytest.raises(lw.UsageError, match="projection='3d'"):
        model.plot.plane(DATA, ax=Figure().subplots())
    with pytest.raises(lw.UsageError, match="one Matplotlib Axes"):
        model.plot.qq(DATA, ax=Figure().subplots(2))
    with pytest.raises(lw.UsageError, match="no option 'color'"):
        model.plot.qq(DATA, color="red")
