"""The pictures of curves, pairs and random effects."""

import base64
import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(8), 600
    x, hours, g = (
        random.uniform(0, 6, n),
        random.integers(0, 24 * 400, n),
        random.integers(0, 40, n),
    )
    z, c = x / 6 + random.uniform(0, 0.3, n), random.choice(["p", "q", "r"], n)
    y = 2 * np.sin(x) + np.sin(hours * np.pi / 12) + (c == "q") * x / 4 + random.normal(size=40)[g]
    when = [datetime(2023, 1, 1) + timedelta(hours=int(hour)) for hour in hours]
    columns = {"x": x, "z": z, "c": c, "g": g, "k": g % 8, "when": when, "a": random.normal(size=n)}
    table = pl.DataFrame(columns | {"y": y + random.normal(size=n) / 2})
    return table.with_columns(three=np.array(["lo", "mid", "up"])[np.digitize(table["y"], [-1, 1])])


@pytest.fixture(scope="module")
def model(data):
    return lw.fit("y ~ s(x) + s(hour(when), period=24) + c + c:a + (1 | g)", data)


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def curves(axes):
    return [line.get_xydata().T for line in axes.lines if line.get_linewidth() == 2]


def at(data, **columns):
    count = len(next(iter(columns.values())))
    return data[[0] * count].with_columns(**{name: pl.Series(it) for name, it in columns.items()})


def test_panels_are_in_order_of_importance_and_on_one_scale(model, data):
    figure = model.plot.shapes(data)
    names = {"when": "hour(when)", "c:a": "a × c"}
    assert titles(figure) == [names.get(one, one) for one in model.importance(data)["input"]]
    by_title = dict(zip(titles(figure), figure.axes, strict=True))
    assert by_title["x"].get_ylim() == by_title["a × c"].get_ylim()
    assert by_title["g"].get_xlim() == by_title["c"].get_xlim()
    assert by_title["g"].get_xlim()[1] == by_title["x"].get_ylim()[1]


def test_a_curve_is_the_contribution(model, data):
    [(x, values)] = curves(model.plot.shapes(data, term="s(x)").axes[0])
    assert_allclose(values, model.contributions(at(data, x=x))["x"])
    [(hours, values)] = curves(model.plot.shapes(data, term="when").axes[0])
    when = [datetime(2023, 3, 1, int(hour)) for hour in hours]
    assert_allclose(values, model.contributions(at(data, when=when))["when"])
    for level, (a, values) in zip(
        "pqr", curves(model.plot.shapes(data, term="a:c").axes[0]), strict=True
    ):
        wanted = model.contributions(at(data, a=a, c=[level] * len(a)))["c:a"].to_numpy()
        is_drawn, own = np.isfinite(values), data.filter(c=level)["a"]
        assert_allclose(values[is_drawn], wanted[is_drawn])
        assert_allclose(a[is_drawn][[0, -1]], [own.min(), own.max()], atol=0.05)


def test_the_band_of_a_line_is_its_slope_s_interval(data):
    model = lw.fit("y ~ x + a", data)
    band = model.plot.shapes(data, term="x").axes[0].collections[0].get_paths()[0].vertices
    distances = band[:, 0] - data["x"].mean()
    margins = stats.t.ppf(0.975, len(data) - 3) * model.std_error[1] * np.abs(distances)
    assert_allclose(np.abs(band[:, 1] - model.coef[1] * distances), margins, atol=1e-10)


def test_a_straight_smooth_beside_groups_has_a_narrow_band(data):
    """Its weight is hardly settled, which must not take away the degrees of freedom."""
    for name in "a", "when", "z":
        model = lw.fit(f"y ~ s(x) + s({name}) + (1 | g)", data)
        band = model.plot.shapes(data, term=name).axes[0].collections[0].get_paths()[0].vertices
        assert np.abs(band[:, 1]).max() < 1.5


def test_a_surface_is_blank_where_there_are_no_rows(data):
    model = lw.fit("y ~ te(x, z, k=5)", data)
    axes = model.plot.shapes(data).axes[0]
    [mesh] = [one for one in axes.collections if isinstance(one, QuadMesh)]
    values = mesh.get_array()
    assert values.mask[[0, -1], [-1, 0]].all()
    assert not values.mask.diagonal().any()
    x, z = (np.linspace(data[name].min(), data[name].max(), len(values)) for name in "xz")
    assert_allclose(values.diagonal(), model.contributions(at(data, x=x, z=z))["x:z"])


def test_a_date_has_a_panel_for_each_cycle(data):
    model = lw.fit("y ~ when + s(when, period=1, k=6) + C(weekday(when))", data)
    figure = model.plot.shapes(data)
    by_title = dict(zip(titles(figure), figure.axes, strict=True))
    assert by_title.keys() == {"when", "when, time of day", "weekday(when)"}
    assert by_title["weekday(when)"].get_xticklabels()[0].get_text() == "Mon"
    [(share, values)] = curves(by_title["when, time of day"])
    assert 24 * share[values.argmax()] == pytest.approx(6, abs=2)


