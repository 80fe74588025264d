"""Clusters in several ways, the jackknife and Newey–West errors, against their definitions."""

import itertools
import json
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from clusters import local_client
from numpy.testing import assert_allclose
from oracles import panel
from scipy.signal import lfilter
from scipy.special import stdtrit

import leastwise as lw
from leastwise import tuning
from leastwise.cli.commands import commands

FORMULA = "y ~ x + z + g"
CHOICES = [
    {"cluster": ["firm", "year"]},
    {"cluster": "firm", "cov": "jackknife"},
    {"cov": "newey-west", "time": "year"},
    {"cov": "newey-west", "lags": 9},
]
each_choice = pytest.mark.parametrize("choice", CHOICES, ids=str)
in_batches = pytest.mark.parametrize("batch_rows", [None, 7])


def influences(frame, formula=FORMULA):
    """Each row's pull on the coefficients of the weighted fit; and n and k."""
    peer = smf.wls(formula, frame, weights=frame.w).fit()
    scores = peer.model.exog * (frame.w * peer.resid).to_numpy()[:, None]
    pulls = pd.DataFrame(scores, index=frame.index) @ np.asarray(peer.normalized_cov_params)
    return pulls.set_axis(peer.params.index, axis=1), *pulls.shape


def by_ways(frame, ways, formula=FORMULA):
    (pulls, n, k), total = influences(frame, formula), 0
    for size in range(1, len(ways) + 1):
        for chosen in itertools.combinations(ways, size):
            sums = pulls.groupby([frame[name] for name in chosen]).sum()
            total = total + (-1) ** (size + 1) * sums.T @ sums
    fewest = min(frame[ways].nunique())
    return total * fewest / (fewest - 1) * (n - 1) / (n - k)


def assert_covariance(model, expected, rtol=1e-9):
    variances = pd.Series(np.diag(expected), expected.index)
    assert_allclose(model.std_error, np.sqrt(variances[model.terms]), rtol=rtol)


@in_batches
@pytest.mark.parametrize("ways", [["firm", "year"], ["firm", "year", "shop"]])
def test_ways_are_summed_by_inclusion_and_exclusion(ways, batch_rows):
    frame = panel().assign(shop=lambda f: (f.firm + 7 * f.year) % 40)
    model = lw.fit("y ~ x + z", frame, weights="w", cluster=ways, batch_rows=batch_rows)
    assert_covariance(model, by_ways(frame, ways, "y ~ x + z"))
    assert model.to_dict()["covariance"]["df"] == 23


def test_negative_eigenvalues_are_set_to_zero():
    frame = panel(3, 10, 10).assign(g=lambda f: np.resize(list("abcdefgh"), len(f)))
    raw = by_ways(frame, ["firm", "year"])
    classical = smf.wls(FORMULA, frame, weights=frame.w).fit().cov_params()
    values, vectors = scipy.linalg.eigh(raw, classical)  # raw = C V diag(values) Vᵀ C
    vectors = classical.to_numpy() @ vectors
    with pytest.warns(lw.LeastwiseWarning, match="negative eigenvalues"):
        model = lw.fit(FORMULA, frame, weights="w", cluster=["firm", "year"])
    assert_covariance(model, pd.DataFrame(vectors * values.clip(0) @ vectors.T, raw.index))


@pytest.mark.filterwarnings("ignore:.*negative eigenvalues")
@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e12, 0), (1, 1e6)])
def test_the_repair_depends_on_no_unit_or_origin(unit, origin):
    frame = panel(3, 10, 10).assign(g=lambda f: np.resize(list("abcdefgh"), len(f)))
    plain, other = (
        lw.fit("y ~ x + z + g", rows, cluster=["firm", "year"])
        for rows in (frame, frame.assign(x=frame.x * unit + origin))
    )
    assert plain.warnings
    units = np.where(np.array(plain.terms) == "x", unit, 1)
    assert_allclose((other.std_error * units)[1:], plain.std_error[1:], rtol=1e-7)


