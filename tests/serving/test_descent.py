"""Hashes, one pass, L1 under SGD, momentum, and steps that are left to diverge."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import ElasticNet
from sklearn.utils import murmurhash3_32

import leastwise as lw
from leastwise import tuning

quiet = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4_000, 12))
Y = X[:, :3] @ [2.0, -1.0, 0.5] + 1 + RANDOM.normal(size=4_000)


def clicks(users, seed):
    random = np.random.default_rng(seed)
    user, ad = random.choice(users, 20_000), random.integers(4, size=20_000)
    scores = np.where(user % 2, 1.5, -1.5) + np.where(ad == user % 4, 1.0, 0.0)
    return pl.DataFrame({"user": user, "ad": ad, "click": scores > random.logistic(size=20_000)})


def test_a_bucket_is_that_of_murmurhash3():
    model = lw.fit("y ~ 0 + hash(g, bits=12)", {"y": [1.0], "g": ["Ely"]}, alpha=1.0)
    assert np.flatnonzero(model.coef) == abs(murmurhash3_32("Ely")) % 2**12


def test_a_cross_is_a_level_for_each_pair():
    rows, options = clicks(np.arange(5), 0), {"alpha": 0.01, "standardize": False}
    crossed = lw.fit("click ~ hash(user, ad)", rows, **options)
    paired = lw.fit("click ~ C(user):C(ad)", rows, coding="full", **options)
    np.testing.assert_allclose(crossed.predict_proba(rows), paired.predict_proba(rows), atol=1e-6)


def test_one_pass_is_quiet_saves_little_and_learns_new_users_by_update(tmp_path):
    first, later = clicks(np.arange(3_000), 0), clicks(np.arange(3_000, 3_300), 1)
    model = lw.fit("click ~ hash(user) + hash(user, ad)", first, solver=lw.SGD(epochs=1))
    assert model.converged
    assert "one pass" in model.summary()
    model.save(path := tmp_path / "model.json")
    assert path.stat().st_size < 45 * np.count_nonzero(model.coef)
    updated, new = lw.load(path).update(later), clicks(np.arange(3_000, 3_300), 2)
    np.testing.assert_array_equal(updated.coef, model.update(later).coef)
    assert updated.score(new)["log_loss"] < 0.6 < model.score(new)["log_loss"]
    assert updated.score(first)["log_loss"] < 1.05 * model.score(first)["log_loss"]


@quiet
def test_categories_are_shuffled_through_the_disk(monkeypatch):
    monkeypatch.setattr("leastwise.solvers.sgd.shuffling.POOL_CELLS", 2**14)
    monkeypatch.setattr(tuning, "SAMPLE_ROWS", 2**10)
    rows = clicks(np.arange(40), 0)
    rough = lw.fit("click ~ C(user)", rows, solver=lw.SGD(epochs=20))
    assert rough.deviance == pytest.approx(lw.fit("click ~ C(user)", rows).deviance, rel=2e-3)


@quiet
@pytest.mark.parametrize("ratio", [1.0, 0.5])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_sgd_finds_the_zeros_of_the_elastic_net(ratio, is_sparse):
    from scipy.sparse import csr_array

    x = np.where(np.abs(X) > 0.8, X, 0.0)
    peer = ElasticNet(0.1, l1_ratio=ratio, tol=1e-10).fit(x, Y)
    options = {"alpha": 0.1, "l1_ratio": ratio, "standardize": False, "solver": "sgd"}
    model = lw.fit_arrays(csr_array(x) if is_sparse else x, Y, **options)
    np.testing.assert_array_equal(model.coef[1:] == 0, peer.coef_ == 0)
    np.testing.assert_allclose(model.coef[1:], peer.coef_, atol=0.02)
    assert model.converged


def heavy_ball(x, y, step, momentum, batches):
    x = np.insert(x, 0, 1.0, axis=1)
    weights = move = np.zeros(x.shape[1])
    for rows in batches:
        move = momentum * move - step * x[rows].T @ (x[rows] @ weights - y[rows]) / len(y[rows])
        weights = weights + move
    return weights


@quiet
def test_momentum_is_the_heavy_ball():
    descent = lw.GD(0.1, max_iter=7, momentum=0.8)
    found = lw.fit_arrays(X, Y, solver=descent, standardize=False).coef
    np.testing.assert_allclose(found, heavy_ball(X, Y, 0.1, 0.8, [slice(None)] * 7), rtol=1e-12)
    descent = lw.SGD(0.01, 1, 5, "order", average=False, momentum=0.8)
    first = lw.fit_arrays(X[:50], Y[:50], solver=descent, standardize=False)
    expected = heavy_ball(X, Y, 0.01, 0.8, np.arange(100).reshape(-1, 5))
    np.testing.assert_allclose(first.update(X[50:100], Y[50:100]).coef, expected, rtol=1e-11)


@pytest.mark.parametrize("kind", [lw.GD, lw.SGD])
def test_momentum_works_with_automatic_steps_and_sparse_columns(kind):
    from scipy.sparse import csr_array

    found = lw.fit_arrays(csr_array(X), Y, solver=kind(momentum=0.9))
    np.testing.assert_allclose(found.coef, lw.fit_arrays(X, Y).coef, atol=0.01)


@pytest.mark.parametrize("most", [15, 50_000])
def test_without_backoff_a_large_step_diverges_in_plain_sight(most):
    descent = lw.GD(2.5, max_iter=most, backoff=False)
    with pytest.warns(lw.LeastwiseWarning, match="The step 2.5 made the loss diverge"):
        model = lw.fit_arrays(X, Y, solver=descent, standardize=False)
    assert not model.converged
    assert (np.diff(model.history.loss) > 0).all()
    assert not model.history.lowered.any()
    np.testing.assert_allclose(model.history.coef[15], heavy_ball(X, Y, 2.5, 0, [slice(None)] * 15))


@pytest.mark.parametrize("descent", [lw.GD(2.5), lw.SGD(2.5, epochs=3)])
def test_history_marks_where_the_step_was_lowered(descent):
    with pytest.warns(lw.LeastwiseWarning):
        model = lw.fit_arrays(X, Y, solver=descent)
    assert model.history.lowered[0]
    assert not model.history.lowered[-1]
    legend = model.plot.history().legends[0]
    assert "step lowered" in [one.get_text() for one in legend.get_texts()]
