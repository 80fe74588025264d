"""Several ways of clustering, and times, for arrays and in the calls that follow a fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import panel

import leastwise as lw

BY_TIME = {"cov": "newey-west", "time": "year", "lags": 2}


@pytest.mark.parametrize("choice", [{"cluster": ["firm", "year"]}, BY_TIME])
def test_arrays_give_the_errors_of_a_frame_and_drop_the_same_rows(choice):
    frame = panel()
    frame["year"] = frame.year.mask(frame.index == 5)
    arrays = {key: frame[one] if key in ("cluster", "time") else one for key, one in choice.items()}
    model = lw.fit_arrays(frame[["x", "z"]], frame.y, batch_rows=50, **arrays)
    assert_allclose(model.std_error, lw.fit("y ~ x + z", frame, **choice).std_error, rtol=1e-10)
    assert model.n_dropped == 1
    assert model.diagnose(frame[["x", "z"]], frame.y).height == len(frame)


@pytest.mark.parametrize(
    "choice", [{"cluster": ["firm", "year"]}, {"cluster": "firm^year"}, BY_TIME]
)
@pytest.mark.usefixtures("unrendered")
def test_later_calls_leave_out_the_rows_that_the_fit_did(choice, tmp_path):
    frame = panel()
    frame["year"] = frame.year.mask(frame.index == 5)
    model = lw.fit("y ~ x", frame, **choice)
    assert model.diagnose(frame)["fitted"].is_null().arg_true().to_list() == [5]
    assert model.diagnose(frame[["x", "y"]])["fitted"].null_count() == 0
    scores = lw.cross_validate("y ~ x", frame, **choice).to_dict()
    assert scores["n_obs"] == len(frame) - 1
    model.report(tmp_path / "page.html", frame)
    assert "no row is scored by a fit that has seen it" in (tmp_path / "page.html").read_text()


def test_times_in_an_array_must_have_an_order():
    frame = panel()
    with pytest.raises(lw.DataError, match="time must hold real numbers"):
        lw.fit_arrays(frame.x, frame.y, cov="hac", time=np.resize(["May", "June"], len(frame)))
