"""`learn`, and the options that it turns on."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

import leastwise as lw

quiet = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def sales(rows, seed):
    random = np.random.default_rng(seed)
    area, age = random.normal(size=(2, rows))
    town = np.minimum(random.geometric(0.3, rows), 30)
    price = np.exp(5 + 0.5 * area - 0.2 * age + 0.3 * np.sin(town) + 0.2 * random.normal(size=rows))
    frame = pl.DataFrame(
        {"id": np.arange(rows), "area": area, "age": age, "town": [f"t{one}" for one in town]}
    ).with_columns(price=price, pool=random.random(rows) < 0.3)
    holes = {name: pl.Series(random.random(rows) > 0.1) for name in ("age", "town", "pool")}
    return frame.with_columns(pl.when(kept).then(name).alias(name) for name, kept in holes.items())


TRAIN, TEST = sales(600, 0), sales(2_000, 1)


@pytest.fixture(scope="module")
def learnt():
    return lw.learn("log(price) ~ .", TRAIN)


def test_fill_is_a_fit_to_the_table_filled_by_hand():
    filled = TRAIN.with_columns(
        pl.col("age").fill_null(strategy="mean"), gap=pl.col("age").is_null().cast(float)
    )
    model, by_hand = lw.fit("price ~ age", TRAIN, fill=True), lw.fit("price ~ age + gap", filled)
    assert model.terms == ["Intercept", "age", "missing(age)"]
    np.testing.assert_allclose(model.coef, by_hand.coef, rtol=1e-12)


def test_a_new_level_takes_the_average_of_the_training_rows():
    model = lw.fit("price ~ town", TRAIN, fill=True)
    assert model.predict({"town": ["nowhere"]})[0] == pytest.approx(TRAIN["price"].mean())


def test_rare_and_new_levels_share_one_coefficient():
    rows = TRAIN.drop_nulls("town")
    rare = rows.filter(pl.len().over("town") < 20)["price"].mean()
    model = lw.fit("price ~ C(town, min_count=20)", rows)
    np.testing.assert_allclose(model.predict({"town": ["nowhere", "t12"]}), rare)


def test_full_coding_is_ridge_on_one_hot_columns():
    rows = TRAIN.drop_nulls()
    x = rows["town"].to_dummies().with_columns(area=rows["area"] / rows["area"].std(ddof=0))
    peer = Ridge(0.1 * len(rows)).fit(x.to_numpy(), rows["price"])
    model = lw.fit("price ~ area + town", rows, alpha=0.1, coding="full", scale="numbers")
    np.testing.assert_allclose(model.predict(rows), peer.predict(x.to_numpy()), rtol=1e-10)


def test_fills_are_learned_inside_each_fold():
    rows = TRAIN.with_columns(part=pl.col("id") % 3)
    squares = [
        lw.fit("price ~ age + town", rows.filter(pl.col("part") != part), fill=True).score(held)
        for (part,), held in rows.group_by("part")
    ]
    found = lw.cross_validate("price ~ age + town", rows, fill=True, fold_column="part")
    assert found.scores[0] == pytest.approx(np.mean([one["mse"] for one in squares]), rel=1e-10)


@quiet
@pytest.mark.parametrize(
    ("formula", "options"),
    [("price ~ age", {"fill": True}), ("log(price) ~ area", {"original_scale": True})],
)
def test_leaving_one_out_learns_afresh_too(formula, options):
    rows = TRAIN.head(40)
    errors = [
        lw.fit(formula, rows.filter(pl.col("id") != j), **options).score(rows[j])["mse"]
        for j in range(40)
    ]
    found = lw.cross_validate(formula, rows, folds="loo", **options)
    assert found.scores[0] == pytest.approx(np.mean(errors), rel=1e-9)


def test_smearing_is_the_mean_of_the_exponentiated_residuals():
    logs = lw.fit("log(price) ~ area", TRAIN).predict(TRAIN)
    expected = np.exp(logs) * np.mean(TRAIN["price"].to_numpy() / np.exp(logs))
    model = lw.fit("log(price) ~ area", TRAIN, original_scale=True)
    np.testing.assert_allclose(model.predict(TRAIN), expected, rtol=1e-12)
    assert model.effects(TRAIN)["estimate"][0] == pytest.approx(model["area"] * expected.mean())


def test_one_wild_row_that_would_inflate_every_prediction_is_named_or_tamed():
    rows = TRAIN.with_columns(pl.col("price") * pl.when(pl.col("id") == 5).then(1e5).otherwise(1))
    with pytest.warns(lw.LeastwiseWarning, match="a few rows with huge residuals"):
        assert lw.fit("log(price) ~ area", rows, original_scale=True).to_dict()["smearing"] > 50
    with pytest.warns(lw.LeastwiseWarning, match="1 row with a wild cell"):
        assert lw.learn("log(price) ~ area", rows).to_dict()["smearing"] < 1.1


def test_balanced_classes_are_scikit_learns():
    rows = TRAIN.with_columns(dear=pl.col("price") > 250)
    peer = LogisticRegression(C=np.inf, class_weight="balanced", tol=1e-12)
    peer.fit(rows["area", "id"], rows["dear"])
    model = lw.fit("dear ~ area + id", rows, class_weight="balanced")
    np.testing.assert_allclose(model.coef, np.r_[peer.intercept_, peer.coef_[0]], rtol=1e-4)


@quiet
def test_learn_predicts_every_row_and_knows_how_well(learnt):
    assert np.isfinite(learnt.predict(TEST)).all()
    assert "Left out as an ID: 'id'" in learnt.summary()
    assert learnt.test_error["value"] == pytest.approx(learnt.score(TEST)["mse"], rel=0.4)
    assert learnt.test_error["value"] < 0.25 * learnt.test_error["constant"]
    ends = learnt.predict_interval(TEST, level=0.9)
    assert TEST["price"].is_between(ends["lower"], ends["upper"]).mean() == pytest.approx(
        0.9, abs=0.03
    )


def test_a_far_number_is_held_with_a_warning_and_exported_so(learnt, engine):
    far = TEST.head(2).with_columns(
        area=pl.Series([50.0, 500.0]), age=0.0, town=pl.lit("t1"), pool=True
    )
    with pytest.warns(lw.LeastwiseWarning, match="'area' lies well outside .* in 2 rows"):
        first, second = learnt.predict(far)
    assert first == second < 5_000
    np.testing.assert_allclose(engine(learnt, far), first)


@quiet
def test_a_learnt_model_is_saved_updated_drawn_and_reported(learnt, tmp_path):
    learnt.save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert model.summary() == learnt.summary()
    np.testing.assert_array_equal(model.predict(TEST), learnt.predict(TEST))
    assert model.update(TEST).score(TEST)["mse"] < model.score(TEST)["mse"]
    for name in "age", "town", "pool":
        axes = model.plot.effect(name, TRAIN).axes[0]
        assert "price" in (axes.get_xlabel(), axes.get_ylabel())
    assert 50 < np.nanmedian(model.plot.effect("age", TRAIN).axes[0].lines[0].get_ydata()) < 400
    model.report(tmp_path / "report.html", TRAIN)
    page = (tmp_path / "report.html").read_text()
    assert f"typically misses by {model.test_error['value'] ** 0.5:.1f}" in page
    assert "left out" not in page


@quiet
@pytest.mark.parametrize("terms", ["age", "age + pool", "age + area", "town"])
@pytest.mark.parametrize("response", ["log(price)", "I(price > 150)"])
@pytest.mark.usefixtures("unrendered")
def test_reports_draw_filled_inputs(response, terms, tmp_path):
    options = {"original_scale": "log" in response, "fill": True}
    lw.fit(f"{response} ~ {terms}", TRAIN, **options).report(tmp_path / "report.html", TRAIN)
    assert "picture is left out" not in (tmp_path / "report.html").read_text()


@quiet
@pytest.mark.parametrize("loss", ["poisson", "negative_binomial", "huber", "quantile(0.8)"])
def test_learn_beats_a_constant_under_any_loss(loss):
    rows = TRAIN.head(200).with_columns((pl.col("price") / 20).round())
    found = lw.learn("price ~ area + age", rows, loss=loss, folds=2).test_error
    assert found["value"] < 0.7 * found["constant"]


def test_learn_finds_the_few_numbers_that_matter_among_many():
    x = np.random.default_rng(0).normal(size=(80, 120))
    rows = pl.DataFrame(x).with_columns(y=3 * x[:, 0] - 2 * x[:, 1] + x[::-1, 2] / 3)
    assert lw.learn("y ~ .", rows).test_error["value"] < 0.5


@quiet
def test_learn_weighs_words_as_tf_idf_does_and_names_the_telling_ones(tmp_path):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice([f"w{j}" for j in range(40)], 6)) for _ in range(300)]
    rows = pl.DataFrame({"text": texts}).with_columns(spam=pl.col("text").str.contains(r"w7\b"))
    lw.learn("spam ~ words(text, bits=16)", rows, folds=2).save(tmp_path / "model.json")
    model, vectors = lw.load(tmp_path / "model.json"), TfidfVectorizer(binary=True)
    strength = 1 / (300 * model.path.sort("score")["alpha"][0])
    peer = LogisticRegression(C=strength, solver="newton-cg", tol=1e-10)
    peer.fit(vectors.fit_transform(texts), rows["spam"])
    new = ["w7 w7 unheard w3", "unheard", ""]
    expected = peer.predict_proba(vectors.transform(new))
    np.testing.assert_allclose(model.predict_proba({"text": new}), expected, atol=1e-5)
    assert "“w7”" in model.summary()
    assert any(
        "“w7”" in one.get_text() for one in model.plot.coefficients().axes[0].get_yticklabels()
    )


def test_a_response_of_zeros_and_ones_is_learnt_as_classes():
    rows = TRAIN.with_columns(dear=(pl.col("price") > 150).cast(int))
    assert lw.learn("dear ~ area", rows, folds=2).classes == [0, 1]
    assert lw.learn("dear ~ area", rows, folds=2, loss="squared").classes is None
    assert lw.learn("dear ~ area", rows.with_columns(pl.col("dear") * 2), folds=2).classes is None


def test_the_summary_names_the_units_of_the_predictions():
    rows = TRAIN.rename({"price": "sale price"})
    summary = lw.learn("log(`sale price`) ~ area", rows).summary()
    assert "in units of 'sale price'" in summary
    assert "Predictions are of" not in summary


@pytest.mark.parametrize("alpha", [1e-6, 1e-4, 1e-2])
def test_a_coefficient_for_every_class_converges_to_scikit_learns(alpha):
    rows = TRAIN.with_columns(band=pl.col("price").rank("ordinal") // 151, area=pl.col("area") * 3)
    peer = LogisticRegression(C=1 / (600 * alpha), solver="newton-cg", tol=1e-12)
    peer.fit(rows["area", "id"], rows["band"])
    model = lw.fit("C(band) ~ area + id", rows, alpha=alpha, coding="full", standardize=False)
    assert model.converged
    np.testing.assert_allclose(
        model.predict_proba(rows), peer.predict_proba(rows["area", "id"]), atol=1e-7
    )
