"""A term's test is that of the model without it, however the categories are coded."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(3), 150
    town, (x, y, v) = rng.integers(6, size=n), rng.normal(size=(3, n))
    levels = {"a": "pqr", "b": "uv", "k": "st"}
    labels = {name: rng.choice([*own], n) for name, own in levels.items()}
    places = {"town": np.array([*"ABCDEF"])[town], "region": np.array([*"NNSSWW"])[town]}
    numbers = {"x": x, "y": y + x + 1, "v": v, "count": rng.poisson(3, n)}
    return pl.DataFrame(numbers | labels | places)


SHARED = [
    ("0 + a + b", "a", "b"),
    ("a:x + b:x", "a:x", "b:x"),
    ("a:x + C(b, Treatment('v')):x", "a:x", "b:x"),
    ("a + k + a:b + k:b", "a:b", "a + k + k:b"),
]


@pytest.mark.parametrize("with_rows", [False, True])
@pytest.mark.parametrize(("terms", "term", "rest"), SHARED)
def test_what_other_terms_would_carry_is_not_a_terms_own(rows, terms, term, rest, with_rows):
    large, small = (smf.ols(f"y ~ {one}", rows.to_pandas()).fit() for one in (terms, rest))
    ours = lw.fit(f"y ~ {terms}", rows).anova(rows if with_rows else None).filter(term=term)
    assert_allclose(ours["statistic", "p_value", "df"].row(0), large.compare_f_test(small))


def test_the_same_holds_of_a_likelihood_ratio(rows):
    large, small = (
        smf.glm(f"count ~ {one}", rows.to_pandas(), family=sm.families.Poisson()).fit().deviance
        for one in ("a:x + b:x", "b:x")
    )
    ours = lw.fit("count ~ a:x + b:x", rows, loss="poisson").anova(rows)
    assert_allclose(ours["statistic", "df"].row(0), (small - large, 2), 1e-6)


@pytest.mark.parametrize("kind", [2, 3])
@pytest.mark.parametrize("response", ["y", "c(y, v)"])
def test_a_term_that_a_later_one_repeats_has_no_test(rows, response, kind):
    model = lw.fit(f"{response} ~ region + town + x", rows)
    with pytest.warns(lw.LeastwiseWarning, match="no test of 'region'\\."):
        table = model.anova(type=kind)
    assert table["p_value"].is_null().to_list() == [True, False, False]
    assert model.anova(type=1)["p_value"].null_count() == 0


def test_an_empty_cell_takes_no_test_from_type_two(rows):
    some = rows.filter((pl.col("a") != "p") | (pl.col("b") != "u"))
    table = lw.fit("y ~ a * b * k", some).anova()
    cells = some.with_columns(cell=pl.col("a") + pl.col("b")).to_pandas()
    large, small = (smf.ols(f"y ~ cell{more}", cells).fit() for more in (" + k", ""))
    assert_allclose(table.filter(term="k")["sum_of_squares"], small.ssr - large.ssr)
    assert table["p_value"].null_count() == 0


def test_several_responses_of_type_three(rows, run, tmp_path):
    theirs = sm.MANOVA.from_formula("y + v ~ C(a, Sum) * C(b, Sum)", rows.to_pandas()).mv_test()
    lw.fit("c(y, v) ~ a * b", rows).save(saved := tmp_path / "models.json")
    ours = json.loads(run("anova", saved, "--type", "3", "--json").stdout)["pillai"]
    traces = [one["stat"].loc["Pillai's trace", "Value"] for one in theirs.results.values()]
    assert_allclose([*ours.values()], traces[1:])


@pytest.mark.parametrize("kind", [2, 3])
def test_steps_are_tested_as_levels_are(rows, kind):
    steps, levels = (
        lw.fit(f"y ~ 0 + {term} + b", rows).anova(type=kind)["statistic"]
        for term in ("ordinal(a, ['p', 'q', 'r'])", "a")
    )
    assert_allclose(steps, levels)