def test_a_month_with_its_day_is_the_time_of_year(data):
    model = lw.fit("y ~ I(month(when) + day(when) / 32)", data)
    axes = model.plot.shapes(data).axes[0]
    [(days, values)] = curves(axes)
    assert axes.get_xlabel() == "when, time of year"
    july = model.contributions(at(data, when=[datetime(2023, 7, 1)]))["when"][0]
    assert np.interp(181, days, values) == pytest.approx(july, abs=abs(model.coef[1]) / 8)


def test_classes_have_a_curve_each_and_none_is_a_baseline(data):
    model = lw.fit("three ~ x * a", data)
    lines = curves(model.plot.shapes(data, term="x").axes[0])
    assert len(lines) == 3
    assert_allclose(sum(values for _, values in lines), 0, atol=1e-12)
    assert len(model.plot.shapes(data, term="x:a").axes) == 3


@pytest.mark.parametrize(
    ("formula", "options", "count"),
    [
        ("y ~ c * C(k) + cut(x, 4)", {}, 4),
        ("y ~ x + (x | k) + (1 | k:c)", {}, 3),
        ("y ~ x + a:x:z | k + c^g", {}, 3),
        ("y ~ x + words(c)", {"alpha": 0.01}, 1),
        ("I(k + 0) ~ x + offset(z) | a", {"loss": "zero_inflated_poisson"}, 3),
        ("Surv(z, k > 1) ~ s(a, k=5) + c", {}, 2),
        ("y ~ te(when, hour(when), k=4)", {}, 1),
    ],
)
def test_any_model_has_shapes(data, formula, options, count):
    assert len(lw.fit(formula, data, **options).plot.shapes(data).axes) == count


def test_arrays_and_filled_gaps(data):
    x, y = data.select("x", "a").to_numpy(), data["y"].to_numpy()
    assert titles(lw.fit_arrays(x, y).plot.shapes(x, y)) == ["x0", "x1"]
    gappy = data.with_columns(x=pl.when(pl.col("k") > 0).then("x"))
    model = lw.fit("y ~ s(x)", gappy, fill=True)
    [line] = [it for it in model.plot.shapes(gappy).axes[0].lines if it.get_linestyle() == ":"]
    assert line.get_ydata()[0] == pytest.approx(model.contributions(gappy.filter(k=0))["x"][0])


def test_own_axes_hold_one_picture(model, data):
    figure = Figure()
    first, second = figure.subplots(2)
    assert model.plot.shapes(data, term="x", ax=first) is figure
    assert model.plot.random_effects(ax=second) is figure
    assert titles(figure) == ["x", "g: intercepts"]
    with pytest.raises(lw.UsageError, match="term='x'"):
        model.plot.shapes(data, ax=first)
    with pytest.raises(lw.UsageError, match="no term or input 'w'"):
        model.plot.shapes(data, term="w")
    with pytest.raises(lw.UsageError, match="needs no data"):
        model.plot.random_effects(data)


def test_few_levels_are_named_in_order(data):
    model = lw.fit("y ~ x + (1 | k)", data)
    axes, table = model.plot.random_effects().axes[0], model.random_effects()
    table = table.sort("effect", descending=True)
    assert [one.get_text() for one in axes.get_yticklabels()] == table["level"].to_list()
    ends = np.array(axes.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends[:, 1], table["effect"] + stats.norm.ppf(0.975) * table["std_error"])


def test_very_many_levels_are_drawn_at_steps_of_rank():
    random, g = np.random.default_rng(0), np.arange(200_000) // 2
    table = pl.DataFrame({"g": g, "y": random.normal(size=100_000)[g] + random.normal(size=len(g))})
    model = lw.fit("y ~ (1 | g)", table)
    ranks, values = model.plot.random_effects().axes[0].lines[1].get_xydata().T
    assert (ranks[0], ranks[-1]) == (1, 100_000)
    assert len(ranks) < 400
    assert_allclose(values, model.random_effects()["effect"].sort()[ranks.astype(int) - 1])


def test_an_effect_is_for_a_typical_group(data):
    model = lw.fit("y ~ x + (1 | k/c)", data)
    [(x, values)] = curves(model.plot.effect("x", data).axes[0])
    assert_allclose(values, model.coef[0] + model.coef[1] * x)
    assert not model.plot.effect("k", data).axes[0].collections  # no interval that ignores theirs


def test_pictures_of_a_basis_are_left_out_or_refused(model, data):
    names = [one.get_text() for one in model.plot.coefficients().axes[0].get_yticklabels()]
    assert len(names) == 5
    assert not any(name.startswith("s(") for name in names)
    for picture in model.plot.influence, model.plot.contours:
        with pytest.raises(lw.UsageError, match=r"plot\.shapes"):
            picture(data)
    with pytest.raises(lw.UsageError, match="basis"):
        lw.fit("y ~ s(x)", data).plot.coefficients()


def test_the_report_shows_every_shape(model, data, tmp_path):
    model.report(tmp_path / "page.html", data)
    page = (tmp_path / "page.html").read_text()
    shown = re.findall(r'<img alt="([^"]*)"', page)
    assert {*shown[:4]} == {"x", "hour(when)", "c", "a × c"}
    assert "g: intercepts" in shown
    drawings = b"".join(map(base64.b64decode, re.findall(r'base64,([^"]*)"', page))).decode()
    assert "s(x)[" not in page + drawings
