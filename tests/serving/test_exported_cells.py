"""Each kind of cell, read by each engine as `predict` reads it."""

import datetime as dt
import functools
import unicodedata
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
PLACES = np.arange(60) % 6
Y = np.array([3.0, -1, 4, 1.5, 9, -2.6])[PLACES] + np.sin(np.arange(60)) / 10
# Either side of midnight and of a change to summer time.
TIMES = pl.Series(
    [dt.datetime(2024, 3, 30, 22, 20, 7) + dt.timedelta(hours=7 * k * k) for k in range(6)]
)
BERLIN = TIMES.dt.replace_time_zone("Europe/Berlin")
WRITTEN = BERLIN.dt.to_string("%FT%T%:z")
INDIA = TIMES.dt.replace_time_zone("Asia/Kolkata")
UNTIDY = ["New\u00a0York", unicodedata.normalize("NFD", "Zürich"), "Oslo\r", "\u3000Rome\t"]
UNTIDY += ["\ufeffBern", "Ky\u200biv"]
TIDY = ["New York", "Zürich", "Oslo", "Rome", "Bern", "Kyiv"]
TENTHS = pl.Series([0.1, 0.2, 0.3, 0.7, 1.1, 16.3])
DURATIONS = pl.Series([dt.timedelta(hours=5 * k * k, seconds=k) for k in range(6)])
CLOCKS = pl.Series([dt.time(1 + 4 * k, k, 7) for k in range(6)])
PARTS = ["hour(v)", "day(v) + weekday(v)", "I(v >= '2024-03-31 05:20:07')"]
INSTANTS = ["v", "C(v)", "I(v >= '2024-03-31T03:20:07Z')"]

# The cells that are fitted, those that the engine gets, the terms, and the engines that refuse.
KINDS = {
    "untidy text": (UNTIDY, UNTIDY, ["v", "I(v == 'Zürich')", "1 | v"], ()),
    "text that was tidy": (TIDY, UNTIDY, ["v"], ()),
    "float32": (TENTHS.cast(pl.Float32),) * 2 + (["C(v)", "I(v > 0.3)", "I(v == 0.1)", "v"], ()),
    "float32, then float64": (TENTHS.cast(pl.Float32), TENTHS, ["C(v)", "I(v <= 0.3)"], ()),
    "long integers": ([2**53 + k for k in range(6)],) * 2 + (["C(v)", "1 | v"], ()),
    "booleans": ([True, False, False] * 2,) * 2 + (["v", "I(v == True)", "1 | v"], ()),
    "durations": (DURATIONS, DURATIONS, ["v", "C(v)", "I(v > 1)"], ("sqlite",)),
    "times of day": (CLOCKS, CLOCKS, ["v", "C(v)", "hour(v)", "I(v >= '05:01:07')"], ()),
    "plain times": (TIMES, TIMES, [*PARTS, "v", "C(v)"], ()),
    "UTC": (BERLIN.dt.convert_time_zone("UTC"), BERLIN, PARTS + INSTANTS, ()),
    "a zone": (BERLIN, BERLIN.dt.convert_time_zone("Asia/Tokyo"), PARTS + INSTANTS, ("sqlite",)),
    "a zone, then none": (BERLIN, TIMES, PARTS + INSTANTS, ("sqlite",)),
    "offsets": (WRITTEN, BERLIN, INSTANTS, ()),
    "parts by offsets": (WRITTEN, BERLIN, PARTS, ("duckdb", "postgres")),
    "parts of Z": (TIMES.dt.to_string("%FT%TZ"), TIMES.dt.replace_time_zone("UTC"), PARTS, ()),
    "parts by one offset": (INDIA.dt.to_string("%FT%T%:z"), INDIA, PARTS, ()),
    "one offset, then none": (INDIA.dt.to_string("%FT%T%:z"), TIMES, PARTS, ()),
    "nested rounding": (TENTHS * 3.5, TENTHS * 4.9, ["round(round(round(v, 2) / 7, 1) * 3)"], ()),
}


@functools.cache
def fitted(kind, terms):
    cells, new, *_ = KINDS[kind]
    rows, new = pl.DataFrame({"y": Y, "v": pl.Series(cells)[PLACES]}), pl.DataFrame({"v": new})
    with warnings.catch_warnings(action="ignore"):
        model = lw.fit(f"y ~ {terms}", rows)
        expected = model.predict(new)
    assert np.ptp(expected) > 0
    return model, new, expected


@pytest.mark.parametrize("kind", KINDS)
def test_an_engine_reads_cells_as_predict_does_or_is_refused(kind, engine, request):
    *_, formulas, refusing = KINDS[kind]
    for terms in formulas:
        model, new, expected = fitted(kind, terms)
        if request.node.callspec.params["engine"] in refusing:
            with pytest.raises(lw.UsageError, match="cannot read 'v' as the model does"):
                engine(model, new)
        else:
            found = np.array(engine(model, new), float)
            np.testing.assert_allclose(found, expected, atol=1e-8, err_msg=terms)


