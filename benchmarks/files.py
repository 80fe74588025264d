"""Races of whole processes on files, and the checks that memory stays flat."""

import json
import shutil
import sys
import tempfile
from importlib import resources

import numpy as np
import polars as pl
from scipy import sparse

from benchmarks.harness import (
    DATA,
    OURS,
    Race,
    Run,
    command,
    distance_from,
    if_installed,
    in_r,
    kept,
    process,
    script,
)

NUMBERS = [f"x{j}" for j in range(18)]
FORMULA = f"y ~ {' + '.join(NUMBERS)} + region + store"

_READ = """
import json, sys, pandas as pd
path, formula = sys.argv[1:]
data = pd.read_parquet(path) if path.endswith("parquet") else pd.read_csv(path, engine="pyarrow")
"""
_GLUM = f"""{_READ}
from glum import GeneralizedLinearRegressor
y = data.pop("y")
data = data.astype(dict(region="category", store="category"))
fit = GeneralizedLinearRegressor(alpha=0, drop_first=True).fit(data, y)
print(json.dumps(fit.coef_[:18].tolist()))
"""
_STATSMODELS = """
import json, sys, pandas as pd, statsmodels.formula.api as smf
fit = smf.ols(sys.argv[2], pd.read_csv(sys.argv[1])).fit()
print(fit.summary(), file=sys.stderr)
print(json.dumps([fit.params["flipper_length_mm"]]))
"""
_LM = 'fit <- lm(as.formula(a[2]), read.csv(a[1])); summary(fit); coef(fit)["flipper_length_mm"]'
_FEOLS = "setFixest_nthreads(0); coef(feols(as.formula(a[2]), fread(a[1]), vcov = 'iid'))"
_FIRST_CALL = """
import json, sys, time, numpy as np
{imports}
# Each row comes twice, with errors of 1 and -1, so the slopes are known.
x = np.random.default_rng(0).standard_normal((int(sys.argv[1]) // 2, 40)).repeat(2, axis=0)
y = np.einsum("ij,j", x, np.arange(40.0)) + np.resize([1.0, -1.0], len(x))
start = time.perf_counter()
coef = {fit}
print(json.dumps([time.perf_counter() - start, *coef]))
"""
_BARE_READ = """
import sys, polars as pl
print(sum(map(len, getattr(pl, "scan_" + sys.argv[2])(sys.argv[1]).collect_batches())))
"""


def sales(rows):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((18, rows)) + rng.uniform(-2, 2, (18, 1))).round(5)
    region, store = rng.integers(0, 70, rows), rng.integers(0, 260, rows)
    y = rng.standard_normal(18) @ x + np.sin(region) + np.cos(store) + rng.standard_normal(rows)
    columns = {"y": y.round(5), **dict(zip(NUMBERS, x, strict=True))}
    columns["region"] = pl.Series([f"r{k:02}" for k in range(70)]).gather(region)
    columns["store"] = pl.Series([f"s{k:03}" for k in range(260)]).gather(store)
    return pl.DataFrame(columns)


def sales_file(rows, kind):
    return kept(f"sales-{rows}.{kind}", lambda: sales(rows))


def true_slopes(rows):
    """Of the numbers, from the normal equations with the dummies eliminated."""
    frame = pl.read_parquet(sales_file(rows, "parquet"))
    codes = [frame[name].str.slice(1).cast(pl.Int32).to_numpy() for name in ("region", "store")]
    columns = np.column_stack([codes[0], 70 + codes[1]]).ravel()
    dummies = sparse.csr_array((np.ones(2 * rows), columns, np.arange(0, 2 * rows + 1, 2)))[:, 1:]
    z = frame.select(*NUMBERS, "y").to_numpy(order="c", writable=True)
    z -= dummies @ np.linalg.solve((dummies.T @ dummies).toarray(), dummies.T @ z)
    gram = z.T @ z
    return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])


def fit(path, *flags, formula=FORMULA, terms=NUMBERS, **options):
    def read(printed):
        return [json.loads(printed)["coef"][term] for term in terms]

    return command("fit", formula, path, "--json", *flags, read=read, **options)


def formula_on_file(rows, kind):
    path = sales_file(rows, kind)
    contenders = {
        OURS: fit(path),
        "glum": if_installed("glum", lambda: script(_GLUM, path, FORMULA)),
    }
    if kind == "csv":
        absorbing = FORMULA.replace("+ region", "| region")
        contenders["R's fread and feols"] = in_r("data.table fixest", _FEOLS, path, absorbing)
    work = (
        f"a formula on {rows:,} rows of {kind}, {path.stat().st_size / 1e6:.0f} MB; whole process"
    )
    limit = "a process that only reads it", script(_BARE_READ, path, kind)
    return Race(work, contenders, distance_from(true_slopes(rows)), 1e-10, limit)


