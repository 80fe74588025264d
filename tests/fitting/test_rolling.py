"""Rolling fits, against a separate fit of each window."""

import json
from datetime import date, datetime, timedelta

import mpmath
import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise import tuning


@pytest.fixture(params=[False, True], ids=["whole", "in buckets"])
def buckets(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(tuning, "POOL_CELLS", 700)
        monkeypatch.setattr(tuning, "CACHE_CELLS", 100)


def series(rows, seed=0, width=2):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(width, rows)) + 3
    columns = {f"x{j}": one for j, one in enumerate(x)}
    y, weights = x.sum(axis=0) + rng.normal(size=rows), rng.uniform(0.2, 3, rows)
    return pl.DataFrame(columns | {"y": y, "w": weights, "t": np.arange(rows)})


def alone(rows, intercept=True, weighted=False):
    x = rows.select(pl.col("^x\\d+$")).to_numpy()
    roots = np.sqrt(rows["w"].to_numpy()) if weighted else np.ones(len(x))
    x = (np.c_[np.ones(len(x)), x] if intercept else x) * roots[:, None]
    coef, [squares], *_ = np.linalg.lstsq(x, rows["y"].to_numpy() * roots)
    return np.c_[coef, np.sqrt(np.sum(np.linalg.pinv(x) ** 2, 1) * squares / (len(x) - len(coef)))]


def assert_fits(table, windows, **how):
    expected = np.vstack([alone(rows, **how) for rows in windows])
    np.testing.assert_allclose(table["estimate", "std_error"].to_numpy(), expected, 1e-9, 1e-11)


@pytest.mark.parametrize("window", [6, 129, 300, None])
@pytest.mark.parametrize(("intercept", "weighted"), [(True, False), (False, True)])
def test_each_window_is_its_own_fit(window, intercept, weighted, buckets):
    data, first = series(450), window or (4 if intercept else 3)
    formula = "y ~ x0 + x1" if intercept else "y ~ 0 + x0 + x1"
    table = lw.rolling(formula, data, window, weights="w" if weighted else None, batch_rows=97)
    assert table.columns == ["row", "term", "estimate", "std_error"]
    assert table["row"].unique().sort().to_list() == list(range(first, 451))
    windows = (data[end - (window or end) : end] for end in range(first, 451))
    assert_fits(table, windows, intercept=intercept, weighted=weighted)


def test_many_columns():
    data = series(80, width=17)
    table = lw.rolling("y ~ . - w", data, 60, "t")
    assert_fits(table, (data[end - 60 : end] for end in range(60, 81)))


@pytest.mark.parametrize("window", [20, None])
def test_series_that_are_shuffled_and_have_gaps(window, buckets):
    parts = {
        name: series(150, seed).with_columns(g=pl.lit(name)) for seed, name in enumerate("abc")
    }
    parts["b"] = parts["b"].with_columns(y=pl.when(pl.col("t") % 7 > 0).then("y"))
    data = pl.concat(parts.values()).sample(fraction=1, shuffle=True, seed=0)
    table = lw.rolling("y ~ x0 + x1", data, window, "t", "g", min_rows=8, where="t != 50")
    assert table.columns[:2] == ["g", "t"]
    used = [part.drop_nulls().filter(pl.col("t") != 50) for part in parts.values()]
    windows = [rows[:end].tail(window or end) for rows in used for end in range(8, len(rows) + 1)]
    assert table["g", "t"][::3].rows() == [rows["g", "t"].row(-1) for rows in windows]
    assert_fits(table, windows)


@pytest.mark.parametrize(
    ("span", "start", "unit", "zone"),
    [
        ("30d", date(2020, 1, 1), timedelta(days=1), None),
        (timedelta(days=30), date(2020, 1, 1), timedelta(days=1), None),
        ("1mo", datetime(2021, 2, 1), timedelta(hours=9), None),
        ("1d", datetime(2021, 3, 26), timedelta(minutes=30), "Europe/Paris"),
        ("3s", datetime(2031, 3, 26), timedelta(milliseconds=100), None),
    ],
)
def test_spans_pool_the_rows_of_a_time(span, start, unit, zone, buckets):
    steps = np.sort(np.random.default_rng(1).integers(0, 200, 400)).tolist()
    times = pl.Series([start + unit * step for step in steps])
    times = times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone) if zone else times
    data = series(400).with_columns(t=times)
    table = lw.rolling("y ~ x0 + x1", data.reverse(), span, "t")
    ends = times.unique().sort()
    limits = ends - span if isinstance(span, timedelta) else ends.dt.offset_by(f"-{span}")
    windows = [
        data.filter((times > low) & (times <= high)) for low, high in zip(limits, ends, strict=True)
    ]
    windows = [rows for rows in windows if len(rows) > 3]
    assert table["t"][::3].equals(pl.concat(rows["t"][-1:] for rows in windows), check_dtypes=True)
    assert_fits(table, windows)


def test_a_span_of_numbers():
    data = series(120).with_columns(t=2000 + pl.col("t") / 12)
    table = lw.rolling("y ~ x0 + x1", data, "2i", "t", min_rows=24)
    assert_fits(table, (data[end - 24 : end] for end in range(24, 121)))


def test_huge_rows_leave_no_trace_in_later_windows():
    data = series(3000)
    spiked = data.with_columns(
        pl.col("x0", "y") * pl.when(pl.col("t") < 500).then(1e12).otherwise(1)
    )
    table = lw.rolling("y ~ x0 + x1", spiked, 200).filter(pl.col("row").is_in([700, 701, 3000]))
    assert_fits(table, (data[end - 200 : end] for end in (700, 701, 3000)))


