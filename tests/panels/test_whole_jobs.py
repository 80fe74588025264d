"""What follows a fit with absorbed effects or instruments: files, prediction, reports, refusals."""

import datetime
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

JOBS = {
    "squares": ("y ~ x + kind | worker + firm^year", {"cluster": "firm"}),
    "poisson": ("count ~ x + z | worker + firm", {"loss": "poisson"}),
    "instruments": ("y ~ x + kind | hours ~ offer + km", {"cov": "hc1"}),
    "both": ("y ~ x | worker + firm | hours ~ offer + km", {"weights": "w"}),
    "effects alone": ("y ~ 1 | worker + firm", {}),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.usefixtures("unrendered")
def test_a_model_is_saved_examined_and_reported(panel, tmp_path, job):
    (formula, options), data = JOBS[job], panel(workers=200, islands=2)
    model = lw.fit(formula, data, **options)
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.to_dict() == model.to_dict()
    assert loaded.summary() == model.summary()
    assert_array_equal(loaded.predict(data), model.predict(data))
    assert loaded.score(data)["n_obs"] == model.n_obs
    if job == "squares":
        assert_allclose(loaded.score(data)["r_squared"], model.r_squared, rtol=1e-9)
    assert_allclose(loaded.diagnose(data)["fitted"].to_numpy(), model.predict(data), rtol=1e-12)
    if model.terms:
        place = model.terms.index("x")
        assert_allclose(loaded.test("x = 0").statistic, model.tidy()["statistic"][place] ** 2)
        assert "worker" not in {*loaded.anova()["term"], *loaded.vif(data)["term"]}
    else:
        for call in model.anova, model.plot.coefficients:
            with pytest.raises(lw.UsageError, match="coefficient"):
                call()
    loaded.report(tmp_path / "report.html", data)
    page = (tmp_path / "report.html").read_text()
    assert "rows that were fitted, which flatters" in page
    assert "picture is left out" not in page


def test_the_command_does_the_same_on_files(panel, run, tmp_path):
    data = panel(workers=200).with_columns(pl.col("firm").cast(str).str.zfill(3))
    data.write_csv(tmp_path / "pay.csv")
    formula, flags = "y ~ x | worker + firm | hours ~ offer", ["--cluster", "firm"]
    found = json.loads(run("fit", formula, "pay.csv", *flags, "--json", "-o", "m.json").stdout)
    model = lw.fit(formula, data, cluster="firm")
    assert_allclose(list(found["std_error"].values()), model.std_error, rtol=1e-9)
    assert found["absorbed"] == model.absorbed
    done = run("predict", "m.json", "pay.csv")
    assert "there is no prediction for" in done.stderr
    predicted = pl.read_csv(done.stdout.encode())["prediction"].to_numpy()
    assert_allclose(predicted, model.predict(data), atol=1e-9)


def test_predictions_that_the_data_do_not_settle(panel):
    data = panel(islands=2)
    alone = data.head(1).with_columns(worker=pl.lit("alone"))
    model = lw.fit("y ~ x | year + worker + firm", pl.concat([data, alone]))
    across = data.head(1).with_columns(firm=(pl.col("firm") + 7) % 14)
    with pytest.warns(lw.LeastwiseWarning, match="no prediction for 2 rows"):
        found = model.predict(pl.concat([alone, across, data.head(1)]))
    assert np.isnan(found).tolist() == [True, True, False]
    new = data.head(2).with_columns(worker=pl.Series(["w1", "new"]), firm=7)
    with pytest.raises(lw.DataError, match=r"(?s)'worker' has 'new' at row 2.*unseen='null'"):
        model.predict(new)
    assert np.isnan(model.predict(new, unseen="null")).tolist() == [False, True]


def test_the_effects_add_up_to_the_predictions(panel):
    data = panel(islands=2)
    model = lw.fit("y ~ x | worker + firm", data)
    frame = model.absorbed_effects()
    effects = {(category, level): effect for category, level, effect in frame.rows()}
    kept = data.filter(pl.len().over("worker") > 1)
    rows = kept.select("x", "worker", "firm").rows()
    sums = [model.coef[0] * x + effects["worker", w] + effects["firm", str(f)] for x, w, f in rows]
    assert_allclose(sums, model.predict(kept), atol=1e-12)
    assert_allclose(
        frame.filter(category="firm")["effect"].to_numpy().reshape(2, 7).mean(1), 0, atol=1e-12
    )


@pytest.mark.parametrize(
    "labels",
    [
        pl.col("firm") / 7 - 1,
        pl.col("firm") * 2**40,
        pl.col("firm") + 2**60,
        pl.col("firm").cast(str).cast(pl.Categorical),
        pl.lit(datetime.date(2020, 1, 1)) + pl.duration(days="firm"),
    ],
)
def test_any_column_is_a_category(panel, tmp_path, labels):
    data = panel()
    expected = lw.fit("y ~ x | firm + year", data).predict(data)
    data = data.with_columns(firm=labels)
    lw.fit("y ~ x | firm + year", data, batch_rows=50).save(tmp_path / "m.json")
    assert_allclose(lw.load(tmp_path / "m.json").predict(data), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("formula", "same"),
    [
        ("y ~ . | firm", "y ~ x + z + year + `a^b` + `p|q` | firm"),
        ("y ~ . | firm^year + a^b | z ~ `p|q`", "y ~ x | year^firm + `a^b` | z ~ `p|q`"),
        ("y ~ 0 + x | C(firm) + firm", "y ~ x | firm"),
        ("y ~ x | 0 | z ~ year", "y ~ x | z ~ year"),
        ("y ~ x + p|q", "y ~ x + `p|q`"),
        (
            "y ~ I((x > 0) | (z > 0)) | floor(firm / 2)",
            "y ~ I((z > 0) | (x > 0)) | I(firm - firm % 2)",
        ),
    ],
)
def test_spellings(panel, formula, same):
    data = panel().select("y", "x", "z", "firm", "year", **{"a^b": "n", "p|q": "w"})
    assert_allclose(lw.fit(formula, data).coef, lw.fit(same, data).coef, rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | firm:year", {}, "a.b has a level for each combination"),
        ("y ~ x | firm[z]", {}, "Only intercepts are absorbed"),
        ("y ~ x | firm | year", {}, "join it with '.'"),
        ("y ~ x | z", {}, "no rows are left: each is alone"),
        ("y ~ lag(x) | firm", {}, "with absorbed effects"),
        ("kind ~ x | firm", {}, "two classes, not 3"),
        ("y ~ x | firm", {"loss": "huber"}, "not the loss 'huber'"),
        ("count ~ x | hours ~ km", {"loss": "poisson"}, "instruments are for least squares"),
        ("y ~ x | firm", {"alpha": 0.1}, "penalty"),
        ("y ~ x | firm", {"solver": "sgd"}, "solver of their own"),
        ("y ~ words(kind) | firm", {}, "Leave out words"),
        ("y ~ x | firm", {"cov": "hc3"}, "needs leverages"),
        ("y ~ x | firm + year", {"cov": "jackknife", "cluster": "firm"}, "effects of 'year'"),
    ],
)
def test_refused_fits(panel, formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, panel(), **options)


