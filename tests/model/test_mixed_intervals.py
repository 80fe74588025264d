"""Intervals for the predictions of random effects and smooths, against dense algebra."""

import numpy as np
import polars as pl
import pytest
from scipy import linalg, special, stats

import leastwise as lw
from leastwise import tuning
from leastwise.fitting.mixed import driver

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@pytest.fixture(scope="module")
def data():
    """Crossed so thinly that many pairs of levels share no row."""
    rng, n = np.random.default_rng(4), 200
    g, h, x = rng.integers(0, 20, n), rng.integers(0, 12, n), rng.normal(50, 2, n)
    slopes = rng.normal(0, 0.4, 20)[g] + rng.normal(0, 0.4, 12)[h]
    score = rng.normal(size=20)[g] + rng.normal(size=12)[h] + slopes * (x - 50)
    columns = {"g": [f"g{one}" for one in g], "h": h, "x": x, "c": rng.choice(["a", "b"], n)}
    columns |= {"w": rng.uniform(0.5, 2, n), "y": score + rng.normal(size=n)}
    return pl.DataFrame(columns | {"k": rng.poisson(np.exp(score / 3 + 1))})


@pytest.fixture(scope="module")
def grid(data):
    g = pl.DataFrame({"g": [*data["g"].unique().sort(), "new"]})
    rows = g.join(pl.DataFrame({"h": range(13)}), how="cross")
    return rows.with_columns(x=np.linspace(45, 55, len(rows)), c=pl.lit("b"))


def dense_variances(model, data, rows, weights, dispersion=1.0):
    """mᵀ H⁻¹ m for Henderson's equations H, in which a new level is one with no rows."""
    fit, blocks = model._fit, []
    both = pl.concat([data.select(rows.columns), rows], how="vertical_relaxed")
    ones = np.column_stack([np.ones(len(both)), both["x"]])
    fixed = np.column_stack([ones, both["c"] == "b"])
    for coded, variance in fit.mixed.by_grouping(fit.design):
        loaded, cells = ones[:, : len(variance.root)] @ variance.root, both[coded.name].to_numpy()
        blocks += [loaded * (cells == level)[:, None] for level in np.unique(cells)]
    old, new = np.split(np.hstack([fixed, *blocks]), [len(data)])
    prior = linalg.block_diag(np.zeros((3, 3)), np.eye(old.shape[1] - 3))
    information = old.T @ (old * weights[:, None]) / dispersion + prior
    return np.einsum("ij,ji->i", new, np.linalg.solve(information, new.T))


DF = np.geomspace(1e5, 1, 4000)
RATIOS = stats.t.ppf(0.995, DF) / stats.t.ppf(0.75, DF)


def std_errors(model, rows, **options):
    """With the degrees of freedom, which the ratio of two intervals' widths tells."""
    wide, narrow = (model.predict_interval(rows, level=it, **options) for it in (0.99, 0.5))
    wide, narrow = ((it["upper"] - it["lower"]).to_numpy() / 2 for it in (wide, narrow))
    df = np.interp(wide / narrow, RATIOS, DF)
    return narrow / stats.t.ppf(0.75, df), df


@pytest.mark.parametrize(
    "random", ["(1 | g)", "(x | g) + (1 | h)", "(1 | g) + (x || h)", "(x | g) + (x | h)"]
)
def test_least_squares(data, grid, random, tmp_path, monkeypatch):
    lw.fit(f"y ~ x + c + {random}", data, weights="w").save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    monkeypatch.setattr(tuning, "block_rows", lambda width, fewest=0: 7)
    expected = dense_variances(model, data, grid, data["w"].to_numpy(), model.sigma**2)
    for kind, noise in ("confidence", 0.0), ("prediction", model.sigma**2):
        found, df = std_errors(model, grid, kind=kind)
        np.testing.assert_allclose(found**2, expected + noise, rtol=1e-6)
        assert df.min() > 5


