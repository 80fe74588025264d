"""The vector kernels at the width that this machine does not have, on plain instructions."""

import os
import subprocess
import sys

from leastwise.running.simd import LANES

SCRIPT = """
import sys
import numpy as np
from leastwise import tuning
from leastwise.running import simd

simd.LANES, tuning.COMPILED_CELLS = int(sys.argv[1]), 0
import leastwise as lw
from leastwise.solvers.sgd.kernel import take_steps
from leastwise.summaries import kernels

random = np.random.default_rng(0)
for width in (1, 3, 4, 7, 8, 9, 17, 33):
    x, y = random.normal(size=(5_003, width)), random.normal(size=5_003)
    z = np.insert(x, 0, 1.0, axis=1)
    np.testing.assert_allclose(lw.fit_arrays(x, y).coef, np.linalg.lstsq(z, y)[0], atol=1e-12)

    scores = z @ lw.fit_arrays(x, y > 0).coef
    np.testing.assert_allclose(z.T @ (1 / (1 + np.exp(-scores)) - (y > 0)), 0, atol=1e-8)

    weights = np.zeros(width + 1)
    for row, response in zip(z[:50], y):
        weights -= 0.01 * (row @ weights - response) * row
    steps = lw.SGD(0.01, epochs=1, sampling="order", average=False)
    found = lw.fit_arrays(x[:50], y[:50], solver=steps, standardize=False).coef
    np.testing.assert_allclose(found, weights, atol=1e-14)

compiled = [one for one in vars(kernels).values() if getattr(one, "signatures", None)]
assert compiled and kernels.LANES == simd.LANES and take_steps.signatures
"""


def test_the_other_width(tmp_path):
    # A cache of its own, since Numba's does not know that the width was changed.
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic"}
    command = [sys.executable, "-c", SCRIPT, str(12 - LANES)]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
