"""One row for each loss: a response that suits it, and its formula written out independently."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, xlogy

import leastwise as lw


class OwnCounts(lw.Loss):
    """A user's loss with a mean function and a parameter: Poisson's, with a base other than e."""

    def __init__(self, rate):
        self.rate = rate

    def value(self, y, scores):
        return self.mean(scores) - y * self.rate * scores

    def derivative(self, y, scores):
        return self.rate * (self.mean(scores) - y)

    def second_derivative(self, y, scores):
        return self.rate**2 * self.mean(scores)

    def mean(self, scores):
        return np.exp(self.rate * scores)


def table(rows=400, seed=0):
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, rows))
    g = random.permutation(np.resize(list("abc"), rows))
    score = 0.3 + 0.6 * x - 0.3 * z + 0.5 * (g == "b")
    trials, mean = random.integers(1, 9, rows), np.exp(score)
    hits = random.binomial(trials, expit(score))
    return pd.DataFrame(
        {
            "x": x,
            "z": 5 + 2 * z + x,
            "noise": noise,
            "g": g,
            "w": random.uniform(0.5, 2, rows),
            "n": random.integers(0, 4, rows),
            "shift": random.normal(0, 0.3, rows),
            "site": np.arange(rows) % 40,
            "fold": np.arange(rows) % 3,
            "number": score + random.standard_t(4, rows),
            "count": random.poisson(mean),
            "large": random.poisson(60 * mean),
            "spread": random.poisson(mean * random.gamma(2, 0.5, rows)),
            "amount": random.gamma(3, mean / 3),
            "claim": random.gamma(2 * random.poisson(mean), 0.5),
            "yes": (random.random(rows) < expit(2 * score - 1)).astype(int),
            "hits": hits,
            "misses": trials - hits,
            "trials": trials,
            "share": hits / trials,
        }
    )


@dataclass(frozen=True)
class Case:
    loss: object
    response: str
    value: object  # of y and the scores, up to a term in y
    mean: object = np.exp
    alpha: float = 0.0

    def __str__(self):
        return f"{self.loss if isinstance(self.loss, str) else 'own'}-{self.response}"

    @property
    def formula(self):
        return f"{self.response} ~ x + z + g"

    @property
    def options(self):
        return {"loss": self.loss, "alpha": self.alpha}

    @property
    def classifies(self):
        return self.response == "yes"

    def fit(self, data, formula=None, **options):
        return lw.fit(formula or self.formula, data, **self.options | options)


def _binomial(name, response, mean):
    return Case(name, response, lambda y, s: -xlogy(y, mean(s)) - xlogy(1 - y, 1 - mean(s)), mean)


def _same(scores):
    return scores


def _huber(y, s):
    return np.where(abs(y - s) < 1.2, (y - s) ** 2 / 2, 1.2 * abs(y - s) - 0.72)


FIXED = [
    Case("squared", "number", lambda y, s: (y - s) ** 2 / 2, _same),
    Case("huber(1.2)", "number", _huber, _same),
    Case("quantile(0.8)", "number", lambda y, s: (y - s) * (0.8 - (y < s)), _same),
    Case("poisson", "count", lambda y, s: np.exp(s) - y * s),
    Case("negative_binomial(2)", "spread", lambda y, s: (y + 2) * np.log(2 + np.exp(s)) - y * s),
    Case("gamma", "amount", lambda y, s: y * np.exp(-s) + s),
    Case("tweedie(1.5)", "claim", lambda y, s: 2 * y * np.exp(-s / 2) + 2 * np.exp(s / 2)),
    _binomial("logistic", "yes", expit),
    _binomial("logistic", "share", expit),
    _binomial("probit", "yes", stats.norm.cdf),
    _binomial("cloglog", "yes", lambda s: -np.expm1(-np.exp(s))),
    Case("exponential", "yes", lambda y, s: np.exp((1 - 2 * y) * s), lambda s: expit(2 * s)),
    Case("hinge", "yes", lambda y, s: np.maximum(1 + (1 - 2 * y) * s, 0), None, alpha=0.02),
    Case(OwnCounts(0.5), "large", lambda y, s: np.exp(s / 2) - y * s / 2, lambda s: np.exp(s / 2)),
]
# These estimate their parameter.
CASES = [*FIXED, Case("huber", "number", None, _same), Case("negative_binomial", "spread", None)]


def design(frame):
    return np.column_stack([np.ones(len(frame)), frame.g == "b", frame.g == "c", frame.x, frame.z])


def weights_of(model):
    """In the order of `design`."""
    named = dict(zip(model.terms, model.coef, strict=True))
    return np.array([named[term] for term in ("Intercept", "g[T.b]", "g[T.c]", "x", "z")])
