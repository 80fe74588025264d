"""Races on arrays in memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import sparse, special
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import leastwise as lw
from benchmarks.harness import OURS, Race, call, distance_from, if_installed, kept, r_call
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


def glum(x, y, **options):
    def make():
        from glum import GeneralizedLinearRegressor

        return weights_of(GeneralizedLinearRegressor(alpha=0, **options), x, y)

    return if_installed("glum", make)


def onedal(x, y):
    def make():
        from sklearnex.linear_model import LinearRegression

        return weights_of(LinearRegression(), x, y)

    return if_installed("sklearnex", make)


def as_frame(x, y, **more):
    return pl.DataFrame({"y": y, **more} | {f"x{j}": x[:, j] for j in range(x.shape[1])})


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


def least_squares(rows, columns):
    x, y = regression(rows, columns)
    contenders = {
        OURS: ours(x, y),
        "Ridge(solver='cholesky')": weights_of(linear_model.Ridge(0.0, solver="cholesky"), x, y),
        "oneDAL": onedal(x, y),
    }
    limit = "a bare XᵀX", on_all_cores(lambda part: part.T @ part, x)
    if columns < 20:
        contenders["LinearRegression"] = weights_of(linear_model.LinearRegression(), x, y)
        limit = "one read of X", on_all_cores(lambda part: part.ravel() @ part.ravel(), x)
    work = f"least squares, {rows:,} × {columns:,}"
    return Race(work, contenders, distance_from(refined_least_squares(x, y)), 1e-10, limit)


def tiny(by_formula):
    """With standard errors."""
    x, y = regression(130, 5)
    with_ones, frame = sm.add_constant(x), as_frame(x, y).to_pandas()
    formula = "y ~ x0 + x1 + x2 + x3 + x4"
    fits = lambda: lw.fit_arrays(x, y).std_error, lambda: sm.OLS(y, with_ones).fit().bse
    if by_formula:
        fits = lambda: lw.fit(formula, frame).std_error, lambda: smf.ols(formula, frame).fit().bse
    contenders = {OURS: call(fits[0], 200), "statsmodels": call(fits[1], 200)}
    work = f"least squares with errors, 130 × 5, {'by formula' if by_formula else 'as arrays'}"
    return Race(work, contenders, distance_from(np.asarray(fits[1]())), 1e-10)


def by_group(rows, groups):
    """Ours has standard errors, and polars-ols has none."""
    x, y = regression(rows, 5)
    keys = np.random.default_rng(1).integers(0, groups, rows)
    frame, names = as_frame(x, y).with_columns(g=keys), [f"x{j}" for j in range(5)]

    def peer():
        import polars_ols  # noqa: F401

        fit = pl.col("y").least_squares.ols(*names, add_intercept=True, mode="coefficients")
        table = frame.group_by("g").agg(fit).sort("g")["coefficients"].struct.unnest()
        return table["const", *names].to_numpy().ravel()[:600]

    def ours():
        return lw.fit("y ~ .", frame, by="g").tidy()["estimate"].to_numpy()[:600]

    truth = [np.linalg.lstsq(sm.add_constant(x[keys == g]), y[keys == g])[0] for g in range(100)]
    contenders = {OURS: call(ours), "polars-ols": if_installed("polars_ols", lambda: call(peer))}
    work = f"least squares for each of {groups:,} groups, {rows:,} × 5"
    return Race(work, contenders, distance_from(np.ravel(truth)), 1e-10)


def correlated_classes(rows, columns):
    rng = np.random.default_rng(0)
    z = 0.8 * rng.standard_normal((rows, columns)) + 0.6 * rng.standard_normal((rows, 1))
    scores = z @ rng.normal(0, 0.3, columns) - 0.5
    return z + rng.uniform(-1, 1, columns), (rng.random(rows) < special.expit(scores)).astype(float)


def logistic(rows, columns):
    x, y = correlated_classes(rows, columns)
    x *= np.geomspace(0.01, 1000, columns)
    truth = sm.Logit(y, sm.add_constant(x)).fit(disp=0).params
    newton = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    contenders = {
        OURS: ours(x, y, loss="logistic"),
        "glum": glum(x, y, family="binomial"),
        "scikit-learn newton-cholesky": weights_of(newton, x, y),
    }

    def worst_error(answer):
        return np.abs(answer / truth - 1).max()

    limit = "a bare XᵀX", on_all_cores(lambda part: part.T @ part, x)
    work = f"logistic, {rows:,} × {columns}, correlated, unscaled"
    return Race(work, contenders, worst_error, 1e-6, limit)


def with_categories(rows, loss):
    rng, sizes = np.random.default_rng(0), (5, 12, 30, 60, 100)
    x, codes = rng.standard_normal((rows, 7)), [rng.integers(0, size, rows) for size in sizes]
    scores = x @ rng.normal(0, 0.3, 7) + sum(rng.normal(0, 0.3, 100)[one] for one in codes)
    y = rng.poisson(np.exp(scores)) if loss == "poisson" else rng.binomial(1, special.expit(scores))
    frame, names = as_frame(x, y).to_pandas(), [f"x{j}" for j in range(7)]
    for j, one in enumerate(codes):
        frame[f"g{j}"] = pd.Categorical.from_codes(one, [f"v{k:02}" for k in range(sizes[j])])

    def fit():
        model = lw.fit("y ~ .", frame, loss=loss)
        return model.coef[[model.terms.index(name) for name in names]]

    def by_glum(**options):
        from glum import GeneralizedLinearRegressor

        family = "binomial" if loss == "logistic" else loss
        peer = GeneralizedLinearRegressor(alpha=0, family=family, drop_first=True, **options)
        return peer.fit(inputs, y).coef_[:7]

    inputs = frame.drop(columns="y")
    contenders = {OURS: call(fit), "glum": if_installed("glum", lambda: call(by_glum))}
    dummies = [sparse.csr_array((np.ones(rows), one, np.arange(rows + 1)))[:, 1:] for one in codes]
    kind = linear_model.PoissonRegressor if loss == "poisson" else linear_model.LogisticRegression
    penalty = {"alpha": 0} if loss == "poisson" else {"C": np.inf}
    reference = kind(solver="newton-cholesky", tol=1e-11, **penalty)
    truth = np.ravel(reference.fit(sparse.hstack([x, *dummies], "csr"), y).coef_)[:7]
    work = f"{loss}, {rows:,} rows, 7 numbers and 5 categories of 5 to 100 levels"
    return Race(work, contenders, distance_from(truth), 1e-8)


def few_distinct_rows(rows):
    """The reference is the fit to each distinct row's share of successes."""
    rng, sizes = np.random.default_rng(0), {"region": 12, "device": 4, "age": 7, "offer": 5}
    codes = {name: rng.integers(0, size, rows, dtype=np.int8) for name, size in sizes.items()}
    scores = sum(rng.normal(0, 0.3, 12)[one] for one in codes.values())
    frame = pl.DataFrame(
        [pl.Series("y", rng.random(rows) < special.expit(scores))]
        + [pl.Series(name, list("abcdefghijkl")).gather(one) for name, one in codes.items()]
    )
    cells = frame.group_by(*sizes).agg(won=pl.sum("y"), lost=(~pl.col("y")).sum()).to_pandas()
    terms = " + ".join(sizes)
    truth = smf.glm(f"won + lost ~ {terms}", cells, family=sm.families.Binomial()).fit(tol=1e-12)
    contenders = {OURS: call(lambda: lw.fit(f"y ~ {terms}", frame).coef)}
    limit = "Polars' count of the distinct rows", call(lambda: frame.group_by(pl.all()).len())
    work = f"logistic, {rows:,} rows of 4 categories"
    return Race(work, contenders, distance_from(np.asarray(truth.params)), 1e-8, limit)