def test_a_new_level_of_a_balanced_design_has_the_levels_degrees_of_freedom():
    rng = np.random.default_rng(0)
    y = rng.normal(0, 3, (5, 1)) + rng.normal(size=(5, 40))
    model = lw.fit("y ~ (1 | g)", {"y": y.ravel(), "g": np.repeat(range(5), 40)})
    _, (known, new) = std_errors(model, {"g": [0, 9]}, kind="confidence")
    assert new == pytest.approx(4, abs=0.05)
    assert known == pytest.approx(195, rel=0.05)


def test_counts(data, grid):
    """The coefficients' errors also allow for the variances', which the dense ones do not."""
    model = lw.fit("k ~ x + c + (1 | g) + (1 | h)", data, loss="poisson")
    ends = model.predict_interval(grid, kind="confidence")
    found = np.log(ends["upper"] / ends["prediction"]) / special.ndtri(0.975)
    expected = dense_variances(model, data, grid, model.predict(data))
    np.testing.assert_allclose(found, np.sqrt(expected), rtol=0.01)


def test_a_variance_of_zero_leaves_the_interval_of_least_squares():
    rows, formulas = {"y": [1.0, 2, 4] * 4, "g": np.repeat(range(4), 3)}, ("y ~ (1 | g)", "y ~ 1")
    found, plain = (lw.fit(one, rows).predict_interval({"g": [0, 7]}) for one in formulas)
    np.testing.assert_allclose(found, plain, rtol=1e-6)


def test_rows_with_gaps(data, grid):
    model, rows = lw.fit("y ~ s(x) + (1 | g) + (1 | h)", data), grid.head(3)
    gappy = rows.with_columns(g=pl.Series([rows["g"][0], None, rows["g"][2]]))
    found = model.predict_interval(gappy)
    np.testing.assert_allclose(found[[0, 2]], model.predict_interval(rows)[[0, 2]])
    assert found["upper"][1] is None
    assert model.predict_interval(gappy[1])["upper"].to_list() == [None]


def test_it_is_refused_without_the_sums_or_a_factor(data, monkeypatch):
    monkeypatch.setattr(tuning, "EXACT_PRODUCTS", 0)
    with pytest.raises(lw.UsageError, match="probes"):
        lw.fit("y ~ (1 | g) + (1 | h)", data).predict_interval(data)
    monkeypatch.undo()
    monkeypatch.setattr(driver, "_MOST_KEPT_CELLS", 0)
    model = lw.fit("y ~ (1 | g)", data)
    for call in model.predict_interval, model.update:
        with pytest.raises(lw.UsageError, match="too large to keep"):
            call(data)


@pytest.fixture(scope="module")
def model(data):
    return lw.fit("y ~ x + (1 | g)", data)


def test_mostly_new_levels_are_warned_of(model, data):
    with pytest.warns(lw.LeastwiseWarning, match="grouping 'g' .* 200 of 200 rows"):
        model.predict(data.with_columns(pl.col("g").str.to_uppercase()))


@pytest.mark.parametrize("count", [1, 2])
def test_unseen(model, count):
    rows = {"x": [50.0] * count, "g": ["new"] * count}
    assert model.predict(rows)[0] == pytest.approx(np.dot(model.coef, [1, 50]))
    assert np.isnan(model.predict(rows, unseen="null")).all()
    with pytest.raises(lw.DataError, match="never saw"):
        model.predict(rows, unseen="error")


def test_one_factor_cannot_undo_a_logarithm(data):
    with pytest.raises(lw.UsageError, match="how well each level is known"):
        lw.fit("log(w) ~ (1 | g)", data, original_scale=True)


def test_rows_without_the_grouping(model):
    with pytest.raises(lw.DataError, match=r"(?s)no column 'g'.*typical group"):
        model.predict({"x": [50.0]})
    with pytest.raises(lw.DataError, match="no column 'x'") as caught:
        model.predict({"g": ["g1"]})
    assert "typical" not in str(caught.value)
