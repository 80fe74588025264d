"""Numbers as people show them, and what stands in for them."""

import json

import pandas as pd
import pytest

from leastwise import DataError, LeastwiseWarning, UsageError, fit
from leastwise.sources import Kind, Want, scan

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.mark.parametrize("want", [Want.ANY, Want.NUMBER])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,250.5", "3,000", "-79"], [1250.5, 3000, -79]),
        (["1,250", "1,250,000"], [1250, 1250000]),
        (["1.250,5", "3.000", "7,25"], [1250.5, 3000, 7.25]),
        (["1.250", "1.250.000"], [1250, 1250000]),
        (["1\u00a0250,5", "12\u202f000"], [1250.5, 12000]),
        (["1'250.5", "12’000"], [1250.5, 12000]),
        (["12,34,567.5", "1,000"], [1234567.5, 1000]),
        (["$1,250", "-$3", "$-4", "($5)", "$ (6)", "7"], [1250, -3, -4, -5, -6, 7]),
        (["1.250,50 €", "-3,10 €", "NA"], [1250.5, -3.1, None]),
        (["50 kr", "100 kr"], [50, 100]),
        (["CHF 5.50", "CHF 1'000"], [5.5, 1000]),
        (["R$ 5,50", "R$ 1.000,00"], [5.5, 1000]),
        (["(245.83)", "12.5-", "−3", "(1,000.5)"], [-245.83, -12.5, -3, -1000.5]),
        (["１３８．５", "2", "3"], [138.5, 2, 3]),
        (["1.5", ".", "\\N", "#DIV/0!", "12"], [1.5, None, None, None, 12]),
    ],
)
def test_what_can_be_read_in_one_way(cells, values, want, column):
    assert column(cells, want) == (Kind.NUMBER, values)


@pytest.mark.parametrize("want", [Want.ANY, Want.NUMBER])
def test_the_whole_column_settles_its_marks(want, column):
    assert column(["7"] * 3000 + ["1,250"] * 3000 + ["$2,000.5"], want)[1][-2:] == [1250, 2000.5]


@pytest.mark.parametrize(
    "cells",
    [
        ["$5", "€6"],
        ["$5"] * 3000 + ["€6"] * 3000,
        ["1,250.5", "1.250,5"],
        ["1,25.5", "3"],
        ["2.5", "1,25"],
        ["(-5)", "1", "2"],
        ["1$2", "1", "2"],
        ["(5", "1", "2"],
    ],
)
def test_what_is_no_one_number_is_refused(cells, column):
    with pytest.raises(DataError, match="'x' holds numbers"):
        column(cells)


def test_codes_are_no_amounts(column):
    assert column(["RM12", "CAD1"]) == (Kind.TEXT, ["RM12", "CAD1"])
    assert column(["$5", "$6"], Want.LABEL) == (Kind.TEXT, ["$5", "$6"])


def test_other_columns_show_the_decimal_mark(read, save):
    assert read(save("a;b\n1.250;3,5\n")).row(0) == (1250, 3.5)
    assert read(save('a,b\n"1,250",3.5\n')).row(0) == (1250, 3.5)
    assert read(save("a;b\n1.250;3.5\n987;1\n"))["a"].to_list() == [1.25, 987]
    with pytest.raises(DataError, match="--thousands"):  # a list of answers is weak evidence
        read(save('a,b\n1.250,"1,2"\n'), ["a"])


def test_three_decimals_stay_decimals(read, save):
    assert read(save("a,b\n1.250,1\n0,2\n12.500,3\n"))["a"].to_list() == [1.25, 0, 12.5]
    assert read.table.warnings == []
    semicolons = save("a;b\n1.250;1\n12.500;3\n")
    with pytest.raises(DataError, match="--thousands"):
        read(semicolons)
    assert read(scan(semicolons, decimal="."))["a"].to_list() == [1.25, 12.5]
    assert read(scan(semicolons, thousands="."))["a"].to_list() == [1250, 12500]


def test_percentages_are_rounded_once(column):
    cells = ["12%", "0.7 %", "(1.1%)", "1,200.5%"]
    assert column(cells, percent="fraction")[1] == [0.12, 0.007, -0.011, 12.005]
    assert column(cells, percent="number")[1] == [12, 0.7, -1.1, 1200.5]


def test_a_named_mark_is_the_only_one(column):
    assert column(["1 250", "3.5"], thousands="space")[1] == [1250, 3.5]
    with pytest.raises(DataError, match="'1 250'"):
        column(["1 250"], thousands=",")


@pytest.mark.parametrize(
    "options", [{"thousands": "x"}, {"thousands": ",", "decimal": ","}, {"percent": "yes"}]
)
def test_bad_options(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        scan("data.csv", **options)


def test_the_flags(run, save):
    save('y,x\n"1,000",10%\n"3,000",20%\n"5,000",30%\n')
    done = run("fit", "y ~ x", "data.csv", "--thousands", ",", "--percent", "number", "--json")
    assert json.loads(done.stdout)["coef"] == {
        "Intercept": pytest.approx(-1000),
        "x": pytest.approx(200),
    }


def test_amounts_in_a_frame():
    frame = pd.DataFrame({"y": [1, 2, 4.1], "x": ["$1,000.50", "$2,000", "($3)"]})
    with pytest.warns(LeastwiseWarning, match="stored as text"):
        model = fit("y ~ x", frame)
    assert model.coef == pytest.approx(fit("y ~ x", frame.assign(x=[1000.5, 2000, -3])).coef)
    with pytest.raises(DataError, match=r"'1\.125'"):
        fit("y ~ x", frame.assign(x=[1.125, "2,5", "3,5"]))


@pytest.mark.parametrize("gap", ["-", "--", "n.a.", "unknown", "None", ".a"])
def test_placeholders_do_not_make_a_category(gap, column):
    cells = [gap] * 3000 + ["2.5", gap, gap, "8"] * 500
    with pytest.raises(DataError, match="holds numbers"):
        column(cells)
    assert column(cells, missing=gap)[1][-4:] == [2.5, None, None, 8]


def test_a_word_among_grades_is_a_level(column):
    assert column(["none", "none", "none", "1", "2"])[0] is Kind.TEXT


def test_written_gaps_in_text(column):
    cells = ["a", "#N/A", "\\N", "NULL", "#REF!", "N/A"]
    assert column(cells)[1] == ["a", None, None, None, None, "N/A"]
    assert column(cells, keep_na=True)[1] == cells
