"""Each picture is checked by what it draws, against figures worked out another way."""

import io
import warnings

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy.stats import norm
from sklearn.metrics import confusion_matrix, roc_auc_score

import leastwise as lw
from leastwise.dataset import Given
from leastwise.report.plots.landscape import Landscape
from leastwise.report.plots.subject import Subject

ODD = "Z<b>A & $B^$</b>"


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def lines(figure):
    return [line.get_xydata() for line in figure.axes[0].lines]


def band(figure, x):
    """The lower and upper edge of the first band at x."""
    corners = figure.axes[0].collections[0].get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


def every_picture(rows, a="a", g="g", y="y", two="two"):
    """Of models with these names for a number, a category and the two responses."""
    name, (a, g, y, two) = a, (f"`{one}`" for one in (a, g, y, two))
    line, flat = lw.fit(f"{y} ~ {a} + {g}", rows), lw.fit(f"{y} ~ {a} + b", rows, solver="gd")
    classifier = lw.fit(f"{two} ~ {a} + b", rows)
    chosen = lw.select(f"{y} ~ {a} + b + w", rows, method="forward")
    return {
        "curve": line.plot.curve(rows),
        "effect": line.plot.effect(name, rows),
        "levels": line.plot.effect(g.strip("`"), rows),
        "plane": flat.plot.plane(rows),
        "boundary": classifier.plot.boundary(rows),
        "observed": line.plot.predictions(rows),
        "confusion": classifier.plot.predictions(rows),
        "residuals": line.plot.residuals(rows),
        "qq": line.plot.qq(rows),
        "influence": line.plot.influence(rows),
        "roc": classifier.plot.roc(rows),
        "calibration": classifier.plot.calibration(rows),
        "coefficients": line.plot.coefficients(),
        "projection": line.plot.projection(),
        "contours": flat.plot.contours(rows),
        "history": flat.plot.history(),
        "cross_validation": chosen.plot.cross_validation(),
        "paths": chosen.plot.paths(),
    }


@pytest.fixture(scope="module")
def odd_pictures(rows):
    odd = rows.with_columns(
        pl.col("g").replace({"q": ODD, "p": "_low", "r": "東京"}),
        pl.col("two").replace({"yes": f"_{ODD}", "no": "No"}),
    )
    settings = dict(matplotlib.rcParams)
    pictures = every_picture(odd.rename({"a": ODD, "y": f"_{ODD}"}), a=ODD, y=f"_{ODD}")
    assert dict(matplotlib.rcParams) == settings
    return pictures


def test_every_picture_is_a_labelled_figure_that_a_notebook_can_show(odd_pictures):
    for name, figure in odd_pictures.items():
        axes = figure.axes[0]
        assert isinstance(figure, Figure)
        assert figure.get_suptitle() and axes.get_xlabel() and axes.get_ylabel(), name
        with warnings.catch_warnings(action="error"):  # the font has no 東京
            assert figure._repr_png_().startswith(b"\x89PNG")


def test_names_are_drawn_as_they_are_written(odd_pictures):
    nameless = {"qq", "influence", "history", "cross_validation"}
    for name in odd_pictures.keys() - nameless:
        image = io.StringIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            odd_pictures[name].savefig(image, format="svg")
        assert "Z&lt;b&gt;A &amp; $B^$&lt;/b&gt;" in image.getvalue(), name
    assert "_low" in texts(odd_pictures["curve"])
    assert f"_{ODD}" in texts(odd_pictures["boundary"])


def test_a_long_name_loses_its_middle_and_stays_inside_the_figure(rows):
    long = "start " + "word " * 100 + "\x1b[31m end"
    figure = lw.fit("y ~ .", rows.select("y", pl.col("a").alias(long))).plot.coefficients()
    figure.savefig(io.BytesIO())
    [label] = figure.axes[0].get_yticklabels()
    assert label.get_text().startswith("start") and label.get_text().endswith(r"\x1b[31m end")
    assert label.get_window_extent().x0 > 0


def test_the_curve_and_its_band(rows):
    figure = lw.fit("y ~ a + I(a^2)", rows).plot.curve(rows)
    (x, fitted), drawn = lines(figure)[0].T, lines(figure)[1]
    peer = smf.ols("y ~ a + I(a**2)", rows.to_pandas()).fit().get_prediction(pd.DataFrame({"a": x}))
    assert fitted == pytest.approx(peer.predicted_mean)
    assert band(figure, x[40]) == pytest.approx(peer.conf_int()[40])
    assert np.array_equal(drawn, rows["a", "y"].to_numpy())