@pytest.mark.parametrize(
    "formula", ["y ~ x + g", "y ~ x | firm", "I(y > 0) ~ x", "g ~ x", "y ~ 1 | 0 | x ~ z"]
)
def test_cells_too_many_to_hold_give_the_same_errors(formula, monkeypatch):
    frame = pd.concat([panel(), panel(1)]).assign(shop=lambda f: (f.firm + 7 * f.year) % 40)
    options = {"weights": "w", "cluster": ["firm", "year", "shop"], "batch_rows": 300}
    with warnings.catch_warnings(action="ignore", category=lw.LeastwiseWarning):
        held = lw.fit(formula, frame, **options)
        monkeypatch.setattr(tuning, "POOL_CELLS", 600)
        dealt = lw.fit(formula, frame, **options)
    assert_allclose(dealt.std_error, held.std_error, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*negative eigenvalues")
def test_two_ways_hold_no_row_of_sums_for_each_cell(monkeypatch):
    rng, rows, levels = np.random.default_rng(0), 20_000, 100
    frame = {name: rng.integers(0, 300, rows) for name in ("firm", "year")}
    frame |= {"g": rng.integers(0, levels, rows), "y": rng.normal(size=rows)}
    for name in "POOL_CELLS", "BATCH_CELLS":
        monkeypatch.setattr(tuning, name, 2**17)
    lw.fit("y ~ C(g)", frame, cluster="firm")  # for the imports
    tracemalloc.start()
    lw.fit("y ~ C(g)", frame, cluster=["firm", "year"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * rows * levels


def test_a_caret_combines_columns_unless_one_has_that_name():
    frame = panel().assign(both=lambda f: f.firm.astype(str) + f.g)
    errors = {way: lw.fit("y ~ x", frame, cluster=way).std_error for way in ("both", "year")}
    assert_allclose(lw.fit("y ~ x", frame, cluster="firm^g").std_error, errors["both"])
    named = frame.rename(columns={"year": "firm^g"})
    assert_allclose(lw.fit("y ~ x", named, cluster="firm^g").std_error, errors["year"])


@in_batches
@pytest.mark.parametrize("solver", ["direct", "newton"])
def test_the_jackknife_equals_refits(solver, batch_rows):
    frame = panel(firms=6)
    frame["w"] *= 1 + 20 * (frame.firm == 0)

    def coef(rows):
        return smf.wls(FORMULA, rows, weights=rows.w).fit().params

    steps = pd.DataFrame([coef(frame[frame.firm != one]) - coef(frame) for one in range(6)])
    options = {"solver": solver, "batch_rows": batch_rows, "weights": "w"}
    model = lw.fit(FORMULA, frame, cov="jackknife", cluster="firm", **options)
    assert_covariance(model, 5 / 6 * steps.T @ steps)


@in_batches
@pytest.mark.parametrize("lags", [0, 3, 20, None])
def test_a_series_has_the_errors_of_statsmodels(lags, batch_rows):
    frame = panel().head(150).assign(day=pd.date_range("2020-01-01", periods=150))
    settings = {"maxlags": 4 if lags is None else lags, "use_correction": True}
    peer = smf.wls(FORMULA, frame, weights=frame.w).fit(cov_type="HAC", cov_kwds=settings)
    options = {"cov": "HAC", "lags": lags, "weights": "w", "batch_rows": batch_rows}
    assert_covariance(lw.fit(FORMULA, frame, **options), peer.cov_params())
    shuffled = lw.fit(FORMULA, frame.sample(frac=1, random_state=0), time="day", **options)
    assert_covariance(shuffled, peer.cov_params())
    assert "Newey–West" in shuffled.summary()


def test_a_panel_has_the_errors_of_driscoll_and_kraay():
    frame = panel()
    pulls, n, k = influences(frame)
    sums, apart = pulls.groupby(frame.year).sum(), np.abs(np.subtract.outer(*[np.arange(24)] * 2))
    expected = sums.T @ np.maximum(1 - apart / 3, 0) @ sums.to_numpy() * n / (n - k)
    model = lw.fit(FORMULA, frame, weights="w", cov="Driscoll-Kraay", time="year", batch_rows=7)
    assert_covariance(model, expected)
    assert "Driscoll–Kraay, with 2 lags in 'year'" in model.summary()


def test_counts_have_the_errors_of_statsmodels():
    frame = panel().assign(y=lambda f: np.exp(f.y / 4).round())
    peer = smf.glm("y ~ x + z", frame, family=sm.families.Poisson()).fit(
        cov_type="HAC", cov_kwds={"maxlags": 3, "use_correction": True}, tol=1e-13
    )
    model = lw.fit("y ~ x + z", frame, loss="poisson", cov="newey_west", lags=3)
    assert_covariance(model, peer.cov_params(), rtol=1e-7)


@pytest.mark.parametrize("loss", ["huber", "quantile(0.3)", "gamma", "probit", "multinomial"])
def test_every_loss_reduces_to_one_way_of_clustering(loss):
    frame = panel().assign(twin=lambda f: -f.firm)
    classes = {"probit": frame.y > 1, "multinomial": frame.g}
    frame["y"] = classes.get(loss, np.exp(frame.y / 4))
    one, two, timed = (
        lw.fit("y ~ x", frame, loss=loss, **choice).std_error
        for choice in (
            {"cluster": "firm"},
            {"cluster": ["firm", "twin"]},
            {"cov": "newey-west", "time": "firm", "lags": 0},
        )
    )
    assert_allclose(two, one, rtol=1e-9)
    assert_allclose(timed**2 * 30 / 29 * (len(frame) - 1) / len(frame), one**2, rtol=1e-9)


@pytest.mark.parametrize("choice", CHOICES[:3], ids=str)
def test_frequencies_are_repeated_rows(choice):
    frame = panel()
    repeated = lw.fit("y ~ x + z", frame.loc[frame.index.repeat(frame.w)], **choice)
    model = lw.fit("y ~ x + z", frame, frequency="w", **choice)
    assert_allclose(model.std_error, repeated.std_error, rtol=1e-9)


@each_choice
def test_a_large_mean_costs_no_digits(choice):
    frame = panel().assign(x=lambda f: f.x.round())
    near, far = (lw.fit("y ~ x + z", frame.assign(x=frame.x + by), **choice) for by in (0, 1e9))
    assert_allclose(far.std_error[1:], near.std_error[1:], rtol=1e-8)


@each_choice
def test_the_command_and_the_model_file_keep_the_choice(choice, tmp_path):
    data, saved = str(tmp_path / "panel.csv"), str(tmp_path / "model.json")
    panel().to_csv(data, index=False)
    flags = [f"--{key}={one}" for key, values in choice.items() for one in np.ravel(values)]
    run = CliRunner().invoke(commands, ["fit", "y ~ x", data, "--json", "-o", saved, *flags])
    model = lw.fit("y ~ x", data, **choice)
    assert json.loads(run.stdout) == lw.load(saved).to_dict() == model.to_dict()
    assert lw.load(saved).summary() == model.summary()


@pytest.mark.long
def test_workers_give_the_same_errors(tmp_path):
    frame = panel()
    for part in range(20):
        frame[part * 33 : (part + 1) * 33].to_csv(tmp_path / f"{part:02}.csv", index=False)
    with local_client() as client:
        for choice in CHOICES:
            model = lw.fit("y ~ x", str(tmp_path / "*.csv"), client=client, **choice)
            assert_allclose(model.std_error, lw.fit("y ~ x", frame, **choice).std_error, rtol=1e-9)


def test_the_dot_leaves_out_clusters_and_times():
    frame = panel()[["y", "x", "firm", "year"]]
    assert lw.fit("y ~ .", frame, cluster="firm^year").terms == ["Intercept", "x"]
    assert lw.fit("y ~ .", frame, cov="hac", time="year").terms == ["Intercept", "x", "firm"]


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({"cov": "jackknife"}, "--cluster"),
        ({"cov": "jackknife", "cluster": ["firm", "year"]}, "one way"),
        ({"cov": "jackknife", "cluster": "firm", "loss": "huber"}, "for least squares"),
        ({"time": "year"}, "newey-west"),
        ({"lags": 2, "cov": "hc3"}, "newey-west"),
        ({"cov": "hac", "cluster": "firm"}, "does not combine"),
        ({"cov": "hac", "frequency": "w"}, "--time"),
        ({"cov": "driscoll-kraay"}, "--time"),
        ({"cov": "hac", "lags": -1}, "whole number"),
        ({"cov": "hac", "time": "year", "lags": 24}, "24 times"),
        ({"cov": "hac", "time": "g"}, "'g'"),
        ({"cluster": "firm^yaer"}, "'year'"),
        ({"cluster": [1, 2]}, "list of names"),
    ],
)
def test_refusals_say_what_to_do(choice, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit("y ~ x", panel(), **choice)


@pytest.mark.parametrize("formula", ["y ~ x + C(firm)", "y ~ C(firm)", "y ~ x + C(firm) * z"])
@pytest.mark.parametrize("choice", [{}, {"cov": "jackknife"}], ids=str)
def test_dummies_nested_in_the_clusters_have_no_errors(formula, choice):
    with warnings.catch_warnings(action="ignore"):
        model = lw.fit(formula, panel(), cluster="firm", weights="w", **choice)
    assert any("no standard error for 'Intercept'" in one for one in model.warnings)
    errors = dict(zip(model.terms, model.std_error, strict=True))
    assert all(np.isnan(error) for term, error in errors.items() if term != "x" and "z" not in term)
    assert errors.get("x", 1) > 0.01


def test_nested_dummies_leave_the_other_errors_as_they_are():
    frame, formula = panel(), "y ~ x + C(firm)"
    with pytest.warns(lw.LeastwiseWarning, match="'Intercept', .* and 27 more"):
        model = lw.fit(formula, frame, cluster="firm", weights="w")
    assert model.std_error[1] ** 2 == pytest.approx(by_ways(frame, ["firm"], formula).x.x)
    with pytest.warns(lw.LeastwiseWarning, match="too narrow"):
        model.predict_interval(frame, "confidence")


def test_slopes_of_single_clusters_and_dummies_of_times_have_no_errors():
    with pytest.warns(lw.LeastwiseWarning, match="no standard error"):
        assert np.isnan(lw.fit("y ~ 0 + x:C(firm)", panel(), cluster="firm").std_error).all()
    with pytest.warns(lw.LeastwiseWarning, match="fits some time exactly"):
        model = lw.fit("y ~ x + C(year)", panel(), cov="hac", time="year")
    assert np.flatnonzero(np.isfinite(model.std_error)).tolist() == [1]


@pytest.mark.parametrize("treated", [1, 3])
def test_few_treated_clusters_are_named(treated):
    frame = panel().assign(d=lambda f: 1.0 * (f.firm < treated) * (f.year > 11))
    with pytest.warns(lw.LeastwiseWarning, match="the estimate of 'd', as when.*\n.*jackknife"):
        model = lw.fit("y ~ x + d", frame, cluster="firm")
    with warnings.catch_warnings(action="ignore"):
        cured = lw.fit("y ~ x + d", frame, cluster="firm", cov="jackknife")
    assert np.isnan(cured.std_error[2]) if treated == 1 else cured.std_error[2] > model.std_error[2]


@pytest.mark.parametrize("choice", [{"cluster": "year"}, {"cov": "hac", "time": "year"}], ids=str)
def test_three_classes_have_no_errors_for_a_dummy_of_one_group(choice):
    frame = panel().assign(d=lambda f: 1.0 * (f.year == 3), twice=lambda f: 2 * f.x)
    with warnings.catch_warnings(action="ignore"):
        model = lw.fit("g ~ x + twice + d", frame, **choice)
    assert any("no standard error for" in one for one in model.warnings)
    assert np.isfinite(model.std_error).tolist() == [True, True, False, False] * 2


def test_three_classes_name_few_treated_clusters():
    frame = panel().assign(d=lambda f: 1.0 * (f.firm < 3))
    with pytest.warns(lw.LeastwiseWarning, match=r"the estimate of '\w\|d' and '\w\|d', as when"):
        lw.fit("g ~ x + d", frame, cluster="firm")


def shocked(rng, units, times, by_unit, by_time, memory):
    """Both x and the error have a shock by unit, an AR(1) shock by time, and noise."""
    unit, time = np.divmod(np.arange(units * times), times)

    def column():
        series = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=times + 50))[50:]
        shocks = by_unit * rng.normal(size=units)[unit] + by_time * series[time]
        return shocks + rng.normal(size=len(unit)) * (units > 1)

    x = column()
    return {"unit": unit, "time": time, "x": x, "y": x + column()}