@pytest.mark.parametrize(
    ("formula", "reason"), [("y ~ x + z | firm", "absorbed"), ("y ~ x | hours ~ km", "instruments")]
)
def test_what_does_not_follow_is_refused(panel, formula, reason):
    data = panel()
    model = lw.fit(formula, data)
    for call in (
        lambda: lw.cross_validate(formula, data),
        lambda: lw.select(formula, data, method="lasso"),
        lambda: model.update(data),
        lambda: lw.merge([model, model]),
    ):
        with pytest.raises(lw.UsageError, match=reason):
            call()
    if model.absorbed:
        with pytest.raises(lw.UsageError, match="errors of the absorbed effects"):
            model.predict_interval(data)


def test_findings_speak_of_the_terms_and_their_advice_runs(panel):
    data = panel(rows=2000).with_columns(y=pl.col("z") ** 2 + pl.col("x") + pl.col("km") + 10)
    [finding] = lw.fit("y ~ x + z | worker + firm", data).findings(data)
    assert finding.kind == "curvature"
    assert "'z'" in finding.title
    advised = finding.advice[finding.advice.index("y ~") :].rstrip(".'`")
    assert advised.endswith("| worker + firm")
    assert not lw.fit(advised, data).findings(data)


def test_many_dummies_leave_room_for_the_other_terms(panel):
    summary = " ".join(
        lw.fit("y ~ worker + x + kind", panel(rows=3000, workers=300)).summary().split()
    )
    assert "kind[T.b]" in summary
    assert "worker[T." not in summary
    assert "y ~ terms | worker" in summary
