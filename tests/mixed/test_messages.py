"""What is refused, and what is said of a variance at its boundary."""

import re

import numpy as np
import polars as pl
import pytest
from mixed.dense import kinds_of_warning, quietly, rows
from numpy.testing import assert_allclose

import leastwise as lw

DATA = rows().with_columns(
    one=1,
    row=pl.int_range(pl.len()),
    pair=pl.int_range(pl.len()) // 2,
    twin=pl.col("a") + 10,
    text=pl.format("w{} w{}", "a", "b"),
    mean=pl.col("y").mean().over("a"),
)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(0 * a) ~ x + (1 | a)", {"loss": "poisson"}, "the response is 0 in every row"),
        ("y ~ x + (1 | one)", {}, "'one' has one level"),
        ("y ~ x + (1 | row)", {}, "'row' has a level for every row"),
        (
            "y ~ x + (x | pair)",
            {},
            r"150 correlated random effects for 150 rows(?s:.*)\(1 \| pair\)",
        ),
        ("y ~ x + (one | a)", {}, "'one' cannot vary between the levels of 'a'"),
        ("mean ~ x + (1 | a)", {}, "next to nothing varies within the levels of 'a'"),
        ("I(mean + x) ~ x + (x | a) + (1 | b)", {}, r"absorb the levels: y ~ x \| a"),
        ("y ~ x + z + t + w + (1 | c)", {"where": "row < 5"}, "as many coefficients as rows"),
        ("time ~ x + (1 | a)", {"loss": "poisson"}, "not whole counts"),
        ("time ~ x + (1 | a)", {"loss": "gamma"}, "random effects are for least squares"),
        ("C(c) ~ x + (1 | a)", {}, "not 3 classes"),
        ("Surv(time, died) ~ x + (1 | a)", {}, "not the loss 'cox'"),
        ("y ~ s(t)", {"loss": "quantile(0.5)"}, "smooths are for a smooth loss of one score"),
        ("yes ~ s(t) + strata(a)", {}, "smooths are for a smooth loss of one score"),
        ("y ~ s(t) | a", {}, "smooths do not combine with absorbed effects"),
        ("y ~ s(t)", {"alpha": 0.1}, "the rows choose the penalty of smooths"),
        ("y ~ (1 | a)", {"solver": "lbfgs"}, "random effects have a solver of their own"),
        ("y ~ words(text) + (1 | a)", {}, "do not combine with words"),
        ("y ~ x + (1 | a)", {"cluster": "b"}, "cluster does not apply"),
        ("y ~ x + (1 | a)", {"cov": "hc1"}, "cov does not apply"),
        ("y ~ x", {"reml": True}, "reml is for random effects and smooths"),
        ("y ~ s(one)", {}, "needs 2 distinct values"),
        ("y ~ s(t, knots=[9])", {}, "has a knot at 9"),
        ("y ~ s(t, knots=[1, 1])", {}, "a knot is listed twice"),
        ("y ~ s(t, knots=[1, 2], k=9)", {}, "these knots make k 4, not 9"),
        ("y ~ s(t, k=2)", {}, "the number of knots"),
        ("y ~ s(t, bs='tp')", {}, "always a cubic spline"),
        ("y ~ s(t, period=-1)", {}, "period cannot be -1"),
        ("y ~ s(t, period=6, knots=[1, 7])", {}, "must lie between 0 and 6"),
        ("y ~ s(t, monotone='up')", {}, "monotone cannot be 'up'"),
        ("y ~ s(t, period=6, monotone='increasing')", {}, "a cycle cannot be monotone"),
        ("y ~ s(t, monotone='increasing') + t:x", {}, "could turn it back"),
        ("y ~ te(t, x, k=[3, 4, 5])", {}, "k has 3 values"),
        ("y ~ te(t, x, period=6)", {}, "a period for each input"),
    ],
)
def test_refused(formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        quietly(formula, DATA, **options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("I(t > 3) ~ s(t, k=5)", r"no finite estimate for 's\(t, k=5\)':"),
        ("I(sin(t) > 0.5) ~ s(t, k=8)", "the smooths put every row in its own class"),
        ("I(a < 5) ~ x + (1 | a)", "the random effects put every row in its own class"),
    ],
)
def test_separation(formula, message):
    assert re.search(message, quietly(formula, DATA).warnings[0])