def coverage(runs, shape, **choice):
    """Of our intervals, and of the classical ones on the same tables."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(runs):
        data = shocked(rng, *shape)
        with warnings.catch_warnings(action="ignore"):
            row = lw.fit("y ~ x", data, **choice).tidy().row(1, named=True)
        (slope, _), covariance = np.polyfit(data["x"], data["y"], 1, cov=True)
        reach = stdtrit(len(data["x"]) - 2, 0.975) * covariance[0, 0] ** 0.5
        covered.append((row["conf_low"] < 1 < row["conf_high"], abs(slope - 1) < reach))
    return np.mean(covered, axis=0)


@pytest.mark.long
@pytest.mark.parametrize(
    ("shape", "choice"),
    [
        ((30, 30, 1, 1, 0), {"cluster": ["unit", "time"]}),
        ((8, 30, 1, 0, 0), {"cluster": "unit", "cov": "jackknife"}),
        ((1, 500, 0, 1, 0.5), {"cov": "newey-west"}),
        ((20, 100, 0, 1, 0.5), {"cov": "newey-west", "time": "time"}),
    ],
    ids=str,
)
def test_intervals_cover_where_classical_ones_do_not(shape, choice):
    ours, classical = coverage(200, shape, **choice)
    assert 0.99 > ours > max(0.9, classical)
