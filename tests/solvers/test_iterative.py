import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from leastwise import Loss, UsageError, minimize
from leastwise.losses import get_loss
from leastwise.matrix import Batch, Matrix, Roles
from leastwise.penalty import Penalty
from leastwise.running.stream import InMemory, Stream
from leastwise.solvers import GD, SGD, Halving, Harmonic, Problem
from leastwise.solvers.iterative import driver
from leastwise.solvers.sgd import shuffling


def solve(problem, solver):
    return driver.solve(replace(problem, solver=solver))


def posed(x, y, loss="auto", classes=None, weights=None, rows=10**6, **options):
    whole = Batch(Matrix.of(x), np.asarray(y, float), Roles(weights))
    parts = [InMemory(whole[at : at + rows]) for at in range(0, len(whole), rows)]
    names = [f"x{j}" for j in range(x.shape[1])]
    return Problem(Stream(parts, len(whole)), get_loss(loss, classes), names, True, **options)


def draw(n, classes=2):
    random = np.random.default_rng(0)
    x = random.normal(size=(n, 3))
    y = (x @ random.normal(size=(3, classes)) + random.gumbel(size=(n, classes))).argmax(axis=1)
    return x * [1e4, 1, 1e-2] + [3e4, 0, 0], y


@pytest.mark.parametrize("solver", ["newton", "newton-cg", "lbfgs", "gd"])
@pytest.mark.parametrize(("n", "classes"), [(300, 2), (300, 3), (70_000, 2)])
def test_classifiers_equal_statsmodels(solver, n, classes):
    x, y = draw(n, classes)
    peer = sm.MNLogit(y, sm.add_constant(x)).fit(disp=0)
    fit = solve(posed(x, y, classes=classes, rows=n // 3), solver)
    assert fit.converged and not fit.warnings
    assert_allclose(fit.coef, peer.params.T, rtol=1e-4 if solver == "gd" else 1e-6)
    assert_allclose(
        np.linalg.norm(fit.bread.variances.factor, axis=1), peer.bse.T.ravel(), rtol=1e-6
    )
    assert_allclose([fit.loss_sum, fit.loss_sum + fit.gain], [-peer.llf, -peer.llnull], rtol=1e-7)


def test_a_timestamp_keeps_its_digits_and_a_repeat_is_dropped():
    x, y = draw(300)
    x = x.round(3)
    x[:, 0] = x[:, 0].round()
    plain = solve(posed(x, y, classes=2), "newton")
    fit = solve(posed(np.c_[x + np.r_[1e15, 0, 0], 2 * x[:, 1]], y, classes=2), "newton")
    assert_allclose(fit.coef[0, 1:], [*plain.coef[0, 1:], np.nan], rtol=1e-9)
    assert "dropped 'x3'" in fit.warnings[0].what


@pytest.mark.parametrize("solver", ["cg", "lbfgs", "newton-cg", "sgd"])
def test_sparse_weighted_ridge_equals_algebra(solver):
    random = np.random.default_rng(0)
    x = sparse.random_array((800, 40), density=0.1, rng=random, format="csr")
    y, w = x @ random.normal(size=40) + random.normal(size=800), random.uniform(1, 2, 800)
    z = sm.add_constant(x.toarray())
    table = z.T * w @ z / w.sum() + np.diag([0] + [0.01] * 40)
    fit = solve(posed(x, y, weights=w, penalty=Penalty(ridge=0.01), standardize=False), solver)
    expected = np.linalg.solve(table, z.T * w @ y / w.sum())
    assert_allclose(fit.coef[0], expected, atol=0.03 if solver == "sgd" else 1e-7)


def test_separation_is_named():
    x, y = draw(300, 3)
    (complete,) = solve(posed(x, x[:, 1] > 0, classes=2), "newton").warnings
    assert complete.what.startswith("complete separation") and "by 'x1'," in complete.what
    quasi = solve(posed(np.c_[x, (y == 1) & (x[:, 1] > 0)], y, classes=3), "newton")
    assert (
        "quasi-complete separation" in quasi.warnings[0].what and "'x3'" in quasi.warnings[0].what
    )
    assert (quasi.bread.unknown.reshape(2, 5) == (np.arange(5) == 4)).all()


def test_the_best_line_through_a_spike_stays_put():
    x = np.arange(-5.0, 6)[:, None]
    fit = solve(posed(x, x[:, 0] == 0, standardize=False), GD(0.05, start=[1 / 11, 0]))
    assert_allclose(fit.history.coef, [[1 / 11, 0]] * 2, atol=1e-16)
    assert fit.converged and 2 * fit.loss_sum == pytest.approx(10 / 11)


@pytest.mark.parametrize("last", [-0.1, 0.1])
def test_one_step_on_an_email(last):
    mail, start = np.array([1, -1, 0.0375, 80]), np.array([0, 0, 0, last])
    problem = posed(np.array([mail[1:], [1, 0, 2]]), [1, 0], classes=2, standardize=False)
    fit = solve(problem, SGD(0.01, sampling="order", average=False, start=start, max_rows=1))
    assert_allclose(fit.coef[0], start + 0.01 * mail / (1 + np.exp(mail @ start)), rtol=1e-12)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_sgd_equals_a_plain_loop_and_continues_exactly(kind):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(48, 5)) * (random.random((48, 5)) < 0.4), random.normal(size=48)
    z, path = sm.add_constant(x), [np.zeros(6)]
    for k, at in enumerate(np.arange(48).reshape(-1, 2)):
        gradient = z[at].T @ (z[at] @ path[-1] - y[at]) / 2 + 0.1 * np.r_[0, path[-1][1:]]
        path.append(path[-1] - 0.1 / (k + 1) * gradient)
    solver, state = SGD(Harmonic(0.1), epochs=1, batch=2, sampling="order"), None
    for at in (slice(20), slice(20, 48)):
        fit = solve(
            posed(kind(x[at]), y[at], penalty=Penalty(ridge=0.1), standardize=False, resume=state),
            solver,
        )
        state = json.loads(json.dumps(fit.state, default=np.ndarray.tolist))
    assert_allclose(fit.coef[0], np.mean(path[9:], axis=0), rtol=1e-10)


@pytest.mark.parametrize("rows", [500, 20_000], ids=["dealt", "viewed"])
def test_sorted_rows_fit_as_well(monkeypatch, rows):
    monkeypatch.setattr(shuffling, "POOL_CELLS", 2**16)
    monkeypatch.setattr(shuffling, "_JOINED_POOLS", 1)
    x, y = draw(80_000)
    problem = posed(x[y.argsort()], np.sort(y), classes=2, rows=rows)
    assert solve(problem, SGD(epochs=3)).loss_sum < 1.001 * solve(problem, "newton").loss_sum


def test_an_endless_stream():
    x, _ = draw(1000)

    class Endless:
        def read(self, position):
            return itertools.repeat(Batch(Matrix.of(x), 2 + 3 * x[:, 1]))

    problem = Problem(Stream([Endless()]), get_loss("auto", None), "abc", True, one_pass=True)
    fit = solve(problem, SGD(max_rows=150_500))
    assert fit.state["steps"] == 150_500
    assert_allclose(fit.coef[0], [2, 0, 3, 0], atol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "gd", SGD(epochs=30)])
