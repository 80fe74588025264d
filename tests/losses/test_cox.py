"""Cox's model. The figures are those of R's coxph, cox.zph, survfit and concordance."""

import json

import numpy as np
import polars as pl
import pytest
from clusters import local_client
from losses.survival_data import patients
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise import tuning
from leastwise.losses.cox import Baseline

ROWS = patients()
PLAIN = "Surv(time, died) ~ x + arm"
SPANS = "Surv(start, time, died) ~ x + z + strata(site)"
FROM_R = [
    {
        "formula": PLAIN,
        "coef": [0.51660361882, 0.073040467372, 0.1375306726],
        "se": [0.074096699654, 0.18039255682, 0.16718280002],
        "log_likelihood": -1008.484826,
        "hc0": [0.075322661367, 0.18784235672, 0.17158154638],
        "zph": [0.092867936112, 0.8250460747, 0.92199571077],
        "residuals": [-0.53822405474, -1.0356849077, -0.35065726989],
        "concordance": 0.64855446567,
    },
    {
        "formula": SPANS,
        "coef": [0.57890335504, -0.38394434553],
        "se": [0.07711475562, 0.075387882495],
        "log_likelihood": -714.47895739,
        "hc0": [0.069562751243, 0.07462690921],
        "zph": [1.4653491875, 0.4347125808, 2.1314822811],
        "residuals": [0.76920917431, -0.43433911862, 0.1722348547],
        "concordance": 0.6954570185,
    },
    {
        "formula": "Surv(time, died) ~ x + offset(z) + strata(site, arm)",
        "coef": [0.67672891335],
        "se": [0.085884176831],
        "log_likelihood": -690.21626722,
        "hc0": [0.10934542539],
        "zph": [4.9307495892, 4.9307495892],
        "residuals": [-1.0624848861, -1.4229825918, -0.73435299131],
        "concordance": 0.47779751332,
    },
    {
        "formula": SPANS,
        "weights": "w",
        "coef": [0.6089126418, -0.3792929298],
        "se": [0.067817387875, 0.066527124745],
        "log_likelihood": -952.42270809,
        "hc0": [0.075264587414, 0.078358057717],
        "zph": [2.6927804925, 1.4620652039, 4.9280599882],
        "residuals": [0.71296479356, -0.47797651255, 0.048628663773],
        "concordance": 0.70450569629,
    },
]


def assert_same(ours, theirs, rtol=1e-8):
    assert_allclose(ours.coef, theirs.coef, rtol=rtol)
    assert_allclose(ours.std_error, theirs.std_error, rtol=max(rtol, 1e-6))


@pytest.mark.parametrize("batch_rows", [None, 41])
@pytest.mark.parametrize("known", FROM_R)
def test_agrees_with_coxph(known, batch_rows):
    options = {"weights": known.get("weights"), "batch_rows": batch_rows}
    model = lw.fit(known["formula"], ROWS, cov="classical", **options)
    assert (model.loss, model.warnings) == ("cox", [])
    assert_allclose(model.coef, known["coef"], rtol=1e-8)
    assert_allclose(model.std_error, known["se"], rtol=1e-8)
    assert_allclose(model.log_likelihood, known["log_likelihood"], rtol=1e-9)
    assert_allclose(model.residual_tests(ROWS)["statistic"], known["zph"], rtol=1e-7)
    assert_allclose(model.diagnose(ROWS)["residual"][:3], known["residuals"], rtol=1e-8)
    scores, weight = model.score(ROWS), ROWS["w"].sum() if "weights" in known else len(ROWS)
    assert_allclose(scores["concordance"], known["concordance"], rtol=1e-9)
    assert_allclose(scores["loss"], -known["log_likelihood"] / weight, rtol=1e-9)
    robust = lw.fit(known["formula"], ROWS, cov="hc0", **options)
    assert_allclose(robust.std_error, known["hc0"], rtol=1e-8)


def test_clustered_errors_are_coxphs_times_the_usual_factor():
    model = lw.fit(SPANS, ROWS, weights="w", cluster="family")
    wanted = np.array([0.072651667084, 0.079386369422]) * np.sqrt(40 / 39 * 299 / 298)
    assert_allclose(model.std_error, wanted, rtol=1e-8)


