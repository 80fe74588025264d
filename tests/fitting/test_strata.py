"""Stratified samples. The figures are from R's survey package, on `sample()`."""

import json

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise import tuning


def sample():
    rng, rows = np.random.RandomState(0), 400  # its stream never changes
    h = rng.randint(0, 6, rows)
    psu = rng.randint(0, 3 + h)
    x, shock = rng.normal(size=rows) + h / 3, rng.normal(size=(6, 8))[h, psu]
    y = x / 2 + shock + h / 4 + rng.normal(size=rows)
    return pl.DataFrame(
        {
            "h": np.array(list("abcdef"))[h],
            "psu": psu,
            "w": rng.uniform(50, 300, rows),
            "x": x,
            "g": rng.choice(["p", "q"], rows),
            "z": (psu + h + rng.randint(0, 2, rows)) % 5,
            "y": y,
            "m": np.where(psu == 1, np.nan, y),
            "k": (y + rng.logistic(size=rows) > 1).astype(int),
            "n": rng.poisson(np.exp(y / 4)),
        },
        nan_to_null=True,
    )


ROWS = {"strata": "h", "weights": "w"}
CLUSTERS = ROWS | {"cluster": "psu"}


@pytest.mark.parametrize(
    ("formula", "options", "errors", "df"),
    [
        ("y ~ x + g", CLUSTERS, [0.193954039, 0.09167930178, 0.1757617385], 25),
        ("y ~ x + g", ROWS, [0.1092786134, 0.06153609757, 0.1410990597], 392),
        ("y ~ x + g", CLUSTERS | {"where": "z > 1"}, [0.214263377, 0.087594902, 0.2201698784], 18),
        ("y ~ x + g", ROWS | {"where": "z > 1"}, [0.1397063656, 0.069043856, 0.1719355562], 239),
        ("m ~ x", CLUSTERS, [0.1983338832, 0.1013318544], 20),
        ("k ~ x", CLUSTERS | {"loss": "logistic"}, [0.1079977169, 0.1046456051], 26),
        ("n ~ x", ROWS | {"loss": "poisson"}, [0.06355625867, 0.03922848477], 393),
        ("Surv(exp(y), k) ~ x + g", CLUSTERS, [0.06246840453, 0.1432669902], None),
        ("Surv(exp(y), k) ~ x + g", ROWS, [0.06226045459, 0.1522021004], None),
        (
            "Surv(exp(y), k) ~ x",
            CLUSTERS | {"loss": "weibull"},
            [0.1485364607, 0.06237467966, 0.06542924884],
            None,
        ),
    ],
)
def test_errors_agree_with_survey(formula, options, errors, df):
    model = lw.fit(formula, sample(), batch_rows=97, **options)
    assert model.std_error == pytest.approx(errors, rel=1e-8)
    assert df is None or model.to_dict()["covariance"]["df"] == df


@pytest.mark.parametrize("options", [ROWS, CLUSTERS])
def test_absorbing_and_instruments_agree_with_plain_terms(options):
    data = sample().with_columns(copy="x")
    plain = lw.fit("y ~ x + g", data, **options)
    assert lw.fit("y ~ x | g", data, **options).std_error == pytest.approx(plain.std_error[1:2])
    with pytest.warns(lw.LeastwiseWarning, match="no first-stage F"):
        instrumented = lw.fit("y ~ g | x ~ copy", data, **options)
    assert sorted(instrumented.std_error) == pytest.approx(sorted(plain.std_error))


@pytest.mark.parametrize("options", [ROWS, CLUSTERS])
def test_a_frequency_is_that_many_rows(options):
    data = sample()
    repeated = data[np.repeat(np.arange(len(data)), data["n"])]
    counted, expected = (
        lw.fit("y ~ x", data, frequency="n", **options),
        lw.fit("y ~ x", repeated, **options),
    )
    assert counted.tidy()["p_value"].to_list() == pytest.approx(
        expected.tidy()["p_value"].to_list()
    )


def test_repeated_rows_are_still_units(monkeypatch):
    expected = lw.fit("k ~ g", sample(), strata="h", loss="logistic")
    monkeypatch.setattr(tuning, "MANY_ROWS", 10)
    found = lw.fit("k ~ g", sample(), strata="h", loss="logistic")
    assert found.std_error == pytest.approx(expected.std_error)


def test_a_group_is_a_part_of_the_sample():
    groups = lw.fit("y ~ x + g", sample().with_columns(part=pl.col("z") > 1), by="part", **CLUSTERS)
    assert groups[True].std_error == pytest.approx([0.214263377, 0.087594902, 0.2201698784])


def test_answers_use_the_same_errors(tmp_path):
    data = sample()
    lw.fit("k ~ x + g", data, loss="logistic", **CLUSTERS).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert "stratified by 'h', with 33 clusters of 'psu'" in model.summary()
    assert model.anova()["p_value"][0] == pytest.approx(model.tidy()["p_value"][1])
    assert len(model.diagnose(data.drop("h"))) == len(data)
    with pytest.raises(lw.UsageError, match="without regard to strata"):
        model.robustness("x", data)


def test_a_stratum_of_one_unit_is_refused_if_it_is_fitted():
    data = sample().with_columns(h=pl.when(pl.int_range(400) == 6).then(pl.lit("z")).otherwise("h"))
    with pytest.raises(lw.DataError, match="stratum of row 7 of the data has only one cluster"):
        lw.fit("y ~ x", data, **CLUSTERS)
    without = lw.fit("y ~ x", data.filter(pl.col("h") != "z"), **CLUSTERS)
    assert lw.fit("y ~ x", data, where="h != 'z'", **CLUSTERS).std_error == pytest.approx(
        without.std_error
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "hc3"}, "does not combine with strata"),
        ({"alpha": 1}, "strata do not apply"),
        ({"cluster": "psu + g"}, "first stage"),
        ({"strata": ["h"]}, "name of a column"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(lw.UsageError, match=message):
        lw.fit("y ~ x", sample(), **ROWS | options)


def test_the_command(run, tmp_path):
    sample().write_csv(tmp_path / "data.csv")
    flags = "--strata", "h", "--cluster", "psu", "--weights", "w / 100", "--json"
    found = json.loads(run("fit", "m ~ x", "data.csv", *flags).stdout)
    assert list(found["std_error"].values()) == pytest.approx([0.1983338832, 0.1013318544])
    assert found["covariance"]["strata"] == "h"


def test_averages_are_over_the_population():
    rows = sample()
    model = lw.fit("y ~ x * g", rows, **ROWS)
    share = np.average(rows["g"] == "q", weights=rows["w"])
    slope = model.effects(rows).filter(term="x")["estimate"].item()
    assert slope == pytest.approx(model["x"] + share * model["x:g[T.q]"], rel=1e-9)
    with pytest.warns(lw.LeastwiseWarning, match="sampling weights"):
        model.effects(rows.drop("w"))


def test_a_stratified_fit_is_not_compared_with_a_plain_one():
    with pytest.raises(lw.UsageError, match="differ in 'strata'"):
        lw.compare([lw.fit("y ~ x", sample(), strata="h"), lw.fit("y ~ x + g", sample())])


def test_whole_sampling_weights_are_no_likelihood():
    options = {"loss": "logistic", "strata": "h", "weights": "round(w)", "method": "forward"}
    with pytest.raises(lw.UsageError, match="sampling weights"):
        lw.select("k ~ x + g", sample(), criterion="aic", **options)
