"""The same models as the textbooks write them, in dense matrices; and rows to fit them to."""

import functools
import warnings

import numpy as np
import polars as pl
from scipy.interpolate import CubicSpline
from scipy.linalg import block_diag
from scipy.optimize import minimize_scalar

import leastwise as lw


@functools.cache
def rows(count=150, seed=0):
    """`a` and `b` are crossed and unbalanced, and `c` lies within `a`."""
    rng = np.random.default_rng(seed)
    a = rng.permutation(np.r_[np.arange(10), rng.integers(0, 10, (2, count - 10)).min(axis=0)])
    b, c = rng.integers(0, 6, count), rng.integers(0, 3, count)
    x, z, t = *rng.normal(size=(2, count)), rng.uniform(0, 6, count)
    own = rng.normal(size=(10, 2)) @ [[0.8, 0.2], [0.0, 0.6]]
    score = own[a, 0] + x * (0.5 + own[a, 1]) - 0.4 * z + np.sin(t)
    score += 0.6 * rng.normal(size=6)[b] + 0.6 * rng.normal(size=(10, 3))[a, c]
    return pl.DataFrame(
        {"a": a, "b": b, "c": c, "x": x, "z": z, "t": t}
        | {
            "w": rng.uniform(0.3, 3, count),
            "f": rng.integers(1, 4, count),
            "y": score + 0.5 * rng.normal(size=count),
            "yes": score > rng.logistic(size=count),
            "wins": rng.binomial(5, 1 / (1 + np.exp(-score))),
            "count": rng.poisson(np.exp(1 + score / 2) * rng.gamma(4, 1 / 4, count)),
            "time": rng.exponential(np.exp(-score)),
            "died": (rng.random(count) < 0.8) * 1,
        }
    )


def quietly(formula, data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lw.LeastwiseWarning)
        return lw.fit(formula, data, **options)


def kinds_of_warning(model):
    return [one.kind for one in model._fit.warnings]


def sds_of(model):
    return [sd for own in (model.random_sd or {}).values() for sd in own.values()]


def columns(data, *names):
    return np.column_stack([np.ones(len(data)) if it == "Intercept" else data[it] for it in names])


class Effects:
    """A model's Z, and the covariance of its effects as a function of sds and correlations."""

    def __init__(self, model, data):
        self.labels, self.blocks, parameters, parts = [], [], [], []
        for name, sds in model.random_sd.items():
            keys = data.select(pl.concat_str(name.split(":"), separator=":")).to_series()
            levels, codes = np.unique(keys.to_numpy().astype(str), return_inverse=True)
            products = np.eye(len(levels))[codes][:, :, None] * columns(data, *sds)[:, None]
            parts.append(products.reshape(len(data), -1))
            self.labels += [(name, level, term) for level in levels for term in sds]
            own, terms = model.random_correlation.get(name, {}), list(sds)
            pairs = [(j, k) for j, it in enumerate(terms) for k in range(j) if it in own]
            parameters += [*sds.values(), *(own[terms[j]][terms[k]] for j, k in pairs)]
            self.blocks.append((len(levels), len(terms), pairs))
        self.z, self.parameters = np.hstack(parts), np.array(parameters)

    def covariance(self, parameters):
        left, parts = iter(parameters), []
        for levels, width, pairs in self.blocks:
            sds, table = np.array([next(left) for _ in range(width)]), np.eye(width)
            for j, k in pairs:
                table[j, k] = table[k, j] = next(left)
            parts.append(np.kron(np.eye(levels), table * np.outer(sds, sds)))
        return block_diag(*parts)


def slopes(function, at, step=1e-4):
    moves = step * np.eye(len(at))
    return np.array([function(at + one) - function(at - one) for one in moves]) / (2 * step)


def curvatures(function, at, step=1e-3):
    moves, table = step * np.eye(len(at)), np.zeros((len(at), len(at)))
    middle = function(at)
    for j, k in zip(*np.tril_indices(len(at)), strict=True):
        move = moves[j] + moves[k]
        table[j, k] = table[k, j] = (
            function(at + move) + function(at - move) - 2 * middle
        ) / step**2
    return (table - table.diagonal() / 4 - table.diagonal()[:, None] / 4) / 2


def penalised_mode(derivatives, penalty, start=None):
    """Of f + bᵀ S b / 2, given f with its gradient and Hessian. Gives b, twice that, and H + S."""
    coef = np.zeros(len(penalty)) if start is None else start
    for _ in range(50):
        value, gradient, hessian = derivatives(coef)
        step = np.linalg.solve(hessian + penalty, gradient + penalty @ coef)
        if np.abs(step).max() < 1e-11:
            return coef, 2 * value + coef @ penalty @ coef, hessian + penalty
        coef = coef - step / max(np.abs(step).max(), 1.0)
    raise AssertionError("no mode")


def cubic_splines(x, knots, ends="natural"):
    """The curves that are 1 at one knot, at x; and ∫ f″² by Gauss's rule, which is exact for it."""
    count = len(knots) - 1 if ends == "periodic" else len(knots)
    spline = CubicSpline(knots, np.eye(count)[np.arange(len(knots)) % count], bc_type=ends)
    middles, halves = (knots[1:] + knots[:-1]) / 2, np.diff(knots) / 2
    roots = [spline(middles + it * halves / 3**0.5, 2) * halves[:, None] ** 0.5 for it in (-1, 1)]
    return spline(x), sum(one.T @ one for one in roots)


def smoothest(derivatives, penalty, df=None):
    """The mode, the covariance and the edf at REML's weight. With `df`, for least squares."""
    rank = np.linalg.matrix_rank(penalty)

    def criterion(log_weight):
        _, value, hessian = penalised_mode(derivatives, np.exp(log_weight) * penalty)
        value = value if df is None else df * np.log(value)
        return value + np.linalg.slogdet(hessian)[1] - rank * log_weight

    penalty = penalty * np.exp(minimize_scalar(criterion, bounds=(-8, 8)).x)
    coef, _, hessian = penalised_mode(derivatives, penalty)
    inverse = np.linalg.inv(hessian)
    return coef, inverse, len(coef) - np.vdot(inverse, penalty)
