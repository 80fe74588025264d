"""Random effects under other losses, against Laplace's approximation in dense algebra."""

import numpy as np
import polars as pl
import pytest
from mixed.dense import (
    Effects,
    columns,
    curvatures,
    kinds_of_warning,
    penalised_mode,
    quietly,
    rows,
    sds_of,
    slopes,
)
from numpy.testing import assert_allclose
from scipy.special import expit, gammaln, log_ndtr

import leastwise as lw

# Each gives −log P(y), and its first two derivatives in the score.


def logistic(y, score, trials=1):
    ways, p = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1), expit(score)
    return trials * np.logaddexp(0, score) - y * score - ways, trials * p - y, trials * p * (1 - p)


def of_five(y, score):
    return logistic(y, score, 5)


def probit(y, score):
    margin = (2 * y - 1) * score
    ratio = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / np.sqrt(2 * np.pi)
    return -log_ndtr(margin), (1 - 2 * y) * ratio, ratio * (ratio + margin)


def poisson(y, score):
    return np.exp(score) - y * score + gammaln(y + 1), np.exp(score) - y, np.exp(score)


def negative_binomial(y, score, log_theta):
    theta, p = np.exp(log_theta), expit(score - log_theta)
    ways = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
    value = -ways - y * np.log(p) - theta * np.log1p(-p)
    return value, (y + theta) * p - y, (y + theta) * p * (1 - p)


@pytest.mark.parametrize(
    ("formula", "response", "loss", "cost"),
    [
        ("yes ~ x + (1 | a) + (1 | b)", "yes", "logistic", logistic),
        ("yes ~ x + (1 | a)", "yes", "probit", probit),
        ("cbind(wins, losses) ~ x + (x | a)", "wins", "logistic", of_five),
        ("count ~ x + offset(log(w)) + (1 | a/c)", "count", "poisson", poisson),
        ("count ~ x + (x || a)", "count", "negative_binomial", negative_binomial),
    ],
)
def test_the_fit_is_the_minimum_and_the_errors_are_its_curvature(formula, response, loss, cost):
    data = rows(seed=2).with_columns(losses=5 - pl.col("wins"))
    model = quietly(formula, data, loss=loss)
    effects, x, y = (
        Effects(model, data),
        columns(data, "Intercept", "x"),
        data[response].to_numpy() * 1,
    )
    offset, z = np.log(data["w"].to_numpy()) if "offset" in formula else 0.0, effects.z

    def solved(parameters, start=None):
        coef, variances, theta = np.split(parameters, [2, 2 + len(effects.parameters)])
        precision = np.linalg.inv(effects.covariance(variances))

        def derivatives(b):
            values, first, second = cost(y, x @ coef + offset + z @ b, *theta)
            return values.sum(), first @ z, z.T * second @ z

        b, value, hessian = penalised_mode(derivatives, precision, start)
        return value + np.linalg.slogdet(hessian)[1] - np.linalg.slogdet(precision)[1], b, hessian

    at = np.r_[model.coef, effects.parameters, np.log([model.theta] if model.theta else [])]
    value, b, hessian = solved(at)
    assert_allclose([-2 * model.log_likelihood, model.aic], [value, value + 2 * len(at)], 1e-9)
    spread = 2 * np.linalg.inv(curvatures(lambda moved: solved(moved, b)[0], at))
    assert_allclose(spread @ slopes(lambda moved: solved(moved, b)[0], at), 0, atol=1e-6)
    assert_allclose(model.std_error, np.sqrt(spread.diagonal()[:2]), rtol=1e-3)
    found = {row[:3]: row[3:] for row in model.random_effects().rows()}
    expected = np.column_stack([b, np.sqrt(np.linalg.inv(hessian).diagonal())])
    assert_allclose([found[label] for label in effects.labels], expected, atol=1e-6)


def test_counts_that_vary_too_little_give_the_poisson_fit():
    model = quietly("wins ~ x + (1 | a)", rows(), loss="negative_binomial")
    plain = lw.fit("wins ~ x + (1 | a)", rows(), loss="poisson")
    assert kinds_of_warning(model) == ["no_overdispersion"]
    assert_allclose([*model.coef, *sds_of(model)], [*plain.coef, *sds_of(plain)], rtol=1e-5)
    assert_allclose(model.log_likelihood, plain.log_likelihood, rtol=1e-6)


def test_a_separated_term_is_named_and_leaves_the_others_as_without_its_rows():
    data = rows().with_columns(sure=(pl.col("yes") & (pl.col("t") < 1)).cast(int))
    with pytest.warns(lw.LeastwiseWarning, match="no finite estimate for 'sure':"):
        model = lw.fit("yes ~ x + sure + (1 | a)", data)
    rest = lw.fit("yes ~ x + (1 | a)", data.filter(sure=0))
    assert not model.converged
    assert_allclose([*model.coef[:2], *sds_of(model)], [*rest.coef, *sds_of(rest)], atol=1e-4)
    assert_allclose(model.std_error, [*rest.std_error, np.nan], rtol=1e-3)
