"""A selected model shows the terms that it has, and the steps that led to them."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore:.*(errors.* ignore|instruments are weak)")

RNG = np.random.default_rng(0)
D = pl.DataFrame({name: RNG.normal(size=200) for name in ("noise", "x", "error")}).with_columns(
    g=pl.Series(RNG.choice(["a", "b", "c"], 200))
)
D = D.with_columns(y=3 * pl.col("x") + 2 * (pl.col("g") == "c") + pl.col("error")).drop("error")


@pytest.mark.parametrize("formula", ["y ~ .", "y~noise+x+g"])
def test_the_formula_has_the_chosen_terms(formula, tmp_path):
    model = lw.select(formula, D, method="best", size=2)
    model.save(tmp_path / "model.json")
    for one in model, lw.load(tmp_path / "model.json"), model.update(D):
        assert (
            one.formula == one.to_dict()["formula"] == one.summary().splitlines()[0] == "y ~ x + g"
        )
    np.testing.assert_allclose(lw.fit("y ~ x + g", D).coef, model.coef)


def test_a_formula_that_lost_no_term_stays_as_typed():
    assert lw.select("y~.", D, method="best", size=3).to_dict()["formula"] == "y~."
    assert lw.fit("y~1|x~g", D).to_dict()["formula"] == "y~1|x~g"


@pytest.mark.parametrize(
    ("method", "steps"),
    [
        ("forward", ["(none)", "+ x", "+ g", "+ noise"]),
        ("backward", ["noise + x + g", "- noise", "- g", "- x"]),
    ],
)
def test_a_path_is_printed_in_the_order_of_its_steps(method, steps):
    lines = lw.select("y ~ .", D, method=method, criterion="bic").summary().splitlines()
    first = next(j for j, line in enumerate(lines) if line.startswith("terms")) + 2
    rows = lines[first : first + 4]
    assert [row.split("  ")[0] for row in rows] == steps
    assert [row.endswith("<-") for row in rows].index(True) == (2 if method == "forward" else 1)