@pytest.mark.parametrize("terms", ["v", "I(v == 'mid')", "I(v != 3)", "I(2 * v)", "I(v > 1)"])
def test_a_labelled_column_may_come_as_codes_or_as_labels(terms, engine, tmp_path):
    codes, labels = 1 + PLACES % 3, {1: "low", 2: "mid", 3: "high"}
    rows = pd.DataFrame({"y": Y, "v": codes})
    rows.to_stata(path := tmp_path / "rows.dta", value_labels={"v": labels}, write_index=False)
    model = lw.fit(f"y ~ {terms}", path)
    for cells in list(labels), [1.0, 2.0, 3.0], list(labels.values()):
        found = np.array(engine(model, pl.DataFrame({"v": cells})), float)
        np.testing.assert_allclose(found, model.predict(path)[:3])


def test_a_constant_that_float64_cannot_hold_is_refused():
    rows = {"y": Y, "v": 2**53 + PLACES}
    with pytest.raises(lw.UsageError, match="more digits than float64"):
        lw.fit(f"y ~ I(v == {2**53 + 1})", rows).to_sql()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_offset_that_changes_in_a_later_file_is_not_taken_for_the_only_one(suffix, tmp_path):
    for name, offset in ("a", "+01:00"), ("b", "+02:00"):
        rows = pl.DataFrame({"y": Y, "v": TIMES.dt.to_string(f"%FT%T{offset}")[PLACES]})
        getattr(rows, f"write_{suffix}")(tmp_path / f"{name}.{suffix}")
    first, second = (lw.fit("y ~ hour(v)", tmp_path / f"{name}.{suffix}") for name in "ab")
    assert first.to_sql()
    for model in (
        lw.fit("y ~ hour(v)", str(tmp_path / f"*.{suffix}")),
        lw.merge([first, second]),
        first.update(tmp_path / f"b.{suffix}"),
    ):
        with pytest.raises(lw.UsageError, match="forgets a time's offset"):
            model.to_sql()


def test_unsettled_levels_and_no_exposure_are_exported_as_they_are_predicted(engine):
    rows = pl.DataFrame({"y": Y, "a": PLACES, "b": PLACES // 3 * 2 + np.arange(60) // 30})
    rows = rows.with_columns(x=np.cos(np.arange(60)), count=PLACES * 2, days=1.0 + np.arange(60))
    new = pl.DataFrame({"a": [0, 0, 4], "b": [1, 3, 3], "x": 0.5, "days": [2.0, 0.0, 3.0]})
    panel = lw.fit("y ~ x | a + b", rows)
    rates = lw.fit("count ~ x + offset(log(days))", rows, loss="poisson")
    assert np.isnan(panel.predict(new)).tolist() == [False, True, False]
    assert rates.predict(new)[1] == 0
    for model in panel, rates:
        np.testing.assert_allclose(np.array(engine(model, new), float), model.predict(new))


@pytest.mark.parametrize("offsets", ["offset(log(a) + log(b))", "offset(log(a)) + offset(log(b))"])
def test_an_exposure_of_zero_among_several(engine, offsets):
    data = pl.DataFrame({"y": PLACES, "a": PLACES + 1.0, "b": 2.0})
    model = lw.fit(f"y ~ {offsets}", data, loss="poisson")
    new = pl.DataFrame({"a": [0.0, 1, 0, 1, 0], "b": [1.0, 0, 0, 1, -1]})
    rate = PLACES.sum() / (2 * (PLACES + 1)).sum()
    assert engine(model, new) == pytest.approx([0, 0, 0, rate, None])


def test_a_float32_against_another_column(engine):
    tenths = (PLACES + 1) / 10
    data = pl.DataFrame({"y": Y, "a": tenths.astype(np.float32), "b": 0.3})
    expected = np.where(PLACES > 2, Y[PLACES > 2].mean(), Y[PLACES <= 2].mean())
    assert engine(lw.fit("y ~ I(a > b)", data), data) == pytest.approx(expected)


def test_durations_a_nanosecond_apart_are_refused():
    data = pl.DataFrame({"y": Y, "wait": pl.Series(PLACES).cast(pl.Duration("ns"))})
    with pytest.raises(lw.UsageError, match="finer than a microsecond"):
        lw.fit("y ~ C(wait)", data).to_polars()


def test_whole_hours_between_two_times(engine):
    starts = pl.Series([TIMES[0] + dt.timedelta(minutes=37 * k) for k in range(60)])
    data = pl.DataFrame({"y": Y, "start": starts, "hours": PLACES})
    data = data.with_columns(end=pl.col("start") + pl.duration(hours="hours"))
    model = lw.fit("y ~ floor((end - start) * 24)", data)
    expected = np.polyval(np.polyfit(PLACES, Y, 1), PLACES)
    assert model.predict(data) == pytest.approx(expected)
    assert engine(model, data) == pytest.approx(expected)


def test_two_columns_of_text_against_each_other(engine):
    data = pl.DataFrame({"y": Y, "a": pl.Series(UNTIDY).gather(PLACES), "b": "Oslo"})
    expected = np.where(PLACES == 2, Y[PLACES == 2].mean(), Y[PLACES != 2].mean())
    assert engine(lw.fit("y ~ I(a == b)", data), data) == pytest.approx(expected)
