import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf

import leastwise as lw


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("I(age + z)", "age + z"),
        ("age", "I(age + z) + z"),
        ("age + I(age^2)", "poly(age, 3)"),
        ("age", "bs(age, 5)"),
        ("year", "C(year)"),
        ("smokes", "C(smokes) + z"),
        ("I(town == 'a')", "town"),
        ("z", "0 + town + z"),
        ("z", "town:z"),
        ("z + year", "z | year"),
        ("z | town", "z | town^smokes"),
    ],
)
def test_a_special_case_is_recognised_however_it_is_written(people, small, large):
    fits = [lw.fit(f"y ~ {terms}", people) for terms in (small, large)]
    found = lw.compare(fits).row(1, named=True)
    gain = fits[0].deviance - fits[1].deviance
    assert found["statistic"] == pytest.approx(gain / found["df"] / fits[1].sigma ** 2)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("age", "0 + age + z + post + smokes"),
        ("0 + age", "0 + poly(age, 2) + z + smokes"),
        ("log(age)", "age + z + smokes"),
        ("age", "age:w + w + z + smokes"),
        ("bs(age, 4)", "bs(age, 5) + z + smokes"),
        ("I(age > 64)", "age + z + smokes"),
        ("z | town", "z + town:age + smokes + post"),
    ],
)
def test_a_better_fit_is_not_therefore_a_wider_model(people, small, large):
    data = people.with_columns(y=pl.col("y") + 3 * pl.col("z") + 5 * pl.col("smokes"))
    fits = [lw.fit(f"y ~ {terms}", data) for terms in (small, large)]
    assert fits[1].deviance < fits[0].deviance
    with pytest.raises(lw.UsageError, match="not nested"):
        lw.compare(fits)


def test_a_restriction_equals_its_wald_test(people):
    found = lw.compare([lw.fit(it, people) for it in ("y ~ I(age + z)", "y ~ age + z")])
    expected = smf.ols("y ~ age + z", people.to_pandas()).fit().f_test("age = z")
    assert found["p_value"][1] == pytest.approx(expected.pvalue)


def test_arrays_are_not_matched_by_the_places_of_unlike_columns(people):
    x, y = people["age", "z"].to_numpy(), people["y"].to_numpy()
    with pytest.raises(lw.UsageError, match="not simply added"):
        lw.compare([lw.fit_arrays(one, y, cov="hc1") for one in (x[:, 1:], x)])
    with pytest.raises(lw.UsageError, match="not nested"):
        lw.compare([lw.fit_arrays(x[:, :1], y), lw.fit_arrays(np.c_[x, x**2], y, intercept=False)])