def test_survival_is_survfits_and_is_saved(tmp_path):
    model = lw.fit("Surv(time, died) ~ x + z + strata(site)", ROWS)
    model.save(path := tmp_path / "cox.json")
    wanted = [[1, 0.81838806042, 0.622712967], [1, 0.80143689904, 0.59265876656]]
    new = ROWS.head(2).select("x", "z", "site")
    for one in model, lw.load(path):
        assert_allclose(one.survival(new, [0.5, 3, 7.5]).to_numpy(), wanted, rtol=1e-8)
        assert_allclose(one.predict(new), np.exp(new.select("x", "z").to_numpy() @ model.coef))
    with pytest.raises(lw.DataError, match="row 1 is in a stratum that the fit never saw"):
        model.survival(new.with_columns(site=pl.lit("east")), [3])
    saved = json.loads(path.read_text())
    saved["loss"]["state"]["times"].reverse()
    with pytest.raises(ValueError, match="out of order"):
        Baseline.from_dict(saved["loss"]["state"])


def test_a_model_with_no_terms():
    model = lw.fit("Surv(time, died) ~ 1", ROWS)
    assert model.terms == []
    ratio = lw.compare([model, lw.fit(PLAIN, ROWS)])["statistic"][1]
    assert_allclose(ratio, 2 * (1034.2138468 - 1008.484826), rtol=1e-7)
    assert_allclose(model.log_likelihood, -1034.2138468, rtol=1e-9)
    assert_allclose(model.survival(ROWS.head(1), [3]).item(), 0.51074214534, rtol=1e-9)


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "newton-cg"])
def test_ridge_is_coxphs(solver):
    options = {"alpha": 0.1, "standardize": False, "solver": solver}
    model = lw.fit("Surv(time, died) ~ x + z", ROWS, **options)
    assert_allclose(model.coef, [0.47291199, -0.37280855563], rtol=1e-7)


def test_the_lasso_meets_its_conditions():
    formula, step = "Surv(time, died) ~ x + z + w", 1e-5
    model = lw.fit(formula, ROWS, alpha=0.05, l1_ratio=1, standardize=False)

    def mean_loss(coef):
        rows = ROWS.with_columns(s=ROWS.select("x", "z", "w").to_numpy() @ coef)
        return -lw.fit("Surv(time, died) ~ offset(s)", rows).log_likelihood / len(ROWS)

    moves = step * np.eye(3)
    slopes = [(mean_loss(model.coef + d) - mean_loss(model.coef - d)) / (2 * step) for d in moves]
    assert_allclose(slopes[:2], [-0.05, 0.05], rtol=1e-6)
    assert model.coef[2] == 0
    assert abs(slopes[2]) < 0.05


@pytest.mark.parametrize("cov", ["classical", "hc1"])
def test_frequency_is_the_rows_written_out(cov):
    written = ROWS[np.repeat(np.arange(len(ROWS)), ROWS["copies"])]
    counted, plain = (
        lw.fit(SPANS, ROWS, frequency="copies", cov=cov),
        lw.fit(SPANS, written, cov=cov),
    )
    assert_same(counted, plain)
    assert_allclose(
        *(m.residual_tests(d)["statistic"] for m, d in ((counted, ROWS), (plain, written)))
    )


@pytest.mark.parametrize("unit", [0.1, 1e-9])
def test_many_rows_start_from_a_sample_and_run_on_dask(unit, monkeypatch):
    rows = patients(1500, unit=unit)
    whole = lw.fit(SPANS, rows, cluster="family")
    monkeypatch.setattr(tuning, "SAMPLE_ROWS", 200)
    assert_same(lw.fit(SPANS, rows, cluster="family", batch_rows=100), whole)
    with local_client() as one:
        spread = lw.fit(SPANS, rows, cluster="family", batch_rows=800, client=one)
    assert_same(spread, whole)
    assert_allclose(
        *(model.survival(rows.head(5), [0.3 / unit]) for model in (spread, whole)), 1e-7
    )


def test_far_columns_and_offsets_change_nothing():
    rows = ROWS.with_columns(far=1e6 + pl.col("x"), shift=pl.lit(5000.0))
    model = lw.fit("Surv(time, died) ~ far + arm + offset(shift)", rows, cov="hc0")
    near = lw.fit(PLAIN, ROWS, cov="hc0")
    assert_same(model, near, 1e-7)
    assert_allclose(model.survival(rows, [5]), near.survival(ROWS, [5]), rtol=1e-7)


def test_columns_that_nearly_repeat_others():
    rows = ROWS.with_columns(year=2000 + 3 * pl.col("x"))
    raw = lw.fit("Surv(time, died) ~ z + year + I(year^2)", rows, cov="hc0")
    plain = lw.fit("Surv(time, died) ~ z + x + I(x^2)", rows, cov="hc0")
    assert_allclose(raw.std_error[0], plain.std_error[0], rtol=1e-7)
    assert_allclose(raw.survival(rows, [5]), plain.survival(rows, [5]), rtol=1e-7)


