"""`cluster="firm + year"`, as fixest and pyfixest write two ways."""

import json

import pytest
from numpy.testing import assert_allclose
from oracles import panel

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

FRAME = panel(years=12)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | g"])
def test_a_plus_joins_two_ways(run, tmp_path, formula):
    listed = lw.fit(formula, FRAME, cluster=["firm", "year"])
    assert lw.fit(formula, FRAME, cluster="firm + year").to_dict() == listed.to_dict()
    FRAME.to_csv(tmp_path / "d.csv", index=False)
    found = json.loads(run("fit", formula, "d.csv", "--cluster", "firm+year", "--json").stdout)
    assert_allclose(list(found["std_error"].values()), listed.std_error)


def test_a_column_of_that_name_wins():
    named = lw.fit("y ~ x", FRAME.assign(**{"firm+year": FRAME.firm}), cluster="firm+year")
    assert_allclose(named.std_error, lw.fit("y ~ x", FRAME, cluster="firm").std_error)


def test_other_calls_take_it_too():
    groups = lw.fit("y ~ x", FRAME, by="g", cluster="firm+year")
    alone = lw.fit("y ~ x", FRAME[FRAME.g == "a"], cluster=["firm", "year"])
    assert_allclose(groups["a"].std_error, alone.std_error)
    model = lw.fit("y ~ x", FRAME)
    joined, listed = (
        model.robustness("x", FRAME, cluster=it) for it in ("firm+year", ["firm", "year"])
    )
    assert str(joined) == str(listed)
