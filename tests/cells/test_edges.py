"""Cells at the edges of their types, and columns of two types in one expression."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
PLACES = np.arange(24) % 4
Y = np.array([3.0, -1, 4, 1.5])[PLACES] + np.sin(np.arange(24))
SIZES = ["low", "mid", "high", "top"]


def table(**columns):
    return pl.DataFrame(
        {name: pl.Series(cells).gather(PLACES) for name, cells in columns.items()}
    ).with_columns(y=Y)


def rows_where(condition, data):
    return lw.fit("y ~ 1", data, where=condition).n_obs


@pytest.mark.parametrize("year", [1931, 2024, 2200, 9999])
def test_the_last_instant_of_a_year_is_in_that_year(year):
    last = dt.datetime(year, 12, 31, 23, 59, 59, 999_999)
    data = table(t=[last, last.replace(hour=5, minute=0, second=0, microsecond=0)] * 2)
    day = f"year(t) == {year} & month(t) == 12 & day(t) == 31 & weekday(t) == {last.isoweekday()}"
    assert rows_where(f"{day} & hour(t) == 23", data) == 12
    assert rows_where(f"{day} & hour(t) == 5", data) == 12


def test_the_end_of_a_pandas_period_is_in_it():
    ends = pd.period_range("2024-01", periods=4, freq="M").to_timestamp().as_unit("ns")
    data = table(t=(ends + pd.offsets.MonthBegin() - pd.Timedelta(1, "ns")).to_numpy())
    assert rows_where("month(t) == 1 & day(t) == 31 & hour(t) == 23", data) == 6


def test_whole_hours_survive_arithmetic():
    hours = pl.datetime_range(dt.datetime(2024, 1, 1), dt.datetime(2024, 3, 1), "1h", eager=True)
    data = pl.DataFrame({"t": hours, "y": 1.0, "h": (hours - dt.timedelta(hours=5)).dt.hour()})
    assert rows_where("hour(t - 5 / 24) == h", data) == len(data)


def test_a_float32_is_compared_as_its_decimal_with_columns_and_in_functions():
    tenths = [0.1, 0.2, 0.3, 0.4]
    data = table(a=np.float32(tenths), b=tenths)
    assert rows_where("a == b", data) == rows_where("b >= a", data) == 24
    assert rows_where("abs(a) > 0.2", data) == 12
    assert rows_where("a * 10 == 2", data) == 6
    assert rows_where("a == 0.2", {"a": list(data["a"].to_numpy()), "y": Y}) == 6


def test_long_ids_in_a_list_stay_apart_beside_a_float():
    ids = [2**60, 2**60 + 1, 2**60 + 2, 1.0]
    assert len(lw.fit("y ~ C(k)", {"k": [ids[j] for j in PLACES], "y": Y}).terms) == 4


def test_a_zoned_time_is_not_set_against_one_with_no_zone():
    local = pl.Series([dt.datetime(2024, 7, day, 0, 30) for day in (1, 2, 3, 5)])
    data = table(local=local, zoned=local.dt.replace_time_zone("Europe/Berlin"))
    with pytest.raises(lw.UsageError, match="'zoned' has a time zone, and 'local' has none"):
        rows_where("zoned >= local", data)
    with pytest.raises(lw.UsageError, match="Give both a zone"):
        lw.fit("y ~ I(local - zoned)", data)
    assert rows_where("day(zoned) == day(local)", data) == 24


def test_a_declared_order_serves_comparisons(tmp_path):
    data = table(size=pl.Series(SIZES, dtype=pl.Enum(SIZES)))
    assert rows_where("size >= 'mid'", data) == 18
    assert rows_where("'high' > size", data.to_pandas()) == 12
    lw.fit("y ~ I(size > 'mid')", data).save(tmp_path / "model.json")
    expected = [Y[PLACES >= 2].mean(), Y[PLACES < 2].mean()]
    model = lw.load(tmp_path / "model.json")
    assert model.predict({"size": ["high", "low"]}) == pytest.approx(expected)
    assert data[2, "size"] == "high" and data.select(model.to_polars())[2, 0] == pytest.approx(
        expected[0]
    )


def test_a_level_that_no_cell_could_be_is_refused():
    data = table(size=SIZES, code=["a", "b", "1.0", "c"])
    with pytest.raises(lw.DataError, match="Write it as the cells do: 'mid'"):
        lw.fit("y ~ I(size %in% c('low', 'Mid'))", data)
    with pytest.raises(lw.DataError, match="Name a level in quotes"):
        lw.fit("y ~ size", data, where="size != 1")
    assert lw.fit("y ~ code", data, where="code != 1").n_obs == 18


def test_a_float32_file_among_others_meets_a_condition(tmp_path):
    data = table(a=[0.1, 0.2, 0.3, 0.4])
    data.write_parquet(tmp_path / "a.parquet")
    data.cast({"a": pl.Float32}).write_parquet(tmp_path / "b.parquet")
    assert rows_where("a == 0.1", tmp_path) == 12
    assert rows_where("a > 0.1", tmp_path) == 36


@pytest.mark.parametrize(
    "written",
    [
        ["0 days 01:30:00", "1 days 02:00:00.500000", "-1 days +22:00:00", "3 days 00:00:00"],
        ["1:30:00", "1 day, 2:00:00.500000", "-1 day, 22:00:00", "3 days, 0:00:00"],
        ["01:30:00", "1 day 02:00:00.5", "-02:00:00", "3 days"],
        ["1:30:00", "26:00:00.5", "-2:00:00", "72:00:00"],
        ["PT1H30M", "PT93600.5S", "-PT7200S", "P3DT0H0M0S"],
    ],
)
def test_durations_as_text_are_days(written, tmp_path):
    seconds = np.array([5400, 93600.5, -7200, 259_200])
    typed = table(wait=[dt.timedelta(seconds=one) for one in seconds])
    table(wait=written).write_csv(path := tmp_path / "waits.csv")
    slope, intercept = np.polyfit(seconds[PLACES] / 86_400, Y, 1)
    assert list(lw.fit("y ~ wait", path).tidy()["estimate"]) == pytest.approx([intercept, slope])
    for formula, alpha in ("y ~ C(wait)", 0), ("y ~ hash(wait)", 0.1):
        for data in typed, path:
            model = lw.fit(formula, data, alpha=alpha)
            assert len(set(model.predict(typed))) == 4
            assert model.predict(path) == pytest.approx(model.predict(typed))


@pytest.mark.parametrize("levels", [["3 days", "7 days"], ["P1D", "P2D"], ["PT1M", "PT2M"]])
def test_levels_that_resemble_durations_stay_levels(levels):
    assert lw.fit("y ~ arm", table(arm=levels * 2)).terms[1] == f"arm[T.{levels[1]}]"


def test_times_of_day_and_durations_are_compared_as_they_are_written():
    hours = [1, 7, 12, 20]
    data = table(at=[dt.time(h) for h in hours], wait=[dt.timedelta(hours=h) for h in hours])
    assert rows_where("at < '12:00'", data) == rows_where("wait > '7:00:00'", data) == 12
    assert rows_where("wait == 'PT7H'", data) == 6
    with pytest.raises(lw.UsageError, match=r"compare hour\(at\)"):
        rows_where("at < 12", data)


def test_a_model_keeps_its_currency(tmp_path):
    lw.fit("y ~ fee", table(fee=["$1", "$2", "$3", "$4"])).save(tmp_path / "model.json")
    model, expected = lw.load(tmp_path / "model.json"), np.polyfit(PLACES + 1, Y, 1) @ [2, 1]
    assert model.predict({"fee": ["$2", "2"]}) == pytest.approx([expected] * 2)
    with pytest.raises(lw.DataError, match="not in that currency"):
        model.predict({"fee": ["€2"]})


def test_two_columns_of_text_are_compared(tmp_path):
    data = table(origin=["Ely", "Rye", "Ely ", None], destination=["Ely", "Ely", "Ely", "Rye"])
    assert rows_where("origin != destination", data) == 6
    assert rows_where("origin == destination", data.cast({"origin": pl.Categorical})) == 12
    lw.fit("y ~ I(origin == destination)", data).save(tmp_path / "model.json")
    found = lw.load(tmp_path / "model.json").predict({"origin": "7", "destination": ["7", "07"]})
    assert found == pytest.approx([Y[PLACES % 2 == 0].mean(), Y[PLACES == 1].mean()])
    with pytest.raises(lw.DataError, match="'origin' is used as a number"):
        rows_where("origin == y", data)
