"""Time a fit on local Dask workers: python -m benchmarks.workers WORKERS FORMULA FILE..."""

import json
import os
import statistics
import sys
from pathlib import Path

import distributed

import leastwise as lw
from benchmarks.harness import call, memory


def pin(core):
    """Polars decodes on a thread of its own, so a lone worker would borrow a second core."""
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), {core})


if __name__ == "__main__":
    workers, formula, *paths = sys.argv[1:]
    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=int(workers), **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        for worker, core in zip(client.nthreads(), sorted(os.sched_getaffinity(0)), strict=False):
            client.run(pin, core, workers=[worker])
        lw.fit(formula, paths[0], client=client)
        fit = call(lambda: lw.fit(formula, paths, client=client))
        runs = [fit() for _ in range(3 if len(paths) < 4 else 1)]
        seconds = statistics.median(run.seconds for run in runs)
        print(json.dumps({"seconds": seconds, "peak": memory("VmHWM")}))
