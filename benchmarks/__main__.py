"""python -m benchmarks [--quick] [--chart FILE] [NAME...]"""

import argparse
import platform
import re
import sys
from importlib import metadata

from benchmarks import arrays, choosing, files, sweep
from benchmarks.harness import OURS, Race
from leastwise.running.threads import thread_count

PACKAGES = "numpy scipy polars numba scikit-learn scikit-learn-intelex statsmodels glum pyfixest"


def programme(shrink):
    """Each entry makes a race, or yields lines of findings."""
    million, file_rows = 10**6 // shrink, 5 * 10**6 // shrink
    return {
        "S1": lambda: arrays.least_squares(10 * million, 10, target=2),
        "S2": lambda: arrays.least_squares(million, 100, target=1.2),
        "S3": lambda: arrays.least_squares(50_000 // shrink, 1000, target=1),
        "S4": lambda: files.formula_on_file(file_rows, "parquet", target=8),
        "S5": lambda: files.formula_on_file(file_rows, "csv", target=5),
        "S6": files.start_up,
        "S7": lambda: arrays.logistic(million),
        "S8": lambda: arrays.sgd(million),
        "S9": lambda: arrays.sparse_ridge(million),
        "S10": lambda: choosing.cross_validation(million),
        "S11-lasso": lambda: choosing.penalty_path(million, "lasso", target=10),
        "S11-ridge": lambda: choosing.penalty_path(million, "ridge", target=30),
        "S12": lambda: choosing.best_subsets(30),
        "start-up": files.start_up_notes,
        "memory": lambda: files.flat_memory(file_rows),
        "report": lambda: files.report(file_rows),
        "scaling": lambda: files.scaling(file_rows),
        "sweep": lambda: sweep.lines(shrink),
    }


def draw(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 0.36 * len(results) + 1), layout="constrained")
    axes = figure.subplots()
    for place, result in enumerate(results.values()):
        peer, ratio = min(result.ratios.items(), key=lambda item: item[1])
        axes.barh(place, ratio - 1, left=1, color="#0072B2" if ratio >= 1 else "#D55E00")
        axes.text(1.06 * max(ratio, 1), place, f"{ratio:.1f}× {peer}", va="center", size=9)
    labels = [
        f"{name.split('-')[0]}  {re.split(r' [(]|; |, [0-9]+ MB', result.work)[0]}"
        for name, result in results.items()
    ]
    axes.set_yticks(range(len(results)), labels, size=8)
    axes.set(xscale="log", xlim=(0.7, 900), xlabel="the fastest peer's time over ours")
    axes.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description="Race leastwise against its peers.")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(programme(1))}")
    parser.add_argument("--quick", action="store_true", help="the races on a tenth of the rows")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--chart", metavar="PNG", help="draw the ratios")
    options = parser.parse_args()
    entries, results = programme(10 if options.quick else 1), {}
    installed = {one.name.replace("_", "-"): one.version for one in metadata.distributions()}
    print(f"{thread_count()} threads, Python {platform.python_version()}")
    print(", ".join(f"{name} {installed.get(name, 'absent')}" for name in PACKAGES.split()))
    usual = [name for name in entries if name.startswith("S") or not options.quick]
    for name in options.names or usual:
        entry = entries[name]()
        if isinstance(entry, Race):
            entry.target = None if options.quick else entry.target
            if options.alone:
                entry.contenders = {OURS: entry.contenders[OURS]}
            results[name] = entry.run(rounds=3, budget=1) if options.quick else entry.run()
            print(f"\n{name}: {results[name]}", flush=True)
            if options.chart:
                draw(results, options.chart)
        else:
            print(f"\n{name}:")
            for line in entry or ["skipped: it needs R with the package leaps"]:
                print(f"  {line}", flush=True)
        del entry
    return 0 if all(result.is_right for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
