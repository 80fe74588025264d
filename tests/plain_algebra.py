"""A table, options to fit it with, and each such fit worked out with dense NumPy algebra."""

import numpy as np
import polars as pl
from scipy.linalg import null_space
from scipy.optimize import lsq_linear

RANDOM = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {
        **dict(zip("xzo", RANDOM.normal(size=(3, 240)) / 2, strict=True)),
        "g": RANDOM.choice(list("abc"), 240),
        "site": RANDOM.integers(12, size=240),
        "half": RANDOM.integers(2, size=240),
        "day": RANDOM.integers(30, size=240),
        "n": RANDOM.integers(1, 4, 240),
        "w": RANDOM.uniform(0.5, 2, 240),
    }
).with_columns(
    e=pl.col("z") + RANDOM.normal(size=240) / 4,
    y=(pl.col("x").exp() * 3 + RANDOM.poisson(2, 240)).ceil(),
    gappy=pl.when(pl.col("w") > 0.7).then(RANDOM.normal(size=240)),
    region=pl.col("site") % 2,
)
ALPHA, HIGHEST_X, LAGS = 0.1, 0.2, 2
OPTIONS = {
    "offset": {"terms": " + offset(o)"},
    "absorbed": {"absorbed": " | site"},
    "instruments": {"instruments": " | e ~ z"},
    "poisson": {"loss": "poisson"},
    "weights": {"weights": "w"},
    "frequency": {"frequency": "n"},
    "cluster": {"cluster": "site"},
    "by": {"by": "half"},
    "where": {"where": "o > -0.5"},
    "fill": {"fill": True},
    "ridge": {"alpha": ALPHA, "coding": "full"},
    "constraints": {"constraints": f"x <= {HIGHEST_X}, . >= 0"},
    "original": {"response": "log(y)", "original_scale": True},
    "hc3": {"cov": "hc3"},
    "newey_west": {"cov": "newey-west", "time": "day", "lags": LAGS},
    "strata": {"strata": "region"},
}


