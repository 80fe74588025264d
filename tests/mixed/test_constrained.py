"""Under constraints, a fit is that of the smaller model that what binds leaves."""

import itertools

import numpy as np
import polars as pl
import pytest
from mixed.dense import quietly, rows, sds_of
from numpy.testing import assert_allclose

import leastwise as lw

MODELS = [
    ("y ~ {} + (x | a) + (1 | b)", {}),
    ("y ~ {} + s(t, k=6) + (1 | a)", {"reml": False, "weights": "w"}),
    ("y ~ {} + s(t, k=6, monotone='decreasing')", {"cluster": "a"}),
    ("yes ~ {} + (1 | a)", {}),
    ("count ~ {} + s(t, k=6)", {"loss": "negative_binomial"}),
    ("time ~ {} + s(t, k=6)", {"loss": "gamma"}),
    ("Surv(time, died) ~ {} + s(t, k=6)", {}),
]


def assert_same(model, smaller, data, term):
    def figures(one):
        row = one.tidy().row(by_predicate=pl.col("term") == term, named=True)
        fitted = one.predict_proba(data)[:, 1] if one.classes else one.predict(data)
        errors = [row["estimate"], row["std_error"], row["conf_low"]]
        return np.r_[one.log_likelihood, one.aic, one.edf, errors, sds_of(one), fitted / fitted[0]]

    assert model.converged
    assert_allclose(figures(model), figures(smaller), rtol=2e-5, atol=1e-6)


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_a_sign_that_binds_leaves_its_term_out(formula, options):
    data, side = rows(), "<=" if formula.startswith("time") else ">="
    model = quietly(formula.format("x + z"), data, constraints=f". {side} 0", **options)
    assert model.to_dict()["binding"] == [f"z {side} 0"]
    row = model.tidy().row(by_predicate=pl.col("term") == "z", named=True)
    assert (row["estimate"], row["std_error"], row["p_value"], row.get("df")) == (0, 0, None, None)
    assert_same(model, quietly(formula.format("x"), data, **options), data, "x")


@pytest.mark.parametrize(("formula", "options"), [MODELS[0], MODELS[3], MODELS[6]])
def test_an_equality_is_an_offset_and_a_combined_term(formula, options):
    data = rows().with_columns(pl.col("z") + 3)
    model = quietly(formula.format("x + z"), data, constraints="x + z = 1", **options)
    data = data.with_columns(gap=pl.col("x") - pl.col("z"))
    smaller = quietly(formula.format("gap + offset(z)"), data, **options)
    at = model.terms.index("x")
    assert_allclose(model.coef[at : at + 2], [smaller["gap"], 1 - smaller["gap"]], atol=1e-6)
    assert_allclose(model.std_error[at : at + 2], smaller.std_error[at], rtol=1e-4)
    assert_allclose(model.log_likelihood, smaller.log_likelihood, rtol=1e-8)
    assert_allclose(sds_of(model), sds_of(smaller), rtol=1e-5)


@pytest.mark.parametrize("response", ["y", "yes"])
def test_a_bound_binds_only_past_the_free_estimate(response):
    formula = f"{response} ~ x + z + (1 | a)"
    free = lw.fit(formula, rows())
    for step in -1e-4, 1e-4:
        model = lw.fit(formula, rows(), constraints=f"x >= {free['x'] + step}, z <= 9")
        assert len(model.to_dict()["binding"]) == (step > 0)
        assert_allclose(model["x"], free["x"] + max(step, 0), rtol=1e-12)


def test_the_likelihood_is_the_best_of_any_that_keep_the_signs():
    x, z, w = pl.col("x"), pl.col("z"), pl.col("w")
    data = rows().with_columns(u=0.3 * (z + w) - x, v=x - 0.3 * w, r=z - x)
    names, best = ["u", "v", "r"], -np.inf
    for kept in itertools.product([False, True], repeat=3):
        terms = " + ".join(["1", *itertools.compress(names, kept)])
        one = quietly(f"y ~ {terms} + (1 | a)", data, reml=False)
        best = max(best, one.log_likelihood if (one.coef[1:] >= 0).all() else -np.inf)
    model = quietly("y ~ u + v + r + (1 | a)", data, reml=False, constraints=". >= 0")
    assert_allclose(model.log_likelihood, best, rtol=1e-9)


def test_a_bound_holds_a_separated_term():
    data = rows().with_columns(sure=(pl.col("yes") & (pl.col("t") < 1)).cast(int))
    model = lw.fit("yes ~ x + sure + (1 | a)", data, constraints="sure <= 2")
    assert_same(model, lw.fit("yes ~ x + offset(2 * sure) + (1 | a)", data), data, "x")


def test_every_coefficient_may_be_fixed(tmp_path):
    model = lw.fit("y ~ x + (1 | a)", rows(), constraints="x = 1, Intercept = 0, x >= 0.5")
    model.save(tmp_path / "model.json")
    assert model.coef.tolist() == [0, 1]
    assert lw.load(tmp_path / "model.json").to_dict() == model.to_dict()


def test_constraints_that_cannot_be_served():
    data = rows().with_columns(twice=2 * pl.col("x"))
    with pytest.raises(lw.UsageError, match="no coefficients satisfy 'x >= 1' and 'x <= 0' toge"):
        lw.fit("y ~ x + (1 | a)", data, constraints="x >= 1, x <= 0")
    with pytest.raises(lw.UsageError, match="mean nothing one by one"):
        lw.fit("y ~ s(t)", data, constraints=f"`{lw.fit('y ~ s(t)', data).terms[1]}` >= 0")
    with pytest.raises(lw.DataError, match="'twice' can be neither estimated nor dropped"):
        lw.fit("y ~ x + twice + (1 | a)", data, constraints="x <= 0")
    with pytest.warns(lw.LeastwiseWarning, match="'twice'"):
        assert lw.fit("y ~ x + twice + z + (1 | a)", data, constraints="z >= 0")["z"] == 0
