"""A kernel runs whatever the state of Numba's cache and settings."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import resource, sys
import numpy as np
from leastwise.matrix.kernels import look_up

if sys.argv[1:] == ["full"]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
print(look_up(np.array([[1, 2]]), np.arange(3.0)), sum(look_up.stats.cache_hits.values()))
"""


@pytest.fixture
def hits(tmp_path):
    def hits(*arguments, **settings):
        settings |= {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-c", SCRIPT, *arguments]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        assert done.stdout.startswith("[3.]"), done.stderr
        return int(done.stdout.split()[-1])

    return hits


def test_a_full_cache(hits):
    assert hits("full") == 0


def test_a_damaged_cache_is_made_afresh(hits, tmp_path):
    assert hits(NUMBA_DISABLE_JIT="1") == 0
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:30])
    assert [hits(), hits(), hits()] == [0, 0, 1]
