"""What a model with learned curves and pairs says of itself."""

import datetime as dt
import html

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.dataset import Given
from leastwise.report.plots import shapes
from leastwise.report.plots.shape_values import Shapes
from leastwise.report.plots.subject import Subject

FORMULA = "y ~ lat + lon + x + idle + shop + when"
NO_ERRORS = pytest.mark.filterwarnings("ignore:the model has no standard errors")


@pytest.fixture(scope="module")
def sales():
    random, count = np.random.default_rng(0), 1500
    lat, lon, x, idle = random.uniform(-1, 1, (4, count))
    shop, hours = random.integers(0, 60, count), random.integers(0, 24 * 300, count)
    when = pl.Series([dt.datetime(2021, 1, 1) + dt.timedelta(hours=int(one)) for one in hours])
    y = 3 * lat * lon + lat + 3 * x**2 + random.normal(0, 0.2, 60)[shop]
    y += np.sin(hours / 24 * 2 * np.pi) + random.normal(0, 0.3, count)
    columns = {"lat": 50 + lat, "lon": lon, "x": x, "idle": idle, "when": when, "y": y}
    return pl.DataFrame(columns | {"shop": [f"s{one}" for one in shop]})


@pytest.fixture(scope="module")
def model(sales):
    return lw.learn(FORMULA, sales)


@pytest.fixture(scope="module")
def found(model, sales):
    return Shapes(model._fit, Subject(model._fit, Given.of(sales)).examination.typical)


def test_the_summary_has_inputs_in_plain_words(model, sales):
    text = model.summary()
    assert text.splitlines()[1].startswith("Test error") and "ramp(" not in text
    kinds = {line.split()[0]: " ".join(line.split()[1:-2]) for line in text.splitlines() if line}
    assert kinds["x"] == "curve" and kinds["lat:lon"] == "surface"
    assert kinds["shop"] == "shrunken levels" and kinds["when"].startswith("trend, hour")
    assert list(model.to_dict()["importance"]) == model.importance(sales)["input"].to_list()
    with pytest.raises(lw.UsageError, match="none to exponentiate"):
        model.summary(exponentiate=True)


def test_a_table_has_no_slope_that_is_only_part_of_a_curve(model, sales):
    lines = lw.table([model, lw.fit("y ~ x", sales)]).splitlines()
    rows = {line.split("  ")[0]: line.split() for line in lines}
    assert len(rows["x"]) == 2  # its name, and the slope of the plain fit
    importance = model.contributions(sales)["x"].std(ddof=0)
    assert float(rows["importance of x"][-1]) == pytest.approx(importance, abs=0.006)
    assert float(rows["Test RMSE"][-1]) == pytest.approx(model.test_error["value"] ** 0.5, abs=1e-3)
    with pytest.raises(lw.UsageError, match=r"plot\.shapes"):
        model.plot.coefficients()


def test_a_curve_has_its_straight_term_added_in(model, sales, found):
    shape = found.shape(*found.named("x"))
    rows = sales[[0] * len(shape.rulers[0])].with_columns(x=shape.rulers[0].points)
    assert shape.margins is None
    np.testing.assert_allclose(shape.values[0, 0], model.contributions(rows)["x"], atol=1e-9)


def test_a_map_has_north_up_and_all_that_the_place_adds(model, sales, found):
    shape = found.shape(*found.named("lat:lon"))
    across, up = shape.rulers
    assert (across.variable.name, up.variable.name) == ("lon", "lat")
    rows = sales[[0] * len(across)].with_columns(lon=across.points, lat=up.points[100])
    expected = model.contributions(rows).select("lat", "lon", "lat:lon").sum_horizontal()
    np.testing.assert_allclose(shape.values[0, 100], expected, atol=1e-9)


def test_a_season_does_not_wrap_round(sales):
    rows = sales.with_columns(y=pl.col("y") + pl.col("when").dt.month() // 4 * 2)
    season = "ramp(month(when) + day(when) / 32, k=6, monotone='increasing')"
    fit = lw.learn(f"y ~ {season}", rows, curves=False, pairs=0, folds=2)._fit
    found = Shapes(fit, Subject(fit, Given.of(rows)).examination.typical)
    values = found.shape(*found.named("when")).values[0, 0]
    assert np.diff(values).min() > -1e-9 and values[-1] - values[0] > 3


def test_no_curve_or_pair_gives_way_to_the_limit_on_panels(found, monkeypatch):
    monkeypatch.setattr(shapes, "_MOST_PANELS", 1)
    drawn = {found.parts.inputs[one.part] for one in shapes.telling_panels(found)[0]}
    assert drawn >= {("x",), ("lat", "lon"), ("hour(when)",)} and ("shop",) not in drawn


def test_the_picture_of_an_effect_is_of_predictions(model, sales):
    subject = Subject(model._fit, Given.of(sales))
    x, y = model.plot.effect("x", sales).axes[0].lines[0].get_data()
    rows = subject.typical_row[[0] * len(x)].with_columns(x=x, when=sales["when"].sort()[749])
    np.testing.assert_allclose(y, model.predict(rows), atol=1e-6)


@NO_ERRORS
def test_means_are_of_predictions(model, sales):
    rows = sales[:200]
    found = model.means(rows, "x", at={"x": [-0.5, 0.5]})["estimate"]
    expected = [model.predict(rows.with_columns(x=pl.lit(one))).mean() for one in (-0.5, 0.5)]
    np.testing.assert_allclose(found, expected, atol=1e-9)
    with pytest.raises(lw.UsageError, match="`random_effects` gives"):
        model.means(rows, "shop")
    with pytest.raises(lw.UsageError, match="Make one with `fit`"):
        model.anova()


@NO_ERRORS
def test_cells_of_a_pair_follow_the_input_that_is_varied(sales):
    rows = sales.select(
        "lon",
        "lat",
        g=pl.when(pl.col("idle") > 0)
        .then(pl.lit("a"))
        .when(pl.col("idle") < -0.2)
        .then(pl.lit("b")),
        y=pl.col("y") + (pl.col("lon") * pl.col("idle").sign() * 9).sin(),
    )
    formula = "y ~ lon + lat + g + (1 | ntile(lon, 6):g)"
    model = lw.learn(formula, rows, curves=False, pairs=0)
    for name, levels in ("lon", [-0.5, 0.5]), ("g", ["a", "b"]):
        found = model.means(rows, name, at={name: levels})["estimate"]
        expected = [model.predict(rows.with_columns(pl.lit(it).alias(name))) for it in levels]
        np.testing.assert_allclose(found, np.mean(expected, axis=1), atol=1e-9)


def test_the_report_leads_with_the_test_error_whatever_rows_it_is_given(model, sales, tmp_path):
    model.report(tmp_path / "page.html", sales[1:400])
    page = html.unescape((tmp_path / "page.html").read_text())
    value, straight = (model.test_error[key] ** 0.5 for key in ("value", "straight"))
    assert f"On held-out rows it typically misses by {value:.3f}" in page
    assert f"and {straight:.2f} with no curves or pairs" in page and "On these rows" in page
    assert "<h2>Inputs</h2>" in page and 'alt="lon × lat"' in page
    assert not any(word in page for word in ("ramp(", "grid(", "ntile(", "<h2>Coefficients"))


def test_findings_do_not_speak_of_terms_that_the_user_never_wrote(model, sales):
    capped = sales.with_columns(y=pl.col("y").clip(None, 2.5))
    text = " ".join(map(str, model.findings(capped)))
    assert "censored(y, high=2.5)" in text
    assert not any(word in text for word in ("random effects", "smooth", "ramp(", "poly("))