def test_a_classifiers_band_is_of_its_probability(rows):
    figure = lw.fit("two ~ a", rows).plot.curve(rows)
    x, fitted = lines(figure)[0].T
    frame = rows.with_columns(t=(pl.col("two") == "yes").cast(int)).to_pandas()
    peer = smf.logit("t ~ a", frame).fit(disp=0).get_prediction(pd.DataFrame({"a": x}))
    assert fitted == pytest.approx(peer.predicted)
    assert band(figure, x[40]) == pytest.approx(peer.conf_int()[40])


def test_an_effect_holds_the_other_inputs_at_typical_values(rows):
    model = lw.fit("y ~ a * g + log(w)", rows)
    curve, partial = lines(model.plot.effect("log(w)", rows))
    held = rows.with_columns(a=rows["a"].sort()[59], g=pl.lit(rows["g"].mode().min()))
    assert curve[[0, -1], 1] == pytest.approx(model.predict(held.sort("w"))[[0, -1]])
    residuals = rows["y"].to_numpy() - model.predict(rows)
    assert partial[:, 1] == pytest.approx(model.predict(held) + residuals)


def test_the_boundary_is_where_the_classes_are_equally_likely(rows):
    model = lw.fit("two ~ a + b", rows)
    contours = [one for one in model.plot.boundary(rows).axes[0].collections if not one.filled]
    a, b = contours[0].get_paths()[0].vertices.T
    assert model.predict_proba({"a": a, "b": b}) == pytest.approx(0.5)


@pytest.mark.parametrize("formula", ["y ~ a", "y ~ 0 + a + b", "y ~ a + b + g", "y ~ 0 + a"])
def test_the_projection_has_true_lengths_and_a_right_angle(rows, formula):
    model, y = lw.fit(formula, rows), rows["y"].to_numpy()
    fitted, mean = model.predict(rows), y.mean() if "g" in formula else 0.0
    arrows = [np.array(line.get_data_3d()).T for line in model.plot.projection().axes[0].lines]
    drawn_y, drawn_fit, drawn_residual = (end - start for start, end in arrows[-3:])
    lengths = np.linalg.norm([y - mean, fitted - mean, y - fitted], axis=1)
    assert np.linalg.norm([drawn_y, drawn_fit, drawn_residual], axis=1) == pytest.approx(lengths)
    assert drawn_fit @ drawn_residual == pytest.approx(0)


def test_the_projection_has_the_true_angle_between_two_columns(rows):
    drawn = lw.fit("y ~ 0 + a + b", rows).plot.projection().axes[0].lines
    a, b = (np.array(line.get_data_3d())[:, 1] for line in drawn[:2])
    x = rows["a", "b"].to_numpy()
    assert a @ b / (a @ a) == pytest.approx(x[:, 0] @ x[:, 1] / np.linalg.norm(x, axis=0).prod())


def test_coefficients_and_their_intervals(rows):
    figure = lw.fit("y ~ a + b", rows).plot.coefficients()
    peer = smf.ols("y ~ a + b", rows.to_pandas()).fit()
    assert lines(figure)[0][:, 0] == pytest.approx(peer.params.to_numpy()[1:])
    bars = np.array(figure.axes[0].collections[0].get_segments())[:, :, 0]
    assert bars == pytest.approx(peer.conf_int().to_numpy()[1:])


def test_qq_and_influence(rows):
    model = lw.fit("y ~ a + b", rows)
    peer = smf.ols("y ~ a + b", rows.to_pandas()).fit().get_influence()
    expected, found = lines(model.plot.qq(rows))[0].T
    assert expected == pytest.approx(norm.ppf((np.arange(120) + 0.5) / 120))
    assert found == pytest.approx(np.sort(peer.resid_studentized_external))
    assert f"row {peer.cooks_distance[0].argmax() + 1}" in texts(model.plot.influence(rows))


def test_roc_and_confusion(rows):
    model = lw.fit("two ~ a", rows)
    area = roc_auc_score(rows["two"], model.predict_proba(rows)[:, 1])
    assert f"yes: AUC {area:.3f}" in texts(model.plot.roc(rows))
    counts = [int(text.get_text()) for text in model.plot.predictions(rows).axes[0].texts]
    assert counts == confusion_matrix(rows["two"], model.predict(rows)).ravel().tolist()


def test_many_rows_are_sampled_but_the_extreme_one_is_kept():
    x, y = np.random.default_rng(0).normal(size=(2, 50_000))
    y[31_234] = 40
    figure = lw.fit_arrays(x, y).plot.residuals(x, y)
    _, typical, extreme, _ = lines(figure)
    assert len(typical) + len(extreme) <= 3000 and extreme[:, 1].max() > 39
    assert typical[:, 1].std() == pytest.approx(1, abs=0.05)
    assert "row 31,235" in texts(figure)


