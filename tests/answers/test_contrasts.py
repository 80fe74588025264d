import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import leastwise as lw
from leastwise.inference.simultaneous import LargestStatistic


def test_tukey_equals_the_studentised_range(people):
    ours = lw.fit("y ~ town", people).contrasts(people, "town", adjust="tukey", level=0.9)
    theirs = stats.tukey_hsd(*(people.filter(town=town)["y"] for town in "abc"))
    pairs = [1, 2, 2], [0, 0, 1]
    assert_allclose(ours["p_value"], theirs.pvalue[pairs], rtol=1e-5, atol=1e-10)
    assert_allclose(ours["conf_low"], theirs.confidence_interval(0.9).low[pairs], rtol=1e-6)


@pytest.mark.parametrize(("means", "df"), [(3, 1), (10, 4), (200, 2), (200, 5000)])
def test_the_range_at_few_df_and_many_means(means, df):
    t, law = np.array([0.5, 3.0, 4.5]), LargestStatistic.of_all_pairs(means)
    expected = stats.studentized_range.sf(t * np.sqrt(2), means, df)
    assert_allclose(law.tails(t, np.full(3, df)), expected, rtol=1e-6)


def test_far_in_the_tail_bonferroni_is_exact():
    found = LargestStatistic.of_all_pairs(4).tails(np.array([20.0]), np.array([np.inf]))
    assert_allclose(found, 6 * 2 * stats.norm.sf(20), rtol=1e-8)


def test_dunnett_equals_the_integral_over_the_control(people):
    ours = lw.fit("y ~ C(region)", people).contrasts(people, "region", adjust="dunnett", control=2)
    assert ours["term"][0] == "region[0 - 2]"
    z, weights = np.polynomial.hermite_e.hermegauss(60)
    scale = stats.chi(354, scale=354**-0.5)
    s = np.linspace(0.7, 1.3, 201)

    def tail(t):
        width = np.sqrt(2) * abs(t) * s[:, None]
        inside = (stats.norm.cdf(z + width) - stats.norm.cdf(z - width)) ** 5 @ weights
        return 1 - integrate.trapezoid(inside / weights.sum() * scale.pdf(s), s)

    assert_allclose(ours["p_value"], list(map(tail, ours["statistic"])), rtol=3e-3)
    margin = (ours["conf_high"] - ours["estimate"]) / ours["std_error"]
    assert tail(margin[0]) == pytest.approx(0.05, rel=3e-3)


def test_a_control_narrows_the_family_and_none_adjusts_nothing(people):
    model = lw.fit("y ~ town + z", people)
    plain = model.contrasts(people, "town", adjust="none", control="a")
    figures = "p_value", "conf_low"
    assert_allclose(plain[figures], model.tidy()[1:3][figures])
    holm = model.contrasts(people, "town", control="a")
    assert holm["p_value"].min() == pytest.approx(2 * plain["p_value"].min())
    for choices, message in (
        ({"adjust": "tukey", "control": "a"}, "all pairs"),
        ({"adjust": "sidak"}, "'dunnett'"),
        ({"control": "x"}, "not among the levels"),
    ):
        with pytest.raises(lw.UsageError, match=message):
            model.contrasts(people, "town", **choices)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_balanced_means_are_those_of_every_row_in_every_cell(people, loss):
    formula = "visits ~ town * C(smokes) + mode * z + C(ill):C(smokes) + I(age > 40)"
    model = lw.fit(formula, people, loss=loss, cov="hc1")
    cells = itertools.product([0, 1], "pqr", [0, 1], [30.0, 50.0])
    grid = pl.DataFrame(list(cells), ["smokes", "mode", "ill", "age"], orient="row")
    crossed = people.select("town", "z").join(grid, how="cross")
    figures = "estimate", "std_error"
    ours = model.means(people, "town", balanced=True)
    assert_allclose(ours[figures], model.means(crossed, "town")[figures])
    held = model.contrasts(people, "town", at={"mode": "q"}, balanced=True)
    assert_allclose(held[figures], model.contrasts(crossed, "town", at={"mode": "q"})[figures])


def test_absorbed_levels_cannot_be_balanced(people):
    with pytest.raises(lw.UsageError, match="absorbed"):
        lw.fit("y ~ town | unit", people).means(people, "town", balanced=True)
