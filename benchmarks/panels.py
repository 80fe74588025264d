"""Absorbed effects: races against R's fixest and pyfixest, and a file larger than memory."""

import json

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.linalg import splu

import leastwise as lw
from benchmarks.harness import (
    DATA,
    OURS,
    Race,
    call,
    command,
    distance_from,
    if_installed,
    kept,
    r_call,
)

NUMBERS = [f"x{j}" for j in range(5)]
CATEGORIES = ["worker", "firm", "period"]
FORMULA = f"y ~ {' + '.join(NUMBERS)} | {' + '.join(CATEGORIES)}"
SLOPES = np.array([0.5, -0.3, 0.2, 0.1, -0.1])


def payroll(rng, worker, firm, period, loss="squared"):
    effects = (np.sin(worker) + np.cos(firm) + np.sin(period)) / 3
    x = rng.standard_normal((5, len(worker))) + effects
    score = SLOPES @ x + effects
    y = rng.poisson(np.exp(score)) if loss == "poisson" else score + rng.standard_normal(len(score))
    columns = {"y": y.round(5), **dict(zip(NUMBERS, x.round(5), strict=True))}
    return pl.DataFrame(columns | {"worker": worker, "firm": firm, "period": period})


def at_random(rows, levels, loss="squared", seed=0):
    rng = np.random.default_rng(seed)
    return payroll(rng, *(rng.integers(0, count, rows) for count in levels), loss)


def seldom_moving(rows):
    """Ten years, in each of which a tenth of the workers move to one of 40 near firms."""
    rng, workers, firms = np.random.default_rng(0), rows // 10, rows // 230
    moves = rng.integers(-20, 21, (workers, 10)) * (rng.random((workers, 10)) < 0.1)
    firm = (rng.integers(0, firms, (workers, 1)) + moves.cumsum(axis=1)) % firms
    worker, year = np.divmod(np.arange(rows), 10)
    return payroll(rng, worker, firm.ravel(), year).sample(fraction=1, shuffle=True, seed=0)


def true_slopes(frame, is_direct, weights=None, y=None):
    """With the dummies' normal equations solved by a sparse LU, or else by a dozen sweeps."""
    z = frame.select(*NUMBERS, "y").to_numpy(order="c", writable=True).astype(float)
    z[:, -1] = z[:, -1] if y is None else y
    weights, rows = np.ones(len(z)) if weights is None else weights, np.arange(len(z) + 1)
    codes = [np.unique(frame[name], return_inverse=True)[1] for name in CATEGORIES]
    dummies, left = [sparse.csr_array((np.ones(len(z)), one, rows)) for one in codes], z.copy()
    if is_direct:
        both = sparse.hstack(dummies)
        lu = splu(
            (both.T @ both + 1e-9 * sparse.eye_array(both.shape[1])).tocsc(), diag_pivot_thresh=0
        )
        for _ in range(4):
            left -= both @ lu.solve(both.T @ left)
    for _ in range(0 if is_direct else 12):
        for one in dummies:
            left -= one @ ((one.T @ (left * weights[:, None])).T / (one.T @ weights)).T
    gram = (left.T * weights) @ left
    return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])


def race(name, work, frame, truth, loss="squared"):
    def ours():
        return lw.fit(FORMULA, frame, loss=loss, cluster="firm").coef

    function = "fepois" if loss == "poisson" else "feols"
    fit = f"coef({function}({FORMULA}, d, cluster = ~firm, nthreads = 0, notes = FALSE))"
    peer = r_call("fixest", fit, kept(f"{name}-{len(frame)}.csv", lambda: frame))

    def pyfixest():
        import pyfixest as pf

        fit, table = getattr(pf, function), frame.to_pandas()
        options = {"vcov": {"CRV1": "firm"}, "demeaner": pf.LsmrDemeaner(), "copy_data": False}
        return call(lambda: fit(FORMULA, table, **options).coef().to_numpy())

    contenders = {
        OURS: call(ours),
        f"R's {function}": peer,
        "pyfixest with LsmrDemeaner": if_installed("pyfixest", pyfixest),
    }
    return Race(f"{len(frame):,} rows, {work}; clustered", contenders, distance_from(truth), 1e-10)


def well_connected(rows):
    frame = at_random(rows, (3 * rows // 25, rows // 200, 8))
    work = "absorbing workers, firms at random, and years"
    return race("workers", work, frame, true_slopes(frame, is_direct=False))


def poorly_connected(rows):
    frame = seldom_moving(rows)
    work = "absorbing workers, the near firms that they seldom change, and years"
    return race("movers", work, frame, true_slopes(frame, is_direct=True))


def counts(rows):
    frame = at_random(rows, (rows // 10, rows // 250, 10), "poisson")
    # At the maximum, a step of Newton's method leads back to it.
    means = call(lambda: lw.fit(FORMULA, frame, loss="poisson").predict(frame))().answer
    used, means = frame.filter(np.isfinite(means)), means[np.isfinite(means)]
    truth = true_slopes(used, False, means, np.log(means) + used["y"].to_numpy() / means - 1)
    return race("counts", "Poisson, absorbing workers, firms and years", frame, truth, "poisson")


def beyond_memory(rows):
    """A hundred Parquet files, and the first ten of them; the levels are the same."""
    levels = rows // 100, rows // 2000, 100
    (DATA / f"payroll-{rows}").mkdir(parents=True, exist_ok=True)
    paths = [
        kept(f"payroll-{rows}/{n:02}.parquet", lambda n=n: at_random(rows // 100, levels, seed=n))
        for n in range(100)
    ]
    for count in (10, 10, 100):  # the first run brings the files into memory
        pattern = paths[0].with_name("0?.parquet" if count == 10 else "*.parquet")
        run = command("fit", FORMULA, pattern, "--cluster", "firm", "--json", read=json.loads)()
        coef, errors = (np.array(list(run.answer[key].values())) for key in ("coef", "std_error"))
        yield (
            f"{count * rows // 100:,} rows take {run.seconds:.1f} s and {run.peak / 1e6:.0f} MB; "
            f"{run.answer['digits']} digits; the slopes are within "
            f"{np.max(np.abs(coef - SLOPES) / errors):.1f} standard errors of the truth"
        )
