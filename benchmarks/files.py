"""Races of whole processes on files, and the checks that memory stays flat."""

import json
import shutil
import sys
import tempfile
from importlib import resources

import numpy as np
import polars as pl
from scipy import sparse

from benchmarks.harness import DATA, OURS, Race, command, distance_from, process, script

NUMBERS = [f"x{j}" for j in range(20)]
FORMULA = f"y ~ {' + '.join(NUMBERS)} + region + store"

_READ = """
import json, sys, pandas as pd
path, formula = sys.argv[1:]
data = pd.read_parquet(path) if path.endswith("parquet") else pd.read_csv(path, engine="pyarrow")
"""
_PYFIXEST = f"""{_READ}
import pyfixest
fit = pyfixest.feols(formula.replace("+ region", "| region"), data, vcov="iid")
print(json.dumps(fit.coef().tolist()))
"""
_GLUM = f"""{_READ}
from glum import GeneralizedLinearRegressor
y = data.pop("y")
data = data.astype(dict(region="category", store="category"))
fit = GeneralizedLinearRegressor(alpha=0, drop_first=True).fit(data, y)
print(json.dumps(fit.coef_[:20].tolist()))
"""
_STATSMODELS = """
import json, sys, pandas as pd, statsmodels.formula.api as smf
fit = smf.ols(sys.argv[2], pd.read_csv(sys.argv[1])).fit()
print(fit.summary(), file=sys.stderr)
print(json.dumps([fit.params["flipper_length_mm"]]))
"""
_R = """
a <- commandArgs(TRUE); fit <- lm(as.formula(a[2]), read.csv(a[1])); s <- summary(fit)
cat(sprintf("[%.17g]", coef(fit)["flipper_length_mm"]))
"""
_BARE_READ = "import sys, polars as pl; getattr(pl, 'read_' + sys.argv[2])(sys.argv[1]); print(0)"


def sales(rows):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((20, rows)) + rng.uniform(-2, 2, (20, 1))).round(5)
    region, store = rng.integers(0, 50, rows), rng.integers(0, 300, rows)
    y = rng.standard_normal(20) @ x + np.sin(region) + np.cos(store) + rng.standard_normal(rows)
    columns = {"y": y.round(5), **dict(zip(NUMBERS, x, strict=True))}
    columns["region"] = pl.Series([f"r{k:02}" for k in range(50)]).gather(region)
    columns["store"] = pl.Series([f"s{k:03}" for k in range(300)]).gather(store)
    return pl.DataFrame(columns)


def sales_file(rows, kind):
    path = DATA / f"sales-{rows}.{kind}"
    if not path.exists():
        DATA.mkdir(exist_ok=True)
        getattr(sales(rows), f"write_{kind}")(path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


def true_slopes(rows):
    """Of the numbers, from the normal equations with the dummies eliminated."""
    frame = pl.read_parquet(sales_file(rows, "parquet"))
    codes = [frame[name].str.slice(1).cast(pl.Int32).to_numpy() for name in ("region", "store")]
    columns = np.column_stack([codes[0], 50 + codes[1]]).ravel()
    dummies = sparse.csr_array((np.ones(2 * rows), columns, np.arange(0, 2 * rows + 1, 2)))[:, 1:]
    z = frame.select(*NUMBERS, "y").to_numpy(order="c", writable=True)
    z -= dummies @ np.linalg.solve((dummies.T @ dummies).toarray(), dummies.T @ z)
    gram = z.T @ z
    return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])


def fit(path, *flags, formula=FORMULA, terms=NUMBERS, **options):
    def read(printed):
        return [json.loads(printed)["coef"][term] for term in terms]

    return command("fit", formula, path, "--json", *flags, read=read, **options)


def formula_on_file(rows, kind, target):
    path = sales_file(rows, kind)
    contenders = {
        OURS: fit(path),
        "pyfixest": script(_PYFIXEST, path, FORMULA),
        "glum": script(_GLUM, path, FORMULA),
    }
    work = (
        f"a formula on {rows:,} rows of {kind}, {path.stat().st_size / 1e6:.0f} MB; whole process"
    )
    limit = "a process that only reads it", script(_BARE_READ, path, kind)
    return Race(work, contenders, distance_from(true_slopes(rows)), 1e-10, target, limit)


def start_up():
    path = resources.files("leastwise") / "data" / "penguins.csv"
    formula = "body_mass_g ~ flipper_length_mm + species + sex"
    contenders = {
        OURS: fit(path, formula=formula, terms=["flipper_length_mm"]),
        "statsmodels": script(_STATSMODELS, path, formula),
    }
    # Timed as it prints the table, which costs more than JSON; the answer comes from the latter.
    answer, truth = contenders[OURS]().answer, contenders["statsmodels"]().answer
    contenders[OURS] = command("fit", formula, path, read=lambda printed: answer)
    limit = "importing NumPy and Polars", script("import numpy, polars; print(0)")
    return Race("344 rows; whole process", contenders, distance_from(truth), 1e-10, 2, limit)


def start_up_notes():
    path = resources.files("leastwise") / "data" / "penguins.csv"
    formula = "body_mass_g ~ flipper_length_mm + species + sex"
    with tempfile.TemporaryDirectory() as empty:
        first = command("fit", formula, path, read=str, env={"NUMBA_CACHE_DIR": empty})()
    yield f"with no compiled kernels cached: {first.seconds:.2f} s"
    yield f"--help: {min(command('--help', read=str)().seconds for _ in range(3)):.2f} s"
    if shutil.which("Rscript"):
        seconds = min(process("Rscript", "-e", _R, path, formula)().seconds for _ in range(3))
        yield f"the same fit in R: {seconds:.2f} s"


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
        f"{peak / 1e6:.0f} MB: {full / bare:.1f} times (target: under 5, and 1 GB)"
    )


def scaling(rows):
    """One Dask worker against two, each on one core, on one Parquet file named many times."""
    path = sales_file(rows, "parquet")
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")

    def run(workers, copies):
        arguments = ["-m", "benchmarks.workers", workers, FORMULA, *[path] * copies]
        return process(sys.executable, *arguments, env=one_thread)().answer

    one, two, longer = run(1, 2), run(2, 2), run(2, 8)
    yield (
        f"{2 * rows:,} rows take {one['seconds']:.2f} s on one worker and {two['seconds']:.2f} on "
        f"two: {one['seconds'] / two['seconds']:.2f} times as fast (target: 1.7)"
    )
    yield (
        f"the client peaks at {two['peak'] / 1e6:.0f} MB, and at {longer['peak'] / 1e6:.0f} MB on "
        f"{8 * rows:,} rows, which take {longer['seconds']:.2f} s"
    )
