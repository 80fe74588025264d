"""Cells that could be read in two ways: long IDs as numbers, and marks in a few new rows."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
PLACES = np.arange(120)
ROWS = pl.DataFrame({"x": np.cos(PLACES), "g": PLACES % 12, "id": 2**53 + PLACES % 12})
ROWS = ROWS.with_columns(y=pl.col("x") + pl.col("g") + np.sin(PLACES**2))


@pytest.fixture(params=["frame", "csv"])
def rows(request, tmp_path):
    ROWS.write_csv(path := tmp_path / "rows.csv")
    return ROWS if request.param == "frame" else path


def test_long_ids_stay_apart_as_clusters_when_they_are_numbers_too(rows):
    found = lw.fit(f"y ~ x + I(id > {2**53 + 4})", rows, cluster="id")
    expected = lw.fit("y ~ x + I(g > 4)", rows, cluster="g")
    np.testing.assert_allclose(found.std_error, expected.std_error)
    tests = [model.residual_tests(rows)["statistic"] for model in (found, expected)]
    np.testing.assert_allclose(*tests)


@pytest.mark.parametrize(
    ("terms", "options"), [("x:id | id", {}), ("id + C(id)", {}), ("x + id", {"by": "id"})]
)
def test_long_ids_are_refused_as_both_numbers_and_levels(rows, terms, options):
    with pytest.raises(lw.DataError, match="both as a number and as a category"):
        lw.fit(f"y ~ {terms}", rows, **options)


def test_the_remainder_of_a_long_id_is_refused(rows):
    with pytest.raises(lw.DataError, match="last digits"):
        lw.fit("y ~ x", rows, where="id %% 2 == 0")
    assert lw.fit("y ~ x", rows, where="g %% 2 == 0").n_obs == 60


@pytest.fixture
def german(tmp_path):
    """y = x + 0.5, with points between thousands."""
    lines = (f"{x},5;{x:_}\n".replace("_", ".") for x in range(800, 3000, 170))
    (path := tmp_path / "a.csv").write_text("y;x\n" + "".join(lines))
    return path


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("x;z\n1.250;a", 1250),
        ("x;z\n1,250;a", 1.25),
        ("x,z\n1.25,a", 1.25),
        ("x,z\n1,a\n2,a\n3,a\n1.25,a", 1.25),
    ],
)
def test_new_rows_that_show_no_decimal_mark_have_that_of_the_fit(german, text, x):
    lw.fit("y ~ x", german).save(saved := german.with_name("model.json"))
    (new := german.with_name("new.csv")).write_text(text)
    assert lw.load(saved).predict(new)[-1] == pytest.approx(x + 0.5)


def test_a_point_that_may_group_as_in_the_fit_is_refused_in_a_file_of_another_style(german):
    model = lw.fit("y ~ x", german)
    (new := german.with_name("new.csv")).write_text("x\n1.250")
    with pytest.raises(lw.DataError, match="thousands"):
        model.predict(new)
    assert model.predict(lw.scan(new, thousands=".")) == pytest.approx(1250.5)
    assert model.predict(lw.scan(new, decimal=".")) == pytest.approx(1.75)


def test_a_later_file_that_shows_no_decimal_mark_has_that_of_the_first(german):
    german.with_name("b.csv").write_text("y;x\n1.250;1.250\n1.251;1.250\n")
    np.testing.assert_allclose(lw.fit("y ~ x", str(german.with_name("*.csv"))).coef, [0.5, 1])


@pytest.mark.parametrize("first", [2**53, 10**30])
def test_long_ids_that_are_stored_as_decimals_stay_apart(first):
    rows = ROWS.with_columns(id=pl.Series([Decimal(first + code) for code in ROWS["g"]]))
    expected = lw.fit("y ~ x | g", rows).predict(rows)
    for data in rows, rows.to_pandas():
        np.testing.assert_allclose(lw.fit("y ~ x | id", data).predict(data), expected)


def test_months_as_text_are_the_months_of_a_fit_to_dates():
    rows = ROWS.with_columns(month=pl.date(2024, pl.col("g") + 1, 1))
    model = lw.fit("y ~ C(month)", rows)
    expected = rows.filter(g=2)["y"].mean()
    assert model.predict({"month": ["2024-03"]}) == pytest.approx(expected)
