"""Dask clusters that listen only on free ports of the loopback address."""

import contextlib

import dask
from distributed import Client, LocalCluster

_UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


@contextlib.contextmanager
def local_client(workers=1, threads=2, processes=False):
    # Even with no dashboard, a scheduler serves HTTP, by default on port 8787.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(_UNWATCHED),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            processes=processes,
            host="127.0.0.1",
            protocol="tcp",
            scheduler_kwargs=scheduler,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
