"""Two-stage least squares, against its formulas in NumPy and against pyfixest."""

import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def fit_on(columns, values):
    return columns @ np.linalg.lstsq(columns, values)[0]


def f_test(given, more, y):
    both = np.hstack([given, more])
    without, left = (np.sum((y - fit_on(x, y)) ** 2) for x in (given, both))
    return (without - left) / more.shape[1] / (left / (len(y) - np.linalg.matrix_rank(both)))


@pytest.mark.parametrize("absorbs", [False, True])
@pytest.mark.parametrize("rows", [600, 9000])
def test_two_endogenous_terms_by_the_formulas(panel, absorbs, rows):
    data = panel(rows=rows).with_columns(both=pl.col("z") * pl.col("offer"))
    formula = f"y ~ x + offset(z){' | firm' * absorbs} | hours + effort ~ offer + km + z:offer"
    model = lw.fit(formula, data, weights="w", batch_rows=250)

    roots = np.sqrt(data["w"].to_numpy())[:, None]
    constants = data.select("firm").to_dummies().to_numpy() if absorbs else np.ones((rows, 1))
    controls = roots * np.column_stack([constants, data["x"]])
    x, z = (
        roots * data.select(one).to_numpy()
        for one in (["hours", "effort"], ["offer", "km", "both"])
    )
    y, exogenous = roots[:, 0] * (data["y"] - data["z"]).to_numpy(), np.hstack([controls, z])
    fitted = fit_on(exogenous, np.hstack([controls, x]))
    coef = np.linalg.lstsq(fitted, y)[0]
    residuals = y - np.hstack([controls, x]) @ coef
    variance = residuals @ residuals / (rows - len(coef))
    errors = np.sqrt(variance * np.linalg.inv(fitted.T @ fitted).diagonal())
    assert model.terms[-3:] == ["x", "hours", "effort"]
    assert_allclose(model.coef[-3:], coef[-3:], rtol=1e-10)
    assert_allclose(model.std_error[-3:], errors[-3:], rtol=1e-10)
    assert model.digits >= 10
    assert model.log_likelihood is None
    new = data.drop("offer", "km")
    assert_allclose(model.predict(new), data["y"].to_numpy() - residuals / roots[:, 0], atol=1e-9)

    for own, name in enumerate(["hours", "effort"]):
        slope = np.linalg.lstsq(np.delete(fitted, own - 2, axis=1), x[:, own])[0][-1]
        conditional = f_test(controls, z, x[:, own] - slope * x[:, 1 - own]) * 3 / 2
        assert_allclose(model.first_stage_f[name], conditional, rtol=1e-9)
    found = model.to_dict()
    hausman = f_test(np.hstack([controls, x]), x - fitted[:, -2:], y)
    assert_allclose(found["endogeneity"]["statistic"], hausman, rtol=1e-9)
    share = np.sum(fit_on(exogenous, residuals) ** 2) / (residuals @ residuals)
    assert_allclose(
        found["overidentification"]["statistic"], (rows - 14 * absorbs) * share, rtol=1e-8
    )
    assert found["overidentification"]["df"] == 1


def test_the_robust_test_of_the_instruments_is_hansens(panel):
    data = panel()
    model = lw.fit("y ~ x | hours ~ offer + km + z", data, cov="hc0")
    x, z = (
        data.select(pl.lit(1.0), "x", *one).to_numpy() for one in (["hours"], ["offer", "km", "z"])
    )
    y = data["y"].to_numpy()
    scores = z * (y - x @ model.coef)[:, None]
    whitened = np.linalg.inv(np.linalg.cholesky(scores.T @ scores)) @ z.T
    least = np.linalg.lstsq(whitened @ x, whitened @ y)[1][0]
    assert_allclose(model.to_dict()["overidentification"]["statistic"], least, rtol=1e-9)


@pytest.mark.parametrize("absorbed", ["", "| worker + year"])
@pytest.mark.parametrize(
    ("options", "vcov"), [({"cov": "hc1"}, "hetero"), ({"cluster": "worker"}, {"CRV1": "worker"})]
)
@pytest.mark.filterwarnings("ignore")
def test_errors_and_strength_agree_with_pyfixest(panel, route, absorbed, options, vcov):
    import pyfixest

    data, formula = panel(), f"y ~ x {absorbed} | hours ~ offer + km"
    model, frame = lw.fit(formula, data, **options), data.to_pandas()
    peer = pyfixest.feols(formula, frame, vcov=vcov)
    assert_allclose(model.coef, peer.coef()[model.terms], rtol=1e-6)
    assert_allclose(model.std_error, peer.se()[model.terms], rtol=1e-6)
    first = pyfixest.feols(f"hours ~ x + offer + km {absorbed}", frame, vcov=vcov)
    picked = np.isin(first.coef().index, ["offer", "km"])
    wald = first.wald_test(R=np.eye(len(picked))[picked], distribution="chi2")["statistic"]
    assert_allclose(model.first_stage_f["hours"], wald / 2, rtol=1e-6)


