"""Each message that gives a cure is followed, and must lead to the right values."""

import ast
import re

import pandas as pd
import pytest

from leastwise import DataError, fit
from leastwise.sources import Want, scan


def advised(message):
    """The options that a message offers, as Python takes them."""
    pairs = re.findall(r"\(Python: scan\(path, (\w+)=('.*?')\)\)", str(message))
    return [{name: ast.literal_eval(value)} for name, value in pairs]


OFFERS = {
    "word": ("x,z\n1,0\n2,0\nsoon,0\n", [[1, 2, None]]),
    "lone comma": ("x;z\n1,250;0\n", [[1250], [1.25]]),
    "lone point": ("x;z\n1.250;0\n987;0\n", [[1250, 987], [1.25, 987]]),
    "lone point and sign": ("x;z\n1.250 €;0\n987 €;0\n", [[1250, 987], [1.25, 987]]),
    "decimal comma": ("x;z\n1,5;v\n2;3.5\n", [[1.5, 2]]),
    "percent": ("x,z\n12%,0\n", [[0.12], [12]]),
    "order": ("x,z\n01/02/1970,0\n", [[31], [1]]),
    "century": ("x,z\n13.01.70 6:00 pm,0\n", [[12.75]]),
    "named month": ("x,z\n5-Jan-70,0\n", [[4]]),
    "encoding": ("x,z\né,0\n".encode("cp1252"), [["é"]]),
    "open quote": ('x,z\n1,"a\n2,b\n', [[1, 2]]),
    "quoted tab": ('x\tz\n1\t"a\tb"\n', [[1]]),
}


@pytest.mark.parametrize("fault", OFFERS)
def test_every_option_on_offer_works(fault, read, save):
    content, results = OFFERS[fault]
    path = save(content, "data.txt")
    with pytest.raises(DataError) as caught:
        read(path, ["x"])
    offers = advised(caught.value)
    assert [read(scan(path, **offer), ["x"])["x"].to_list() for offer in offers] == results


EDITS = {
    "units": ("x,z\nEUR,m\n1,2\n3,4\n", "row of units", ("EUR,m\n", "")),
    "header again": ("x,z\n1,2\nx,z\n3,4\n", "Delete that line", ("2\nx,z", "2")),
    "totals": ("x,z\n1,a\n3,b\n4,Total\n", "Delete that row", ("4,Total\n", "")),
    "separator in a cell": ("x,z\n1,a\n3,b,c\n", "needs quotes", ("b,c", '"b,c"')),
    "no header": ("1,2\n3,4\n", "Add a line", ("1,2", "x,z\n1,2")),
    "same name": ("x,x\n1,2\n3,4\n", "Rename", ("x,x", "x,z")),
    "unit": ("x,z\n1 kg,2\n3 kg,4\n", "no unit", (" kg", "")),
    "currencies": ("x,z\n$1,2\n€3,4\n", "all amounts in one", ("€", "$")),
}


@pytest.mark.parametrize("fault", EDITS)
def test_every_edit_on_offer_works(fault, read, save):
    content, cure, edit = EDITS[fault]
    with pytest.raises(DataError, match=cure):
        read(save(content), ["x"])
    assert read(save(content.replace(*edit)), ["x"])["x"].to_list() == [1, 3]


def test_a_category_on_offer_works(save):
    path = save("y,my x\n1,1\n2,1\n4,2\n6,3+\n")
    with pytest.raises(DataError, match=r"write C\(`my x`\)"):
        fit("y ~ `my x`", path)
    assert fit("y ~ C(`my x`)", path).coef == pytest.approx([1.5, 2.5, 4.5])


def test_a_separator_and_a_pattern_on_offer_work(read, save, tmp_path):
    path = save("x~z\n1~2\n")
    with pytest.raises(DataError, match="--separator"):
        read(path, ["x"])
    with pytest.raises(DataError, match="folder") as caught:
        read(tmp_path)
    assert read(scan(str(caught.value).split("'")[1], separator="~"), ["x"]).item() == 1


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("later", ["FFFM", "MMFF", "MMMM"])
def test_a_first_file_of_one_letter_is_text(later, save):
    first = save("y,sex\n1,F\n2,F\n3,F\n", "1.csv")
    second = save("y,sex\n" + "".join(f"{2 + 5 * (it == 'M')},{it}\n" for it in later), "2.csv")
    assert fit("y ~ sex", first).update(second).coef == pytest.approx([2, 5])
    assert fit("y ~ sex", [first, second]).coef == pytest.approx([2, 5])


def test_a_level_is_never_called_missing(save):
    model = fit("y ~ size", save("y,size\n1,F\n2,T\n4,T\n", "1.csv"))
    with pytest.raises(DataError, match="all its levels") as caught:
        model.update(save("y,size\n1,F\n2,M\n", "2.csv"))
    assert "--missing" not in str(caught.value)


@pytest.mark.parametrize(
    "cells", [["1", "2", "soon"], ["1,250"], ["12%"], ["01/02/2024"], ["1.250", "987"]]
)
def test_a_frame_is_offered_no_option_of_files(cells, read):
    with pytest.raises(DataError) as caught:
        read(pd.DataFrame({"x": cells}))
    assert "--" not in str(caught.value)
    assert read(pd.DataFrame({"x": cells}), want=Want.LABEL).height == len(cells)
