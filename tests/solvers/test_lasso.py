"""L1 fits meet their optimality conditions, worked out here from the rows, and match a peer's."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.linear_model import ElasticNet, LogisticRegression

import leastwise as lw
from leastwise.dataset import Given, open_arrays
from leastwise.losses import get_loss
from leastwise.penalty import Penalty
from leastwise.solvers import Problem
from leastwise.solvers.iterative.driver import solve
from leastwise.solvers.iterative.path import largest_strength, penalty_path
from leastwise.solvers.lasso import proximal
from leastwise.solvers.lasso.active_set import lasso_path


class Huber(lw.Loss):
    def value(self, y, scores):
        return special.huber(1.0, scores - y)

    def derivative(self, y, scores):
        return np.clip(scores - y, -1, 1)

    def second_derivative(self, y, scores):
        return (np.abs(scores - y) < 1) * 1.0


class Cauchy(lw.Loss):
    """Not convex."""

    def value(self, y, scores):
        return np.log1p((scores - y) ** 2) / 2

    def derivative(self, y, scores):
        return (scores - y) / (1 + (scores - y) ** 2)

    def second_derivative(self, y, scores):
        return (1 - (scores - y) ** 2) / (1 + (scores - y) ** 2) ** 2


class LogCosh(lw.Loss):
    def value(self, y, scores):
        return np.logaddexp(scores - y, y - scores)

    def derivative(self, y, scores):
        return np.tanh(scores - y)


LOSSES = ["squared", "logistic", "exponential", "multinomial", Huber(), Cauchy()]
each_loss = pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: getattr(loss, "name", loss))


CLASSIFIERS = ("logistic", "exponential", "multinomial")


def rows(loss="squared", n=300, p=12, density=1.0):
    random = np.random.default_rng(0)
    x = (random.normal(size=(n, p)) + 0.5) * (random.random((n, p)) < density)
    y = x[:, :4] @ [2, -1, 1, -0.5] / np.sqrt(density) + random.normal(size=n)
    if loss in CLASSIFIERS:
        y = np.digitize(y, [-0.5, 1.5] if loss == "multinomial" else [0.5])
    return x * random.uniform(0.3, 3, p), y, random.uniform(0.2, 2, n)


def row_slopes(loss, y, scores):
    if loss == "squared":
        return scores - y[:, None]
    if loss == "exponential":
        signs = 2 * y[:, None] - 1
        return -signs * np.exp(-signs * scores)
    if isinstance(loss, lw.Loss):
        return loss.derivative(y[:, None], scores)
    if scores.shape[1] == y.max() + 1:  # every class has a score
        return special.softmax(scores, axis=1) - np.eye(scores.shape[1])[y]
    odds = special.softmax(np.insert(scores, 0, 0.0, axis=1), axis=1)
    return (odds - np.eye(odds.shape[1])[y])[:, 1:]


def breach(gradient, coef, l1, ridge):
    gradient = gradient + ridge * coef
    return np.where(coef, abs(gradient + l1 * np.sign(coef)), np.maximum(abs(gradient) - l1, 0))


def violation(coef, x, y, *, loss, alpha, l1_ratio, weights=None, intercept=True, standardize=True):
    """The worst breach of the optimality conditions, as a share of alpha."""
    coef = coef.reshape(-1, intercept + x.shape[1])
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    scale = np.sqrt(shares @ (x - shares @ x) ** 2) * standardize
    scale[(scale == 0) | (np.ptp(x, axis=0) == 0)] = 1.0
    slopes = coef[:, int(intercept) :]
    pulls = shares[:, None] * row_slopes(loss, y, x @ slopes.T + intercept * coef[:, 0])
    found = breach(
        pulls.T @ (x - intercept * (shares @ x)) / scale,
        slopes * scale,
        alpha * l1_ratio,
        alpha * (1 - l1_ratio),
    )
    return max(found.max(), intercept * abs(pulls.sum(axis=0)).max()) / alpha


def path_from_gram(gram, moments, alphas, l1_ratio):
    return lasso_path(gram, moments, [Penalty.elastic_net(alpha, l1_ratio) for alpha in alphas])


def posed(x, y, loss, l1_ratio, intercept=True, standardize=True):
    data = open_arrays(Given(x, y), classes=loss in CLASSIFIERS, batch_rows=100).find_levels()
    classes = data.design.classes
    loss = get_loss(loss, classes and len(classes))
    return Problem(
        data.kept_batches(),
        loss,
        data.design.names,
        intercept,
        Penalty.elastic_net(1.0, l1_ratio),
        standardize,
    )


def awkward_designs():
    random = np.random.default_rng(1)
    x = random.normal(size=(80, 20))
    return {
        "plain": x,
        "correlated": x[:, :1] + 1e-3 * x,
        "wide": random.normal(size=(25, 150)),
        "singular": np.c_[x, x, -2 * x, 0 * x, x[:, 0] + x[:, 1]],
        "unscaled": x * 10 ** random.uniform(-6, 6, 20),
        "powers": np.vander(random.random(80), 10, increasing=True),
    }


@pytest.mark.parametrize("l1_ratio", [1.0, 0.4, 0.0])
@pytest.mark.parametrize("design", awkward_designs())
def test_a_gram_path_is_optimal_to_near_rounding(design, l1_ratio):
    x = awkward_designs()[design]
    y = x[:, :5] @ (1 / abs(x[:, :5]).max(axis=0)) + np.cos(np.arange(len(x)))
    gram, moments = x.T @ x / len(x), x.T @ y / len(x)
    alphas = abs(moments).max() / (l1_ratio or 1) * np.geomspace(1, 1e-6, 25)
    path = path_from_gram(gram, moments, alphas, l1_ratio)
    l1, ridge = alphas[:, None] * l1_ratio, alphas[:, None] * (1 - l1_ratio)
    sizes = abs(path) @ abs(gram) + abs(moments)
    assert (breach(path @ gram - moments, path, l1, ridge) <= 1e-12 * sizes).all()
    assert path[0].any() == (l1_ratio == 0)
    assert path[1].any()


def test_orthonormal_columns_are_soft_thresholded():
    path = path_from_gram(np.eye(3), np.array([3.0, -1.0, 0.2]), [2.0, 0.0], 0.5)
    np.testing.assert_allclose(path, [[1, 0, 0], [3, -1, 0.2]], rtol=1e-14, atol=0)


def test_a_gram_that_rounding_has_left_indefinite():
    x = awkward_designs()["wide"]
    gram, moments = x.T @ x - 1e-9 * np.eye(150), x.T @ x[:, :9].sum(axis=1)
    coef = path_from_gram(gram, moments, [10.0, 0.01], 1.0)[-1]
    assert breach(gram @ coef - moments, coef, 0.01, 0).max() < 1e-8


def test_a_gram_of_no_columns():
    assert path_from_gram(np.empty((0, 0)), np.empty(0), [1.0, 0.5], 1.0).shape == (2, 0)


@each_loss
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_fits_are_optimal(loss, l1_ratio, intercept, standardize):
    x, y, weights = rows(loss)
    x[:, -1], x[:, -2] = 0.0, 2.0
    options = {"loss": loss, "alpha": 0.05, "l1_ratio": l1_ratio, "weights": weights}
    options |= {"intercept": intercept, "standardize": standardize}
    model = lw.fit_arrays(x, y, **options)
    assert (model.solver, model.converged) == ("proximal-newton", True)
    assert violation(model.coef, x, y, **options) < 1e-8
    assert 2 < np.count_nonzero(model.coef) < len(model.coef) - 1
    assert np.isnan(model.std_error).all()


@each_loss
@pytest.mark.parametrize("has_table", [True, False])
def test_more_sparse_columns_than_rows(loss, has_table, monkeypatch):
    if not has_table:
        monkeypatch.setattr(proximal, "tuning", SimpleNamespace(GRAM_COLUMNS=20))
    x, y, weights = rows(loss, n=120, p=500, density=0.1)
    options = {"loss": loss, "alpha": 0.02, "l1_ratio": 1.0, "weights": weights}
    model = lw.fit_arrays(sparse.csr_array(x), y, **options)
    assert model.converged
    assert violation(model.coef, x, y, **options) < (1e-8 if has_table else 1e-3)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_least_squares_matches_scikit_learn(l1_ratio):
    x, y, weights = rows()
    peer = ElasticNet(alpha=0.1, l1_ratio=l1_ratio, tol=1e-14).fit(x, y, weights)
    model = lw.fit_arrays(x, y, weights=weights, alpha=0.1, l1_ratio=l1_ratio, standardize=False)
    np.testing.assert_allclose(model.coef, np.r_[peer.intercept_, peer.coef_], rtol=1e-9)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_logistic_regression_matches_scikit_learn(l1_ratio):
    x, y, _ = rows("logistic")
    peer = LogisticRegression(C=1 / (0.03 * len(y)), l1_ratio=l1_ratio, solver="saga", tol=1e-12)
    peer.set_params(max_iter=10_000, random_state=0).fit(x, y)
    model = lw.fit_arrays(x, y, loss="logistic", alpha=0.03, l1_ratio=l1_ratio, standardize=False)
    np.testing.assert_allclose(model.coef, np.r_[peer.intercept_, peer.coef_[0]], rtol=1e-7)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_rows_too_many_for_one_sample_are_streamed(is_sparse, monkeypatch):
    monkeypatch.setattr("leastwise.tuning.SAMPLE_ROWS", 50)
    x, y, _ = rows("logistic", n=600, p=400, density=0.2)
    x[:, 180:] = 0.0
    options = {"loss": "logistic", "alpha": 0.02, "l1_ratio": 1.0}
    model = lw.fit_arrays(sparse.csr_array(x) if is_sparse else x, y, batch_rows=170, **options)
    assert violation(model.coef, x, y, **options) < 1e-8


def test_a_large_mean_moves_only_the_intercept():
    x, y, _ = rows()
    x = x.round(2) * 100
    near, far = (lw.fit_arrays(x + at, y, alpha=0.1, l1_ratio=1) for at in (0, 1e10))
    np.testing.assert_allclose(far.coef[1:], near.coef[1:], rtol=1e-5)


def test_of_two_equal_columns_the_first_takes_the_weight():
    x, y, _ = rows()
    once, twice = (lw.fit_arrays(z, y, alpha=0.05, l1_ratio=1) for z in (x, np.c_[x, x]))
    np.testing.assert_allclose(twice.coef, np.r_[once.coef, np.zeros(12)], rtol=1e-10)


def test_words_beside_numbers_and_categories():
    random = np.random.default_rng(0)
    words = random.choice([f"w{k}" for k in range(300)] + ["prize"] * 30, (400, 6))
    size = random.normal(size=400)
    data = {
        "y": 3.0 * (words == "prize").sum(axis=1) + size,
        "text": [" ".join(row) for row in words],
        "size": size,
        "kind": random.choice(list("abc"), 400),
    }
    model = lw.fit("y ~ size + kind + words(text)", data, alpha=0.05, l1_ratio=1)
    assert model.converged
    assert np.count_nonzero(model.coef) < 10
    assert model.score(data)["r_squared"] > 0.9


def test_a_fit_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(proximal, "_MOST_ITERATIONS", 1)
    x, y, _ = rows("logistic")
    with pytest.warns(lw.LeastwiseWarning, match="did not converge"):
        assert not lw.fit_arrays(x, y, loss="logistic", alpha=0.01, l1_ratio=1).converged


def test_a_loss_without_a_second_derivative_is_refused():
    x, y, _ = rows()
    with pytest.raises(lw.UsageError, match="L1 penalty"):
        lw.fit_arrays(x, y, loss=LogCosh(), alpha=0.1, l1_ratio=1)
    with pytest.raises(lw.UsageError, match="L1 penalty"):
        next(penalty_path(posed(x, y, LogCosh(), 1.0), [0.1]))


def test_a_small_fit_imports_nothing_heavy():
    code = (
        "import sys, leastwise as lw;"
        "lw.fit_arrays([[1, 0], [2, 1], [4, 1]], [1, 2, 5], alpha=0.1, l1_ratio=1);"
        "assert not {'scipy.sparse', 'scipy.linalg', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@each_loss
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_every_fit_on_a_path_is_optimal(loss, l1_ratio):
    x, y, _ = rows(loss, density=0.5)
    x = np.insert(x, [0, 5, 5], 0.0, axis=1)
    alphas = np.geomspace(1, 0.01, 6)
    path = penalty_path(posed(sparse.csr_array(x), y, loss, l1_ratio), alphas)
    for alpha, solution in zip(alphas, path, strict=True):
        assert solution.converged
        assert violation(solution.coef, x, y, loss=loss, alpha=alpha, l1_ratio=l1_ratio) < 1e-6


@pytest.mark.parametrize("loss", ["squared", "logistic", LogCosh()])
def test_a_wide_ridge_path_equals_separate_fits(loss):
    x, y, _ = rows(loss, n=100, p=1500, density=0.05)
    x[:, 600:] = 0.0
    problem, alphas = posed(sparse.csr_array(x), y, loss, 0.0), [3.0, 0.3]
    for alpha, solution in zip(alphas, penalty_path(problem, alphas), strict=True):
        alone = solve(replace(problem, penalty=alpha * problem.penalty, solver="lbfgs"))
        np.testing.assert_allclose(solution.coef, alone.coef, atol=1e-7)
        assert solution.loss_sum == pytest.approx(alone.loss_sum, rel=1e-6)


@each_loss
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_first_slope_enters_just_below_the_largest_strength(loss, intercept, standardize):
    x, y, _ = rows(loss)
    problem = posed(x, y, loss, 0.7, intercept, standardize)
    above, below = penalty_path(problem, largest_strength(problem) * np.array([1 + 1e-6, 1 - 1e-4]))
    assert not above.coef[:, 1:].any()
    assert np.count_nonzero(below.coef[:, 1:]) == 1


@pytest.mark.parametrize("standardize", [True, False])
def test_the_top_of_a_ridge_path_leaves_little_of_the_slopes(standardize):
    x, y, _ = rows()
    problem = posed(100 * x, y, "squared", 0.0, standardize=standardize)
    top, bottom = penalty_path(problem, largest_strength(problem) * np.array([1, 1e-8]))
    assert 1e-5 < np.linalg.norm(top.coef[:, 1:]) / np.linalg.norm(bottom.coef[:, 1:]) < 1e-2
