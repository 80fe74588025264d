"""What a column's type decides: zones, labels, true and false, constants and spellings."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

# Across the night when London's clocks went forward.
TIMES = pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/London")
NOISE = np.random.default_rng(0).normal(size=60)


@pytest.mark.parametrize(
    "zone", ["Europe/London", "dateutil/Europe/London", dt.timezone(dt.timedelta(hours=5.5))]
)
@pytest.mark.parametrize("source", ["pandas", "arrow", "parquet", "csv", "objects"])
def test_parts_of_a_time_are_on_its_own_clock(zone, source, tmp_path):
    times = TIMES.tz_convert(zone)
    days = (times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    frame = pd.DataFrame({"t": times, "y": 2.0 * times.hour + 5 * times.day + 3 * (days - 19_800)})
    data = {"pandas": frame, "objects": {"t": list(times.to_pydatetime()), "y": frame.y}}.get(
        source
    )
    if source == "arrow":
        data = pa.Table.from_pandas(frame)
    elif data is None:
        getattr(frame, f"to_{source}")(data := tmp_path / f"data.{source}")
    model = lw.fit("y ~ I(2 * hour(t) + 5 * day(t)) + t", data)
    assert model.coef[1:] == pytest.approx([1, 3])
    assert model.predict(data) == pytest.approx(frame.y.to_numpy())
    local = times.tz_localize(None)
    assert lw.fit("y ~ 1", data, where="t < '2024-04-01'").n_obs == sum(local < "2024-04-01")
    assert lw.fit("y ~ 1", data, where="t <= '2024-03-31 09:00:00'").n_obs == sum(
        local <= "2024-03-31 09:00"
    )
    assert lw.fit("y ~ 1", data, where="t < '2024-04-01T00:00Z'").n_obs == 48


def test_later_times_are_taken_into_the_fitted_zone():
    model = lw.fit("y ~ hour(t)", pd.DataFrame({"t": TIMES, "y": TIMES.hour}))
    later = ["2024-07-01 12:00Z", "2024-07-01 21:00+09:00", "2024-07-01 13:00"]
    assert model.predict({"t": later}) == pytest.approx([13, 13, 13])
    assert model.predict(pd.DataFrame({"t": TIMES.tz_convert("Asia/Tokyo")})) == pytest.approx(
        TIMES.hour
    )
    naive = lw.fit("y ~ hour(t)", pd.DataFrame({"t": TIMES.tz_localize(None), "y": TIMES.hour}))
    assert naive.predict({"t": later}) == pytest.approx([12, 21, 13])
    with pytest.raises(lw.DataError, match="different zones"):
        lw.merge([model, naive])


def test_later_dates_are_written_as_the_first_were(tmp_path):
    model = lw.fit(
        "y ~ month(d)", {"d": ["13/01/2024", "14/02/2024", "01/03/2024"], "y": [1, 2, 3]}
    )
    assert model.predict({"d": ["01/05/2024"]}) == pytest.approx([5])
    with pytest.raises(lw.DataError, match="must hold dates"):
        model.predict({"d": [20240501]})
    (path := tmp_path / "data.csv").write_text("d,y\n20240113,1\n20240214,2\n20240301,3\n")
    model = lw.fit("y ~ month(d)", lw.scan(path, date_format="%Y%m%d"))
    assert model.predict({"d": [20240501]}) == pytest.approx([5])
    with pytest.raises(lw.DataError, match="must hold numbers"):
        lw.fit("y ~ d", path).predict({"d": [dt.date(2024, 5, 1)]})


def test_months_order_rows():
    months = [f"{2020 + k // 12}-{k % 12 + 1:02}" for k in range(60)][::-1]
    data = {"y": NOISE.cumsum(), "month": months, "k": np.arange(60)[::-1]}
    found, expected = (
        lw.fit("y ~ 1", data, cov="newey-west", time=time, lags=3) for time in ("month", "k")
    )
    assert found.std_error == pytest.approx(expected.std_error)


def test_times_of_day_in_a_workbook_and_a_text_file(tmp_path):
    frame = pl.DataFrame({"t": [dt.time(hour, 20) for hour in range(3, 9)], "y": range(3, 9)})
    frame.write_csv(text := tmp_path / "data.csv", time_format="%H:%M")
    frame.write_excel(book := tmp_path / "data.xlsx")
    for first, second in (text, book), (book, text):
        assert lw.fit("y ~ t", [first, second]).coef[1] == pytest.approx(24)
        assert lw.fit("y ~ C(t)", first).predict(second) == pytest.approx(frame["y"].to_numpy())


def test_a_hash_takes_later_cells_one_by_one():
    model = lw.fit("y ~ hash(v, bits=12)", {"v": [7, 8] * 3, "y": [0, 1] * 3}, alpha=0.1)
    cells = ["7", "8.0", "new", str(2**60 + 1), "1,250", "T"]
    alone = [model.predict({"v": [cell]})[0] for cell in cells]
    assert model.predict({"v": cells}).tolist() == alone
    assert alone[:2] == model.predict({"v": [7, 8]}).tolist()


class TestLabels:
    CODES = np.arange(60) % 4 + 1
    NAMES = {1: "west", 2: "east", 3: "south", 4: "north"}  # noqa: RUF012
    FRAME = pd.DataFrame({"region": CODES, "y": np.array([0, 0, 5, 1, 9])[CODES] + NOISE})
    MEANS = FRAME.groupby("region").y.mean().to_numpy()

    @pytest.fixture
    def stata(self, tmp_path):
        def stata(labels=self.NAMES, name="data.dta"):
            labels = labels and {"region": labels}
            self.FRAME.to_stata(tmp_path / name, write_index=False, value_labels=labels)
            return tmp_path / name

        return stata

    @pytest.mark.parametrize(
        "where",
        [
            "region != 4",
            "region < 4",
            "region %in% c(1, 2, 3)",
            "region != 'north'",
            "region^2 < 10",
        ],
    )
    def test_naming_a_code_never_changes_the_term(self, where, stata):
        model = lw.fit("y ~ region", stata(), where=where)
        assert model.terms == ["Intercept", "region[T.east]", "region[T.south]"]
        assert model.coef[1:] == pytest.approx(self.MEANS[1:3] - self.MEANS[0])

    def test_nor_that_of_a_declared_category(self):
        frame = self.FRAME.astype({"region": "category"})
        assert lw.fit("y ~ region", frame, where="region < 4").terms[1:] == [
            "region[T.2]",
            "region[T.3]",
        ]

    def test_nor_does_arithmetic_or_time(self, stata):
        assert len(lw.fit("y ~ region + I(y * region)", stata()).terms) == 5
        assert (
            len(lw.fit("y ~ region", stata(), cov="newey-west", time="region", lags=1).terms) == 4
        )

    def test_new_rows_give_codes_or_labels(self, stata):
        model = lw.fit("y ~ region", stata())
        assert model.predict({"region": ["2", "south", "4.0"]}) == pytest.approx(self.MEANS[1:])
        line = lw.fit("y ~ I(region)", stata())
        assert line.predict({"region": ["south"]}) == line.predict({"region": [3]})

    @pytest.mark.parametrize("step", [1, -1])
    def test_files_share_their_labels(self, step, stata):
        model = lw.fit("y ~ 0 + region", [stata(), stata(None, "plain.dta")][::step])
        assert model.terms == [f"region[{name}]" for name in self.NAMES.values()]
        assert model.coef == pytest.approx(self.MEANS)

    @pytest.mark.parametrize("factor", [1, 10])
    def test_labels_that_are_numbers(self, factor, stata):
        path = stata({code: str(code * factor) for code in self.NAMES} | {9: "refused"})
        slope = np.polyfit(self.CODES * factor, self.FRAME.y, 1)[0]
        model = lw.fit("y ~ region", path)
        assert model.coef[1] == pytest.approx(slope)
        assert model.predict(path)[0] == pytest.approx(model.predict({"region": [factor]})[0])

    def test_a_loss_for_numbers_takes_the_codes(self, stata, tmp_path):
        lw.fit("region ~ 1", stata(), loss="poisson").save(tmp_path / "model.json")
        model = lw.load(tmp_path / "model.json")
        assert np.exp(model.coef) == pytest.approx([2.5])
        assert model.score(stata()) == model.score(self.FRAME)
        assert lw.fit("region ~ 1", stata()).classes == list(self.NAMES.values())


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("right", ["x", "x | g"])
def test_true_and_false_are_one_and_zero(loss, right):
    data = {"x": NOISE, "g": np.arange(60) % 3, "y": np.roll(NOISE, 1) + NOISE > 0}
    expected = lw.fit(f"y ~ {right}", data | {"y": data["y"] * 1.0}, loss=loss)
    model = lw.fit(f"y ~ {right}", data, loss=loss)
    assert model.predict(data) == pytest.approx(expected.predict(data))
    if right == "x":
        arrays = lw.fit_arrays(NOISE[:, None], data["y"], loss=loss)
        assert arrays.coef == pytest.approx(expected.coef)
        assert lw.fit("y ~ x", data).classes == [False, True]


@pytest.mark.parametrize(
    ("where", "cure"),
    [
        ("k == 1 | 2", "k %in% c"),
        ("day >= 2024-07-05", "in quotes"),
        ("2024 < day", "year"),
        ("day == 20240705", "in quotes"),
        ("sex != 'Male'", "'male'"),
        ("sex %in% c('female', 'MALE')", "'male'"),
        ("day > 'soon'", "is not one"),
    ],
)
def test_a_slip_in_a_condition_is_refused(where, cure):
    k = np.arange(60) % 9
    sex = np.where(k < 8, "female", "male")
    data = {"y": NOISE, "k": k, "day": np.datetime64("2024-07-01") + k, "sex": sex}
    with pytest.raises(lw.LeastwiseError, match=cure):
        lw.fit("y ~ 1", data, where=where, batch_rows=7)


def test_text_that_no_cell_has_gets_a_warning():
    data = {"y": NOISE, "sex": ["female"] * 59 + ["male"]}
    assert not lw.fit("y ~ 1", data, where="sex != 'male'", batch_rows=7).warnings
    [warning] = lw.fit("y ~ 1", data, where="sex != 'mael'").warnings
    assert "never has" in warning
    with pytest.raises(lw.DataError, match="as the cells do"):
        lw.fit("y ~ sex", data).score(data, where="sex != 'Male'")


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ id"])
def test_long_numbers_are_compared_exactly(formula):
    data = {"y": NOISE, "id": 2**60 + np.arange(60) * 100}
    assert lw.fit(formula, data, where=f"id > {2**60 + 901}").n_obs == 50
    assert lw.fit(formula, data, where=f"id >= {2**60 + 899}").n_obs == 51
    data["other"] = data["id"] + np.arange(60) % 3
    assert lw.fit(formula, data, where="id == other").n_obs == 20
    assert lw.fit(formula, data, where="id != other").n_obs == 40


def test_a_long_code_is_an_unseen_level_but_is_never_rounded_into_a_fit():
    model = lw.fit("y ~ C(id)", {"id": [1, 2, 2], "y": [1, 2, 4]})
    later = {"id": [2, 2**60], "y": [0, 0]}
    np.testing.assert_allclose(model.predict(later, unseen="null"), [3, np.nan])
    with pytest.raises(lw.DataError, match="loses digits"):
        model.update(later)


def test_a_single_falls_on_the_break_that_it_stands_for():
    frame = pl.DataFrame({"dose": pl.Series([0.1, 0.2, 0.3], dtype=pl.Float32), "y": [1, 2, 3]})
    for term in "cut(dose, [0, 0.1, 0.2, 0.3])", "cut(dose, [0, 0.1, 0.2, 0.3], labels=False)":
        model = lw.fit(f"y ~ {term}", frame)
        later = pl.DataFrame({"dose": [0.1, 0.2, 0.3]})
        assert model.predict(later) == pytest.approx([1, 2, 3])
        assert later.select(model.to_polars()).to_series().to_list() == pytest.approx([1, 2, 3])


def test_single_and_double_precision_name_the_same_levels():
    doubles = pl.DataFrame({"dose": [0.1, 0.2, 0.3] * 20, "y": NOISE})
    singles = doubles.cast({"dose": pl.Float32})
    for first, later in (doubles, singles), (singles, doubles):
        model = lw.fit("y ~ C(dose)", first, where="dose <= 0.2")
        assert model.terms == ["Intercept", "C(dose)[T.0.2]"]
        assert model.update(later).n_obs == 80


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ shop", {}),
        ("y ~ C(shop, min_count=20)", {}),
        ("y ~ 1 | shop", {}),
        ("y ~ 1 | shop^k", {}),
        ("y ~ 1", {"cluster": "shop"}),
        ("y ~ 1 | k", {"cluster": "shop"}),
        ("y ~ 1", {"cluster": "shop^k", "loss": "huber"}),
        ("y ~ 1", {"by": "shop"}),
    ],
)
def test_respelled_levels_are_noticed_in_every_role(formula, options):
    data = {"y": NOISE, "shop": np.repeat(["Ely", "ELY", "Hull", "Hull"], 15), "k": [1, 2] * 30}
    warnings = lw.fit(formula, data, batch_rows=15, **options).warnings
    assert sum("differ only by letter case: 'ELY' and 'Ely'" in one for one in warnings) == 1


def test_a_group_with_another_baseline_says_so(tmp_path):
    g, h = np.tile(["a", "b", "c"], 20), np.repeat(["H", "L"], 30)
    g[(g == "a") & (h == "L")] = "b"
    groups = lw.fit("y ~ g", {"g": g, "h": h, "y": 10.0 * (g == "b") + 11 * (g == "c")}, by="h")
    groups.save(tmp_path / "groups.json")
    table = lw.load(tmp_path / "groups.json").tidy().filter(pl.col("term") != "Intercept")
    assert dict(table["term", "estimate"].rows()) == pytest.approx(
        {"g[T.b]": 10, "g[T.c]": 11, "g[T.c] vs b": 1}
    )
