import json

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise import tuning

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
col = pl.col


@pytest.fixture(scope="module")
def sales():
    rng, n = np.random.default_rng(2), 2400
    store, x = rng.integers(0, 40, n), rng.normal(size=n)
    frame = {"store": store, "x": x, "t": 1e9 + 1e6 * store + rng.normal(size=n)}
    frame |= {"kind": rng.choice(list("abc"), n), "w": rng.uniform(1, 3, n)}
    y = store * x / 20 + rng.normal(size=n)
    return pl.DataFrame(frame | {"y": y, "won": y > 0}).with_columns(
        x=pl.when(pl.int_range(n) % 50 > 0).then("x")
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + t", {"batch_rows": 100}),
        ("y ~ 0 + log(w) + x + offset(w)", {"weights": "w", "where": "kind != 'a'"}),
        ("y ~ x + I(2 * x)", {}),
        ("y ~ poly(x, 2) + kind", {"cov": "hc3"}),
        ("y ~ x | kind", {}),
        ("won ~ x", {"alpha": 0.1}),
    ],
)
def test_a_group_has_the_fit_of_its_rows(sales, formula, options, tmp_path):
    groups = lw.fit(formula, sales, by="store", **options)
    groups.save(tmp_path / "all.json")
    loaded, table, predicted = lw.load(tmp_path / "all.json"), groups.tidy(), groups.predict(sales)
    assert list(groups) == list(loaded) == list(range(40))
    for store in (0, 17, 39):
        rows = sales.filter(store=store)
        alone = lw.fit(formula, rows, **options)
        for model in groups[store], loaded[store]:
            assert (model.n_obs, model.n_dropped) == (alone.n_obs, alone.n_dropped)
            assert model.aic == pytest.approx(alone.aic)
            np.testing.assert_allclose(model.coef, alone.coef, rtol=1e-9)
        own = table.filter(store=store).drop("store", "term", "n_obs")
        np.testing.assert_allclose(own, alone.tidy()[own.columns].cast(float), rtol=1e-8)
        ours, theirs = predicted[sales["store"] == store], alone.predict(rows)
        assert ours.tolist() == pytest.approx(theirs.tolist(), abs=1e-6, nan_ok=True)
    assert loaded.predict(sales).tolist() == pytest.approx(
        predicted.tolist(), abs=1e-6, nan_ok=True
    )


def test_groups_too_large_to_gather(sales, monkeypatch):
    formulas = "y ~ x + t", "y ~ x + kind"
    expected = [lw.fit(one, sales, by="store", weights="w").tidy() for one in formulas]
    monkeypatch.setattr(tuning, "POOL_CELLS", 240)
    for formula, table in zip(formulas, expected, strict=True):
        found = lw.fit(formula, sales, by="store", weights="w", batch_rows=700).tidy()
        np.testing.assert_allclose(found[:, 2:], table[:, 2:], rtol=1e-8)


def test_a_small_group_is_reported_and_the_rest_go_on(sales):
    data = pl.concat([sales, sales[1:3].with_columns(store=pl.lit(99, pl.Int64))])
    with pytest.warns(lw.LeastwiseWarning, match="1 group of 41 could not be fitted: '99'"):
        groups = lw.fit("y ~ . - kind - won - t", data, by="store")
    assert groups[0].terms == ["Intercept", "x", "w"]
    assert 99 not in groups
    assert "2 rows for 3 terms" in groups.failed[99]
    with pytest.warns(lw.LeastwiseWarning, match="no prediction for 2 rows"):
        assert np.isnan(groups.predict(data)[-2:]).all()
    new = data.head(2).with_columns(store=100)
    with pytest.raises(lw.DataError, match="a group that the fit never saw"):
        groups.predict(new)
    assert np.isnan(groups.predict(new, unseen="null")).all()


def test_several_columns_and_the_commands(sales, run, tmp_path):
    sales.write_csv(tmp_path / "sales.csv")
    flags = "--by", "kind", "--by", "won", "-o", "all.json", "--json"
    found = json.loads(run("fit", "y ~ w", "sales.csv", *flags).stdout)["groups"]
    alone = lw.fit("y ~ w", sales.filter(kind="b", won=True))
    assert found["b^True"]["coef"]["w"] == pytest.approx(alone["w"])
    groups = lw.load(tmp_path / "all.json")
    assert groups["b", True]["w"] == pytest.approx(alone["w"])
    assert groups["b", True].diagnose(sales)["residual"].count() == alone.n_obs
    assert lw.merge(groups.values()).n_obs == sales.height
    printed = pl.read_csv(run("predict", "all.json", "sales.csv").stdout.encode())
    np.testing.assert_allclose(printed["prediction"], groups.predict(sales))
    assert "6 models" in run("show", "all.json").stdout
    assert "a model for each group" in run("score", "all.json", "sales.csv", status=2).stderr


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("store >= 18 & kind != 'a'", (col("store") >= 18) & (col("kind") != "a")),
        ("x > 1 | store %in% [1, 2]", (col("x") > 1) | col("store").is_in([1, 2])),
        ("x > 0 & log(x) < 0", (col("x") > 0) & (col("x") < 1)),
        ("won", col("won")),
    ],
)
def test_where_equals_filtering(sales, where, rows):
    formula, kept = "y ~ scale(w) + kind", sales.filter(rows)
    ours, theirs = lw.fit(formula, sales, where=where), lw.fit(formula, kept)
    assert (ours.n_obs, ours.n_dropped, ours.terms) == (theirs.n_obs, 0, theirs.terms)
    np.testing.assert_allclose(ours.coef, theirs.coef)
    assert ours.score(sales, where=where) == pytest.approx(theirs.score(kept))
    assert ours.diagnose(sales)["leverage"].count() == kept.height
    assert ours.update(sales).n_obs == 2 * kept.height
    for call, options in (lw.cross_validate, {}), (lw.select, {"method": "ridge"}):
        ours = call(formula, sales, where=where, fold_column="store", **options).to_dict()
        theirs = call(formula, kept, fold_column="store", **options).to_dict()
        key = "scores" if "scores" in ours else "coef"
        assert ours[key] == pytest.approx(theirs[key])


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("kind == 'A'", "as the cells do: 'a'"),
        ("kind == 'z'", "holds in none"),
        ("x > 1 and w > 2", "write '&'"),
        ("kind = 'a'", "write '=='"),
        ("store", "not true or false"),
        ("scale(x) > 1", "learns from the rows"),
        ("knd == 'a'", "Did you mean 'kind'"),
    ],
)
def test_a_wrong_condition(sales, where, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit("y ~ x", sales, where=where)


def test_a_share_is_a_share_in_a_group_that_has_only_its_ends():
    rows = {"g": list("aaaabbbb"), "s": [0, 1, 1, 1, 0.2, 0.4, 0.6, 1]}
    groups = lw.fit("s ~ 1", rows, loss="logistic", by="g")
    assert list(groups.predict(rows)) == pytest.approx([0.75] * 4 + [0.55] * 4)
