"""On real worker processes, at the loopback address."""

import json
import os
import socket
import subprocess
import sys
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pytest
from clusters import local_client
from distributed import Client
from oracles import assert_same_fit, table

import leastwise as lw
from leastwise import tuning
from leastwise.running import cluster
from leastwise.running.cluster import Cluster
from leastwise.sources import Want, as_source, sheet
from leastwise.sources.readers import delimited

FRAME = table(1200).sort_values("g", ascending=False)


@pytest.fixture(scope="module")
def client():
    with local_client(workers=2, threads=1, processes=True) as client:
        yield client


def in_parts(folder, kind, count):
    rows = len(FRAME) // count
    for number in range(count):
        part = FRAME[rows * number : rows * (number + 1)]
        getattr(part, f"to_{kind}")(folder / f"{number:02}.{kind}", index=False)
    return str(folder / f"*.{kind}")


@pytest.fixture(scope="module", params=["csv", "parquet"])
def files(request, tmp_path_factory):
    """More parts than one task merges."""
    return in_parts(tmp_path_factory.mktemp("parts"), request.param, 12)


@pytest.mark.parametrize("options", [{}, {"cov": "hc3", "weights": "w"}, {"cluster": "site"}])
def test_least_squares(client, files, options):
    formula = "y ~ poly(x, 2) + bs(z, 4) + g"
    assert_same_fit(
        lw.fit(formula, files, client=client, **options), lw.fit(formula, FRAME, **options)
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("h ~ x + g", {"solver": "newton"}),
        ("h ~ x + g", {"solver": "lbfgs", "alpha": 0.1}),
        ("h ~ x + g", {"solver": "newton-cg", "alpha": 0.1}),
        ("y ~ x + g", {"solver": "cg", "alpha": 0.1}),
        ("y ~ x", {"solver": "gd"}),
        ("y ~ x + g", {"alpha": 0.1, "l1_ratio": 1}),
    ],
)
def test_iterative_solvers(client, formula, options):
    remote = lw.fit(formula, dd.from_pandas(FRAME, npartitions=2), client=client, **options)
    np.testing.assert_allclose(remote.coef, lw.fit(formula, FRAME, **options).coef, atol=1e-7)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("formula", ["y ~ s(x, k=5) + (z | site) + (1 | g)", "h ~ x + (1 | g)"])
def test_random_effects_and_smooths(client, formula, tmp_path):
    rows = FRAME.sample(frac=1, random_state=0)
    for number in range(2):
        rows[number::2].to_parquet(tmp_path / f"{number}.parquet", index=False)
    remote = lw.fit(formula, str(tmp_path / "*.parquet"), client=client)
    local = lw.fit(formula, FRAME)
    assert remote.log_likelihood == pytest.approx(local.log_likelihood, abs=1e-6)
    if local.classes is None:
        remote = remote.update(str(tmp_path / "*.parquet"), client=client)
        local = local.update(FRAME)
    ends = (model.predict_interval(FRAME, "confidence") for model in (remote, local))
    np.testing.assert_allclose(*ends, atol=1e-4)


@pytest.mark.long
def test_choosing_and_scoring(client, files):
    local = lw.cross_validate(["y ~ x", "y ~ x + g"], FRAME, folds=4)
    remote = lw.cross_validate(["y ~ x", "y ~ x + g"], files, folds=4, client=client)
    np.testing.assert_allclose(remote.scores, local.scores, rtol=1e-10)
    chosen = lw.select("y ~ x + z + w + g", files, method="forward", client=client)
    assert_same_fit(chosen, lw.select("y ~ x + z + w + g", FRAME, method="forward"))
    assert chosen.score(files, client=client) == pytest.approx(chosen.score(FRAME))


def test_groups(client, files):
    remote, local = lw.fit("y ~ x", files, by="g", client=client), lw.fit("y ~ x", FRAME, by="g")
    np.testing.assert_allclose(remote.tidy()["estimate"], local.tidy()["estimate"], rtol=1e-9)


@pytest.mark.long
def test_learning(client, tmp_path):
    files = in_parts(tmp_path, "csv", 3)
    remote, local = lw.learn("y ~ x + g", files, client=client), lw.learn("y ~ x + g", FRAME)
    np.testing.assert_allclose(remote.coef, local.coef, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("term", ["lag(x, 2)", "lag(x, by=site)"])
def test_lags_reach_across_processes(client, term):
    remote = lw.fit(f"y ~ {term}", dd.from_pandas(FRAME, npartitions=3, sort=False), client=client)
    assert_same_fit(remote, lw.fit(f"y ~ {term}", FRAME))


def test_arrays(client):
    x, y = FRAME[["x", "z"]].to_numpy(), FRAME.y.to_numpy()
    assert_same_fit(lw.fit_arrays(x, y, client=client, batch_rows=500), lw.fit_arrays(x, y))


def test_the_workers_do_the_reading(client, files):
    chunks = as_source(files).open({"x": Want.NUMBER}, None).chunks.on(Cluster(client))
    readers = chunks.with_positions().sum(lambda chunk: [(os.getpid(), chunk.position)])
    assert {pid for pid, _ in readers} <= set(client.run(os.getpid).values())
    assert [position for _, position in readers] == list(range(0, 1200, 100))


def test_a_bad_cell_on_a_worker_gets_the_usual_message(client, tmp_path):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "b.csv").write_text("x,y\n1,2\n3,4\n5 approx,6\n")
    with pytest.raises(lw.DataError, match=r"row 3 of .*b\.csv has '5 approx'"):
        lw.fit("y ~ x", str(tmp_path / "*.csv"), client=client)


