"""Where and how work runs: the loop over rows, threads, disk, a cluster, a GPU."""
