"""Seeded data on which a search for variances tends to fail, each with its formula for R."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_RANDOM_PARTS = (
    "(1 | a)",
    "(x | a)",
    "(x || a)",
    "(1 | a) + (1 | b)",
    "(1 | a/c)",
    "(x | a) + (1 | b)",
    "(x + z | a)",
    "(x | a) + (z | b)",
    "(0 + x | a) + (1 | b) + (1 | a:c)",
    "(x + z || a) + (1 | b)",
)


@dataclass(frozen=True)
class Case:
    name: str
    formula: str
    data: pl.DataFrame
    peer: str  # R's call, on the data frame d
    options: dict[str, Any] = field(default_factory=dict)


def _levels(random: np.random.Generator, count: int, rows: int) -> NDArray[np.int64]:
    """Every level has a row, and some may have most of them."""
    shares = random.dirichlet(np.full(count, random.choice([0.3, 1.0, 20.0])))
    return random.permutation(np.r_[np.arange(count), random.choice(count, rows - count, p=shares)])


def _effects(random: np.random.Generator, count: int, sds: Floats) -> Floats:
    """Levels × columns, often all but perfectly correlated."""
    rho = random.choice([0.0, 0.5, 0.95, 0.999, 1.0])
    shared, own = random.normal(size=(count, 1)), random.normal(size=(count, len(sds)))
    signs = random.choice([-1.0, 1.0], len(sds))
    return np.asarray((np.sqrt(rho) * shared * signs + np.sqrt(1 - rho) * own) * sds)


def _grouped(
    random: np.random.Generator, part: str, rows: int, counts: tuple[int, int], sds: list[float]
) -> tuple[dict[str, Any], Floats]:
    """The columns, and what the random effects add to each row."""
    a, b, c = (_levels(random, count, rows) for count in (*counts, 3))
    x, z = random.normal(size=(2, rows))
    z += random.choice([0.0, 2.0]) * x
    columns, total = np.column_stack([np.ones(rows), x, z]), np.zeros(rows)
    for codes, is_there in (
        (a, ["0 +" not in part, "x" in part, "x + z" in part]),
        (b, ["b" in part, False, "z | b" in part]),
        (3 * a + c, ["c" in part, False, False]),
    ):
        effects = _effects(random, codes.max() + 1, random.choice(sds, 3) * is_there)
        total += (effects[codes] * columns).sum(axis=1)
    return {"a": a, "b": b, "c": c, "x": x, "z": z}, total


def linear(count: int = 200, first: int = 0) -> Iterator[Case]:
    """Unbalanced, with few levels, sds from 0 to 1,000 times the residual one, and wild units."""
    for seed in range(first, first + count):
        random, part = np.random.default_rng([1, seed]), _RANDOM_PARTS[seed % len(_RANDOM_PARTS)]
        counts = int(random.choice([2, 3, 4, 6, 12, 40])), int(random.choice([2, 3, 5, 15]))
        rows = max(counts) * int(random.choice([4, 6, 15])) + 12
        sds = [0.0, 0.01, 0.1, 0.3, 1.0, 1.0, 3.0, 30.0, 1000.0]
        columns, y = _grouped(random, part, rows, counts, sds)
        is_weighted, is_reml = random.random() < 0.3, bool(random.random() < 0.6)
        weights = np.exp(random.normal(0, 1.5, rows)) if is_weighted else np.ones(rows)
        y += 1 + columns["x"] + random.normal(size=rows) / np.sqrt(weights)
        if random.random() < 0.4:
            y *= 10.0 ** random.integers(-6, 7)
            for name in "xz":
                shift = random.choice([0.0, 3.0, 100.0])
                columns[name] = (columns[name] + shift) * 10.0 ** random.integers(-4, 5)
        formula = f"y ~ x + z + {part}"
        yield Case(
            f"linear-{seed}",
            formula,
            pl.DataFrame(columns | {"y": y, "w": weights}),
            f"lmer({formula}, d, weights = w, REML = {str(is_reml).upper()})",
            {"reml": is_reml, "weights": "w" if is_weighted else None},
        )


# What is hard; the loss; the intercept; rows for each level; and the sds to choose from.
_LAPLACE_KINDS = (
    ("rare-events", "logistic", -4.0, 40, [0.0, 0.5, 1.5]),
    ("huge-variance", "logistic", 0.0, 15, [1.0, 4.0, 8.0]),
    ("tiny-groups", "logistic", -0.5, 3, [0.0, 0.5, 1.5]),
    ("probit", "probit", -1.0, 10, [0.0, 0.3, 2.0]),
    ("separation", "logistic", 0.0, 12, [0.3, 1.0]),
    ("rare-counts", "poisson", -3.0, 10, [0.0, 0.5, 1.5]),
    ("huge-counts", "poisson", 6.0, 5, [0.01, 0.3, 2.0]),
    ("near-poisson", "negative_binomial", 1.0, 10, [0.0, 0.3, 1.0]),
    ("overdispersed", "negative_binomial", 0.5, 10, [0.0, 0.3, 1.5]),
)
_FAMILIES = {
    "logistic": "binomial",
    "probit": "binomial('probit')",
    "poisson": "poisson",
    "negative_binomial": "nbinom2",
}


def laplace(count: int = 45, first: int = 0) -> Iterator[Case]:
    """Classes and counts. The counts have an offset."""
    for seed in range(first, first + count):
        kind, loss, intercept, size, sds = _LAPLACE_KINDS[seed % len(_LAPLACE_KINDS)]
        random = np.random.default_rng([2, seed])
        part = _RANDOM_PARTS[seed // len(_LAPLACE_KINDS) % 6]
        levels = int(random.choice([6, 15, 40])) * (3 if size < 5 else 1)
        rows = levels * size
        columns, scores = _grouped(random, part, rows, (levels, 8), sds)
        scores += intercept + 0.5 * columns["x"]
        exposure, terms = np.exp(random.normal(size=rows)), "x + z"
        if loss in ("logistic", "probit"):
            noise = random.logistic(size=rows) if loss == "logistic" else random.normal(size=rows)
            y = (scores > noise).astype(np.int64)
        else:
            theta = {"near-poisson": 300.0, "overdispersed": 0.4}.get(kind, 1e12)
            y = random.poisson(exposure * np.exp(scores) * random.gamma(theta, 1 / theta, rows))
            terms += " + offset(log(e))"
        if kind == "separation":
            columns["sure"], terms = y * (random.random(rows) < 0.2), terms + " + sure"
        formula = f"y ~ {terms} + {part}"
        yield Case(
            f"{kind}-{seed}",
            formula,
            pl.DataFrame(columns | {"y": y, "e": exposure}),
            f"glmmTMB({formula}, d, family = {_FAMILIES[loss]})",
            {"loss": loss},
        )


def _input(random: np.random.Generator, kind: str, rows: int) -> Floats:
    if kind == "skewed":
        return np.exp(random.normal(0, 1.5, rows))
    if kind == "few-values":
        return random.integers(0, 6, rows).astype(float)
    x = random.uniform(0, 6, rows)
    if kind == "outliers":
        x[:2] = 300.0, -40.0
    return x * 1e6 + 1e9 if kind == "units" else x


# Each term as we write it, and as mgcv does. Both put knots at quantiles of the distinct values.
_CURVE = "s(x, k=6)", "s(x, k=6, bs='cr')"
_TERMS = {
    "curve": ("s(x, k=12)", "s(x, k=12, bs='cr')"),
    "six": _CURVE,
    "two": tuple(f"{one} + {one.replace('(x', '(z')}" for one in _CURVE),
    "by": ("g + s(x, k=6, by=g)", "g + s(x, k=6, by=g, bs='cr')"),
    "te": ("te(x, z, k=5)", "te(x, z, k=5, np=FALSE)"),
    "ti": tuple(f"{one} + {one.replace('(x', '(z')} + ti(x, z, k=4)" for one in _CURVE),
    "cycle": ("s(x, k=8, period=6)", "s(x, k=8, bs='cc'), knots = list(x = seq(0, 6, len = 8))"),
}
_SMOOTH_FAMILIES = {
    "squared": "gaussian",
    "logistic": "binomial",
    "poisson": "poisson",
    "gamma": "Gamma('log')",
    "negative_binomial": "nb()",
    "cox": "cox.ph(), weights = died",
}
# The terms, the input x, the loss, and the size of the curve.
_SMOOTH_KINDS = (
    *((terms, "even", "squared", 1.0) for terms in _TERMS),
    *(("curve", x, "squared", 1.0) for x in ("skewed", "outliers", "units")),
    *(("curve", "even", "squared", size) for size in (0.0, 0.15, 1e4, np.inf)),
    ("six", "few-values", "squared", 1.0),
    ("two", "skewed", "squared", 0.2),
    ("te", "skewed", "squared", 1.0),
    *(("curve", "even", loss, 1.0) for loss in list(_SMOOTH_FAMILIES)[1:]),
    ("two", "skewed", "gamma", 1.0),
    ("by", "even", "logistic", 1.0),
    ("te", "even", "poisson", 1.0),
    ("ti", "even", "logistic", 1.0),
    ("cycle", "even", "poisson", 1.0),
    ("curve", "outliers", "logistic", 1.0),
    ("six", "few-values", "poisson", 1.0),
    ("curve", "even", "logistic", 5.0),
    ("two", "even", "poisson", 0.0),
    ("two", "skewed", "cox", 1.0),
    ("te", "even", "cox", 1.0),
    ("by", "even", "cox", 1.0),
    ("cycle", "even", "cox", 0.3),
    ("curve", "units", "cox", 3.0),
)


def smooths(count: int = len(_SMOOTH_KINDS), first: int = 0) -> Iterator[Case]:
    """A curve of infinite size stands for a response with no noise."""
    for seed in range(first, first + count):
        terms, kind, loss, size = _SMOOTH_KINDS[seed % len(_SMOOTH_KINDS)]
        random, rows = np.random.default_rng([3, seed]), 300
        x, z, g = _input(random, kind, rows), random.uniform(0, 1, rows), np.arange(rows) % 3
        phase = 2 * np.pi * np.searchsorted(np.sort(x), x) / rows
        curve = np.sin(phase) * (1 + 0.5 * (g - 1) if terms == "by" else 1.0)
        if terms in ("two", "te", "ti"):
            curve += np.cos(4 * z) * (1.0 if terms == "two" else np.cos(phase / 2))
        scores = np.sin(x) if np.isinf(size) else size * curve
        means = np.exp(scores.clip(-20, 20))
        y = {
            "squared": scores + (0.0 if np.isinf(size) else random.normal(0, 0.7, rows)),
            "logistic": (scores > random.logistic(size=rows)).astype(np.int64),
            "poisson": random.poisson(means),
            "gamma": means * random.gamma(3, 1 / 3, rows),
            "negative_binomial": random.poisson(2 * means * random.gamma(2, 1 / 2, rows)),
            "cox": random.exponential(size=rows) / means,
        }[loss]
        columns = {
            "x": x,
            "z": z,
            "g": np.array(list("pqr"))[g],
            "died": random.binomial(1, 0.7, rows),
        }
        ours, theirs = _TERMS[terms]
        yield Case(
            f"{terms}-{kind}-{loss}-{seed}",
            f"Surv(y, died) ~ {ours}" if loss == "cox" else f"y ~ {ours}",
            pl.DataFrame(columns | {"y": y}),
            f"gam(y ~ {theirs}, data = d, family = {_SMOOTH_FAMILIES[loss]}, method = 'REML')",
            {"loss": loss},
        )