def test_columns_that_strata_explain_are_dropped():
    rows = ROWS.with_columns(size=pl.col("site").rank("dense") * 0.1)
    formula = "Surv(start, time, died) ~ size + x + I(x + size^2) + z + strata(site)"
    with pytest.warns(lw.LeastwiseWarning, match="dropped"):
        model = lw.fit(formula, rows)
    assert [text.split("'")[1] for text in model.warnings] == ["size", "I(x + size^2)"]
    assert_allclose(model.coef[[1, 3]], FROM_R[1]["coef"], rtol=1e-8)
    assert np.isnan(model.coef[[0, 2]]).all()


def test_a_level_with_no_events_is_named_and_the_rest_stands():
    rows = ROWS.with_columns(died=pl.col("died") * (pl.col("arm") != "c"))
    with pytest.warns(lw.LeastwiseWarning, match=r"monotone likelihood.* of 'arm\[T.c\]' run"):
        model = lw.fit(PLAIN, rows)
    others = lw.fit(PLAIN, rows.filter(pl.col("arm") != "c"))
    assert_allclose(model.coef[:2], others.coef, rtol=1e-6)
    assert_allclose(model.std_error, [*others.std_error, np.nan], rtol=1e-6)
    assert not model.converged
    assert lw.fit(PLAIN, rows, alpha=0.01).converged


def test_a_column_in_the_order_of_the_times_has_no_estimate():
    with pytest.warns(lw.LeastwiseWarning, match="monotone likelihood"):
        lw.fit("Surv(t, died) ~ x", ROWS.with_columns(t=pl.col("x").exp()))


def test_cross_validation_is_by_the_held_out_partial_likelihood():
    rows, total = ROWS.with_columns(fold=pl.col("family") % 3), 0.0
    for fold in range(3):
        held = rows.filter(pl.col("fold") == fold)
        held = held.with_columns(
            s=np.log(lw.fit(SPANS, rows.filter(pl.col("fold") != fold)).predict(held))
        )
        total -= lw.fit("Surv(start, time, died) ~ offset(s) + strata(site)", held).log_likelihood
    found = lw.cross_validate(SPANS, rows, fold_column="fold")
    assert_allclose(found.scores[0], total / len(rows), rtol=1e-7)


@pytest.mark.parametrize("method", ["forward", "lasso", "ridge"])
def test_selection_keeps_the_strata_and_a_baseline(method):
    formula = "Surv(time, died) ~ x + z + w + strata(site)"
    model = lw.select(formula, ROWS, method=method, folds=3)
    assert model.coef[0] > 0.3
    assert model.survival(ROWS.with_columns(x=0, z=0, w=1), [5]).n_unique() == 3


