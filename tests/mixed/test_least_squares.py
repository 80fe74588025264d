"""Random effects under least squares, against dense algebra and balanced designs."""

import numpy as np
import polars as pl
import pytest
from mixed.dense import (
    Effects,
    columns,
    curvatures,
    kinds_of_warning,
    quietly,
    rows,
    sds_of,
    slopes,
)
from numpy.testing import assert_allclose

import leastwise as lw


@pytest.mark.parametrize(
    ("random", "options"),
    [
        ("(1 | a)", {}),
        ("(x | a)", {"reml": False}),
        ("(x || a) + offset(t)", {"weights": "w"}),
        ("(1 | a/c)", {"reml": False}),
        ("(0 + x | a) + (1 | b)", {}),
        ("(x | a) + (1 | b) + (1 | a:c)", {}),
    ],
)
def test_every_figure_is_that_of_generalised_least_squares(random, options):
    data = rows(120, seed=3)
    model = lw.fit(f"y ~ x + z + {random}", data, **options)
    effects, x = Effects(model, data), columns(data, "Intercept", "x", "z")
    y = (data["y"] - (data["t"] if "offset" in random else 0)).to_numpy()
    weights = data["w"].to_numpy() if "weights" in options else np.ones(len(y))

    def solved(parameters):
        variance = effects.z @ effects.covariance(parameters[1:]) @ effects.z.T
        inverse = np.linalg.inv(variance + np.diag(parameters[0] ** 2 / weights))
        covariance = np.linalg.inv(x.T @ inverse @ x)
        return inverse, covariance, covariance @ x.T @ inverse @ y

    def criterion(parameters):
        inverse, covariance, coef = solved(parameters)
        value = (y - x @ coef) @ inverse @ (y - x @ coef) - np.linalg.slogdet(inverse / 2 / np.pi)[
            1
        ]
        return value - (np.linalg.slogdet(2 * np.pi * covariance)[1] if is_reml else 0.0)

    at, is_reml = np.r_[model.sigma, effects.parameters], options.get("reml", True)
    inverse, covariance, coef = solved(at)
    assert_allclose(-2 * model.log_likelihood, criterion(at), rtol=1e-10)
    assert_allclose(model.aic, criterion(at) + 2 * (3 + len(at)), rtol=1e-10)
    assert_allclose(model.coef, coef, rtol=1e-8)
    assert_allclose(model.covariance, covariance, rtol=1e-7)

    spread = 2 * np.linalg.inv(curvatures(criterion, at))
    assert np.linalg.eigvalsh(spread)[0] > 0
    assert_allclose(spread @ slopes(criterion, at), 0, atol=1e-6)
    drifts = slopes(lambda parameters: solved(parameters)[1].diagonal(), at)
    df = 2 * covariance.diagonal() ** 2 / (drifts.T @ spread @ drifts).diagonal()
    assert_allclose(model.tidy()["df"], df, rtol=1e-3)

    prior = effects.covariance(effects.parameters)
    gain = prior @ effects.z.T @ inverse
    found = {row[:3]: row[3:] for row in model.random_effects().rows()}
    expected = gain @ (y - x @ coef), np.sqrt((prior - gain @ effects.z @ prior).diagonal())
    assert_allclose([found[label] for label in effects.labels], np.transpose(expected), atol=1e-7)
    assert_allclose(
        data["y"] - model.predict(data), y - x @ coef - effects.z @ expected[0], 0, 1e-7
    )


def balanced(*sds, shape, seed=0):
    """With effects for the first axis, the second, and the two together."""
    rng, (first, second, _) = np.random.default_rng(seed), shape
    sizes = (first, 1, 1), (1, second, 1), (first, second, 1), shape
    y = sum(sd * rng.normal(size=size) for sd, size in zip([*sds, 1], sizes, strict=True))
    a, b, c = np.indices(shape).reshape(3, -1)
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": y.ravel()}), y


def mean_square(deviations, shape, df):
    return (np.broadcast_to(deviations, shape) ** 2).sum() / df


@pytest.mark.parametrize("sd", [0.5, 30.0, 1e3, 3e4])
@pytest.mark.parametrize("reml", [True, False])
def test_one_way(sd, reml):
    data, y = balanced(sd, 0, 0, shape=(8, 1, 20))
    means, model = y.mean(axis=2, keepdims=True), lw.fit("y ~ (1 | a)", data, reml=reml)
    df = 7 if reml else 8
    between, within = (
        mean_square(means - y.mean(), y.shape, df),
        mean_square(y - means, y.shape, 152),
    )
    variance = (between - within) / 20
    assert_allclose([model.sigma, *sds_of(model)], np.sqrt([within, variance]), rtol=1e-5)
    assert_allclose(model.std_error, np.sqrt(between / 160), rtol=1e-5)
    assert_allclose(model.tidy()["df"], df, rtol=1e-2)
    assert_allclose(model.variance_share["a"], variance / (variance + within), rtol=1e-5)


