"""Time a fit on local Dask workers: python -m benchmarks.workers WORKERS FORMULA FILE..."""

import json
import statistics
import sys

import distributed

import leastwise as lw
from benchmarks.harness import call, memory

if __name__ == "__main__":
    workers, formula, *paths = sys.argv[1:]
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=int(workers), **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        fit = call(lambda: lw.fit(formula, paths, client=client))
        runs = [fit() for _ in range(4)][1:]
        seconds = statistics.median(run.seconds for run in runs)
        print(json.dumps({"seconds": seconds, "peak": memory("VmHWM")}))
