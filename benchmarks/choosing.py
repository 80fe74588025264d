"""Races in choosing a model. Every contender gets the same folds."""

import json
import shutil
import tempfile

import numpy as np
import polars as pl
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit, cross_val_score

import leastwise as lw
from benchmarks.arrays import on_all_cores, regression
from benchmarks.harness import OURS, Race, Run, call, distance_from, process

_LEAPS = """
d <- read.csv(commandArgs(TRUE)[1]); library(leaps)
f <- function() summary(regsubsets(y ~ ., d, nvmax = ncol(d) - 1, really.big = TRUE))
invisible(f()); seconds <- system.time(s <- f())[["elapsed"]]
cat(sprintf("[%g, [%s]]", seconds, paste(sprintf("%.17g", s$rss / nrow(d)), collapse = ",")))
"""


def folded(rows, folds):
    x, y = regression(rows, 50)
    x /= x.std(axis=0)
    fold = np.random.default_rng(1).permutation(rows) % folds
    frame = pl.DataFrame({"y": y, "fold": fold} | {f"x{j}": x[:, j] for j in range(50)})
    limit = "a bare XᵀX", on_all_cores(lambda part: part.T @ part, x)
    return x, y, frame, PredefinedSplit(fold), limit


def cross_validation(rows):
    x, y, frame, split, limit = folded(rows, 10)

    def peer():
        ridge = linear_model.Ridge(0.0)
        return -cross_val_score(ridge, x, y, cv=split, scoring="neg_mean_squared_error").mean()

    contenders = {
        OURS: call(lambda: lw.cross_validate("y ~ .", frame, fold_column="fold").scores[0]),
        "cross_val_score of Ridge": call(peer),
    }
    work = f"10-fold cross-validation, {rows:,} × 50"
    return Race(work, contenders, distance_from([peer()]), 1e-9, 20, limit)


def penalty_path(rows, method, target):
    """The answer is the least cross-validated error on our grid of penalties."""
    x, y, frame, split, limit = folded(rows, 5)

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
    else:
        best = linear_model.Ridge(alphas[select()["score"].arg_min()] * rows * 4 / 5)
        scores = cross_val_score(best, x, y, cv=split, scoring="neg_mean_squared_error")
        peer, truth = {"RidgeCV": call(ridge)}, -scores.mean()
    contenders = {OURS: call(lambda: select()["score"].min()), **peer}
    work = f"a {method} path of {len(alphas)} penalties, 5 folds, {rows:,} × 50"
    return Race(work, contenders, distance_from([truth]), 1e-8, target, limit)


def best_subsets(terms):
    """Weak, correlated effects, which leave the bound little to prune."""
    if not shutil.which("Rscript"):
        return None
    rng = np.random.default_rng(0)
    x = rng.standard_normal((10_000, terms)) + 0.7 * rng.standard_normal((10_000, 1))
    y = x @ rng.normal(0, 0.02, terms) + rng.standard_normal(10_000)
    frame = pl.DataFrame({"y": y} | {f"x{j}": x[:, j] for j in range(terms)})

    def leaps():
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            frame.write_csv(file.name)
            run = process("Rscript", "-e", _LEAPS, file.name, read=json.loads)()
        return Run(run.answer[0], run.peak, run.answer[1])

    def ours():
        path = lw.select("y ~ .", frame, method="best", criterion="bic").path
        return path.filter(pl.col("size") > 0)["train_error"].to_numpy()

    contenders = {OURS: call(ours), "R's leaps": leaps}
    work = f"best subsets of every size, {terms} terms, 10,000 rows"
    return Race(work, contenders, distance_from(leaps().answer), 1e-10)