def test_a_large_mean_costs_no_digits(panel):
    data = panel(rows=9000).with_columns((pl.col("x", "offer", "hours") * 64).round())
    shifted = data.with_columns(pl.col("x", "offer", "hours") + 1.7e9)
    plain, far = (lw.fit("y ~ x | hours ~ offer + km", one) for one in (data, shifted))
    assert_allclose(far.coef[1:], plain.coef[1:], rtol=1e-10)
    assert_allclose(far.std_error[1:], plain.std_error[1:], rtol=1e-7)


def test_weak_and_idle_instruments_are_warned_of(panel):
    model = lw.fit("y ~ x | hours ~ w + I(2 * w) + x", panel())
    assert "left out of the instruments: 'I(2 * w)'" in model.warnings[0]
    assert "weak for 'hours'" in model.warnings[1]
    assert model.to_dict()["overidentification"] is None
    assert "fit it exactly" in lw.fit("y ~ x | hours ~ I(2 * hours)", panel()).warnings[0]
    assert not lw.fit("y ~ x | hours ~ offer", panel()).warnings


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | hours + effort ~ offer", "need at least 2, and the formula gives 1"),
        ("y ~ x | kind ~ offer", "Add 1 instrument"),
        ("y ~ x | hours ~ x", "needs at least 1, and the formula gives 0"),
        ("y ~ x | firm | hours ~ region", "gives 0"),
        ("y ~ x | firm | region ~ offer", "nothing is left to instrument"),
        ("y ~ x + hours | hours ~ offer", "among the terms too"),
        ("y ~ x | hours ~ offer + hours", "among the instruments too"),
        ("y ~ x | hours ~ .", "must be named"),
        ("y ~ x | hours ~ offer + offset(z)", "an offset is a term"),
        ("y ~ x | firm | (hours ~ offer)", "with no brackets"),
        ("y ~ x + [hours ~ offer]", "Instruments come after a '.'"),
        ("y ~ x + (hours = offer)", "Instruments come after a '.'"),
        ("y ~ x + (hours ~ offer)", "Instruments come after a '.'"),
    ],
)
def test_what_cannot_be_fitted_says_why(panel, formula, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, panel())


@pytest.mark.parametrize(
    ("formula", "cure"),
    [
        ("y ~ x + hours:x | hours ~ offer", "y ~ x | hours + hours:x ~ offer + offer:x"),
        (
            "y ~ I(hours^2) + offset(z) | firm | hours ~ offer",
            "y ~ offset(z) | firm | hours + I(hours^2) ~ offer + I(offer^2)",
        ),
        ("y ~ 0 + hours | exp(hours) ~ km", "y ~ 0 | exp(hours) + hours ~ km + I(km^2)"),
        ("y ~ x + hours:z | hours:x ~ km:x", "y ~ x | hours:x + hours:z ~ km:x + km:x:z"),
    ],
)
def test_a_control_made_from_an_endogenous_column_is_moved(panel, formula, cure):
    with pytest.raises(lw.UsageError, match="endogenous too") as refusal:
        lw.fit(formula, panel())
    assert str(refusal.value).endswith(f": {cure}")
    assert np.isfinite(lw.fit(cure, panel()).coef).all()


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ lag(hours) + offset(hours) | hours ~ offer",
        "y ~ x + x:z | hours + hours:x ~ offer + offer:x",
        "y ~ log(w) | I(hours / w) ~ offer",
    ],
)
def test_controls_that_only_meet_an_endogenous_column_are_kept(panel, formula):
    assert np.isfinite(lw.fit(formula, panel()).coef).all()


@pytest.mark.long
def test_weighted_sargan_has_its_size_on_any_scale_of_weights():
    rng, rejections = np.random.default_rng(0), 0
    for _ in range(150):
        w, (a, b, luck, noise) = rng.uniform(0.2, 5, 150), rng.standard_normal((4, 150))
        x = a + b + luck / np.sqrt(w) + noise
        data = {"y": x + luck / np.sqrt(w), "x": x, "a": a, "b": b, "w": w, "big": 1000 * w}
        test = lw.fit("y ~ 1 | x ~ a + b", data, weights="w").to_dict()["overidentification"]
        rejections += test["p_value"] < 0.2
    assert 18 <= rejections <= 42
    scaled = lw.fit("y ~ 1 | x ~ a + b", data, weights="big").to_dict()["overidentification"]
    assert_allclose(scaled["statistic"], test["statistic"], rtol=1e-9)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x | firm + cut(hours, 3) | hours ~ offer",
        "y ~ x | firm^floor(hours) | hours ~ offer",
        "y ~ x + hours:x | firm | hours:C(firm) ~ offer:C(firm)",
    ],
)
def test_absorbing_hides_no_endogenous_control(panel, formula):
    with pytest.raises(lw.UsageError, match="endogenous too"):
        lw.fit(formula, panel())


@pytest.mark.parametrize("absorbed", ["", "| firm"])
def test_what_rests_on_a_dropped_term_is_not_given_in_silence(panel, absorbed):
    data = panel().with_columns(twice=2 * pl.col("x"))
    model = lw.fit(f"y ~ x + twice {absorbed} | hours ~ offer", data)
    with warnings.catch_warnings(action="error"):
        model.predict(data)
    with pytest.warns(lw.LeastwiseWarning, match="do not settle"):
        model.predict(data.with_columns(twice=0.0))
    known = model.effects(data).drop_nulls("estimate")
    assert known["term"].to_list() == ["hours"]
