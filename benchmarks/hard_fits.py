"""Random effects and smooths on hard designs, against lme4, glmmTMB and mgcv. It needs Rscript.

python -m benchmarks.hard_fits [linear] [laplace] [smooths] [--keep FOLDER]
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import leastwise as lw
from benchmarks import hard_designs
from benchmarks.hard_designs import Case, Floats
from leastwise.sources import Chunk

Figures = dict[str, Floats]

EQUAL = 1e-4  # of −2 log L
PEERS = {"linear": "lme4", "laplace": "glmmTMB", "smooths": "mgcv"}


def peer_figures(cases: list[Case], package: str, folder: Path) -> dict[str, Figures]:
    """From one process of R, unless the folder has them for these very cases."""
    files = {f"{one.name}.csv": one.data.write_csv() for one in cases}
    files["cases.tsv"] = "name\tpeer\n" + "".join(f"{one.name}\t{one.peer}\n" for one in cases)
    folder.mkdir(parents=True, exist_ok=True)
    results = folder / "figures.txt"
    for name, text in files.items():
        if not (folder / name).exists() or (folder / name).read_text() != text:
            results.unlink(missing_ok=True)
            (folder / name).write_text(text)
    if not results.exists():
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder, package], check=True)
    found: dict[str, Figures] = defaultdict(dict)
    for name, figure, *values in map(str.split, results.read_text().splitlines()):
        found[name][figure] = np.array(values, dtype=float)
    return found


def by_criterion(model: lw.Model, peer: Figures) -> Iterator[tuple[str, str]]:
    """Each verdict, with the detail of any that is worth a look."""
    assert model.log_likelihood is not None
    excess = -2 * model.log_likelihood - peer["criterion"][0]
    if not excess <= EQUAL:
        yield "worse", f"by {excess:.2g}"
    else:
        yield "better" if excess < -EQUAL else "equal", ""
    if "se" in peer and abs(excess) <= EQUAL and model.converged and not peer["warned"][0]:
        table = model.tidy()
        shift = np.abs((table["estimate"].to_numpy() - peer["coef"]) / peer["se"]).max()
        change = np.abs(table["std_error"].to_numpy() / peer["se"] - 1).max()
        if shift <= 0.01 and change <= 0.01:
            yield "estimates and errors within 1% of an error", ""
        else:
            yield "estimates or errors differ", f"by {shift:.2g} and {change:.2g} of an error"


def by_curve(model: lw.Model, case: Case, peer: Figures) -> Iterator[tuple[str, str]]:
    assert model.smooths is not None
    fit, tests = model._fit, model.smooths.values()
    assert fit.covariance is not None
    columns = fit.design.matrix(Chunk(case.data, case.name, 0, 0)).to_numpy()
    x = np.column_stack([np.ones(len(columns)), columns])
    scores, errors = (
        x @ np.nan_to_num(fit.coef[0]),
        np.linalg.norm(x @ fit.covariance.factor, axis=1),
    )
    p_values = np.array([[one["p_value"] for one in tests], peer["p"]], dtype=float).clip(1e-4)
    for what, gaps, most in (
        ("edf", np.array([one["edf"] for one in tests]) - peer["edf"], 0.05),
        ("curve, in its errors,", (scores - peer["score"]) / peer["se"], 0.05),
        ("errors, relatively,", errors / peer["se"] - 1, 0.02),
        ("log p, above 0.0001,", np.diff(np.log(p_values), axis=0), 0.1),
    ):
        if (gap := np.abs(gaps).max()) <= most:
            yield f"{what} within {most}", ""
        else:
            yield f"{what} not within {most}", f"but {gap:.2g}"


def verdicts(case: Case, peer: Figures) -> Iterator[tuple[str, str]]:
    if peer["warned"][0]:
        yield "the peer warns of convergence", ""
    try:
        model = lw.fit(case.formula, case.data, **case.options)
    except lw.LeastwiseError as error:
        yield "refused", str(error).splitlines()[0]
        return
    for caveat in model._fit.warnings:
        yield f"we warn: {caveat.kind}", "" if caveat.kind == "boundary" else f"in {case.formula}"
    if "failed" in peer or not np.isfinite(peer.get("criterion", 0.0)).all():
        yield "the peer fails", ""
    else:
        yield from by_curve(model, case, peer) if "edf" in peer else by_criterion(model, peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(PEERS), help=", ".join(PEERS))
    parser.add_argument("--keep", type=Path, help="a folder for the data and R's results")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lw.LeastwiseWarning)
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.sets:
            cases = list(getattr(hard_designs, name)(first=arguments.first))
            peers = peer_figures(cases, PEERS[name], (arguments.keep or Path(temporary)) / name)
            print(f"{len(cases)} designs against {PEERS[name]}", flush=True)
            counts = Counter[str]()
            for case in cases:
                for verdict, detail in verdicts(case, peers[case.name]):
                    counts[verdict] += 1
                    if detail:
                        print(f"  {case.name}: {verdict} {detail}", flush=True)
            for verdict, count in sorted(counts.items()):
                print(f"{count:5}  {verdict}")


if __name__ == "__main__":
    main()