class ByAlgebra:
    """Under `by`, the fit of the second half. Absorbed effects are dummies after the `terms`."""

    def __init__(self, chosen):
        self.chosen, self.sample = {*chosen}, ROWS
        if "frequency" in chosen:
            self.sample = ROWS[np.repeat(np.arange(len(ROWS)), ROWS["n"])]
        rows = self.sample.filter(pl.col("o") > -0.5) if "where" in chosen else self.sample
        rows = rows.filter(half=1) if "by" in chosen else rows
        rows = rows if "fill" in chosen else rows.drop_nulls("gappy")
        self.rows = rows = rows.filter(pl.len().over("site") > 1) if "absorbed" in chosen else rows
        self.w = rows["w"].to_numpy() if "weights" in chosen else np.ones(len(rows))
        self.y = (rows["y"].log() if "original" in chosen else rows["y"]).to_numpy()
        self.offset = rows["o"].to_numpy() if "offset" in chosen else 0
        columns = self._columns()
        self.terms, self.x = list(columns), np.column_stack([*columns.values()])
        if "absorbed" in chosen:
            self.x = np.c_[self.x, rows["site"].to_dummies()]
        self.regressors = self._first_stage() if "instruments" in chosen else self.x
        self.coef, self.is_free = self._solve()
        self.scores = self.x @ self.coef + self.offset

    def _columns(self):
        rows, chosen = self.rows, self.chosen
        columns = {} if "absorbed" in chosen else {"Intercept": np.ones(len(rows))}
        mark, levels = ("", "abc") if "ridge" in chosen else ("T.", "bc")
        columns |= {f"g[{mark}{level}]": rows["g"] == level for level in levels}
        columns |= {"x": rows["x"], "gappy": rows["gappy"].fill_null(strategy="mean")}
        if "fill" in chosen:
            columns["missing(gappy)"] = rows["gappy"].is_null()
        if "instruments" in chosen:
            columns["e"] = rows["e"]
        return {name: np.array(column, dtype=float) for name, column in columns.items()}

    def _first_stage(self):
        z = self.x.copy()
        z[:, self.terms.index("e")] = self.rows["z"]
        return z @ np.linalg.solve(z.T * self.w @ z, z.T * self.w @ self.x)

    def _solve(self):
        """By Newton's steps on the mean loss + alpha/2 Σ (sd b)², within bounds."""
        x, y, w = self.regressors, self.y, self.w / self.w.sum()
        low, high = np.full((2, x.shape[1]), [[-np.inf], [np.inf]])
        if "constraints" in self.chosen:
            low[1:], high[self.terms.index("x")] = 0, HIGHEST_X
        alpha = ALPHA if "ridge" in self.chosen else 0
        ridge = np.diag(np.sqrt(alpha * w @ (x - w @ x) ** 2))

        def solved(target, weights):
            system = np.r_[x * weights[:, None] ** 0.5, ridge]
            right = np.r_[(target - self.offset) * weights**0.5, np.zeros(len(ridge))]
            return lsq_linear(system, right, (low, high), "bvls", tol=1e-14)

        found = solved(np.log(y) if "poisson" in self.chosen else y, w)
        for _ in range(8 if "poisson" in self.chosen else 0):
            mean = np.exp(x @ found.x + self.offset)
            found = solved(np.log(mean) + y / mean - 1, w * mean)
        return found.x, found.active_mask == 0

    @property
    def is_logarithmic(self):
        return bool({"poisson", "original"} & self.chosen)

    def mean(self, scores):
        """In the units of y."""
        if "original" in self.chosen:
            return np.exp(scores) * np.average(np.exp(self.y - self.scores), weights=self.w)
        return np.exp(scores) if self.is_logarithmic else scores

    def covariance(self):
        """And the degrees of freedom of its tests. Binding constraints count as equalities."""
        basis = null_space(np.diag(~self.is_free * 1.0))
        x, is_poisson = self.regressors @ basis, "poisson" in self.chosen
        (n, k), fitted = x.shape, np.exp(self.scores) if is_poisson else self.scores
        curvatures, residuals = self.w * fitted if is_poisson else self.w, self.y - fitted
        bread = np.linalg.inv(x.T * curvatures @ x)
        moves = (self.w * residuals)[:, None] * x @ bread  # of the coefficients, by each row
        df = np.inf if is_poisson else n - k
        if {"absorbed", "cluster"} <= self.chosen:  # effects within clusters count as one
            k = len(self.terms) + 1
        if "strata" in self.chosen:
            found, spare = self._stratified(moves)
            df = max(spare + 1 - k, 1)
        elif "cluster" in self.chosen:
            sums = _sums_by(self.rows["site"], moves)
            df = len(sums) - 1
            found = sums.T @ sums * len(sums) / df * (n - 1) / (n - k)
        elif "newey_west" in self.chosen:
            sums = _sums_by(self.rows["day"], moves)
            apart = np.abs(np.subtract.outer(*[np.arange(len(sums))] * 2))
            found = sums.T @ np.maximum(1 - apart / (LAGS + 1), 0) @ sums * n / (n - k)
            df = min(df, len(sums) - 1)
        elif "hc3" in self.chosen:
            leverages = curvatures * np.sum(x @ bread * x, axis=1)
            found = moves.T / (1 - leverages) ** 2 @ moves
        else:
            found = bread if is_poisson else bread * (self.w @ residuals**2) / (n - k)
        return basis @ found @ basis.T, df

    def _stratified(self, moves):
        """And the units less the strata. A unit with no fitted row has a sum of 0."""
        total, spare = 0, 0
        for (region,), drawn in self.sample.group_by("region"):
            is_own = (self.rows["region"] == region).to_numpy()
            sums, units = moves[is_own], len(drawn)
            if "cluster" in self.chosen:
                sums, units = (
                    _sums_by(self.rows["site"].filter(is_own), sums),
                    drawn["site"].n_unique(),
                )
            total += units * np.cov(np.pad(sums, [(0, units - len(sums)), (0, 0)]).T)
            spare += len(sums) - 1
        return total, spare

    def effect_of_x(self):
        """The average slope of the prediction, and its gradient in the coefficients."""
        at = self.terms.index("x")
        unit = np.eye(len(self.coef))[at]
        if not self.is_logarithmic:
            return self.coef[at], unit
        counts = self.w if "strata" in self.chosen else np.ones(len(self.w))
        shares = self.mean(self.scores) * counts / counts.sum()
        return self.coef[at] * shares.sum(), unit * shares.sum() + self.coef[at] * shares @ self.x


def _sums_by(keys, values):
    keys = keys.to_numpy()
    return (np.unique(keys)[:, None] == keys) @ values