@pytest.mark.long
def test_the_command_takes_an_address(client, run, tmp_path):
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    done = run(
        "fit", "y ~ x", "data.csv", "--client", client.scheduler.address, "--json", afresh=True
    )
    assert json.loads(done.stdout)["coef"] == pytest.approx(
        lw.fit("y ~ x", FRAME).to_dict()["coef"]
    )


@pytest.mark.long
def test_a_worker_killed_mid_fit_changes_nothing(client, tmp_path):
    marker, home = tmp_path / "killed", os.getpid()

    class Fatal(lw.Loss):
        """Squared loss that kills the first worker to use it, with the batches kept there."""

        def value(self, y, scores):
            if os.getpid() != home and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), 9)
            return (y - scores) ** 2 / 2

        def derivative(self, y, scores):
            return scores - y

    frame = table(90_000)  # too many rows for a solver to fetch them all as its sample
    parts = dd.from_pandas(frame, npartitions=4)
    model = lw.fit("y ~ x + g", parts, loss=Fatal(), client=client)
    assert marker.exists()
    np.testing.assert_allclose(model.coef, lw.fit("y ~ x + g", frame).coef, rtol=1e-6)


def test_an_unreachable_scheduler(run, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:  # bound but not listening, so the port is ours and refuses
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        done = run("fit", "y ~ x", "-", "--client", address, status=1)
    assert "no Dask scheduler answers" in done.stderr


def test_a_missing_extra():
    code = "import sys; sys.modules['distributed'] = None; from leastwise.cli import main; main()"
    command = [sys.executable, "-c", code, "fit", "y ~ x", "-", "--client", "tcp://127.0.0.1:1"]
    done = subprocess.run(command, capture_output=True, text=True, input="")
    assert done.returncode == 2 and "[dask]" in done.stderr


def test_a_closed_client(client):
    with Client(client.scheduler.address, set_as_default=False) as closed:
        pass
    with pytest.raises(lw.UsageError, match="client is closed"):
        lw.fit("y ~ x", FRAME, client=closed)


def test_one_text_file_is_shared_out_between_its_records(client, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "SHARE_BYTES", 4000)
    notes = np.resize(['two\nlines, "quoted"', "one", "one"], len(FRAME))
    path, frame = tmp_path / "one.csv", FRAME.assign(note=notes)
    frame.to_csv(path, index=False)
    chunks = as_source(path).open({"y": Want.NUMBER}, None).chunks
    assert len(chunks.parts) == 1 < 10 < len(chunks.on(Cluster(client)).parts)
    assert_same_fit(lw.fit("y ~ x + g", path, client=client), lw.fit("y ~ x + g", FRAME))


def test_a_stray_quote_does_not_move_the_cuts(client, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "SHARE_BYTES", 4000)
    notes = ['5" nail', *['"two\nlines"', "one"] * 500]
    rows = [f"{n % 7},{n},{note}\n" for n, note in enumerate(notes)]
    (path := tmp_path / "one.csv").write_text('\ufeffPipes of 2"\ny,x,note\n' + "".join(rows))
    assert_same_fit(lw.fit("y ~ x", path, client=client), lw.fit("y ~ x", path))
    path.write_text(path.read_text() + "1,2\n")
    with pytest.raises(lw.DataError, match=r"row 1,002 .*line 1,504"):
        lw.fit("y ~ x", path, client=client)


def test_a_row_of_totals_is_noticed_across_parts(client, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "SHARE_BYTES", 4000)
    monkeypatch.setattr(sheet, "_BLOCK_ROWS", 20)
    monkeypatch.setattr(sheet, "_FEWEST_ROWS", 20)
    frame = FRAME[["y", "x"]].abs().reset_index(drop=True).assign(name="one")
    frame.loc[len(frame)] = [frame.y.sum(), frame.x.sum(), "Total, all"]
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    for name in "a.csv", "a.parquet":
        with pytest.raises(lw.DataError, match="sums up the rows above"):
            lw.fit("y ~ x", tmp_path / name, client=client)
    with pytest.warns(lw.LeastwiseWarning, match="row of totals"):
        lw.fit("y ~ x", frame, client=client)


def test_a_fault_in_a_late_share_of_a_text_file_has_its_row(client, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "SHARE_BYTES", 4000)
    frame = FRAME.reset_index(drop=True)
    frame.loc[1100, "x"] = np.inf
    frame.to_csv(path := tmp_path / "one.csv", index=False)
    with pytest.raises(lw.DataError, match="row 1,101"):
        lw.fit("y ~ x", path, client=client)


@pytest.mark.long
@pytest.mark.parametrize(
    ("formula", "options", "kind", "parts", "cells"),
    [
        ("y ~ x | site + g", {"cluster": "site", "weights": "w"}, "csv", 12, 1000),
        ("y ~ 1 | site + g | x ~ z", {"cov": "newey-west"}, "parquet", 3, 1000),
        ("I(y > 21) + 0 ~ x | site + g", {"loss": "poisson"}, "csv", 2, 4000),
        ("I(y > 21) ~ x | site + g", {"loss": "probit", "cluster": "site"}, "parquet", 2, 4000),
    ],
)
@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_absorbed_effects(client, formula, options, kind, parts, cells, tmp_path, monkeypatch):
    files = in_parts(tmp_path, kind, parts)
    local = lw.fit(formula, FRAME, **options)
    monkeypatch.setattr(tuning, "POOL_CELLS", cells)
    with mock.patch.object(Cluster, "regroup", autospec=True, side_effect=Cluster.regroup) as spy:
        shared = lw.fit(formula, files, client=client, **options)
    assert spy.call_args.args[-1] > 1  # buckets
    np.testing.assert_allclose(
        [shared.coef, shared.std_error], [local.coef, local.std_error], rtol=1e-8
    )
    np.testing.assert_allclose(shared.predict(FRAME), local.predict(FRAME), atol=1e-8)
