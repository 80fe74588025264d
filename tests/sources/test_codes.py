"""Categories whose cells are numbers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from leastwise import LeastwiseWarning, fit
from leastwise.sources import Kind, Want, as_source

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.mark.parametrize("early", [1, 3000])
@pytest.mark.parametrize(
    "pair", [("1.1", "1.10"), ("0110", "110"), ("110", "0110"), ("1e3", "1000"), ("01", "001")]
)
def test_codes_that_differ_as_text_stay_apart(pair, early, column):
    cells = [pair[0]] * early + [pair[1]]
    assert column(cells, Want.LABEL) == (Kind.TEXT, cells)


@pytest.mark.parametrize(
    ("cells", "values"),
    [(["01", "10"], [1, 10]), (["1.10", "2.50"], [1.1, 2.5]), (["3", "3.0", "007"], [3, 3, 7])],
)
def test_codes_that_never_clash_stay_numbers(cells, values, column):
    assert column(cells * 2000, Want.LABEL) == (Kind.NUMBER, values * 2000)


@pytest.mark.parametrize("others", [["a"], ["1.1", "1.10"]])
def test_a_whole_numbers_point_is_ignored(others, column):
    cells = [*others, "3"] * 3000
    assert column([*cells, "3.0", "4.0"], Want.LABEL)[1] == [*cells, "3", "4.0"]


def test_codes_in_different_files(read, save):
    paths = [save("x\n0110\n", "1.csv"), save("x\n110\n", "2.csv")]
    assert read(paths, want=Want.LABEL)["x"].to_list() == ["0110", "110"]


def test_new_rows_are_spelled_as_the_fitted_levels(save):
    source = as_source(save("x\n3.0\n4\nNULL\nNA\n"), levels={"x": ["3", "4.0", "NULL"]})
    [chunk] = source.open({"x": Want.TEXT}, None).chunks
    assert chunk.frame["x"].to_list() == ["3", "4.0", "NULL", None]


@pytest.mark.parametrize("as_file", [False, True])
def test_levels_and_clusters_agree_with_statsmodels(as_file, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.normal(size=90), "x": rng.normal(size=90)})
    frame["g"] = rng.choice(["1.1", "1.10", "0110", "110", "2"], 90)
    frame.to_csv(path := tmp_path / "data.csv")
    data = path if as_file else frame
    peer = smf.ols("y ~ x + C(g)", frame).fit()
    assert fit("y ~ x + C(g)", data).predict(data) == pytest.approx(peer.fittedvalues.to_numpy())
    groups = {"groups": pd.factorize(frame.g)[0]}
    peer = smf.ols("y ~ x", frame).fit(cov_type="cluster", cov_kwds=groups)
    with pytest.warns(LeastwiseWarning, match="only 5 clusters"):
        assert fit("y ~ x", data, cluster="g").std_error == pytest.approx(peer.bse.to_numpy())


def test_a_model_takes_new_codes_with_or_without_their_point_zero(save):
    model = fit("y ~ C(code)", save("y,code\n1,3\n3,3\n5,1.1\n7,1.1\n9,1.10\n11,1.10\n"))
    new = save("y,code\n5,3.0\n10,1.10\n", "new.csv")
    assert model.predict(new) == pytest.approx([2, 10])
    assert model.update(new).predict(new) == pytest.approx([3, 10])