def test_a_level_for_every_row_cures_overdispersion():
    assert kinds_of_warning(quietly("count ~ x + (1 | a)", DATA, loss="poisson")) == [
        "overdispersion"
    ]
    assert lw.fit("count ~ x + (1 | row)", DATA, loss="poisson").random_sd["row"]["Intercept"] > 0.3


def alike(intercepts, slopes):
    """Every level has the same x and the same residuals, so it differs by just these effects."""
    rng, (a, place) = np.random.default_rng(0), np.indices((8, 12)).reshape(2, -1)
    x, z, noise = (one - one.mean() for one in rng.normal(size=(3, 12))[:, place])
    own = np.array([np.linspace(-2, 2, 8), [1, -1, -1, 1, 1, -1, -1, 1]])[:, a]
    y = np.dot(intercepts, own) + x * np.dot(slopes, own) + noise
    return pl.DataFrame({"a": a, "b": place % 3, "x": x, "z": z, "y": y})


@pytest.mark.parametrize(
    ("random", "effects", "said", "simpler"),
    [
        ("(1 | a)", ([0, 0], [0, 0]), "the variance between the levels of 'a' is 0", ""),
        ("(x | a)", ([0, 0], [0, 0]), "the variance between the levels of 'a' is 0", ""),
        ("(x || a)", ([1, 0], [0, 0]), "variance of 'x' between the levels", " + (1 | a)"),
        ("(x || a)", ([0, 0], [1, 0]), "variance of 'Intercept' between", " + (0 + x || a)"),
        ("(x | a)", ([1, 0], [1, 0]), "have a correlation of 1", " + (x || a)"),
        ("(x | a)", ([1, 0], [-1, 0]), "have a correlation of -1", " + (x || a)"),
        ("(1 | b/a)", ([1, 0], [0, 0]), "the variance between the levels of 'b' is 0", None),
        ("(x + I(x + z) | a)", ([1, 1], [0, 1]), "follows exactly|variance of", None),
    ],
)
def test_a_boundary_is_told_with_a_simpler_formula_that_works(random, effects, said, simpler):
    data = alike(*effects)
    model = quietly(f"y ~ x + {random}", data)
    assert model.converged
    assert kinds_of_warning(model) == ["boundary"]
    assert re.search(said, model.warnings[0])
    formula = re.search(r"A simpler model is (.*)\.$", model.warnings[0])[1]
    assert simpler is None or formula == f"y ~ x{simpler}"
    smaller = quietly(formula, data)
    if "variance" in said.split("|")[0]:
        assert not smaller.warnings
        assert_allclose(smaller.predict(data), model.predict(data), atol=1e-6)


@pytest.mark.parametrize(
    "terms", ["(1 | a) + (1 | twin)", "C(a) + (1 | a)", "C(a) + (1 | a) + (1 | b)"]
)
def test_variances_that_the_rows_cannot_tell_apart(terms):
    assert kinds_of_warning(quietly(f"y ~ x + {terms}", DATA)) == ["flat_variances"]


@pytest.mark.parametrize(
    ("levels", "loss", "kinds"),
    [(6, "poisson", ["few_groups"]), (6, "squared", []), (10, "poisson", [])],
)
def test_few_groups_get_a_warning_where_no_degrees_of_freedom_allow_for_them(levels, loss, kinds):
    g = np.repeat(np.arange(levels), 20)
    y = np.random.default_rng(0).poisson(np.exp(1 + np.cos(g)))
    assert kinds_of_warning(quietly("y ~ 1 + (1 | g)", {"y": y, "g": g}, loss=loss)) == kinds
