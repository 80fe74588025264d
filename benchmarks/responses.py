"""Lifetimes and ordered classes: races against R's survival and ordinal."""

import numpy as np
import polars as pl
from scipy.special import expit

import leastwise as lw
from benchmarks.harness import OURS, Race, call, distance_from, kept, normal_inputs, r_call

NUMBERS = [f"x{j}" for j in range(20)]
TERMS = " + ".join(NUMBERS)
SLOPES = np.linspace(-0.3, 0.3, len(NUMBERS))


def lifetimes(rows):
    """In days, for up to ten years."""
    rng = np.random.default_rng(0)
    columns, score = normal_inputs(rng, rows, SLOPES)
    life, follow_up = rng.exponential(1000 * np.exp(-score)), rng.uniform(0, 3650, rows)
    time, died = np.ceil(np.minimum(life, follow_up)), (life < follow_up).astype(int)
    clinic = rng.integers(0, rows // 100, rows)
    return pl.DataFrame({"time": time, "died": died, "clinic": clinic, **columns})


def efron_step(frame, model):
    """The fit's slopes after one more step of Newton's method, on a gradient summed here."""
    x, time = frame.select(NUMBERS).to_numpy(), frame["time"].to_numpy().astype(int)
    died, risks = frame["died"].to_numpy() == 1, np.exp(x @ model.coef)
    at_risk = np.cumsum(np.bincount(time, risks)[::-1])[::-1]
    ties, tied = np.bincount(time, died), np.bincount(time, risks * died)
    days = np.sort(time[died])
    gone = (np.arange(len(days)) - np.searchsorted(days, days)) / ties[days]
    hazards = 1 / (at_risk[days] - gone * tied[days])
    met, spared = (np.bincount(days, one, len(ties)) for one in (hazards, gone * hazards))
    expected = risks * (np.cumsum(met)[time] - died * spared[time])
    return model.coef + model.covariance @ ((died - expected) @ x)


def cox(rows, is_clustered=False):
    frame, formula = lifetimes(rows), f"Surv(time, died) ~ {TERMS}"
    cluster, argument = ("clinic", ", cluster = clinic") if is_clustered else (None, "")
    path = kept(f"lifetimes-{rows}.csv", lambda: frame)
    contenders = {
        OURS: call(lambda: lw.fit(formula, frame, cluster=cluster).coef),
        "R's coxph": r_call("survival", f"coef(coxph({formula}, d{argument}))", path),
    }
    work = f"{rows:,} rows × 20, Cox, times in days{'; clustered' if is_clustered else ''}"
    return Race(work, contenders, distance_from(efron_step(frame, lw.fit(formula, frame))), 1e-9)


def ratings(rows):
    rng = np.random.default_rng(0)
    columns, score = normal_inputs(rng, rows, SLOPES)
    rating = np.digitize(score + rng.logistic(size=rows), [-1.5, -0.5, 0.5, 1.5])
    return pl.DataFrame({"rating": rating, **columns})


def ordinal_step(frame, model):
    """Likewise for the proportional odds."""
    x, y = frame.select(NUMBERS).to_numpy(), frame["rating"].to_numpy()
    slopes, cuts = np.split(model.coef, [len(NUMBERS)])
    below, above = expit(np.r_[-np.inf, cuts, np.inf][[y, y + 1]] - x @ slopes)
    lower, upper = (one * (1 - one) / (above - below) for one in (below, above))
    of_cuts = np.bincount(y, upper)[:-1] - np.bincount(y, lower)[1:]
    return (model.coef + model.covariance @ np.r_[(lower - upper) @ x, of_cuts])[: len(NUMBERS)]


def ordinal(rows):
    frame, formula = ratings(rows), f"rating ~ {TERMS}"

    def ours():
        return lw.fit(formula, frame, loss="ordinal")

    path, setup = kept(f"ratings-{rows}.csv", lambda: frame), "d$rating <- ordered(d$rating); "
    contenders = {
        OURS: call(lambda: ours().coef[: len(NUMBERS)]),
        "R's clm": r_call("ordinal", f"clm({formula}, data = d)$beta", path, setup),
    }
    truth = ordinal_step(frame, ours())
    return Race(f"{rows:,} rows × 20, five ordered classes", contenders, distance_from(truth), 1e-9)
