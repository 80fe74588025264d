import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.multitest import multipletests

import leastwise as lw
from leastwise.formula import FormulaDesign


def figures(frame, column="estimate"):
    return dict(frame["term", column].rows())


@pytest.mark.parametrize(
    ("peer", "loss", "y"),
    [("logit", "logistic", "ill"), ("probit", "probit", "ill"), ("poisson", "poisson", "visits")],
)
def test_against_statsmodels(people, peer, loss, y):
    formula, cov = f"{y} ~ age + z + smokes", "HC0" if loss == "poisson" else "nonrobust"
    fitted = getattr(smf, peer)(formula, people.to_pandas()).fit(disp=0, cov_type=cov, tol=1e-12)
    theirs = fitted.get_margeff(dummy=True)
    ours = lw.fit(formula, people, loss=loss, cov="hc0" if cov == "HC0" else "classical")
    found = ours.effects(people)
    np.testing.assert_allclose(found["estimate"], theirs.margeff, rtol=1e-7)
    # Its probit errors are from the observed information, and ours from the expected.
    rtol = 0.03 if loss == "probit" else 1e-6
    np.testing.assert_allclose(found["std_error"], theirs.margeff_se, rtol=rtol)


def test_three_classes_against_statsmodels(people):
    table = people.with_columns(code=pl.col("mode").rank("dense") - 1).to_pandas()
    theirs = smf.mnlogit("code ~ age + z", table).fit(disp=0, tol=1e-12).get_margeff()
    found = lw.fit("mode ~ age + z", people).effects(people)
    assert found["term"].to_list() == ["p|age", "p|z", "q|age", "q|z", "r|age", "r|z"]
    np.testing.assert_allclose(found["estimate"], theirs.margeff.T.ravel(), rtol=1e-7)
    np.testing.assert_allclose(found["std_error"], theirs.margeff_se.T.ravel(), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("tail", ["", " | unit + year", " | post ~ tool", " | unit | post ~ tool"])
def test_a_slope_through_a_square_and_a_product_is_a_sum_of_coefficients(people, tail):
    model = lw.fit(f"y ~ age * z + I(age^2) + log(w){tail}", people, cluster="unit")
    found = model.effects(people)
    slopes = {
        "age": f"age + {2 * people['age'].mean()} * I(age^2) + {people['z'].mean()} * z:age",
        "w": f"{(1 / people['w']).mean()} * log(w)",
    }
    for name, slope in slopes.items():
        test = model.test(slope)
        assert figures(found)[name] == pytest.approx(test.estimate, rel=1e-8)
        assert figures(found, "std_error")[name] == pytest.approx(test.std_error, rel=1e-8)


def test_a_plain_term_gives_its_coefficient_to_the_last_digits(people):
    model = lw.fit("y ~ age + town + smokes + C(region)", people, cov="hc3")
    found = model.effects(people)
    assert found["term"].to_list()[:5] == ["age", "town[T.b]", "town[T.c]", "smokes", "region[T.1]"]
    np.testing.assert_allclose(found["estimate"], model.coef[1:], rtol=1e-12)
    np.testing.assert_allclose(found["std_error"], model.std_error[1:], rtol=1e-12)


def test_a_jump_is_no_slope(people):
    data = people.with_columns(pl.col("age").round())  # so that some rows lie on the jump
    model = lw.fit("y ~ age + I(age > 40) + I(age * (age >= 50)) + floor(z)", data)
    with pytest.warns(lw.LeastwiseWarning, match="no slope in 'z'"):
        found = figures(model.effects(data))
    later = (data["age"] >= 50).mean()
    assert found["age"] == pytest.approx(model.coef[1] + later * model.coef[3])
    assert found["I(age > 40)[T.True]"] == pytest.approx(model.coef[2])
    assert found["z"] is None


def test_at_and_by_equal_changing_and_splitting_the_data(people):
    model = lw.fit("ill ~ age * town + z", people, loss="logistic")
    found = model.effects(people, at={"z": [-1, 2], "age": 30}, by="smokes")
    rows = people.filter(smokes=1).with_columns(z=2.0, age=30.0)
    own = found.filter(smokes="1", z="2").drop("smokes", "z")
    np.testing.assert_allclose(own[:, 1:], model.effects(rows)[:, 1:], rtol=1e-9)


def test_frequencies_batches_and_gaps(people, tmp_path):
    model = lw.fit("visits ~ poly(age, 2) + town", people, loss="poisson", frequency="n")
    repeated = people[np.repeat(np.arange(people.height), people["n"])].with_columns(n=1)
    gapped = pl.concat([people, people.head(9).with_columns(visits=None)], how="vertical_relaxed")
    pieces = (gapped[start : start + 50] for start in range(0, gapped.height, 50))
    np.testing.assert_allclose(model.effects(pieces)[:, 1:], model.effects(repeated)[:, 1:], 1e-8)


def test_arrays(people):
    x, y = people["age", "smokes"].to_numpy(), people["ill"].to_numpy()
    ours = lw.fit_arrays(x, y, loss="logistic").effects(x)
    theirs = lw.fit("ill ~ age + smokes", people, loss="logistic").effects(people)
    np.testing.assert_allclose(ours[:, 1:], theirs[:, 1:], rtol=1e-7)


def test_means_and_contrasts(people):
    model = lw.fit("ill ~ age * town", people, loss="logistic")
    means, pairs = model.means(people, "town"), model.contrasts(people, "town")
    a, b, c = (
        model.predict_proba(people.with_columns(town=pl.lit(one)))[:, 1].mean() for one in "abc"
    )
    assert figures(means) == pytest.approx({"town[a]": a, "town[b]": b, "town[c]": c})
    assert figures(pairs) == pytest.approx(
        {"town[b - a]": b - a, "town[c - a]": c - a, "town[c - b]": c - b}
    )
    holm = multipletests(pairs["p_unadjusted"], method="holm")[1]
    np.testing.assert_allclose(pairs["p_value"], holm)


def test_the_error_of_a_mean_is_that_of_the_mean_row(people):
    model = lw.fit("y ~ age + town", people)
    [row] = model.means(people, "age", at={"age": 40, "town": "b"}).rows(named=True)
    expected = model.predict_interval({"age": [40], "town": ["b"]}, "confidence").row(0)
    assert (row["estimate"], row["conf_low"], row["conf_high"]) == pytest.approx(expected)


def test_what_rests_on_absorbed_effects_has_no_error(people):
    counts = lw.fit("visits ~ age + town | year", people, loss="poisson")
    dummies = lw.fit("visits ~ age + town + C(year)", people, loss="poisson").effects(people)
    with pytest.warns(lw.LeastwiseWarning, match="depend on the absorbed effects"):
        found = counts.effects(people)
    np.testing.assert_allclose(found["estimate"], dummies["estimate"][:3], rtol=1e-7)
    assert found["std_error"].null_count() == 3
    linear = lw.fit("y ~ age + town | year", people)
    with pytest.warns(lw.LeastwiseWarning, match="depend on the absorbed effects"):
        assert linear.means(people, "town")["std_error"].null_count() == 3
    assert linear.contrasts(people, "town")["std_error"][0] == pytest.approx(linear.std_error[1])


def test_an_empty_cell_leaves_no_estimate(people):
    data = people.filter(~((pl.col("town") == "c") & (pl.col("smokes") == 1)))
    with pytest.warns(lw.LeastwiseWarning):
        model = lw.fit("y ~ town * smokes + age", data)
    with pytest.warns(lw.LeastwiseWarning, match="no estimate for"):
        found = figures(model.effects(data))
    assert [name for name in found if found[name] is None] == ["town[T.c]", "smokes"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model, data: model.means(data, "age"), "no levels to compare"),
        (lambda model, data: model.means(data, "twon"), "Did you mean 'town'"),
        (lambda model, data: model.effects(data, at={"age": "old"}), "holds numbers"),
        (lambda model, data: model.effects(data, at={"town": "x"}), "never saw"),
        (lambda model, data: model.effects(data, by="nothing"), "no column 'nothing'"),
    ],
)
def test_refusals(people, call, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        call(lw.fit("y ~ age + town", people), people)


@pytest.mark.parametrize("term", ["log(v)", "log1p(v - 1)", "poly(v, 2)"])
def test_a_slope_over_ten_orders_of_magnitude(term):
    v = np.geomspace(1, 1e10, 100)
    data = {"v": v, "y": np.log(v) + np.sin(np.arange(100))}
    model, (square, line, _) = lw.fit(f"y ~ {term}", data), np.polyfit(v, data["y"], 2)
    slopes = 2 * square * v + line if "poly" in term else model.coef[1] / v
    assert model.effects(data)["estimate"][0] == pytest.approx(slopes.mean(), rel=1e-6)


def test_rows_without_an_instrument_are_not_averaged(people):
    data = people.with_columns(tool=pl.when(pl.col("z") < 0.5).then("tool"))
    model = lw.fit("y ~ town | z ~ tool", data)
    assert figures(model.means(data, "town")) == figures(model.means(data.drop_nulls(), "town"))


def test_trials_count_as_the_rows_that_they_stand_for(people):
    cells = people.group_by("town", "smokes", "post").agg(
        a=pl.col("ill").sum(), b=(1 - pl.col("ill")).sum()
    )
    ours = lw.fit("cbind(a, b) ~ town * smokes + post", cells)
    theirs = lw.fit("ill ~ town * smokes + post", people, loss="logistic")
    np.testing.assert_allclose(ours.effects(cells)[:, 1:], theirs.effects(people)[:, 1:], 1e-6)
    np.testing.assert_allclose(
        ours.means(cells, "town")[:, 1:3], theirs.means(people, "town")[:, 1:3], 1e-6
    )
    with pytest.warns(lw.LeastwiseWarning, match="has trials"):
        ours.effects(cells.drop("a", "b"))


def test_holding_an_input_does_not_change_what_kind_it_is(people):
    data = people.with_columns(share=pl.Series(np.linspace(0, 1, people.height)))
    model = lw.fit("y ~ share + I(share^2)", data)
    found = model.effects(data, at={"share": [0, 1]})["estimate"]
    np.testing.assert_allclose(found, model.coef[1] + 2 * model.coef[2] * np.array([0, 1]), 1e-7)
    model = lw.fit("ill ~ smokes", people, loss="logistic")
    assert model.effects(people, at={"smokes": 0.5})[0, 1] == model.effects(people)[0, 1]


@pytest.mark.parametrize("period", [60, 3600, 86400, 3e7])
@pytest.mark.parametrize("start", [0, 1.7e9])
def test_the_slope_of_a_short_cycle_in_a_long_series(period, start):
    rng, rate = np.random.default_rng(2), 2 * np.pi / period
    t = start + rng.uniform(0, 3e7, 300)
    data = {"t": t, "y": np.sin(rate * t) + rng.normal(size=300)}
    model = lw.fit(f"y ~ t + sin(2 * pi * t / {period})", data)
    slopes = model.coef[1] + model.coef[2] * rate * np.cos(rate * t)
    assert model.effects(data)[0, 1] == pytest.approx(slopes.mean(), abs=1e-6 * rate)
    found = model.effects(data, at={"t": t[:5]})["estimate"]
    np.testing.assert_allclose(found, slopes[:5], atol=1e-5 * rate)


def test_a_slope_close_to_the_edge_of_a_logarithm():
    v = 1000 + np.geomspace(1e-3, 1e4, 50)
    data = {"v": v, "y": np.log(v - 1000) + np.sin(np.arange(50))}
    model = lw.fit("y ~ log(v - 1000)", data)
    assert model.effects(data)[0, 1] == pytest.approx(np.mean(model.coef[1] / (v - 1000)), rel=1e-6)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ z * town",
        "y ~ 0 + poly(z, 2):town + C(smokes):town",
        "C(ill) ~ C(smokes) * C(town, base='b') + z",
        "mode ~ z * town",
    ],
)
def test_all_levels_at_once_equal_one_at_a_time(people, formula):
    model = lw.fit(formula, people)
    found = model.means(people, "town")
    for level in "abc":
        rows = people.with_columns(town=pl.lit(level))
        own = found.filter(pl.col("term").str.ends_with(f"[{level}]"))
        predicted = model.predict_proba(rows) if model.classes else model.predict(rows)[:, None]
        np.testing.assert_allclose(own["estimate"], predicted.mean(axis=0)[-own.height :])
        # With a number held at its only value, the rows are coded as they stand.
        alone = model.means(rows.with_columns(z=0.5), "z", at={"z": 0.5})
        held = model.means(people, "town", at={"z": 0.5})
        held = held.filter(pl.col("term").str.ends_with(f"[{level}]"))
        np.testing.assert_allclose(held["std_error"], alone["std_error"], rtol=1e-9)


