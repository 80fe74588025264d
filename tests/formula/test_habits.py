"""What users of R type in a formula, and the advice that a mistake gets."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.formula.language.formula import parse

ROW = np.arange(1, 41)
X = (ROW * 37 % 41) ** 1.5 / 10
CURVE = pl.DataFrame({"x": X, "y": np.sin(X / 4) + (ROW * 7 % 5) / 10})
NEW = pl.DataFrame({"x": [-8.0, 7.0, 45.0]})
# The coefficients of R's lm, and its predictions for NEW.
FROM_R = {
    "ns(x, knots=c(6, 12), Boundary.knots=c(2, 20))": (
        [0.62331591815, -1.71083355995, 0.0137788316116, -1.73228792216],
        [-2.26540485755, 1.31914507262, 0.588862583122],
    ),
    "ns(x, 3, Boundary.knots=c(20, 2))": (
        [0.610915229885, -1.78988587625, -0.012991491492, -1.75779798272],
        [-1.99428857511, 1.33571374856, 0.921113245229],
    ),
    "ns(x, 2, Boundary.knots=c(-5, 40))": (
        [0.835071808576, -2.1782278034, -3.1624351588],
        [0.870963769321, 0.59517265298, -3.01374526811],
    ),
    "bs(x, 4, Boundary.knots=c(2, 20))": (
        [0.752845458303, 0.791746563094, 0.0185383305449, -1.56246942568, -1.4650356893],
        [-10.3394887069, 1.14123176962, 35.4226588352],
    ),
    "bs(x, knots=9, degree=2, Boundary.knots=c(0, 30))": (
        [-0.108349779437, 2.26973181325, -2.11825267188, 1.49510769064],
        [-6.97691174575, 1.2529585871, 9.95938980772],
    ),
}
RNG = np.random.default_rng(0)
MARKET = pl.DataFrame(
    {name: RNG.normal(size=90) for name in "yxez"} | {name: RNG.integers(0, 4, 90) for name in "gk"}
)


@pytest.mark.filterwarnings("ignore:extrapolation")
@pytest.mark.parametrize("term", FROM_R)
def test_boundary_knots_are_those_of_r(term, tmp_path):
    estimates, predictions = FROM_R[term]
    model = lw.fit(f"y ~ {term}", CURVE, batch_rows=7)
    np.testing.assert_allclose(model.tidy()["estimate"], estimates, rtol=1e-9)
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    for found in loaded.predict(NEW), NEW.select(loaded.to_polars()).to_series():
        np.testing.assert_allclose(found, predictions, rtol=1e-9)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("ns(x, 3, Boundary.knots=2)", "two different numbers"),
        ("ns(x, 3, Boundary.knots=[2, 2])", "two different numbers"),
        ("ns(x, knots=[2, 5], Boundary.knots=[2, 9])", "knot at 2 is not between"),
        ("ns(x, 3, Boundary.knots=[100, 200])", "no values between"),
    ],
)
def test_unfit_boundary_knots_are_refused(term, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(f"y ~ {term}", CURVE)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("y ~ x + e | x + z", "y ~ x | e ~ z"),
        ("y ~ x + e | . - e + z", "y ~ x | e ~ z"),
        ("y ~ e | . - e + z", "y ~ 1 | e ~ z"),
        ("y ~ 0 + x*k + e | x*k + z + z:k", "y ~ 0 + x + k + x:k | e ~ z + z:k"),
    ],
)
def test_instruments_as_ivreg_lists_them_get_our_spelling(theirs, ours):
    with pytest.raises(lw.LeastwiseError) as caught:
        lw.fit(theirs, MARKET)
    assert any(line.endswith(f"write {ours}") for line in str(caught.value).splitlines())


def test_instruments_that_can_be_absorbed_get_it_as_a_warning():
    with pytest.warns(lw.LeastwiseWarning) as issued:
        lw.fit("y ~ k + e | k + g", MARKET)
    assert any(str(one.message).endswith("write y ~ k | e ~ g") for one in issued)
    assert not parse("y ~ k + e | k + g", bar_starts_terms=True).doubts
    assert not parse("y ~ e | k + g").doubts


@pytest.mark.parametrize(
    "text",
    [
        *("y ~ x + * z", "y ~ x + ]", "y ~ log(x) z", "y ~ x + {z}", "y ~ x + !z"),
        *("y ~ rcs(x, 4)", "y ~ ln(x)", "y ~ foo(x, 2)", "y ~ x + (z > 0)"),
    ],
)
def test_backticks_are_not_offered_where_they_cannot_help(text):
    with pytest.raises(lw.UsageError) as caught:
        parse(text)
    assert "backticks" not in str(caught.value)


@pytest.mark.parametrize("name", ["net sale price", "2024 sales", "mass(kg)", "mean (kg)"])
def test_backticks_are_shown_on_the_name_that_was_typed(name):
    with pytest.raises(lw.UsageError) as caught:
        parse(f"y ~ x + {name} + z")
    assert f"`{name}`" in str(caught.value)
