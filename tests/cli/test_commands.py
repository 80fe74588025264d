import csv
import io
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
import statsmodels.formula.api as smf
from oracles import table

import leastwise as lw

FRAME = table(60)


@pytest.fixture(autouse=True)
def files(tmp_path):
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    lw.fit("y ~ x + g", FRAME).save(tmp_path / "model.json")


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_fit_show_predict_and_score(run, tmp_path):
    peer = smf.wls("y ~ x + g", FRAME, weights=FRAME.w).fit(cov_type="HC1")
    flags = ["--weights", "w", "--cov", "hc1", "--batch-rows", 7]
    printed = run("fit", "y ~ x + g", "data.csv", *flags, "-o", "m.json").stdout
    assert run("show", "m.json").stdout == printed and "robust (HC1)" in printed
    shown = json.loads(run("show", "m.json", "--json").stdout)
    assert shown["coef"] == pytest.approx(dict(peer.params))
    assert shown["std_error"] == pytest.approx(dict(peer.bse))

    run("predict", "m.json", "data.csv", "--interval", "confidence", "--keep", "x", "-o", "p.csv")
    rows = rows_of((tmp_path / "p.csv").read_text())
    assert list(rows[0]) == ["row", "x", "prediction", "lower", "upper"]
    assert [row["row"] for row in rows] == [str(number) for number in range(1, 61)]
    exact = lw.load(tmp_path / "m.json").predict(tmp_path / "data.csv")
    assert [float(row["prediction"]) for row in rows] == exact.tolist()
    scores = json.loads(run("score", "m.json", "data.csv", "--json").stdout)
    assert scores["mse"] == pytest.approx(np.average(peer.resid**2, weights=peer.model.weights))


def test_standard_input_serves_two_passes(run):
    done = run(
        "fit", "y ~ scale(x)", "-", "--cov", "hc3", "--json", input=FRAME.to_csv(index=False)
    )
    expected = lw.fit("y ~ scale(x)", FRAME, cov="hc3").to_dict()["std_error"]
    assert json.loads(done.stdout)["std_error"] == pytest.approx(expected)


def test_a_classifier_with_a_gap(run):
    run("fit", "g ~ x", "data.csv", "-o", "m.json")
    first, second = rows_of(run("predict", "m.json", "-", input="x,z\n10,1\nNA,1\n").stdout)
    assert list(first) == ["row", "prediction", "p_a", "p_b", "p_c"]
    assert sum(float(first[f"p_{label}"]) for label in "abc") == pytest.approx(1)
    assert list(second.values()) == ["2", "", "", "", ""]
    assert "true \\ predicted" in run("score", "m.json", "data.csv").stdout


def test_update_in_place_and_merge(run, tmp_path):
    table(40, 1).to_csv(tmp_path / "more.csv", index=False)
    run("fit", "y ~ x + g", "more.csv", "-o", "more.json")
    merged = json.loads(run("merge", "model.json", "more.json", "-o", "all.json", "--json").stdout)
    run("update", "model.json", "more.csv", "-o", "model.json")
    whole = lw.fit("y ~ x + g", [FRAME, table(40, 1)]).to_dict()["coef"]
    assert merged["coef"] == pytest.approx(whole)
    assert lw.load(tmp_path / "model.json").to_dict()["coef"] == pytest.approx(whole)


def test_solver_flags_reach_the_solver(run):
    flags = ["--solver", "gd", "--step", "0.001", "--max-iter", "1", "--start", "0,0"]
    done = run("fit", "y ~ x", "data.csv", *flags, "--no-standardize", "--json")
    one_step = [0.001 * FRAME.y.mean(), 0.001 * (FRAME.x * FRAME.y).mean()]
    assert list(json.loads(done.stdout)["coef"].values()) == pytest.approx(one_step)
    assert done.stderr.startswith("warning:")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["fit", "y ~ x", "absent.csv"], 1, "absent.csv"),
        (["fit", "y ~ x", "/dev/null"], 1, "empty"),
        (["fit", "y ~ x +", "data.csv"], 2, "^"),
        (["fit", "y ~ x"], 2, "DATA"),
        (["fit", "y ~ x", "data.csv", "--epochs", "3"], 2, "--solver sgd"),
        (["fit", "y ~ x", "data.csv", "-o", "nowhere/m.json"], 2, "no such folder"),
        (["predict", "data.csv", "model.json"], 1, "not a leastwise model"),
        (["predict", "model.json", "data.csv", "--keep", "q"], 1, "'q'"),
    ],
)
def test_bad_input(run, arguments, status, words):
    done = run(*arguments, status=status)
    assert words in done.stderr and not done.stdout


def test_text_cannot_become_a_spreadsheet_formula(run, tmp_path):
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "-4.5", "-1e-3", "007", "a=b"]
    frame = table(90).assign(**{"=id": cells * 10}).replace({"h": {"u": "=u"}})
    frame.to_csv(tmp_path / "odd.csv", index=False)
    lw.fit("h ~ x", frame).save(tmp_path / "m.json")
    rows = rows_of(run("predict", "m.json", "odd.csv", "--keep", "=id").stdout)
    assert [row["'=id"] for row in rows[:9]] == ["'" + cell for cell in cells[:5]] + cells[5:]
    assert {row["prediction"] for row in rows} <= {"'=u", "v"}


def test_escape_codes_do_not_reach_a_terminal(run):
    data = "x,g,note\n9,a,\x1b[2J\n9,\x1b]0;title\x07,b\n"
    assert "\x1b" not in run("predict", "model.json", "-", input=data, status=1).stderr
    reader, terminal = pty.openpty()
    run(
        "predict",
        "model.json",
        "-",
        "--keep",
        "note",
        "--unseen",
        "null",
        input=data,
        stdout=terminal,
    )
    shown = os.read(reader, 4096)
    os.close(reader), os.close(terminal)
    assert b"\\x1b[2J" in shown and b"\x1b" not in shown


def test_the_demo_explains_and_gives_credit(run):
    printed = run("demo").stdout
    assert "species[T.Gentoo]" in printed and "CC0" in printed and "--report" in printed


@pytest.mark.parametrize(
    ("arguments", "spared"),
    [
        (["--help"], "numpy polars"),
        (
            ["fit", "y ~ x + g", "data.csv"],
            "pandas pyarrow matplotlib rich jinja2 scipy",
        ),
        (["fit", "h ~ x + g", "data.csv"], "pandas matplotlib sklearn scipy"),
    ],
)
def test_a_small_job_imports_nothing_heavy(tmp_path, arguments, spared):
    def imports_of(*words):
        command = [sys.executable, "-X", "importtime", *words]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    imported = imports_of("-m", "leastwise", *arguments)
    assert "click" in imported and not imported & set(spared.split())