def test_two_crossed_groupings_and_their_interaction():
    data, y = balanced(2, 1.5, 1, shape=(7, 5, 3))
    a, b, cells = (y.mean(axis=it, keepdims=True) - y.mean() for it in ((1, 2), (0, 2), 2))
    parts = (a, 6), (b, 4), (cells - a - b, 24), (y - y.mean() - cells, 70)
    of_a, of_b, of_both, within = (mean_square(part, y.shape, df) for part, df in parts)
    model = lw.fit("y ~ (1 | a) + (1 | b) + (1 | a:b)", data)
    variances = (of_a - of_both) / 15, (of_b - of_both) / 21, (of_both - within) / 3, within
    assert_allclose([*sds_of(model), model.sigma], np.sqrt(variances), rtol=1e-6)
    df = (of_a + of_b - of_both) ** 2 / (of_a**2 / 6 + of_b**2 / 4 + of_both**2 / 24)
    assert_allclose(model.tidy()["df"], df, rtol=1e-4)


def test_a_split_plot_tests_each_treatment_in_its_own_stratum():
    data, _ = balanced(2, 0, 1.5, shape=(6, 3, 4))
    model = lw.fit("y ~ C(b) + C(c) + (1 | a/b)", data)
    assert_allclose(model.tidy()["df"][1:], [10, 10, 51, 51, 51], rtol=1e-4)


@pytest.mark.parametrize("size", [1.0, 1e4])
@pytest.mark.parametrize("ratio", [0.5, 1.5])
def test_a_variance_is_found_beneath_a_far_larger_one(size, ratio):
    """The mean square between the levels of a is that `ratio` times the one within them."""
    data, y = balanced(0, 0, size, shape=(4, 3, 5))
    a, cells = (y.mean(axis=it, keepdims=True) - y.mean() for it in ((1, 2), 2))
    within = mean_square(cells - a, y.shape, 8)
    y = y + a * (np.sqrt(ratio * within / mean_square(a, y.shape, 3)) - 1)
    model = quietly("y ~ (1 | a/b)", data.with_columns(y=y.ravel()))
    assert_allclose(sds_of(model)[0], np.sqrt(max(ratio - 1, 0) * within / 15), rtol=1e-4)
    assert kinds_of_warning(model) == (["boundary"] if ratio < 1 else [])


def test_a_variance_of_0_leaves_ordinary_least_squares():
    data = rows().with_columns(pl.col("y", "x") - pl.col("y", "x").mean().over("b"))
    model, plain = quietly("y ~ x + (1 | b)", data), lw.fit("y ~ x", data)
    assert sds_of(model) == [0.0]
    assert not model.random_effects()["effect"].to_numpy().any()
    for figure in "coef", "std_error", "sigma":
        assert_allclose(getattr(model, figure), getattr(plain, figure), rtol=1e-7, atol=1e-12)
    assert_allclose(model.tidy()["df"], len(data) - 2, rtol=1e-6)


def test_a_level_never_seen_has_effects_of_0():
    model = lw.fit("y ~ x + (x | a)", rows())
    assert_allclose(model.predict({"x": [2.0], "a": [99]}), model.coef @ [1, 2])


def test_the_better_of_a_minimum_at_0_and_one_inside():
    """Two large levels are alike, and single rows lie far out."""
    rng, sizes = np.random.default_rng(0), [60, 60, 1, 1, 1]
    a, noise = np.repeat(np.arange(5), sizes), rng.normal(size=60)
    y = np.r_[noise, noise, 3.6, -3.6, 3.2]

    def criterion(ratio):
        inverse = np.linalg.inv(np.eye(len(y)) + ratio * (a == a[:, None]))
        residuals = y - inverse.sum(axis=0) @ y / inverse.sum()
        squares = residuals @ inverse @ residuals
        return len(y) * (1 + np.log(2 * np.pi * squares / len(y))) - np.linalg.slogdet(inverse)[1]

    at_0, near_0, *inside = map(criterion, [0, 0.01, 2, 4, 6, 8])
    assert min(inside) < at_0 < near_0
    model = lw.fit("y ~ (1 | a)", pl.DataFrame({"a": a, "y": y}), reml=False)
    assert -2 * model.log_likelihood <= min(inside)
