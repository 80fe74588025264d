"""python -m benchmarks [--quick] [--chart FILE] [NAME...]"""

import argparse
import platform
import sys
from importlib import metadata

from benchmarks import (
    analyses,
    arrays,
    choosing,
    clicks,
    files,
    mixed,
    panels,
    responses,
    serving,
    sweep,
)
from benchmarks.harness import OURS, Race
from leastwise.compiled.library import chosen_build
from leastwise.running.threads import thread_count

PACKAGES = "numpy scipy polars scikit-learn scikit-learn-intelex statsmodels glum pyfixest"
PACKAGES += " mixedlm-rs gpboost"


def races(shrink):
    """By name: the title in the chart, and what sets the race up."""
    million, file_rows = 10**6 // shrink, 5 * 10**6 // shrink
    return {
        "narrow": ("least squares, 12 columns", lambda: arrays.least_squares(8 * million, 12)),
        "medium": ("least squares, 120 columns", lambda: arrays.least_squares(million, 120)),
        "wide": ("least squares, 900 columns", lambda: arrays.least_squares(million // 20, 900)),
        "first-call": ("the first call of a process", lambda: files.first_call(million)),
        "tiny-arrays": ("130 rows, as arrays", lambda: arrays.tiny(by_formula=False)),
        "tiny-formula": ("130 rows, by formula", lambda: arrays.tiny(by_formula=True)),
        "parquet": ("a large Parquet file", lambda: files.formula_on_file(file_rows, "parquet")),
        "csv": ("a large CSV file", lambda: files.formula_on_file(file_rows, "csv")),
        "start-up": ("a small file, with start-up", files.start_up),
        "logistic": ("logistic", lambda: arrays.logistic(9 * million // 10, 60)),
        "logistic-categories": (
            "logistic, with categories",
            lambda: arrays.with_categories(million, "logistic"),
        ),
        "poisson-categories": (
            "Poisson, with categories",
            lambda: arrays.with_categories(million, "poisson"),
        ),
        "repeated-rows": (
            "logistic, few distinct rows",
            lambda: arrays.few_distinct_rows(18 * million),
        ),
        "quantile": ("quantile regression", lambda: arrays.quantile(million)),
        "cox": ("Cox", lambda: responses.cox(million)),
        "cox-clustered": ("Cox, clustered", lambda: responses.cox(million, is_clustered=True)),
        "ordinal": ("ordered classes", lambda: responses.ordinal(million)),
        "absorbed": ("fixed effects", lambda: panels.well_connected(file_rows)),
        "absorbed-movers": ("fixed effects, few movers", lambda: panels.poorly_connected(million)),
        "absorbed-poisson": ("fixed effects, Poisson", lambda: panels.counts(million)),
        "random-slopes": ("random slopes", lambda: mixed.random_slopes(million)),
        "lectures": ("three crossed intercepts", mixed.lectures),
        "crossed": ("large crossed intercepts", lambda: mixed.crossed(million)),
        "crossed-file": ("crossed intercepts, a file", lambda: mixed.crossed_file(32 * million)),
        "random-logistic": ("logistic, random intercepts", lambda: mixed.logistic(million // 5)),
        "smooths": ("five smooths", lambda: mixed.smooths(million, "squared")),
        "smooths-poisson": ("five smooths, Poisson", lambda: mixed.smooths(million, "poisson")),
        "groups": ("a fit for each group", lambda: arrays.by_group(2 * million, 10_000 // shrink)),
        "rolling": ("rolling windows", lambda: analyses.rolling(400 // shrink)),
        "sgd": ("SGD", lambda: arrays.sgd(12 * million // 10)),
        "clicks": ("SGD on hashed categories", lambda: clicks.clicks(2 * million)),
        "sparse-ridge": ("ridge, a million columns", lambda: arrays.sparse_ridge(million)),
        "cross-validation": (
            "cross-validation",
            lambda: choosing.cross_validation(9 * million // 10),
        ),
        "lasso-path": ("tuning a lasso", lambda: choosing.penalty_path(million, "lasso")),
        "ridge-path": ("tuning a ridge", lambda: choosing.penalty_path(million, "ridge")),
        "logistic-path": (
            "tuning a logistic lasso",
            lambda: choosing.logistic_path(9 * million // 50),
        ),
        "best-subsets": ("best subsets", lambda: choosing.best_subsets(30)),
    }


def studies(shrink):
    """These have no peer. Each yields lines of findings."""
    file_rows = 5 * 10**6 // shrink
    return {
        "many-files": files.many_files,
        "memory": lambda: files.flat_memory(file_rows),
        "absorbed-file": lambda: panels.beyond_memory(20 * file_rows),
        "responses": lambda: analyses.many_responses(file_rows // 5),
        "effects": lambda: analyses.effects(file_rows),
        "report": lambda: files.report(file_rows),
        "one-row": serving.one_row,
        "workers": lambda: files.scaling(file_rows),
        "sweep": lambda: sweep.lines(shrink),
    }


def draw(results, path):
    from matplotlib.figure import Figure

    titles = [races(1)[name][0] for name in results]
    figure = Figure(figsize=(9, 0.36 * len(results) + 1), layout="constrained")
    axes = figure.subplots()
    for place, result in enumerate(results.values()):
        peer, ratio = min(result.ratios.items(), key=lambda item: item[1])
        axes.barh(place, ratio - 1, left=1, color="#0072B2" if ratio >= 1 else "#D55E00")
        axes.text(
            1.06 * max(ratio, 1),
            place,
            f"{ratio:.{2 if ratio < 1 else 1}f}× {peer}",
            va="center",
            size=9,
        )
    axes.set_yticks(range(len(results)), titles, size=9)
    axes.set(xscale="log", xlim=(0.05, 2000), xlabel="the fastest peer's time over ours")
    axes.set_xticks([0.1, 0.3, 1, 3, 10, 30, 100], ["0.1", "0.3", "1", "3", "10", "30", "100"])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description="Race leastwise against its peers.")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(races(1) | studies(1))}")
    parser.add_argument("--quick", action="store_true", help="the races on a tenth of the rows")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--chart", metavar="PNG", help="draw the ratios")
    options = parser.parse_args()
    shrink, results = 10 if options.quick else 1, {}
    entries = {name: set_up for name, (_, set_up) in races(shrink).items()} | studies(shrink)
    installed = {one.name.replace("_", "-"): one.version for one in metadata.distributions()}
    print(f"{thread_count()} threads, {chosen_build()} vectors, Python {platform.python_version()}")
    print(", ".join(f"{name} {installed.get(name, 'absent')}" for name in PACKAGES.split()))
    for name in options.names or (races(shrink) if options.quick else entries):
        entry = entries[name]()
        if isinstance(entry, Race):
            if options.alone:
                entry.contenders = {OURS: entry.contenders[OURS]}
            results[name] = entry.run(rounds=3, budget=1) if options.quick else entry.run()
            print(f"\n{name}: {results[name]}", flush=True)
            if options.chart:
                draw({key: one for key, one in results.items() if one.ratios}, options.chart)
        else:
            print(f"\n{name}:")
            for line in entry:
                print(f"  {line}", flush=True)
        del entry
    return 0 if all(result.is_right for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
