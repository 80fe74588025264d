"""A model loads only the code that it uses."""

import subprocess
import sys

SCRIPT = """
import sys, leastwise as lw
data = {"y": [1.0, 3.0, 2.0, 5.0, 4.0, 7.0], "x": [0, 1, 2, 3, 4, 5], "g": list("aabbcc")}
str(lw.fit(sys.argv[1], data))
print(*sys.modules)
"""


def modules_of(formula):
    command = [sys.executable, "-c", SCRIPT, formula]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


def test_a_plain_fit_loads_nothing_for_random_effects():
    parts = "leastwise.solvers.reml", "leastwise.formula.groupings", "leastwise.results.mixed"
    assert not [name for name in modules_of("y ~ x + g") if name.startswith(parts)]


def test_one_grouping_needs_neither_probes_nor_lapack():
    modules = modules_of("y ~ x + (1 | g)")
    assert "leastwise.solvers.reml.driver" in modules
    assert not {"leastwise.solvers.reml.probes", "scipy.linalg"} & set(modules)
