"""Races in choosing a model. Every contender gets the same folds."""

import numpy as np
import polars as pl
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit, cross_val_score

import leastwise as lw
from benchmarks.arrays import as_frame, correlated_classes, on_all_cores, regression
from benchmarks.harness import OURS, Race, call, distance_from, kept, r_call


def folded(rows, columns, folds, make=regression):
    x, y = make(rows, columns)
    x /= x.std(axis=0)
    fold = np.random.default_rng(1).permutation(rows) % folds
    frame = as_frame(x, y, fold=fold)
    limit = "a bare XᵀX", on_all_cores(lambda part: part.T @ part, x)
    return x, y, frame, PredefinedSplit(fold), limit


def cross_validation(rows):
    x, y, frame, split, limit = folded(rows, 55, 10)

    def peer():
        ridge = linear_model.Ridge(0.0)
        return -cross_val_score(ridge, x, y, cv=split, scoring="neg_mean_squared_error").mean()

    contenders = {
        OURS: call(lambda: lw.cross_validate("y ~ .", frame, fold_column="fold").scores[0]),
        "cross_val_score of Ridge": call(peer),
    }
    work = f"10-fold cross-validation, {rows:,} × 55"
    return Race(work, contenders, distance_from([peer()]), 1e-9, limit)


def glmnet(frame, name, alphas, options):
    """On our folds and our penalties."""
    grid = f"exp(seq(log({alphas[0]}), log({alphas[-1]}), len = {len(alphas)}))"
    options += f", lambda = {grid}, foldid = d$fold + 1, standardize = FALSE"
    fit = f"min(cv.glmnet(if (nrow(d) < nrow(x)) head(x, nrow(d)) else x, d$y, {options})$cvm)"
    path = kept(f"{name}-{len(frame)}x{frame.width}.csv", lambda: frame)
    return r_call("glmnet", fit, path, "x <- as.matrix(d[, -(1:2)]); ")


def logistic_path(rows):
    """The answer is the least cross-validated deviance."""
    x, y, frame, split, limit = folded(rows, 55, 5, correlated_classes)
    options = {"loss": "logistic", "metric": "deviance", "standardize": False}

    def select():
        return lw.select("y ~ .", frame, method="lasso", fold_column="fold", **options).path

    path = select()
    strength = 1 / (path["alpha"][path["score"].arg_min()] * rows * 4 / 5)
    best = linear_model.LogisticRegression(C=strength, l1_ratio=1, solver="saga", tol=1e-7)
    truth = -2 * cross_val_score(best, x, y, cv=split, scoring="neg_log_loss", n_jobs=-1).mean()
    contenders = {
        OURS: call(lambda: select()["score"].min()),
        "R's cv.glmnet": glmnet(frame, "classes", path["alpha"], 'family = "binomial"'),
    }
    work = f"a logistic lasso path of {len(path)} penalties, 5 folds, {rows:,} × 55"
    return Race(work, contenders, distance_from([truth]), 1e-7, limit)


def penalty_path(rows, method):
    """The answer is the least cross-validated error on our grid of penalties."""
    x, y, frame, split, limit = folded(rows, 50, 5)

    def select():
        return lw.select("y ~ .", frame, method=method, fold_column="fold", standardize=False).path

    alphas = select()["alpha"].to_numpy()

    def lasso(**options):
        fitted = linear_model.LassoCV(alphas=alphas, cv=split, **options).fit(x, y)
        return fitted.mse_path_.mean(axis=1).min()

    def ridge():  # by its quick default, leave-one-out; with folds it refits for every penalty
        return -linear_model.RidgeCV(alphas=alphas * rows).fit(x, y).best_score_

    if method == "lasso":
        peer, truth = {"LassoCV": call(lasso)}, lasso(tol=1e-12)
        peer["R's cv.glmnet"] = glmnet(frame, "numbers", alphas, 'family = "gaussian"')
    else:
        best = linear_model.Ridge(alphas[select()["score"].arg_min()] * rows * 4 / 5)
        scores = cross_val_score(best, x, y, cv=split, scoring="neg_mean_squared_error")
        peer, truth = {"RidgeCV": call(ridge)}, -scores.mean()
    contenders = {OURS: call(lambda: select()["score"].min()), **peer}
    work = f"a {method} path of {len(alphas)} penalties, 5 folds, {rows:,} × 50"
    return Race(work, contenders, distance_from([truth]), 1e-8, limit)


def best_subsets(terms):
    """Weak, correlated effects, which leave the bound little to prune."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((10_000, terms)) + 0.7 * rng.standard_normal((10_000, 1))
    y = x @ rng.normal(0, 0.02, terms) + rng.standard_normal(10_000)
    frame = as_frame(x, y)
    fit = "summary(regsubsets(y ~ ., d, nvmax = ncol(d) - 1, really.big = TRUE))$rss / nrow(d)"
    leaps = r_call("leaps", fit, kept(f"subsets-{terms}.csv", lambda: frame))

    def ours():
        path = lw.select("y ~ .", frame, method="best", criterion="bic").path
        return path.filter(pl.col("size") > 0)["train_error"].to_numpy()

    contenders = {OURS: call(ours), "R's leaps": leaps}
    work = f"best subsets of every size, {terms} terms, 10,000 rows"
    truth = leaps().answer if leaps else ours()  # without the peer there is nothing to check by
    return Race(work, contenders, distance_from(truth), 1e-10)
