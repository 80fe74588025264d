"""Contributions, reasons, importance, the Gini index and the picture of lift."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal
from scipy import sparse

import leastwise as lw
from leastwise.cli.commands import commands

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
RELEASED = Path(__file__).parents[1] / "model"


def table(count=300, seed=0):
    rng = np.random.default_rng(seed)
    x, u, e = rng.normal(3, 1, count), rng.normal(1, 1, count), rng.uniform(1, 5, count)
    z, g = u + rng.normal(size=count), rng.choice(list("abc"), count)
    return pl.DataFrame(
        {
            "x": x,
            "z": z,
            "u": u,
            "e": e,
            "g": g,
            "h": rng.integers(0, 7, count),
            "w": rng.uniform(1, 3, count),
            "y": 2 * x - z + (g == "b") + rng.normal(size=count),
            "k": rng.poisson(e * np.exp(0.4 * x - 2)),
            "b": rng.random(count) < 1 / (1 + np.exp(3 - x)),
            "gappy": pl.Series(z).set(pl.Series(rng.random(count) < 0.1), None),
            "text": [" ".join(rng.choice(["red", "hot", "ice", "tea"], 2)) for _ in range(count)],
        }
    )


ROWS = table()


def reloaded(model, folder):
    model.save(folder / "model.json")
    return lw.load(folder / "model.json")


def assert_centred(model, rows, weights=None):
    found = model.contributions(rows).select(pl.exclude(r"^(.*\|)?base$"))
    assert np.average(found, axis=0, weights=weights) == pytest.approx(0, abs=1e-10)


def test_each_is_its_slopes_times_the_distance_from_the_training_means():
    model, new = lw.fit("y ~ x * g + I(x^2) + z", ROWS), table(20, seed=1)

    def by_hand(rows):
        x, z, b, c = rows["x"], rows["z"], rows["g"] == "b", rows["g"] == "c"
        return pl.DataFrame(
            {
                "x": model["x"] * x + model["I(x^2)"] * x**2,
                "g": b * model["g[T.b]"] + c * model["g[T.c]"],
                "z": model["z"] * z,
                "x:g": x * (b * model["x:g[T.b]"] + c * model["x:g[T.c]"]),
            }
        )

    centred = (one - by_hand(ROWS)[one.name].mean() for one in by_hand(new))
    expected = pl.DataFrame([pl.Series("base", [ROWS["y"].mean()] * 20), *centred])
    assert_frame_equal(model.contributions(new), expected, rel_tol=1e-10)


@pytest.mark.parametrize(
    ("formula", "options", "columns", "link"),
    [
        ("y ~ 0 + ns(x, 3):ns(z, 2) + z:x + offset(e)", {}, "x:z e", None),
        ("y ~ x + offset(e) | g + h", {}, "x e g h", None),
        ("y ~ x | g^h | z ~ u", {}, "x z g:h", None),
        ("y ~ x | z ~ u", {}, "x z", None),
        ("y ~ gappy + g", {"fill": True, "alpha": 0.1, "coding": "full"}, "gappy g", None),
        ("y ~ x + words(text) + hash(g, h)", {"alpha": 0.1}, "x text g:h", None),
        ("y ~ x + z", {"alpha": 0.1, "l1_ratio": 1}, "x z", None),
        ("y ~ x + g", {"solver": "sgd"}, "x g", None),
        ("k ~ x + offset(log(e))", {"loss": "poisson"}, "x e", np.log),
        ("k ~ x + offset(log(e)) | g + h", {"loss": "poisson"}, "x e g h", np.log),
        ("Surv(e, b) ~ x + g", {}, "x g", np.log),
        ("Surv(e, b) ~ x + g", {"loss": "weibull"}, "x g", False),
    ],
)
def test_they_add_up_to_the_score_and_are_centred(formula, options, columns, link, tmp_path):
    model = reloaded(lw.fit(formula, ROWS, weights="w", batch_rows=170, **options), tmp_path)
    found = model.contributions(ROWS)
    assert found.columns == ["base", *columns.split()]
    assert_centred(model, ROWS, ROWS["w"])
    scores = (link or np.asarray)(model.predict(ROWS))
    if link is False:  # the median of a Weibull
        scores = np.log(scores) - np.exp(model["log(scale)"]) * np.log(np.log(2))
    assert found.sum_horizontal().to_numpy() == pytest.approx(scores, abs=1e-10)


def test_each_class_and_the_model_of_the_zeros_have_their_own():
    classes = lw.fit("g ~ x + z", ROWS)
    found, chances = classes.contributions(ROWS), classes.predict_proba(ROWS)
    assert found.columns == ["b|base", "b|x", "b|z", "c|base", "c|x", "c|z"]
    assert found[:, 3:].sum_horizontal().to_numpy() == pytest.approx(
        np.log(chances[:, 2] / chances[:, 0])
    )
    counts = lw.fit("k ~ x + offset(log(e)) | z", ROWS, loss="hurdle_poisson")
    found = counts.contributions(ROWS)
    assert found.columns == ["base", "x", "e", "zero|base", "zero|z"]
    rate, odds = np.exp(found[:, :3].sum_horizontal()), np.exp(found[:, 3:].sum_horizontal())
    means = odds / (1 + odds) * rate / (1 - np.exp(-rate))
    assert counts.predict(ROWS) == pytest.approx(means.to_numpy())
    assert_centred(classes, ROWS)
    assert_centred(counts, ROWS)


def test_many_levels_and_new_ones_in_a_large_table():
    rng = np.random.default_rng(1)
    rows = table(3000).with_columns(shop=pl.Series([f"s{it}" for it in rng.integers(0, 200, 3000)]))
    model = lw.fit("y ~ x + C(shop) + x:g", rows, fill=True)
    new = rows.with_columns(pl.col("shop").replace("s7", "new"))
    found = model.contributions(new)
    assert found.sum_horizontal().to_numpy() == pytest.approx(model.predict(new))
    assert found.filter(new["shop"] == "new")["shop"].to_numpy() == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_arrays(form):
    x = ROWS["x", "z"].to_numpy()
    model = lw.fit_arrays(form(x), ROWS["y"])
    found = model.contributions(form(x[:5]))
    assert found.columns == ["base", "x0", "x1"]
    assert found[:, 1:].to_numpy() == pytest.approx((x[:5] - x.mean(axis=0)) * model.coef[1:])
    spreads = model.importance(form(x)).sort("input")["importance"].to_numpy()
    assert spreads == pytest.approx(x.std(axis=0) * np.abs(model.coef[1:]))


def test_the_means_follow_update_and_merge(tmp_path):
    formula, later = "y ~ poly(x, 2) + g + offset(e)", table(100, 1).with_columns(pl.col("x") + 2)
    both, first = pl.concat([ROWS, later]), reloaded(lw.fit(formula, ROWS), tmp_path)
    assert_centred(first.update(later), both)
    assert_centred(lw.merge([first, lw.fit(formula, later)]), both)
    descent = lw.fit("y ~ x + hash(g) + offset(e)", ROWS, solver="sgd", weights="w")
    assert_centred(reloaded(descent, tmp_path).update(later), both, both["w"])


def test_an_older_file_serves_if_it_has_sums():
    rows = lw.scan(RELEASED / "version-1" / "rows.csv")
    direct = lw.load(RELEASED / "version-1" / "least-squares.json")
    found = direct.contributions(rows).sum_horizontal(ignore_nulls=False).to_numpy()
    assert found == pytest.approx(direct.predict(rows), nan_ok=True)
    iterative = lw.load(RELEASED / "version-1" / "logistic.json")
    with pytest.raises(lw.UsageError, match="earlier release"):
        iterative.contributions(rows)
    assert iterative.importance(rows)["share"].sum() == pytest.approx(1)


def test_gaps_new_levels_and_taken_names():
    model = lw.fit("y ~ Base + g + lag(x, 1)", ROWS.rename({"z": "Base"}))
    new = {"Base": [1.0, 2.0, None, 1.0], "g": ["a", "b", "c", "d"], "x": [1.0, 2.0, 3.0, 4.0]}
    found = model.contributions(new, unseen="null")
    assert found.columns == ["base", "Base_", "g", "x"]
    assert found["base"].is_null().to_list() == [True, False, True, True]
    with pytest.raises(lw.DataError, match="never saw"):
        model.contributions(new)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + offset(e)"])
def test_each_row_takes_those_of_its_group(formula):
    rows = ROWS.with_columns(shop=pl.int_range(300) % 20)
    groups, new = lw.fit(formula, rows, by="shop"), rows[:6].with_columns(pl.col("shop") * 4)
    found, reasons = (call(new, unseen="null") for call in (groups.contributions, groups.reasons))
    assert found[5].null_count().row(0) == (1, 1, 1)
    for row in range(5):
        own = lw.fit(formula, rows.filter(shop=4 * row))
        assert_frame_equal(found[row], own.contributions(new[row]))
        assert_frame_equal(reasons[row], own.reasons(new[row]))


def test_reasons_are_the_largest_whatever_their_sign():
    model = lw.fit("y ~ x + z + g", ROWS)
    found, reasons = model.contributions(ROWS).drop("base"), model.reasons(ROWS, 2)
    for parts, row in zip(found.iter_rows(named=True), reasons.rows(), strict=True):
        first, second, _ = sorted(parts.items(), key=lambda item: -abs(item[1]))
        assert row == (*first, *second)
    for count in 0, 1.5, True:
        with pytest.raises(lw.UsageError, match="number of reasons"):
            model.reasons(ROWS, count)


def test_reasons_and_importance_of_classes_do_not_depend_on_the_baseline():
    one, other = (lw.fit(f'C(g, base="{base}") ~ x + z + y', ROWS) for base in "ac")
    assert_frame_equal(one.reasons(ROWS), other.reasons(ROWS), abs_tol=1e-7)
    assert_frame_equal(one.importance(ROWS), other.importance(ROWS))
    slopes = np.array([0, one["b|y"], one["c|y"]])
    [spread] = one.importance(ROWS).filter(input="y")["importance"]
    assert spread == pytest.approx(slopes.std() * ROWS["y"].std(ddof=0))


def test_importance_is_the_weighted_spread():
    model = lw.fit("y ~ z + x", ROWS, weights="w")
    spreads = [abs(model[it]) * np.cov(ROWS[it], aweights=ROWS["w"], ddof=0) ** 0.5 for it in "xz"]
    found = model.importance([ROWS[:100], ROWS[100:]])
    assert found["input"].to_list() == ["x", "z"]
    assert found["importance"].to_numpy() == pytest.approx(spreads)
    assert found["share"].to_numpy() == pytest.approx(spreads / np.sum(spreads))
    assert lw.fit("y ~ 1", ROWS).importance(ROWS).is_empty()


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ('y ~ ns(x, 3) * ns(z, 2) + `a"b` + gappy + x:g', {}),
        ("y ~ gappy * g + log(e)", {"fill": True}),
        ("k ~ x + offset(log(e)) | g + h", {"loss": "poisson"}),
        ("g ~ x + offset(z)", {}),
        ("k ~ x + offset(log(e)) | z", {"loss": "hurdle_poisson"}),
    ],
)
def test_sql_gives_the_same_columns(engine, formula, options):
    rows = ROWS.rename({"u": 'a"b'})
    model, new = lw.fit(formula, rows, **options), rows[:40]
    assert_frame_equal(engine(model, new, True), model.contributions(new), rel_tol=1e-10)


@pytest.mark.parametrize("formula", ["k ~ x + g", "k ~ g"])
def test_gini_is_from_the_area_under_the_lorenz_curve(formula):
    model = lw.fit(formula, ROWS, loss="poisson", weights="w")
    rows = ROWS.with_columns(guess=model.predict(ROWS).round(10))
    steps = rows.group_by("guess").agg(pl.sum("w"), (pl.col("k") * pl.col("w")).sum()).sort("guess")
    across, up = (np.r_[0, steps[name].cum_sum() / steps[name].sum()] for name in "wk")
    found = model.score([ROWS[:70], ROWS[70:]])["gini"]
    assert found == pytest.approx(1 - 2 * np.trapezoid(up, across))
    assert model.score(ROWS.with_columns(k=0))["gini"] is None


def test_gini_as_a_metric_is_best_when_greatest_and_needs_two_rows():
    options = {"loss": "poisson", "metric": "gini"}
    assert lw.cross_validate(["k ~ u", "k ~ x"], ROWS, folds=3, **options).best == "k ~ x"
    with pytest.raises(lw.DataError, match="none has a Gini index"):
        lw.cross_validate("k ~ x", ROWS[:20], folds="loo", **options)


@pytest.mark.parametrize(("formula", "name"), [("y ~ x", "y"), ("b ~ x", "b")])
def test_lift_shows_the_means_of_each_tenth(formula, name):
    model = lw.fit(formula, ROWS)
    guesses = model.predict_proba(ROWS)[:, 1] if model.classes else model.predict(ROWS)
    predicted, observed = model.plot.lift([ROWS[:70], ROWS[70:]]).axes[0].lines
    for line, values in (predicted, guesses), (observed, ROWS[name].to_numpy()):
        assert line.get_ydata() == pytest.approx(values[guesses.argsort()].reshape(10, -1).mean(1))
    with pytest.raises(lw.UsageError, match="two classes"):
        lw.fit("g ~ x", ROWS).plot.lift(ROWS)


def test_the_commands(tmp_path, monkeypatch):
    def run(*arguments):
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    rows = ROWS[:60].rename({"z": "=z"})
    rows.write_csv("rows.csv")
    for by in "g", None:
        model = lw.fit("y ~ x + `=z`", rows, by=by)
        model.save("model.json")
        written = run("predict", "model.json", "rows.csv", "--reasons", "1", "--batch-rows", "25")
        found = pl.read_csv(io.StringIO(written)).drop("row", "prediction")
        expected = model.reasons(rows, 1).with_columns(pl.col("reason_1").replace("=z", "'=z"))
        assert_frame_equal(found, expected)
    ranked = json.loads(run("importance", "model.json", "rows.csv", "--json"))
    assert ranked["importance"]["x"] == pytest.approx(abs(model["x"]) * rows["x"].std(ddof=0))
    assert "share" in run("importance", "model.json", "rows.csv")
    assert 'AS "base"' in run("export", "model.json", "--to", "sql", "--contributions")
    pooled = run("update", "model.json", "rows.csv", "--forget", "0.5", "-o", "new.json", "--json")
    assert json.loads(pooled)["n_obs"] == 90
    run("report", "model.json", "rows.csv", "-o", "page.html")
    assert "Least squares on 60 rows" in Path("page.html").read_text(encoding="utf-8")
