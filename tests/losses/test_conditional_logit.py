"""The conditional logit, against R's clogit and against sums over every choice of cases."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from clusters import local_client
from losses.survival_data import matched
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise import tuning
from leastwise.objective import matched_sets

ROWS = matched()
FORMULA = "case ~ x + z + strata(set)"


def by_enumeration(rows, coef):
    """For each set: its loss, its gradient and its Hessian."""
    for one in rows.partition_by("set"):
        x, y = one.select("x", "z").to_numpy(), one["case"].to_numpy()
        sums = np.array([x[list(at)].sum(axis=0) for at in combinations(range(len(y)), y.sum())])
        risks = np.exp(sums @ coef)
        mean = risks @ sums / risks.sum()
        hessian = (sums - mean).T * risks @ (sums - mean) / risks.sum()
        yield np.log(risks.sum()) - y @ x @ coef, mean - y @ x, hessian


@pytest.mark.parametrize("batch_rows", [None, 7])
def test_agrees_with_clogit(batch_rows):
    model = lw.fit(FORMULA, ROWS, loss="conditional_logit", batch_rows=batch_rows)
    assert model.terms == ["x", "z"]
    wanted = [0.72424162568, -0.66779592834, 0.15316348544, 0.15578005963, -121.65744182]
    assert_allclose([*model.coef, *model.std_error, model.log_likelihood], wanted, rtol=1e-8)
    assert_allclose(model.score(ROWS)["loss"], -wanted[-1] / len(ROWS), rtol=1e-9)


def test_robust_errors_are_by_sets_and_weights_are_of_sets():
    rows = ROWS.with_columns(w=1 + pl.col("set") % 4 / 2)
    model = lw.fit(FORMULA, rows, weights="w", cov="hc0")
    weights = np.array([one["w"][0] for one in rows.partition_by("set")])
    _, gradients, hessians = map(np.array, zip(*by_enumeration(rows, model.coef), strict=True))
    assert_allclose(weights @ gradients, 0, atol=1e-9)
    moves = np.linalg.solve(np.tensordot(weights, hessians, 1), gradients.T * weights)
    assert_allclose(model.covariance, moves @ moves.T, rtol=1e-8)
    clustered = lw.fit(FORMULA, rows, weights="w", cluster="set")
    factor = 60 / 59 * (len(rows) - 1) / (len(rows) - 2)
    assert_allclose(clustered.covariance, factor * model.covariance, rtol=1e-8)


def test_pairs_are_a_logistic_fit_to_their_differences():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 2)) + np.array([0.5, 0])
    names = [f"pair {n // 2}" for n in range(400)]
    rows = pl.DataFrame({"case": [True, False] * 200, "x": x.ravel(), "set": names})
    signs = np.resize([1, -1], 200)
    gaps = pl.DataFrame({"y": signs > 0, "gap": signs * (x[:, 0] - x[:, 1])})
    ours, theirs = lw.fit("case ~ x + strata(set)", rows), lw.fit("y ~ 0 + gap", gaps)
    assert_allclose([ours.coef, ours.std_error], [theirs.coef, theirs.std_error], rtol=1e-8)


def test_frequency_is_the_rows_written_out():
    written = ROWS[np.repeat(np.arange(len(ROWS)), ROWS["copies"])]
    ours, theirs = lw.fit(FORMULA, ROWS, frequency="copies"), lw.fit(FORMULA, written)
    assert_allclose([ours.coef, ours.std_error], [theirs.coef, theirs.std_error], rtol=1e-9)


def test_many_buckets_a_sample_and_dask(monkeypatch):
    rows = matched(300)
    whole = lw.fit(FORMULA, rows, cov="hc1")
    monkeypatch.setattr(tuning, "SAMPLE_ROWS", 200)
    monkeypatch.setattr(matched_sets, "_BUCKET_BYTES", 2**15)
    with local_client() as one:
        for client in None, one:
            model = lw.fit(FORMULA, rows, cov="hc1", batch_rows=900, client=client)
            assert_allclose([model.coef, model.std_error], [whole.coef, whole.std_error], 1e-6)


def test_a_prediction_is_a_share_of_its_set(tmp_path, run):
    model = lw.fit(FORMULA, ROWS)
    risks = ROWS.with_columns(r=np.exp(ROWS.select("x", "z").to_numpy() @ model.coef))
    wanted = risks.select(pl.col("r") / pl.col("r").sum().over("set"))["r"]
    assert_allclose(model.predict(ROWS.drop("case")), wanted)
    model.save(tmp_path / "sets.json")
    ROWS.write_csv(tmp_path / "sets.csv")
    run("predict", "sets.json", "sets.csv", "--batch-rows", "7", "-o", "out.csv")
    assert_allclose(pl.read_csv(tmp_path / "out.csv")["prediction"], wanted)


def test_sets_stay_whole_in_a_fold():
    """A ridge this strong leaves no slopes, so each whole set costs the log of its choices."""
    found = lw.cross_validate(FORMULA, ROWS, alpha=1e9)
    total = sum(loss for loss, _, _ in by_enumeration(ROWS, np.zeros(2)))
    assert_allclose(found.scores[0], total / len(ROWS), rtol=1e-7)
    chosen = lw.select(FORMULA + " + copies", ROWS, method="forward", folds=3)
    assert chosen.terms[:2] == ["x", "z"]


@pytest.mark.parametrize("role", ["fold_column", "time", "cluster"])
def test_folds_that_split_a_set_are_refused(role):
    rows = ROWS.with_columns(turn=pl.int_range(pl.len()) % 3, wave=pl.col("set").rank("dense") % 3)
    with pytest.raises(lw.DataError, match="split a matched set"):
        lw.cross_validate(FORMULA, rows, **{role: "turn"})
    assert lw.cross_validate(FORMULA, rows, **{role: "wave"}).scores[0] > 0


def test_what_the_sets_cannot_settle_is_said():
    with pytest.warns(lw.LeastwiseWarning, match="dropped 'age'"):
        model = lw.fit(FORMULA + " + age", ROWS.with_columns(age=pl.col("set") / 7))
    assert_allclose(model.coef[:2], lw.fit(FORMULA, ROWS).coef)
    rows = ROWS.with_columns(sign=pl.col("case") * (pl.col("copies") == 1))
    with pytest.warns(lw.LeastwiseWarning, match="monotone likelihood.* of 'sign' run"):
        lw.fit(FORMULA + " + sign", rows)


@pytest.mark.long
def test_intervals_cover():
    fits = (lw.fit(FORMULA, matched(40, seed)) for seed in range(40))
    assert sum(abs(model.coef[0] - 0.8) < 1.96 * model.std_error[0] for model in fits) >= 35


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("copies ~ x + strata(set)", {}, r"1 for a case and 0 for a control.* at row"),
        ("case ~ x", {"loss": "conditional_logit"}, r"strata\(set\)"),
        (FORMULA, {"loss": "logistic"}, "'conditional_logit'"),
        (FORMULA, {"weights": "copies"}, "a weight is that of a whole set"),
        (FORMULA, {"cluster": "copies"}, "the same throughout each set"),
        ("case ~ x + strata(case)", {}, "nothing to fit"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, ROWS, **options)


def test_answers_that_would_ignore_the_sets_are_refused():
    model = lw.fit(FORMULA, ROWS)
    groups = lw.fit(FORMULA, ROWS.with_columns(half=pl.col("set") % 2), by="half")
    for ask in model.effects, model.predict_interval, groups.predict, lambda _: model.to_sql():
        with pytest.raises(lw.UsageError, match="depends on the other rows of its set"):
            ask(ROWS)


def test_weights_that_are_no_counts_get_robust_errors_and_bic_counts_cases():
    rows = ROWS.with_columns(w=(1 + pl.col("set") % 3) * 100.5)
    robust = lw.fit(FORMULA, rows, weights="w", cov="hc1")
    assert_allclose(lw.fit(FORMULA, rows, weights="w").std_error, robust.std_error)
    model, cases = lw.fit(FORMULA, ROWS, frequency="copies"), ROWS["case"].dot(ROWS["copies"])
    assert_allclose(model.bic, 2 * np.log(cases) - 2 * model.log_likelihood)