def test_rows_are_coded_as_often_for_many_levels_as_for_few(people, monkeypatch):
    calls, original = [], FormulaDesign.matrix_at_levels
    monkeypatch.setattr(
        FormulaDesign, "matrix_at_levels", lambda *a: calls.append(1) or original(*a)
    )

    def codings(column):
        calls.clear()
        lw.fit(f"y ~ z * C({column})", people).effects(people)
        return len(calls)

    assert codings("unit") == codings("town")


def test_groups_keep_long_ids_and_a_declared_order(people):
    data = people.with_columns(
        id=pl.col("smokes") + 2**60, rank=pl.col("town").cast(pl.Enum([*"cab"]))
    )
    model = lw.fit("y ~ z", data)
    assert model.effects(data, by="id")["id"].to_list() == [str(2**60), str(2**60 + 1)]
    assert model.effects(data, by="rank")["rank"].to_list() == [*"cab"]


@pytest.mark.parametrize("route", ["table", "arrays", "update"])
def test_the_model_remembers_a_share_from_a_dummy(route, tmp_path):
    rng = np.random.default_rng(0)
    share, dummy = np.r_[np.arange(100) % 2, rng.random(100)], np.arange(200) % 3 // 2
    rows = pl.DataFrame({"x0": share, "x1": dummy, "y": rng.poisson(np.exp(share + dummy))})
    new = pl.DataFrame({"x0": [0.0, 1.0], "x1": [0.5, 0.5]})
    if route == "update":
        model = lw.fit("y ~ x0 + x1 + I(x0^3)", rows[50:]).update(rows[:50])
    elif route == "table":
        model = lw.fit("y ~ x0 + x1", rows, loss="poisson", batch_rows=50)
    else:
        model = lw.fit_arrays(np.c_[share, dummy], rows["y"].to_numpy(), loss="poisson")
        new = new.to_numpy()
    model.save(tmp_path / "model.json")
    b = model.coef
    if route == "update":
        expected = [b[1] + 1.5 * b[3], b[2]]
    else:
        base = np.exp(b[0] + b[1] * np.array([0, 1])).mean()
        expected = [base * np.exp(b[2] / 2) * b[1], base * np.expm1(b[2])]
    found = lw.load(tmp_path / "model.json").effects(new)["estimate"]
    assert found.to_list() == pytest.approx(expected)


def test_trials_count_when_they_are_given_as_weights():
    dose, dead, trials = np.array([[1.0, 2, 4, 8], [2, 6, 13, 270], [20, 20, 25, 300]])
    rows = {"dose": dose, "share": dead / trials, "trials": trials}
    model = lw.fit("share ~ dose", rows, weights="trials", loss="logistic")
    chance = model.predict(rows)
    slope = np.average(chance * (1 - chance), weights=trials) * model["dose"]
    assert model.effects(rows)["estimate"].item() == pytest.approx(slope)
    with pytest.warns(lw.LeastwiseWarning, match="each counts once"):
        model.effects({"dose": dose})