def start_up():
    path = resources.files("leastwise") / "data" / "penguins.csv"
    formula = "body_mass_g ~ flipper_length_mm + species + sex"
    contenders = {
        OURS: fit(path, formula=formula, terms=["flipper_length_mm"]),
        "statsmodels": script(_STATSMODELS, path, formula),
        "R's lm": in_r("stats", _LM, path, formula),
    }
    # Timed as it prints the table, which costs more than JSON; the answer comes from the latter.
    answer, truth = contenders[OURS]().answer, contenders["statsmodels"]().answer
    contenders[OURS] = command("fit", formula, path, read=lambda printed: answer)
    limit = "importing NumPy and Polars", script("import numpy, polars; print(0)")
    return Race("344 rows; whole process", contenders, distance_from(truth), 1e-10, limit)


def first_call(rows):
    """With no warm-up: each fit is the only one of a new process, which has done its imports."""

    def contender(imports, fit):
        whole = script(_FIRST_CALL.format(imports=imports, fit=fit), rows)

        def timed():
            run = whole()
            return Run(run.answer[0], run.peak, run.answer[1:])

        return timed

    contenders = {
        OURS: contender("from leastwise import fit_arrays", "fit_arrays(x, y).coef[1:]"),
        "Ridge": contender("from sklearn.linear_model import Ridge", "Ridge(0.0).fit(x, y).coef_"),
    }
    work = f"the first call of a process, {rows:,} × 40"
    return Race(work, contenders, distance_from(np.arange(40.0)), 1e-10)


def many_files():
    """What each file costs beyond its rows."""
    frame = sales(100_000)
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("csv", "parquet"):
            getattr(frame, f"write_{kind}")(f"{folder}/all.{kind}")
            for number, part in enumerate(frame.iter_slices(100)):
                getattr(part, f"write_{kind}")(f"{folder}/part-{number:04}.{kind}")
            jobs = [fit(f"{folder}/{name}.{kind}") for name in ("all", "part-*")]
            one, many = np.median([[job().seconds for job in jobs] for _ in range(3)], axis=0)
            yield f"100,000 rows in 1,000 {kind} files: {many:.2f} s, or {many - one:.2f} ms a file"


def flat_memory(rows):
    """The same work on a CSV file, and on one that holds its rows ten times over."""
    yield from tenfold(rows, fit=fit)
    yield from tenfold(
        rows * 2 // 5,
        cv=lambda path: command("cv", FORMULA, path, "--json"),
        sgd=lambda path: fit(path, "--solver", "sgd", "--epochs", 1),
    )


def tenfold(rows, **jobs):
    small = sales_file(rows, "csv")
    with tempfile.NamedTemporaryFile(dir=DATA, suffix=".csv") as large, small.open("rb") as source:
        large.write(source.readline())
        start = source.tell()
        for _ in range(10):
            source.seek(start)
            shutil.copyfileobj(source, large)
        large.flush()
        for name, job in jobs.items():
            runs = [job(path)() for path in (small, small, large.name)][1:]
            once, more = (f"{run.seconds:.1f} s and {run.peak / 1e6:.0f} MB" for run in runs)
            yield f"{name}: {rows:,} rows take {once}; ten times as many, {more}"


def report(rows):
    path = sales_file(rows, "parquet")
    with tempfile.NamedTemporaryFile(suffix=".html") as page:
        jobs = [fit(path), fit(path, "--report", page.name)]
        rounds = [[job() for job in jobs] for _ in range(3)][1:]
        bare, full = np.median([[run.seconds for run in runs] for runs in rounds], axis=0)
    peak = max(runs[1].peak for runs in rounds)
    yield (
        f"a fit of {rows:,} rows takes {bare:.2f} s, and with --report {full:.2f} s and "
        f"{peak / 1e6:.0f} MB: {full / bare:.1f} times"
    )


def scaling(rows):
    """One Dask worker against two, each on one core."""
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")

    def run(workers, path, copies=1):
        arguments = ["-m", "benchmarks.workers", workers, FORMULA, *[path] * copies]
        return process(sys.executable, *arguments, env=one_thread)().answer

    for kind in ("csv", "parquet"):
        one, two = (run(workers, sales_file(rows, kind)) for workers in (1, 2))
        yield (
            f"{rows:,} rows of {kind} take {one['seconds']:.2f} s on one worker and "
            f"{two['seconds']:.2f} on two: {one['seconds'] / two['seconds']:.2f} times as fast"
        )
    longer = run(2, sales_file(rows, "parquet"), 8)
    yield (
        f"the client peaks at {two['peak'] / 1e6:.0f} MB, and at {longer['peak'] / 1e6:.0f} MB on "
        f"{8 * rows:,} rows, which take {longer['seconds']:.2f} s"
    )
