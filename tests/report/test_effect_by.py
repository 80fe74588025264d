"""`plot.effect` says where it holds the other inputs, and draws a curve for each group."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import leastwise as lw

RNG = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "x": RNG.normal(size=101),
        "age": RNG.permutation(101),
        "g": RNG.choice(["a", "b", "b", "c"], 101),
        "h": RNG.choice(["u", "v"], 101),
        "day": [dt.date(2024, 1, 1) + dt.timedelta(int(n)) for n in RNG.permutation(101)],
    }
).with_columns(y=pl.col("x") * (1 + (pl.col("g") == "b")) + pl.Series(RNG.normal(size=101)))


def caption(figure):
    [text] = (one.get_text() for one in figure.findobj(lambda it: "Held at" in str(it)))
    return text.replace("\n", " ")


def curves(figure):
    return [line.get_data() for line in figure.axes[0].lines if line.get_linestyle() == "-"]


@pytest.mark.parametrize("has_axes", [False, True])
def test_it_says_where_the_others_are_held(has_axes):
    ax = Figure().subplots() if has_axes else None
    figure = lw.fit("y ~ x + age + g + day", DATA).plot.effect("x", DATA, ax=ax)
    assert caption(figure) == "Held at age = 50, g = b, day = 2024-02-20."


def test_many_held_inputs_are_counted_and_the_strongest_named():
    wide = pl.DataFrame({f"v{j}": RNG.normal(size=60) for j in range(10)})
    wide = wide.with_columns(y=9 * pl.col("v9") + pl.Series(RNG.normal(size=60)))
    text = caption(lw.fit("y ~ .", wide).plot.effect("v0", wide))
    assert text.startswith("Held at v9 = ") and "and 3 more" in text


@pytest.mark.parametrize(
    ("by", "values", "held"),
    [("g", ["a", "b", "c"], {"age": 50}), ("age", [10, 50, 90], {"g": "b"})],
)
def test_each_curve_is_the_prediction_for_its_group(by, values, held):
    model = lw.fit("y ~ x * g + x * age", DATA)
    figure = model.plot.effect("x", DATA, by=by)
    for value, (x, y) in zip(values, curves(figure), strict=True):
        np.testing.assert_allclose(y, model.predict(pl.DataFrame({"x": x, by: value, **held})))
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels[:3] == [f"{by} = {value}" for value in values]
    assert f"{by} =" not in caption(figure)


def test_with_nothing_held_the_dots_are_the_rows():
    figure = lw.fit("y ~ x * g", DATA).plot.effect("x", DATA, by="g")
    dots = [line for line in figure.axes[0].lines if line.get_linestyle() == "None"]
    for level, line in zip("abc", dots, strict=True):
        np.testing.assert_allclose(np.sort(line.get_ydata()), DATA.filter(g=level)["y"].sort())


def test_two_categories_show_the_means_of_their_cells():
    figure = lw.fit("y ~ g * h", DATA).plot.effect("g", DATA, by="h")
    axes = figure.axes[0]
    for h, marks in zip("uv", axes.lines[:2], strict=True):
        means = [DATA.filter(g=one.get_text(), h=h)["y"].mean() for one in axes.get_yticklabels()]
        np.testing.assert_allclose(marks.get_xdata(), means)


@pytest.mark.parametrize(
    ("formula", "by", "words"),
    [
        ("y ~ x + g", "x", "on the axis already"),
        ("y ~ x + g", "h", "no input 'h'"),
        ("g ~ x + h", "h", "a curve for each class"),
    ],
)
def test_a_by_that_cannot_be_drawn_is_refused(formula, by, words):
    with pytest.raises(lw.UsageError, match=words):
        lw.fit(formula, DATA).plot.effect("x", DATA, by=by)
