"""The criteria of models with random effects, written plainly, to check the contenders by."""

import itertools

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.special import expit


def newton_step(function, point, width=2e-4):
    """The point after one step towards the minimum, with derivatives by differences."""
    moves, centre = width * np.eye(len(point)), function(point)
    above, below = (np.array([function(point + move) for move in own]) for own in (moves, -moves))
    hessian = np.diag(above + below - 2 * centre)
    for i, j in itertools.combinations(range(len(point)), 2):
        both = function(point + moves[i] + moves[j]) - above[i] - above[j] + centre
        hessian[i, j] = hessian[j, i] = both
    return point - width * np.linalg.solve(hessian, (above - below) / 2)


def by_level(frame, grouping, slopes=()):
    """Z, with each level's intercept and slopes side by side."""
    values = np.column_stack([np.ones(len(frame)), *(frame[name] for name in slopes)])
    codes, width = np.unique(frame[grouping], return_inverse=True)[1], values.shape[1]
    columns = codes[:, None] * width + np.arange(width)
    return sparse.csr_array((values.ravel(), columns.ravel(), np.arange(0, values.size + 1, width)))


def restricted_optimum(frame, terms, groupings, slopes, start):
    """REML's coefficients and `spreads`, a step on from the spreads `start`. The first grouping has
    the random slopes. With λ the roots of the variances over σ², the criterion is
    log |λ Zᵀ Z λ + I| + log |Xᵀ V⁻¹ X| + (n − p) log r²."""
    width, free = 1 + len(slopes), 1 + len(terms)
    first = by_level(frame, groupings[0], slopes)
    others = [by_level(frame, name) for name in groupings[1:]]
    fixed = np.column_stack([np.ones(len(frame)), frame.select(*terms, "y").to_numpy()])
    rest = sparse.hstack([*others, sparse.csr_array(fixed)], format="csr")
    blocks = sparse.bsr_array(first.T @ first, blocksize=(width, width)).data
    cross, gram, levels = first.T @ rest, (rest.T @ rest).toarray(), np.arange(len(blocks) + 1)
    counts, lower = [one.shape[1] for one in others], np.tril_indices(width)

    def fit(parameters):
        root = np.zeros((width, width))
        root[lower], sds = np.split(parameters, [len(lower[0])])
        own = root.T @ blocks @ root + np.eye(width)
        inverse = sparse.bsr_array((root @ np.linalg.solve(own, root.T), levels[:-1], levels))
        scales = np.r_[np.repeat(sds, counts), np.ones(free + 1)]
        table = (gram - (cross.T @ (inverse @ cross)).toarray()) * scales * scales[:, None]
        table[np.diag_indices(sum(counts))] += 1
        upper, df = cholesky(table), len(frame) - free
        logs = 2 * np.log(upper.diagonal())
        value = np.linalg.slogdet(own)[1].sum() + logs[:-1].sum() + df * logs[-1]
        corner, sigma = upper[-free - 1 :, -free - 1 :], upper[-1, -1] / np.sqrt(df)
        coef = solve_triangular(corner[:-1, :-1], corner[:-1, -1])
        return value, np.r_[coef, sigma * root[lower], sigma * sds, sigma]

    return fit(newton_step(lambda point: fit(point)[0], start[:-1] / start[-1]))[1]


def spreads(covariances, *sigma):
    """The lower triangle of each covariance's Cholesky factor, by rows; and any residual sd."""
    roots = [np.linalg.cholesky(np.atleast_2d(one)) for one in covariances]
    return np.concatenate([*(root[np.tril_indices(len(root))] for root in roots), sigma])


def laplace_optimum(frame, terms, grouping, start):
    """The coefficients and the sd of a logistic model's intercepts, a step on from `start`."""
    x, y = frame.select(terms).to_numpy(), frame["y"].to_numpy()
    codes = np.unique(frame[grouping], return_inverse=True)[1]
    u = np.zeros(codes.max() + 1)  # each search for the mode starts from the last

    def criterion(point):
        fixed, sd = point[0] + x @ point[1:-1], point[-1]
        for _ in range(50):
            chances = expit(scores := fixed + sd * u[codes])
            curvatures = 1 + sd**2 * np.bincount(codes, chances * (1 - chances))
            step = (sd * np.bincount(codes, y - chances) - u) / curvatures
            if np.abs(step).max() < 1e-11:
                deviance = 2 * (np.logaddexp(0, scores) - y * scores).sum()
                return deviance + u @ u + np.log(curvatures).sum()
            u[:] += step.clip(-1, 1)
        raise RuntimeError("the mode was not found")

    return newton_step(criterion, start)
