"""`update` and `merge` with random effects and smooths, against one fit to all the rows."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.sources.parts import Part

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@pytest.fixture(scope="module")
def parts():
    """The second has new levels, a new baseline, and neither end of x."""
    rng, n = np.random.default_rng(2), 300
    is_late = np.arange(n) >= 180
    g, h = rng.integers(0, 14, n) + 6 * is_late, rng.integers(0, 6, n) + is_late
    x, z, c = rng.uniform(0, 6, n), rng.normal(size=n) + 3 * is_late, rng.integers(1 - is_late, 3)
    x[:2] = 0, 6
    y = np.sin(x) + c + rng.normal(size=20)[g] + rng.normal(size=7)[h] + rng.normal(size=n)
    y += rng.normal(0, 0.5, 20)[g] * z + rng.normal(size=(20, 3))[g, c]
    columns = {"x": x, "z": z, "g": [f"g{one}" for one in g], "h": h, "y": y}
    rows = pl.DataFrame(columns | {"c": np.array(["a", "b", "c"])[c], "w": rng.uniform(0.5, 2, n)})
    return rows[:180], rows[180:]


def assert_alike(found, expected, rows):
    assert (found.terms, found.n_obs) == (expected.terms, expected.n_obs)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-5)
    assert found.edf == pytest.approx(expected.edf, rel=1e-4)
    for call in "predict_interval", "contributions":
        ours, theirs = (getattr(model, call)(rows) for model in (found, expected))
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-3)


def reloaded(model, folder):
    model.save(folder / "model.json")
    return lw.load(folder / "model.json")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + c + (z | g) + (1 | h)", {"weights": "w"}),
        ("y ~ offset(x) + (1 | h/g)", {"reml": False}),
        ("y ~ c + (0 + c || g)", {}),
        ("y ~ c + (c | g)", {}),
    ],
)
def test_random_effects(parts, formula, options, tmp_path):
    rows = pl.concat(parts)
    first, second, whole = (lw.fit(formula, one, **options) for one in (*parts, rows))
    assert_alike(first.update(parts[1], batch_rows=50), whole, rows)
    assert_alike(reloaded(reloaded(first, tmp_path).update(parts[1]), tmp_path), whole, rows)
    assert_alike(lw.merge([reloaded(second, tmp_path), first]), whole, rows)


@pytest.mark.parametrize(
    "right", ["s(x, knots=[2, 3, 4]) + (1 | g)", "c + s(x, by=c, knots=[2, 4])"]
)
def test_a_curve_is_updated_on_its_knots(parts, right, tmp_path):
    rows, first = pl.concat(parts), lw.fit(f"y ~ {right}", parts[0])
    found = reloaded(first, tmp_path).update(parts[1])
    assert_alike(found, lw.fit(first.formula, rows), rows)
    assert any("kept fixed" in one for one in found.warnings)


def test_curves_on_different_knots_do_not_merge(parts):
    with pytest.raises(lw.UsageError, match="Curves merge if"):
        lw.merge([lw.fit("y ~ s(x)", one) for one in parts])


def test_curves_on_the_same_knots_merge(parts):
    formula, (old, new) = "y ~ s(z, period=4, k=5) + s(x, knots=[2, 4]) + (1 | g)", parts
    new = pl.concat([new, old[:2]])  # which have the ends of x
    found = lw.merge([lw.fit(formula, one) for one in (old, new)])
    assert_alike(found, lw.fit(formula, pl.concat([old, new])), new)


def test_forgetting_is_a_lower_frequency(parts):
    formula, (old, new) = "y ~ x + (z | g) + (1 | h)", parts
    found = lw.fit(formula, pl.concat([old, old])).update(new, forget=0.5)
    assert_alike(found, lw.fit(formula, pl.concat(parts)), new)


def test_rows_that_are_all_but_forgotten_keep_their_levels(parts):
    found = lw.fit("y ~ x + (1 | g)", parts[0]).update(parts[1], forget=1e-9)
    expected = lw.fit("y ~ x + (1 | g)", parts[1])
    np.testing.assert_allclose(found.predict(parts[0]), expected.predict(parts[0]), atol=1e-4)
    assert len(found.random_effects()) == 20


def test_no_usable_rows_change_nothing(parts):
    model = lw.fit("y ~ x + (1 | g) + (1 | h)", parts[0])
    assert_alike(model.update(parts[1].with_columns(y=pl.lit(None, float))), model, parts[0])


def test_smearing_is_pooled(parts):
    formula, (old, new) = "log(w) ~ s(x, knots=[2, 4])", parts
    found = lw.fit(formula, old, original_scale=True).update(new)
    whole = lw.fit(formula, pl.concat(parts), original_scale=True)
    np.testing.assert_allclose(found.predict(new), whole.predict(new), rtol=1e-3)


def test_tiny_residuals_are_warned_of(parts):
    old, new = (one.with_columns(y=pl.col("y") + 1e5 * pl.col("x")) for one in parts)
    assert any("few digits" in it for it in lw.fit("y ~ x + (1 | g)", old).update(new).warnings)


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("I(y > 1) ~ x + (1 | g)", {"loss": "logistic"}, "only least squares"),
        ("I(y > 1) ~ s(x, k=4)", {"loss": "logistic"}, "only least squares"),
        ("y ~ s(x, k=4)", {"cluster": "g"}, "every row's residual"),
    ],
)
def test_what_sums_cannot_serve_is_refused(parts, formula, options, reason):
    model = lw.fit(formula, parts[0], **options)
    with pytest.raises(lw.UsageError, match=reason):
        model.update(parts[1])
    with pytest.raises(lw.UsageError, match=reason):
        lw.merge([model, model])


@pytest.mark.parametrize(("right", "passes"), [("c + (z | g) + (1 | h)", 1), ("s(x) + (1 | g)", 2)])
def test_a_file_is_read_once_and_once_more_for_knots(parts, right, passes, tmp_path, monkeypatch):
    parts[0].write_csv(path := tmp_path / "rows.csv")
    readings, read = [], Part.read
    monkeypatch.setattr(Part, "read", lambda *call: readings.append(1) or read(*call))
    model = lw.fit(f"y ~ {right}", path)
    assert len(readings) == passes
    model.update(path)
    assert len(readings) == passes + 1


def test_the_command(parts, tmp_path, run):
    formula = "y ~ x + (1 | g)"
    lw.fit(formula, parts[0]).save(tmp_path / "model.json")
    parts[1].write_csv(tmp_path / "late.csv")
    run("update", "model.json", "late.csv", "-o", "model.json")
    found = run("predict", "model.json", "late.csv", "--interval", "prediction").stdout
    expected = lw.fit(formula, pl.concat(parts)).predict_interval(parts[1])
    np.testing.assert_allclose(pl.read_csv(found.encode())[expected.columns], expected, atol=1e-4)


def test_other_random_effects_do_not_merge(parts):
    with pytest.raises(lw.UsageError, match="different terms"):
        lw.merge([lw.fit(one, parts[0]) for one in ("y ~ z + (z | g)", "y ~ z + (z || g)")])