@pytest.mark.filterwarnings("ignore:curves, drift")
def test_an_effect_that_reverses_is_found():
    rng = np.random.default_rng(1)
    treated, x = rng.integers(0, 2, 600), rng.standard_normal(600)
    time = rng.exponential(np.exp(-0.5 * x)) ** np.where(treated, 0.4, 1.0)
    rows = pl.DataFrame(
        {"time": time, "died": 1, "treated": treated, "x": x, "g": np.arange(600) // 4}
    )
    for options in {}, {"cluster": "g"}:
        [finding] = lw.fit("Surv(time, died) ~ x + treated", rows, **options).findings(rows)
        assert finding.kind == "hazards"
        assert "'treated' rises with time" in finding.evidence
    assert lw.fit("Surv(time, died) ~ x + strata(treated)", rows).findings(rows) == []
    assert lw.fit(SPANS, ROWS).findings(ROWS) == []


def test_variance_inflation_is_from_the_correlations_of_the_estimates():
    model = lw.fit("Surv(time, died) ~ x + I(x + z) + strata(site)", ROWS)
    correlation = model.covariance[0, 1] / model.std_error.prod()
    assert_allclose(model.vif()["vif"], 1 / (1 - correlation**2))


@pytest.mark.long
def test_intervals_cover():
    fits = (lw.fit(SPANS.replace("z", "z + arm"), patients(150, seed, 1e-6)) for seed in range(60))
    assert sum(abs(model.coef[1] + 0.4) < 1.96 * model.std_error[1] for model in fits) >= 52


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(time, died) ~ x * strata(site)", {}, "a term by itself"),
        ("Surv(time, died) ~ x + strata(z > 0)", {}, "inside I"),
        ("Surv(time, died) ~ x | site", {}, r"write strata\(site\)"),
        ("Surv(time, died) ~ 0 + x", {}, "no intercept to leave out"),
        (PLAIN, {"cov": "hc3"}, "compares rows"),
        (SPANS, {"loss": "poisson"}, "'cox'"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(lw.UsageError, match=message):
        lw.fit(formula, ROWS, **options)


def test_the_test_of_hazards_needs_the_fitted_rows():
    with pytest.raises(lw.DataError, match="not the 300 rows"):
        lw.fit(PLAIN, ROWS).residual_tests(patients(seed=1))


def test_effects_are_of_the_log_hazard_and_so_ignore_where_an_input_has_its_zero():
    rows = ROWS.with_columns(pl.col("x") + 2000)
    model = lw.fit(PLAIN, rows)
    effects, contrasts = model.effects(rows), model.contrasts(rows, "arm")
    assert_allclose(effects["estimate"], FROM_R[0]["coef"], rtol=1e-7)
    assert_allclose(effects["std_error"], FROM_R[0]["se"], rtol=1e-7)
    assert_allclose(contrasts["std_error"][:2], FROM_R[0]["se"][1:], rtol=1e-7)
    crossed = lw.fit("Surv(time, died) ~ z * arm", rows)
    gap = crossed["arm[T.b]"] + crossed["z:arm[T.b]"] * rows["z"].mean()
    assert_allclose(crossed.contrasts(rows, "arm")["estimate"][0], gap)


@pytest.mark.parametrize("batch_rows", [None, 41])
def test_times_that_differ_only_by_rounding_are_tied(batch_rows):
    born = pl.col("family") / 10 + 30
    rows = ROWS.with_columns((pl.col("start", "time") / 10 + born) - born)
    assert rows["time"].n_unique() > ROWS["time"].n_unique()
    model, exact = lw.fit(SPANS, rows, batch_rows=batch_rows), lw.fit(SPANS, ROWS)
    assert_allclose(model.coef, exact.coef, rtol=1e-9)
    assert_allclose(model.diagnose(rows)["residual"], exact.diagnose(ROWS)["residual"], atol=1e-9)
    assert_allclose(model.survival(rows, [0.3, 0.7]), exact.survival(ROWS, [3, 7]), rtol=1e-9)


def test_a_row_is_at_risk_for_its_own_event_however_short_its_span():
    def fit(length):
        is_short = (pl.col("family") < 8) & (pl.col("died") == 1)
        start = pl.when(is_short).then(pl.col("time") - length).otherwise("start")
        return lw.fit(SPANS, ROWS.with_columns(start=start)).coef

    assert_allclose(fit(1e-12), fit(0.5), rtol=1e-9)


def test_bic_counts_events_so_cutting_spans_changes_nothing():
    middle, formula = (pl.col("start") + pl.col("time")) / 2, SPANS + " + w"
    halves = pl.concat(
        [ROWS.with_columns(start=middle), ROWS.with_columns(time=middle, died=pl.col("died") * 0)]
    )
    model = lw.fit(formula, halves)
    assert_allclose(model.bic, 3 * np.log(ROWS["died"].sum()) - 2 * model.log_likelihood)
    whole, cut = (
        lw.select(formula, rows, method="forward", criterion="bic") for rows in (ROWS, halves)
    )
    assert_allclose(cut.path["score"], whole.path["score"])
    assert_allclose(cut.path["score"].min(), cut.bic)


def test_survival_in_a_new_stratum_is_a_gap_if_that_is_asked_for():
    model, new = lw.fit(SPANS, ROWS), {"x": [0, 0], "z": [0, 0], "site": ["east", "west"]}
    curves = model.survival(new, [3], unseen="null")["3"]
    assert curves.to_list() == [None, model.survival(pl.DataFrame(new)[1], [3]).item()]


def test_weights_that_are_no_counts_get_robust_errors():
    [known] = [one for one in FROM_R if "weights" in one]
    model = lw.fit(known["formula"], ROWS, weights="w")
    factor = np.sqrt(len(ROWS) / (len(ROWS) - len(model.coef)))
    assert_allclose(model.std_error, np.array(known["hc0"]) * factor, rtol=1e-8)


def test_what_the_strata_explain_has_no_effect_of_its_own():
    model = lw.fit("Surv(time, died) ~ x + x:site + strata(site)", ROWS)
    assert model.effects(ROWS)["term"].to_list() == ["x"]
    rows = ROWS.with_columns(size=pl.col("site").str.len_chars())
    with pytest.warns(lw.LeastwiseWarning, match="dropped 'size'"):
        model = lw.fit("Surv(time, died) ~ x + size + strata(site)", rows)
    with pytest.warns(lw.LeastwiseWarning, match="no estimate for 'size'"):
        assert model.effects(rows)["estimate"].is_null().to_list() == [False, True]


def test_scores_that_overflow_are_named_as_the_cause():
    rows = ROWS.with_columns(pl.col("x") + 5000 * (pl.col("site") == "west"))
    with pytest.warns(lw.LeastwiseWarning, match="rounding swamps"):
        model = lw.fit("Surv(time, died) ~ x + z + strata(site)", rows)
    assert not model.converged
    assert np.isnan(model.std_error).all()


def _pairs(count=300):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 2 * count))
    time = random.exponential(np.exp(-x))
    return pl.DataFrame({"time": time, "x": x, "noise": noise, "row": np.arange(2 * count)})


