"""Timing contenders in turn, checking their answers, and printing the result."""

import gc
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

OURS = "leastwise"
DATA = Path(__file__).parent / "data"
ROUNDS = 5
BUDGET_SECONDS = 10  # a peer that has used this much sits out the remaining rounds

# Starts a command and reports its time and peak memory. A child inherits its parent's peak, so the
# parent must be a small process like this one.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {usage.ru_maxrss * 1024}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Run:
    seconds: float
    peak: float  # bytes: of a whole process, or what a call adds to this one
    answer: object


@dataclass
class Race:
    work: str
    contenders: dict[str, Callable[[], Run] | None]  # ours first; None if not installed
    error: Callable[[object], float]  # of an answer
    tolerance: float  # for our error
    limit: tuple[str, Callable[[], Run]] | None = None
    runs_once: bool = False  # with no warm-up, where even our own runs are long

    def run(self, rounds=ROUNDS, budget=BUDGET_SECONDS):
        absent = [name for name, entrant in self.contenders.items() if entrant is None]
        entrants = {name: one for name, one in self.contenders.items() if name not in absent}
        entrants |= {"limit": self.limit[1]} if self.limit else {}
        runs = {name: [] for name in entrants}
        for round_number in [1] if self.runs_once else range(1 + rounds):
            for name, entrant in entrants.items():
                is_ours = name in (OURS, "limit") and len(runs[name]) < 3
                if is_ours or sum(run.seconds for run in runs[name]) < budget:
                    run = entrant()
                    # The first round warms up. It counts only for a peer too slow to run twice.
                    if round_number or (run.seconds > budget and name != OURS):
                        runs[name].append(run)
        results = {
            name: {
                "seconds": statistics.median(run.seconds for run in own),
                "peak": max(run.peak for run in own),
                "error": None if name == "limit" else float(self.error(own[-1].answer)),
            }
            for name, own in runs.items()
        }
        return Result(self.work, results, self.tolerance, absent, self.limit and self.limit[0])


@dataclass
class Result:
    work: str
    results: dict[str, dict]
    tolerance: float
    absent: list[str]
    limit: str | None

    @property
    def is_right(self):
        return self.results[OURS]["error"] <= self.tolerance

    @property
    def ratios(self):
        ours = self.results[OURS]["seconds"]
        peers = {name: one for name, one in self.results.items() if name not in (OURS, "limit")}
        return {name: one["seconds"] / ours for name, one in peers.items()}

    def __str__(self):
        lines = [self.work, f"  {'':34}{'seconds':>9}{'ratio':>8}{'peak MB':>9}{'error':>9}"]
        for name, one in self.results.items():
            if name != "limit":
                ratio = f"{self.ratios[name]:.2f}" if name != OURS else ""
                figures = f"{one['seconds']:9.4g}{ratio:>8}{one['peak'] / 1e6:9.0f}"
                lines.append(f"  {name:34}{figures}{one['error']:9.0e}")
        if self.limit:
            floor = self.results["limit"]["seconds"]
            distance = self.results[OURS]["seconds"] / floor
            lines.append(f"  limit: {self.limit}, {floor:.3f} s; ours is {distance:.2f} times that")
        lines += [f"  {name}: not installed" for name in self.absent]
        if not self.is_right:
            lines.append(f"  WRONG: our error is above {self.tolerance:g}")
        return "\n".join(lines)


def call(function, repeats=1):
    """A contender that is a call in this process; if it is brief, the mean of several."""

    def timed():
        gc.collect()
        time.sleep(0.2)  # lets the last contender's threads stop spinning
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = memory("VmRSS")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            start = time.perf_counter()
            for _ in range(repeats):
                answer = function()
            seconds = (time.perf_counter() - start) / repeats
        return Run(seconds, memory("VmHWM") - before, answer)

    return timed


def process(*command, read=json.loads, env=None):
    """A contender that is a whole process; `read` makes the answer from what it prints."""

    def timed():
        with tempfile.NamedTemporaryFile("r") as figures:
            launch = [sys.executable, "-S", "-c", _LAUNCHER, figures.name, *map(str, command)]
            done = subprocess.run(
                launch, capture_output=True, text=True, env=os.environ | (env or {})
            )
            if done.returncode:
                raise RuntimeError(f"{command[:3]} failed:\n{done.stderr}")
            return Run(*map(float, figures.read().split()), read(done.stdout))

    return timed


def command(*arguments, **options):
    return process(sys.executable, "-m", "leastwise", *arguments, **options)


def script(code, *arguments, **options):
    return process(sys.executable, "-c", code, *arguments, **options)


def if_installed(package, make):
    return make() if importlib.util.find_spec(package) else None


def in_r(packages, code, *arguments):
    """A whole R process, which has `arguments` as `a` and prints the value of its last line."""
    loading = "".join(f"suppressMessages(library({name})); " for name in packages.split())
    check = ["Rscript", "-e", loading]
    if not shutil.which("Rscript") or subprocess.run(check, capture_output=True).returncode:
        return None
    printing = 'cat("[", paste(sprintf("%.17g", answer), collapse = ","), "]")'
    script = f"{loading}a <- commandArgs(TRUE); answer <- {{ {code} }}; {printing}"
    return process("Rscript", "-e", script, *arguments)


def r_call(packages, expression, path, setup=""):
    """An R call on the table `d`. Reading the table, and a call on its head, are not timed."""
    code = (
        f"f <- function(d) {{ {expression} }}; d <- fread(a[1], stringsAsFactors = TRUE); {setup}"
        "invisible(try(f(head(d, 5000)), TRUE)); t <- system.time(v <- f(d)); c(t[[3]], v)"
    )
    whole = in_r(f"data.table {packages}", code, path)

    def timed():
        run = whole()
        return Run(run.answer[0], run.peak, run.answer[1:])

    return whole and timed


def kept(name, make):
    """The path of a file under `DATA`, written from a Polars frame unless it is there already."""
    path = DATA / name
    if not path.exists():
        DATA.mkdir(exist_ok=True)
        getattr(make(), f"write_{path.suffix[1:]}")(path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


def normal_inputs(rng, rows, slopes):
    """The columns x0, x1, ..., and their score."""
    x = rng.standard_normal((len(slopes), rows)).round(5)
    return {f"x{j}": column for j, column in enumerate(x)}, slopes @ x


def distance_from(truth):
    return lambda answer: np.linalg.norm(np.ravel(answer) - truth) / np.linalg.norm(truth)


def memory(name):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if name in line)
    return 1024 * int(line.split()[1])