def quantile(rows):
    x, y = regression(rows, 10)
    y += np.random.default_rng(1).standard_t(3, rows) * np.abs(x[:, 0])
    path = kept(f"quantile-{rows}.csv", lambda: as_frame(x, y))
    fit = 'set.seed(1); suppressWarnings(coef(rq(y ~ ., 0.9, d, method = "pfn")))'

    def steepest_fall(coef):
        """By how much a step along any one coefficient lowers the loss, as a share of it."""
        residuals = y - coef[0] - x @ coef[1:]
        moves = (size * column for column in (1.0, *x.T) for size in (1e-7, -1e-7, 1e-4, -1e-4))
        here, *near = (np.mean(r * (0.9 - (r < 0))) for r in (residuals - m for m in (0, *moves)))
        return max(1 - min(near) / here, 0.0)

    contenders = {OURS: ours(x, y, loss="quantile(0.9)"), "R's rq": r_call("quantreg", fit, path)}
    work = f"quantile 0.9, {rows:,} × 10 (error: what a further step gains)"
    return Race(work, contenders, steepest_fall, 1e-14)


def sgd(rows):
    x, y = regression(rows, 80)

    def loss(coef):
        return np.mean((y - coef[0] - x @ coef[1:]) ** 2)

    least = loss(refined_least_squares(x, y))
    peer = linear_model.SGDRegressor(penalty=None, max_iter=3, tol=None, random_state=0)
    contenders = {OURS: ours(x, y, solver=lw.SGD(epochs=3)), "SGDRegressor": weights_of(peer, x, y)}
    work = f"SGD, {rows:,} × 80, 3 epochs (error: loss above the optimum)"
    limit = "three reads of X on one core", call(lambda: [x.max() for _ in range(3)])
    return Race(work, contenders, lambda coef: loss(coef) / least - 1, 1e3 / rows, limit)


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
    return Race(work, contenders, excess, 1e-6)