@pytest.mark.parametrize("stratum", ["pair", "I(row - row % 2)"])
def test_small_strata_stay_whole_in_a_fold(stratum):
    rows = _pairs().with_columns(pair=pl.col("row") // 2)
    formulas = [f"Surv(time, 1) ~ {term} + strata({stratum})" for term in ("noise", "x")]
    # With no slopes, either row of a pair is as likely to fail first.
    assert_allclose(lw.cross_validate(formulas, rows, alpha=1e9).scores, np.log(2) / 2, rtol=1e-7)
    useless, useful = lw.cross_validate(formulas, rows).scores
    assert useful < 0.9 * useless


def test_folds_that_leave_nothing_to_compare_are_refused():
    rows = _pairs(20).with_columns(pair=pl.col("row") // 2, side=pl.col("row") % 2)
    formula = "Surv(time, 1) ~ x + strata(pair)"
    with pytest.raises(lw.DataError, match="nothing to compare"):
        lw.cross_validate(formula, rows, fold_column="side")
    assert lw.cross_validate(formula, rows, fold_column="pair").scores[0] > 0.1
    with pytest.raises(lw.DataError, match="nothing to compare"):
        lw.cross_validate("Surv(time, 1) ~ x", rows, folds=40)


@pytest.mark.parametrize(
    "recorded",
    [
        pl.col("start", "time") + 1.7e12,
        pl.col("start", "time") / 10 + pl.col("family") / 10 - pl.col("family") / 10,
        [pl.col("start") / 10, (pl.col("time") / 10).cast(pl.Float32)],
    ],
)
def test_the_clock_and_its_precision_change_nothing(recorded):
    rows, known = ROWS.with_columns(recorded), FROM_R[1]
    model = lw.fit(SPANS, rows)
    assert_allclose(model.coef, known["coef"], rtol=1e-8)
    assert_allclose(model.score(rows)["concordance"], known["concordance"], rtol=1e-8)


@pytest.mark.parametrize("time", ["time", "2 * time - time"])
def test_survival_steps_down_at_a_float32_time(time):
    rows = {"time": np.array([0.1, 0.3], dtype=np.float32), "died": [1, 1]}
    curve = lw.fit(f"Surv({time}, died) ~ 1", rows).survival(rows, [0.1, 0.3]).row(0)
    assert_allclose(curve, np.exp([-1 / 2, -3 / 2]))


def test_a_span_from_a_number_to_a_date_is_refused():
    rows = ROWS.with_columns((pl.col("time") + 18_000).cast(pl.Int32).cast(pl.Date))
    with pytest.raises(lw.DataError, match="'time' holds dates and 'start' does not"):
        lw.fit(SPANS, rows)
    rows = rows.with_columns(began=pl.lit(18_000).cast(pl.Date))
    cured = lw.fit(SPANS.replace("time", "time - began"), rows)
    assert_allclose(cured.coef, FROM_R[1]["coef"], rtol=1e-8)


@pytest.mark.parametrize("loss", ["cox", "weibull"])
def test_a_date_is_no_lifetime(loss):
    began, days = np.datetime64("2020-01-01") + np.arange(6), np.array([9, 4, 7, 2, 5, 1])
    rows = {"began": began, "ended": began + days, "days": days, "x": [1, 2, 2, 3, 1, 2], "e": 1}
    with pytest.raises(lw.DataError, match=r"Surv\(ended - began, event\)"):
        lw.fit("Surv(ended, e) ~ x", rows, loss=loss)
    cured, plain = (lw.fit(f"Surv({t}, e) ~ x", rows, loss=loss) for t in ("ended - began", "days"))
    assert_allclose(cured.coef, plain.coef)