def test_the_landscape_is_the_penalised_weighted_loss(rows):
    model = lw.fit("two ~ a + b", rows, weights="w", alpha=0.3)
    a, b, w = rows["a", "b", "w"].to_numpy().T
    signs = np.where(rows["two"] == "yes", 1, -1)
    variances = np.diag(np.cov([a, b], aweights=w, ddof=0))

    def loss(intercept, *slopes):
        margins = signs * (intercept + slopes[0] * a + slopes[1] * b)
        penalty = 0.3 * variances @ np.square(slopes) / 2
        return np.average(np.logaddexp(0, -margins), weights=w) + penalty

    subject, point = Subject(model._fit, Given(rows)), np.array([[0.7, -2.0]])
    assert Landscape.of(subject, [0, 1])(point) == pytest.approx(loss(0.7, -2.0, model.coef[2]))
    shift = (point[0] - model.coef[1:]) @ np.average([a, b], axis=1, weights=w)
    expected = loss(model.coef[0] - shift, 0.7, -2.0)
    assert Landscape.of(subject, [1, 2])(point) == pytest.approx(expected)


def test_a_sampled_landscape_is_lowest_at_the_fit():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(30_000, 2)), random.normal(size=30_000)
    model = lw.fit_arrays(x, y)
    around = model.coef[1:] + 1e-4 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    heights = Landscape.of(Subject(model._fit, Given(x, y)), [1, 2])(around)
    assert heights.argmin() == 0
    assert heights[0] == pytest.approx(np.mean((y - model.predict(x)) ** 2) / 2)


def test_gd_and_sgd_share_a_picture(rows):
    solvers = lw.GD(step=0.2, start=[-3, 3]), lw.SGD(epochs=30, start=[-3, 3])
    with warnings.catch_warnings(action="ignore", category=lw.LeastwiseWarning):
        gd, sgd = (lw.fit("y ~ 0 + a + b", rows, solver=solver) for solver in solvers)
    figure = gd.plot.contours(rows, others=[sgd])
    for model, path in zip((gd, sgd), lines(figure)[:2], strict=True):
        assert path[:-1] == pytest.approx(model.history.coef)
        assert path[0] == pytest.approx([-3, 3]) and path[-1] == pytest.approx(model.coef)
    assert {"GD", "SGD"} <= set(texts(figure))
    named = gd.plot.history(others={"_steady": gd, "noisy": sgd})
    assert [len(line) for line in lines(named)] == [len(gd.history.loss), 30]
    assert {"_steady", "noisy"} <= set(texts(named))


def test_the_pictures_of_a_minimisation():
    def valley(w, rows):
        return w[0] ** 2 + 10 * w[1] ** 2, [2 * w[0], 20 * w[1]]

    result = lw.minimize(valley, [4, 1], solver=lw.GD(step=0.09))
    assert lines(result.plot.contours())[0][1] == pytest.approx([4 * 0.82, -0.8])
    assert lines(result.plot.history())[0][0, 1] == pytest.approx((4 * 0.82) ** 2 + 6.4)
    x, heights = lines(result.plot.contours(terms="w1"))[0].T
    assert heights == pytest.approx(10 * x**2, abs=1e-9)


def test_a_selections_curve(rows):
    model = lw.select("y ~ a + b + w", rows, method="ridge")
    scores, _, chosen = lines(model.plot.cross_validation())
    assert scores == pytest.approx(model.path["alpha", "score"].to_numpy())
    assert chosen[0, 0] == model.path.filter("chosen")["alpha"].item()


@pytest.mark.parametrize(
    ("formula", "picture", "offered"),
    [
        ("y ~ a + b", "curve", "plane"),
        ("y ~ a + b", "boundary", "plane"),
        ("two ~ a + b", "plane", "boundary"),
        ("y ~ a + b + g", "curve", "effect"),
        ("y ~ a", "roc", "residuals"),
        ("three ~ a", "qq", "calibration"),
    ],
)
def test_a_picture_that_does_not_suit_names_one_that_does(rows, formula, picture, offered):
    with pytest.raises(lw.UsageError, match=rf"plot.{picture} needs .*\n.*plot.{offered}"):
        getattr(lw.fit(formula, rows).plot, picture)(rows)


def test_mistaken_arguments(rows):
    plot = lw.fit("y ~ a + b", rows).plot
    mistakes = {
        "iterative": plot.history,
        "`select`": plot.paths,
        "Did you mean 'a'": lambda: plot.effect("A", rows),
        "comes first": lambda: plot.effect(rows, "a"),
        "no term 'c'": lambda: plot.contours(rows, terms=["a", "c"]),
        "two different": lambda: plot.contours(rows, terms=["a", "a"]),
        "different terms": lambda: plot.contours(rows, others=[lw.fit("y ~ a", rows)]),
        "list or dict": lambda: plot.contours(rows, others="sgd"),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(lw.UsageError, match=message):
            mistake()