@pytest.mark.parametrize("window", [40, None])
def test_nearly_collinear_windows_keep_their_digits(window, buckets):
    t, noise = 1e5 + np.arange(300.0), np.random.default_rng(0).normal(size=300)
    data = pl.DataFrame({"t": t, "u": t**2, "y": 1e9 + t**2 / 7 + noise / 1000})
    found = lw.rolling("y ~ t + u", data, window).tail(3)
    with mpmath.workdps(80):
        rows = data.tail(window or 300)
        x = mpmath.matrix([[1, a, b] for a, b in rows["t", "u"].rows()])
        y, inverse = mpmath.matrix(rows["y"].to_list()), (x.T * x) ** -1
        coef = inverse * x.T * y
        variance = mpmath.norm(y - x * coef) ** 2 / (len(rows) - 3)
        expected = [
            [float(coef[j]), float(mpmath.sqrt(variance * inverse[j, j]))] for j in range(3)
        ]
    np.testing.assert_allclose(found["estimate", "std_error"].to_numpy(), expected, 1e-10)


def test_terms_that_a_window_does_not_settle_are_gaps():
    levels = ["a", "b"] * 10 + ["b", "c"] * 10 + ["a", "b", "c", "c"] * 5
    data = series(60).with_columns(g=pl.Series(levels))
    with pytest.warns(lw.LeastwiseWarning, match="had no estimate"):
        table = lw.rolling("y ~ g + x0", data, 20)
    for row, gaps in (20, {"g[T.c]"}), (40, {"Intercept", "g[T.b]", "g[T.c]"}), (60, set()):
        found, model = table.filter(row=row), lw.fit("y ~ g + x0", data[row - 20 : row])
        assert set(found.filter(pl.col("estimate").is_null())["term"]) == gaps
        assert found.row(-1)[2:] == pytest.approx((model["x0"], model.std_error[-1]), rel=1e-11)


def test_a_fit_through_every_row_has_no_errors():
    table = lw.rolling("y ~ x + offset(z)", {"x": [0, 1, 3], "y": [1, 4, 2], "z": [0, 1, 1]}, 2)
    assert table["estimate"].to_list() == pytest.approx([1, 2, 4, -1])
    assert table["std_error"].null_count() == 4


def test_warnings():
    data = series(50).with_columns(g=pl.col("t") > 5)
    with pytest.warns(lw.LeastwiseWarning, match="in 1 group of 2: 'False'"):
        lw.rolling("y ~ x0", data, 10, by="g")
    with pytest.warns(lw.LeastwiseWarning, match="learned from all rows"):
        lw.rolling("y ~ scale(x0)", data, 10)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x0", {"window": 0}, "cannot be '0'"),
        ("y ~ x0", {"window": "3 days"}, "such as '90d'"),
        ("y ~ x0", {"window": "3d"}, "needs a time"),
        ("y ~ x0", {"window": "3d", "time": "t"}, "times are numbers"),
        ("y ~ x0", {"window": 1}, "too few rows for 2 terms"),
        ("y ~ x0", {"window": 51}, "no window has 51"),
        ("y ~ x0", {"min_rows": 11}, "more than a window has"),
        ("y ~ x0", {"time": "pair"}, "rows 1 and 2 have the same 'pair'"),
        ("y ~ lag(y)", {"time": "w"}, "Sort the rows"),
        ("y ~ I(x0 / 1e200)", {}, "too small to be squared"),
        ("y ~ x0 | pair", {}, "does not take absorbed"),
        ("C(pair) ~ x0", {}, "needs another loss"),
        ("y ~ x0", {"cov": "hc1"}, "classical errors"),
    ],
)
def test_refusals(formula, options, message):
    data = series(50).with_columns(pair=pl.col("t") // 2)
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.rolling(formula, data, **{"window": 10} | options)


def test_the_picture():
    data = series(60).with_columns(g=pl.col("t") % 2, t=pl.col("t").cast(pl.Date))
    table = lw.rolling("y ~ x0 + x1", data, 10, "t", "g")
    [axes] = lw.plot_rolling(table, "x1").axes
    for line, group in zip(axes.lines[1:], (0, 1), strict=True):
        assert list(line.get_ydata()) == table.filter(term="x1", g=group)["estimate"].to_list()
    with pytest.raises(lw.UsageError, match="no term 'x2'"):
        lw.plot_rolling(table, "x2")


def test_the_command(run, tmp_path):
    data = series(30).with_columns(g=pl.lit("=1+1"), t=pl.col("t").cast(pl.Date))
    data.write_csv(tmp_path / "data.csv")
    command = "rolling", "y ~ x0 + x1", "data.csv", "--time", "t", "--by", "g"
    table = pl.read_csv(run(*command, "--window", "all", "--batch-rows", 7).stdout.encode())
    assert table.row(-1)[:3] == ("'=1+1", "1970-01-30", "x1")
    assert_fits(table, (data[:end] for end in range(4, 31)))
    rows = json.loads(run(*command, "--window", "10d", "--json", "--plot", "a.png").stdout)
    assert_fits(pl.DataFrame(rows[-3:]), [data.tail(10)])
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_large_whole_times_keep_their_windows_or_are_refused():
    rows = series(20).with_columns(us=pl.col("t") + 17 * 10**14, ns=pl.col("t") + 17 * 10**17)
    found = lw.rolling("y ~ x0", rows, "8i", "us").tail(2)["estimate"]
    np.testing.assert_allclose(found, np.polyfit(rows["x0"][-8:], rows["y"][-8:], 1)[::-1])
    with pytest.raises(lw.DataError, match="more digits"):
        lw.rolling("y ~ x0", rows, "8i", "ns")
