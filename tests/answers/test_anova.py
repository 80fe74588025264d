import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.inference.covariance import Covariance

SUMMED = "C(town, Sum) * C(smokes, Sum) * age"
OURS = "town * C(smokes) * age"


def by_factors(names, values):
    """Keyed so that neither the spelling nor the order of terms matters."""
    words = ("town", "smokes", "age")
    keys = (frozenset(word for word in words if word in name) for name in names)
    return {key: value for key, value in zip(keys, values, strict=True) if key}


def assert_same_terms(ours, column, theirs):
    expected = by_factors(theirs.index, theirs)
    assert by_factors(ours["term"], ours[column]) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("with_rows", [False, True])
def test_sequential_sums_of_squares(people, with_rows):
    theirs = sm.stats.anova_lm(smf.ols("y ~ town + z + age", people.to_pandas()).fit())
    ours = lw.fit("y ~ town + z + age", people).anova(people if with_rows else None, type=1)
    squares = theirs["sum_sq"].to_numpy()
    assert_allclose(ours["sum_of_squares"], squares[:-1])
    assert_allclose(ours["mean_square"], theirs["mean_sq"][:-1])
    assert_allclose(ours["p_value"], theirs["PR(>F)"][:-1])
    assert_allclose(ours["partial_eta_squared"], squares[:-1] / (squares[:-1] + squares[-1]))
    assert f"Residuals: sum of squares {squares[-1]:.6g} on 355 df" in repr(ours)
    assert "Residuals" not in [*ours["term"]]


@pytest.mark.parametrize(
    "town", ["town", "C(town, base='c')", 'ordinal(town, ["b", "a", "c"])'], ids=len
)
@pytest.mark.parametrize("robust", [None, "hc3"])
def test_type_three_is_that_of_sum_coding(people, town, robust):
    peer = smf.ols(f"y ~ {SUMMED}", people.to_pandas()).fit()
    model = lw.fit(f"y ~ {OURS.replace('town', town)}", people, cov=robust or "classical")
    theirs = sm.stats.anova_lm(peer, typ=3, robust=robust)["F"]
    assert_same_terms(model.anova(type=3), "statistic", theirs)


def test_type_three_of_a_nested_term(people):
    peer = smf.ols("y ~ C(town, Sum) + C(town, Sum):C(smokes, Sum)", people.to_pandas()).fit()
    ours = lw.fit("y ~ town + town:C(smokes)", people).anova(type=3)
    assert_same_terms(ours, "statistic", sm.stats.anova_lm(peer, typ=3)["F"])


def test_likelihood_ratios_in_sequence_and_of_type_three(people):
    peer = smf.glm(f"ill ~ {SUMMED}", people.to_pandas(), family=sm.families.Binomial())
    model = lw.fit(f"ill ~ {OURS}", people, loss="logistic")
    terms = np.array([frozenset(by_factors([name], [0])) for name in peer.exog_names])

    def deviance(without):
        columns = peer.exog[:, [not (own & without) for own in terms]]
        return sm.GLM(peer.endog, columns, family=peer.family).fit(tol=1e-12).deviance

    ours = model.anova(people, type=3)
    keys = list(by_factors(ours["term"], ours["df"]))
    assert_allclose(ours["statistic"], [deviance({key}) - deviance(set()) for key in keys], 1e-6)
    steps = [deviance(set(keys[start:])) for start in range(len(keys) + 1)]
    assert_allclose(model.anova(people, type=1)["statistic"], -np.diff(steps), 1e-6)


@pytest.mark.parametrize(
    ("formula", "loss"),
    [
        ("mode ~ town + z", "auto"),
        ("visits ~ town + z", "negative_binomial"),
        ("visits ~ town + z | region", "poisson"),
        ("visits ~ z | region", "poisson"),
        ("Surv(w, ill) ~ town + z", "cox"),
    ],
)
def test_with_no_interactions_types_two_and_three_agree(people, formula, loss):
    model = lw.fit(formula, people, loss=loss, cov="classical")
    for rows in None, people:
        two, three = (model.anova(rows, type=kind)["df", "statistic"] for kind in (2, 3))
        assert_allclose(three, two, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_what_cannot_be_tested_is_null_with_a_warning(people):
    gappy = people.filter((pl.col("town") != "c") | (pl.col("smokes") == 0))
    model = lw.fit("y ~ town * C(smokes) + z", gappy)
    with pytest.warns(lw.LeastwiseWarning, match="no test of 'town' and 'C.smokes.'"):
        assert model.anova(type=3)["p_value"].is_null().to_list() == [True, True, False, False]
    tied = lw.fit("y ~ town + z", people, constraints="town[T.b] + town[T.c] = 3")
    assert tied.anova()["p_value"].is_null().to_list() == [True, False]
    with pytest.raises(lw.UsageError, match="under constraints"):
        tied.anova(people)
    with pytest.raises(lw.UsageError, match="no type '4'"):
        model.anova(type=4)


def test_a_whole_term_is_all_its_coefficients(people):
    model = lw.fit("y ~ town * z", people, cluster="unit")
    spelled = "town[T.b] = town[T.c] = town[T.b]:z = town[T.c]:z = 0"
    assert model.test("town = 0, z:town").statistic == pytest.approx(model.test(spelled).statistic)
    classes = lw.fit("mode ~ z + age", people)
    assert classes.test("z").p_value == pytest.approx(classes.test("q|z, r|z").p_value)


def test_each_combination_may_have_its_own_df():
    class Unequal(Covariance):
        has_one_df = False

        def df_of(self, contrasts):
            return contrasts**2 @ [6.0, 10.0]

    covariance = Unequal(np.diag([1.0, 2.0]), 100.0)
    mean = 6 / 4 + 10 / 8
    assert covariance.joint_df(np.eye(2)) == pytest.approx(2 * mean / (mean - 2))
    table = covariance.table(np.ones(2), np.ones(2), np.eye(2), 0.95)
    assert_allclose(table["conf_high"] - 1, [2.446912, 2.228139], rtol=1e-6)
    assert_allclose(table["df"], [6, 10])


def test_the_command(people, run, tmp_path):
    model = lw.fit("y ~ town * z", people)
    model.save(saved := tmp_path / "model.json")
    people.write_csv(rows := tmp_path / "rows.csv")
    found = json.loads(run("anova", saved, rows, "--type", "3", "--json").stdout)
    assert found["p_value"] == pytest.approx(dict(model.anova(type=3)["term", "p_value"].rows()))
    assert found["residuals"]["mean_square"] == pytest.approx(model.sigma**2)
    assert run("anova", saved).stdout.splitlines()[-1].split()[:2] == ["Residuals", "354"]
