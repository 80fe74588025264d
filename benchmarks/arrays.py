"""Races on arrays in memory."""

import importlib.util
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy import sparse, special
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import leastwise as lw
from benchmarks.harness import OURS, Race, call, distance_from
from leastwise.running.threads import thread_count


def regression(rows, columns):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns))
    x += rng.uniform(-2, 2, columns)
    return x, 1 + x @ rng.standard_normal(columns) + rng.standard_normal(rows)


def weights_of(estimator, x, y):
    def fit():
        fitted = estimator.fit(x, y)
        return np.append(fitted.intercept_, fitted.coef_)

    return call(fit)


def ours(x, y, **options):
    return call(lambda: lw.fit_arrays(x, y, **options).coef)


def refined_least_squares(x, y):
    """The normal equations, corrected from their own residuals until only rounding is left."""
    means, coef = x.mean(axis=0), np.zeros(x.shape[1])
    centred, response = x - means, y - y.mean()
    gram = centred.T @ centred
    for _ in range(3):
        coef += np.linalg.solve(gram, centred.T @ (response - centred @ coef))
    return np.append(y.mean() - means @ coef, coef)


def on_all_cores(function, x):
    def run():
        threads = thread_count()
        with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
            return list(pool.map(function, np.array_split(x, threads)))

    return call(run)


def least_squares(rows, columns, target):
    x, y = regression(rows, columns)
    contenders = {
        OURS: ours(x, y),
        "Ridge(solver='cholesky')": weights_of(linear_model.Ridge(0.0, solver="cholesky"), x, y),
        "LinearRegression": weights_of(linear_model.LinearRegression(), x, y),
    }
    if importlib.util.find_spec("sklearnex"):
        from sklearnex.linear_model import LinearRegression

        contenders["oneDAL"] = weights_of(LinearRegression(), x, y)
    limit = "a bare XᵀX", on_all_cores(lambda part: part.T @ part, x)
    if columns < 20:
        contenders["glum"] = weights_of(GeneralizedLinearRegressor(alpha=0), x, y)
        contenders["statsmodels"] = call(lambda: sm.OLS(y, sm.add_constant(x)).fit().params)
        limit = "one read of X", on_all_cores(lambda part: part.ravel() @ part.ravel(), x)
    work = f"least squares, {rows:,} × {columns:,}"
    return Race(work, contenders, distance_from(refined_least_squares(x, y)), 1e-10, target, limit)


def logistic(rows):
    rng = np.random.default_rng(0)
    scales = np.geomspace(0.01, 1000, 50)
    z = 0.8 * rng.standard_normal((rows, 50)) + 0.6 * rng.standard_normal((rows, 1))
    y = (rng.random(rows) < special.expit(z @ rng.normal(0, 0.3, 50) - 0.5)).astype(float)
    x = (z + rng.uniform(-1, 1, 50)) * scales
    with_ones = sm.add_constant(x)
    truth = sm.Logit(y, with_ones).fit(disp=0).params
    newton = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    contenders = {
        OURS: ours(x, y, loss="logistic"),
        "glum": weights_of(GeneralizedLinearRegressor(alpha=0, family="binomial"), x, y),
        "scikit-learn newton-cholesky": weights_of(newton, x, y),
        "statsmodels": call(lambda: sm.Logit(y, with_ones).fit(disp=0).params),
    }

    def worst_error(answer):
        return np.abs(answer / truth - 1).max()

    limit = "a bare XᵀX", on_all_cores(lambda part: part.T @ part, x)
    return Race(
        f"logistic, {rows:,} × 50, correlated, unscaled", contenders, worst_error, 1e-6, 5, limit
    )


def sgd(rows):
    x, y = regression(rows, 100)

    def loss(coef):
        return np.mean((y - coef[0] - x @ coef[1:]) ** 2)

    least = loss(refined_least_squares(x, y))
    peer = linear_model.SGDRegressor(penalty=None, max_iter=3, tol=None, random_state=0)
    contenders = {OURS: ours(x, y, solver=lw.SGD(epochs=3)), "SGDRegressor": weights_of(peer, x, y)}
    work = f"SGD, {rows:,} × 100, 3 epochs (error: loss above the optimum)"
    limit = "three reads of X on one core", call(lambda: [x.max() for _ in range(3)])
    return Race(work, contenders, lambda coef: loss(coef) / least - 1, 1e3 / rows, 3, limit)


def sparse_ridge(size):
    rng = np.random.default_rng(0)
    shares = np.cumsum(1 / np.arange(1, size + 1))
    ranks = np.searchsorted(shares, rng.uniform(0, shares[-1], 30 * size))
    columns = rng.permutation(size).astype(np.int32)[ranks]
    starts = np.arange(0, 30 * size + 1, 30, dtype=np.int32)
    x = sparse.csr_matrix((np.ones(30 * size), columns, starts), (size, size))
    x.sum_duplicates()
    y = x @ rng.standard_normal(size) + rng.standard_normal(size)

    def excess(coef):
        """A bound on (f − f*) / f. The Hessian is at least 10 I, so f − f* ≤ ‖∇f‖² / 20."""
        residuals = x @ coef[1:] - y
        offset = coef[0] + residuals.mean()
        residuals -= residuals.mean()
        gradient = x.T @ residuals + 10 * coef[1:]
        value = (residuals @ residuals + 10 * coef[1:] @ coef[1:]) / 2
        return (gradient @ gradient / 20 + size * offset**2 / 2) / value

    contenders = {
        OURS: ours(x, y, alpha=10 / size, standardize=False),
        "Ridge lsqr": weights_of(linear_model.Ridge(10, solver="lsqr"), x, y),
        "Ridge sparse_cg": weights_of(linear_model.Ridge(10, solver="sparse_cg"), x, y),
    }
    work = f"sparse ridge, {size:,} × {size:,} (error: a bound on the objective's excess)"
    return Race(work, contenders, excess, 1e-6, 10)