def test_a_users_loss(solver):
    class Poisson(Loss):
        def value(self, y, scores):
            return np.exp(scores) - y * scores

        def derivative(self, y, scores):
            return np.exp(scores) - y

    x, y = draw(500, 3)
    peer = sm.GLM(y, sm.add_constant(x), family=sm.families.Poisson()).fit()
    fit = solve(posed(x, y, Poisson()), solver)
    assert (abs(fit.coef[0] - peer.params) < peer.bse * (0.5 if fit.state else 1e-4)).all()
    with pytest.raises(UsageError, match="lbfgs"):
        solve(posed(x, y, Poisson()), "newton")


def test_steps_too_large_and_too_small():
    problem = posed(*draw(200))
    assert "lowered to" in solve(problem, SGD(50.0, epochs=3)).warnings[0].what
    large = solve(problem, GD(50.0))
    assert large.converged and "lowered to 1.5625" in large.warnings[0].what
    assert not solve(problem, GD(1e-12)).converged
    assert (np.diff(solve(problem, "gd").history.loss) <= 0).all()
    with pytest.raises(UsageError, match="positive"):
        GD(-1)
    with pytest.raises(UsageError, match="4 terms"):
        solve(problem, GD(start=[0]))
    assert [Halving(4, 1)(k) for k in range(8)] == [4, 2, 2, 1, 1, 1, 1, 0.5]


def test_minimize():
    def wells(w, rows):
        return w[0] ** 4 - 3 * w[0] ** 2 + w[0], 4 * w**3 - 6 * w + 1

    lower, _, upper = np.sort(np.roots([4, 0, -6, 1]))
    assert_allclose(minimize(wells, [2], solver=GD(0.01)).coef, upper, rtol=1e-6)
    assert_allclose(minimize(wells, [2], solver=GD(restarts=5)).coef, lower, rtol=1e-6)
    t = np.linspace(0, 2, 50)

    def decay(w, rows):
        at = t if rows is None else t[rows]
        curve = np.exp(-w[1] * at)
        error = w[0] * curve - 2 * np.exp(-1.5 * at)
        return np.mean(error**2) / 2, [np.mean(error * curve), -np.mean(error * w[0] * at * curve)]

    found = minimize(decay, [1, 1], solver=SGD(epochs=60), n_rows=50)
    assert_allclose(found.coef, [2, 1.5], rtol=1e-3)
