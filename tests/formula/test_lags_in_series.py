"""`lag` with `by` and `time`, against columns that Polars has shifted or joined."""

import datetime

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from clusters import local_client
from numpy.testing import assert_allclose, assert_array_equal

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def make_panel():
    """Sorted by period. A fifth of the rows are absent, and one has no shop."""
    rng = np.random.default_rng(0)
    period, shop = np.divmod(np.arange(24 * 7), 7)
    x, y = rng.standard_normal((2, len(shop)))
    data = pl.DataFrame({"y": y, "x": x, "shop": [f"s{one}" for one in shop], "period": period})
    data = data.with_columns(town=shop % 2, stall=shop // 2, g=rng.choice([*"abc"], len(shop)))
    data[40, "shop"] = data[50, "x"] = None
    return data.filter(rng.random(len(data)) < 0.8)


PANEL = make_panel()
PLACED = pl.col("shop").is_not_null()
BY_ROW = PANEL.with_columns(
    y1=pl.when(PLACED).then(pl.col("y").shift(1).over("shop")),
    x2=pl.when(PLACED).then(pl.col("x").shift(2).over("shop")),
    g1=pl.when(PLACED).then(pl.col("g").shift(1).over("shop")),
)


def earlier(name, k):
    return PANEL.select("shop", pl.col("period") + k, pl.col(name).alias(f"{name}{k}"))


BY_TIME = PANEL
for _lag in earlier("y", 1), earlier("x", 2), earlier("g", 1):
    BY_TIME = BY_TIME.join(_lag, on=["shop", "period"], how="left", maintain_order="left")
PLAIN = "y ~ y1 + exp(x2) + g1"


def lagged(series):
    return f"y ~ lag(y, {series}) + lag(exp(x), 2, {series}) + lag(g, 1, {series})"


def assert_same(model, peer):
    assert model.n_obs == peer.n_obs
    assert_allclose([model.coef, model.std_error], [peer.coef, peer.std_error], rtol=1e-9)


SERIES = [("by=shop", BY_ROW), ("by=shop, time=period", BY_TIME)]


@pytest.mark.parametrize(("series", "shifted"), SERIES)
@pytest.mark.parametrize("batch_rows", [None, 1, 10])
def test_a_lag_stays_in_its_series(series, shifted, batch_rows):
    peer = lw.fit(PLAIN, shifted)
    assert_same(lw.fit(lagged(series), PANEL, batch_rows=batch_rows), peer)
    by_shop = PANEL.sort("shop", maintain_order=True)
    assert_same(lw.fit(lagged(series), by_shop, batch_rows=batch_rows), peer)


@pytest.mark.parametrize(("series", "shifted"), SERIES)
def test_with_clusters_groups_and_absorbed_effects(series, shifted):
    for tail, options in ("", {"cluster": "shop"}), (" | shop + period", {"where": "period > 4"}):
        assert_same(
            lw.fit(lagged(series) + tail, PANEL, **options),
            lw.fit(PLAIN + tail, shifted, **options),
        )
    ours, theirs = lw.fit(lagged(series), PANEL, by="town"), lw.fit(PLAIN, shifted, by="town")
    assert_same(ours[1], theirs[1])
    assert_allclose(ours.predict(PANEL), theirs.predict(shifted))


@pytest.mark.parametrize("units", ["town^stall", "c(town, stall)", "['town', 'stall']"])
def test_a_unit_of_several_columns(units):
    data = BY_ROW.filter(PLACED)
    assert_same(lw.fit(lagged(f"by={units}"), data), lw.fit(PLAIN, data))


@pytest.mark.parametrize(("series", "shifted"), SERIES)
def test_files_streams_and_a_saved_model(tmp_path, series, shifted):
    for number, part in enumerate(PANEL.iter_slices(30)):
        part.write_csv(tmp_path / f"{number}.csv")
    files, peer = str(tmp_path / "*.csv"), lw.fit(PLAIN, shifted)
    assert_same(lw.fit(lagged(series), PANEL.iter_slices(9)), peer)
    lw.fit(lagged(series), files).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert_same(model, peer)
    assert_allclose(model.predict(files), peer.predict(shifted))


@pytest.mark.long
def test_across_workers():
    parts = dd.from_pandas(PANEL.to_pandas(), npartitions=9)
    with local_client() as client:
        for series, shifted in SERIES:
            assert_same(lw.fit(lagged(series), parts, client=client), lw.fit(PLAIN, shifted))


START = pl.lit(datetime.date(2021, 3, 1))  # a Monday
PERIOD = pl.col("period")
TIMES = {
    "every fifth year": 1900 + 5 * PERIOD,
    "twelfths": 2000 + PERIOD / 12,
    "days": START + pl.duration(days=PERIOD),
    "working days": START + pl.duration(weeks=PERIOD // 5, days=PERIOD % 5),
    "weeks": START + pl.duration(weeks=PERIOD),
    "ends of months": START.dt.offset_by(pl.format("{}mo", PERIOD)).dt.month_end(),
    "quarters": START.dt.offset_by(pl.format("{}q", PERIOD)),
    "years": START.dt.offset_by(pl.format("{}y", PERIOD)),
    "minutes": START.cast(pl.Datetime) + pl.duration(minutes=10 * PERIOD),
    "days into summer time": (START + pl.duration(days=PERIOD + 15))
    .cast(pl.Datetime)
    .dt.replace_time_zone("Europe/London"),
}


@pytest.mark.parametrize("times", TIMES)
def test_the_period_is_the_step_of_the_times_and_the_model_keeps_it(tmp_path, times):
    data, peer = BY_TIME.with_columns(t=TIMES[times]), lw.fit("y ~ y1", BY_TIME)
    lw.fit("y ~ lag(y, by=shop, time=t)", data).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert_same(model, peer)
    assert np.isnan(model.predict(data.filter(PERIOD % 2 == 0))).all()


@pytest.mark.parametrize("batch_rows", [None, 2])
@pytest.mark.parametrize("times", [[1, 1, 3, 2, 2, 3], [1, 1, 2, 2, 2, 3]])
def test_rows_out_of_order_are_refused(times, batch_rows):
    data = {"y": [1, 4, 2, 8, 5, 7], "unit": [*"ababab"], "t": times}
    with pytest.raises(lw.DataError, match=r"row 5 .* same 'unit'.\nSort the rows by 't'"):
        lw.fit("y ~ lag(y, by=unit, time=t)", data, batch_rows=batch_rows)


@pytest.mark.parametrize("order", ["day", "shop"])
def test_a_plain_lag_is_refused_where_dates_repeat(tmp_path, order):
    data = PANEL.with_columns(day=TIMES["days"]).sort(order, maintain_order=True)
    data.write_csv(tmp_path / "long.csv")
    for source in data, tmp_path / "long.csv", data.iter_slices(7):
        with pytest.raises(lw.UsageError, match=r"(?s)'day' repeats.*by=unit.*by=None"):
            lw.fit("y ~ lag(y)", source)
    peer = lw.fit("y ~ y1", data.with_columns(y1=pl.col("y").shift()), cluster="town")
    assert_same(lw.fit("y ~ lag(y, by=None)", data, cluster="town"), peer)
    one = data.filter(shop="s1")
    assert lw.fit("y ~ lag(y)", one.iter_slices(7)).n_obs == len(one) - 1


def test_fill_never_fills_a_lag():
    model = lw.fit("y ~ x + lag(y, by=shop) + lag(g, by=shop)", PANEL, fill=True)
    assert_same(model, lw.fit("y ~ x + y1 + g1", BY_ROW.drop_nulls("y1"), fill=True))
    assert_array_equal(np.isnan(model.predict(PANEL)), BY_ROW["y1"].is_null())
    forecasts = lw.learn("y ~ lag(y)", PANEL).predict({"y": [1.0, np.nan, np.nan]})
    assert np.isnan(forecasts).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lag(lag(y), by=shop)", "same by and time"),
        ("lag(y, by=log(x))", "name of a column"),
        ("lag(y, by=shops)", "no column 'shops'"),
        ("lag(y, time=c(period, town))", "one column"),
    ],
)
def test_mistakes(term, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(f"y ~ {term}", PANEL)
