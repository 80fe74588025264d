"""One pass over a log of clicks, against Vowpal Wabbit."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.harness import DATA, OURS, Race, command, if_installed, kept, script

LEVELS = {"user": 200_000, "ad": 20_000, "site": 2_000, "hour": 24, "device": 5}
CROSSES = ("ad", "device"), ("site", "hour")
FORMULA = "click ~ " + " + ".join(
    f"hash({', '.join(names)})" for names in [*((name,) for name in LEVELS), *CROSSES]
)
TEST_ROWS = 200_000
WABBIT = """
import sys, vowpalwabbit
vowpalwabbit.Workspace(arg_list=[*sys.argv[1:], "--quiet", "--link", "logistic"]).finish()
"""


def log_of_clicks(rows, seed):
    """Popularity falls as 1 / rank, and every level and cross has an effect."""
    world, random, codes = np.random.default_rng(0), np.random.default_rng(seed), {}
    scores = np.full(rows, -1.5)
    for name, count in LEVELS.items():
        codes[name] = (count ** random.random(rows)).astype(int) % count
        scores += 0.5 * world.normal(size=count)[codes[name]]
    for left, right in CROSSES:
        scores += 0.3 * world.normal(size=(LEVELS[left], LEVELS[right]))[codes[left], codes[right]]
    frame = pl.DataFrame({"click": (scores + random.logistic(size=rows) > 0).astype(int), **codes})
    return frame.with_columns(pl.format(name[0] + "{}", name).alias(name) for name in LEVELS)


def for_wabbit(frame, name):
    path, spaces = DATA / name, (pl.format(f"|{one[0]} {{}}", one) for one in LEVELS)
    lines = frame.select(pl.concat_str(2 * pl.col("click") - 1, *spaces, separator=" "))
    lines.write_csv(path, include_header=False)
    return path


def clicks(rows=2_000_000):
    """The error is the log loss on new rows. Each reads its own kind of text, and saves."""
    path = kept(f"clicks-{rows}.csv", functools.partial(log_of_clicks, rows, 1))
    test, folder = log_of_clicks(TEST_ROWS, 2), Path(tempfile.mkdtemp())
    train = ["-d", for_wabbit(pl.read_csv(path), "clicks.vw"), "--loss_function", "logistic"]
    train += ["-b", 22, *(f"--quadratic={a[0]}{b[0]}" for a, b in CROSSES), "-f", folder / "vw"]

    def log_loss(model):
        if model == "vw":
            new = for_wabbit(test, "clicks-test.vw")
            script(WABBIT, "-t", "-i", folder / "vw", "-d", new, "-p", folder / "p", read=str)()
            chances = np.loadtxt(folder / "p")
        else:
            chances = lw.load(folder / model).predict_proba(test)[:, 1]
        loss = -np.log(np.where(test["click"], chances, 1 - chances)).mean()
        print(f"  {model}: log loss {loss:.5f}, {(folder / model).stat().st_size / 1e6:.1f} MB")
        return loss

    ours = [FORMULA, path, "--loss", "logistic", "--solver", "sgd", "--epochs", 1]
    contenders = {
        OURS: command("fit", *ours, "-o", folder / OURS, read=lambda _: OURS),
        "Vowpal Wabbit": if_installed(
            "vowpalwabbit", lambda: script(WABBIT, *train, read=lambda _: "vw")
        ),
    }
    work = f"one pass of logistic SGD: {rows:,} rows, 5 hashed categories and 2 crosses"
    return Race(work, contenders, log_loss, tolerance=0.6)
