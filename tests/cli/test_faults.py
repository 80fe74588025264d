"""Each fault is caused for real, in a process of its own."""

import contextlib
import functools
import os
import pty
import resource
import signal
import subprocess
import sys
import threading
import time

import pytest
from oracles import table

import leastwise as lw

EARLIER = "what was here before"


@functools.cache
def csv_of(*columns):
    return table(20_000)[list(columns)].to_csv(index=False).encode()


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "data.csv").write_bytes(csv_of("x", "g", "y"))
    lw.fit("y ~ x", table(300)).save(tmp_path / "model.json")
    (tmp_path / "out").write_text(EARLIER)


def assert_untouched(folder):
    assert (folder / "out").read_text() == EARLIER
    assert {path.name for path in folder.iterdir()} == {"data.csv", "model.json", "out"}


@contextlib.contextmanager
def fed_without_end(folder, *arguments, **options):
    """The command, reading rows that never stop. By the time this yields, it is well into them."""
    command = [sys.executable, "-m", "leastwise", *arguments]
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0} | options
    with subprocess.Popen(command, cwd=folder, **options) as process:
        header, _, rows = csv_of("x", "y").partition(b"\n")
        is_under_way = threading.Event()

        def feed():
            with contextlib.suppress(OSError, ValueError):
                process.stdin.write(header + b"\n")
                for count in range(2000):
                    process.stdin.write(rows)
                    if count == 100:
                        is_under_way.set()

        threading.Thread(target=feed, daemon=True).start()
        try:
            assert is_under_way.wait(100)
            yield process
        finally:
            process.kill()


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("command", [["fit", "y ~ x"], ["predict", "model.json"]])
def test_an_interruption_ends_quietly_and_leaves_nothing(tmp_path, command, number):
    with fed_without_end(tmp_path, *command, "-", "-o", "out") as process:
        process.send_signal(number)
        assert process.wait(60) == 128 + number
        assert process.stderr.read() == b""
    assert_untouched(tmp_path)


@pytest.mark.long
def test_a_kill_leaves_nothing(tmp_path):
    with fed_without_end(tmp_path, "predict", "model.json", "-", "-o", "out") as process:
        process.kill()
        process.wait()
    assert_untouched(tmp_path)


def test_long_work_shows_progress_on_a_terminal(tmp_path):
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with fed_without_end(
        tmp_path, "fit", "y ~ x", "-", stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        # The bar waits a second before it shows, however fast the machine is.
        process.send_signal(signal.SIGSTOP)
        time.sleep(1.1)
        process.send_signal(signal.SIGCONT)
        shown = b""
        while b" rows" not in shown:
            shown += os.read(reader, 4096)
    os.close(reader)
    assert b"reading" in shown


@pytest.mark.parametrize("command", [["fit", "y ~ x + g"], ["predict", "model.json"]])
def test_a_disk_that_fills(run, tmp_path, command):
    def allow_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    quiet = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = run(*command, "data.csv", "-o", "out", status=1, preexec_fn=allow_small_files, env=quiet)
    assert "could not write 'out'" in done.stderr
    assert_untouched(tmp_path)


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="there is no /dev/full")
def test_a_full_disk_behind_standard_output(run):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert "No space" in run("show", "model.json", stdout=full, status=1).stderr


def test_a_failure_halfway_through(run, tmp_path):
    rows = "x\n" + "10\n" * 5000 + "inf\n"
    done = run("predict", "model.json", "-", "-o", "out", "--batch-rows", 100, input=rows, status=1)
    assert "row 5,001" in done.stderr
    assert_untouched(tmp_path)


@pytest.mark.parametrize("command", [["predict", "model.json", "data.csv"], ["show", "model.json"]])
def test_a_closed_pipe_ends_quietly(run, command):
    reader, writer = os.pipe()
    os.close(reader)
    assert run(*command, stdout=writer).stderr == ""
    os.close(writer)


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "y ~ x", "data.csv", "-o", "./data.csv"],
        ["fit", "y ~ x", "*.csv", "--report", "data.csv"],
        ["predict", "model.json", "data.csv", "-o", "model.json"],
    ],
)
def test_an_output_that_is_an_input(run, tmp_path, arguments):
    before = (tmp_path / arguments[-1]).read_bytes()
    assert "both an input and the output" in run(*arguments, status=2, afresh=True).stderr
    assert (tmp_path / arguments[-1]).read_bytes() == before


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ (.)^30",
        "y ~ " + "(" * 5000 + "x" + ")" * 5000,
        "y ~ poly(x, 100000000, raw=True)",
        "y ~ I(9^9^9^9 * x)",
    ],
    ids=["expansion", "nesting", "degree", "power"],
)
def test_a_formula_past_a_limit_is_refused_in_little_memory(run, tmp_path, formula):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    names = ["y", "x", *(f"v{j}" for j in range(59))]
    (tmp_path / "wide.csv").write_text(",".join(names) + "\n" + (",".join("1" * 61) + "\n") * 3)
    few_threads = os.environ | {"OMP_NUM_THREADS": "2", "POLARS_MAX_THREADS": "2"}
    done = run("fit", formula, "wide.csv", status=2, preexec_fn=cap_memory, env=few_threads)
    assert done.stderr.startswith("error:")


def test_the_model_is_saved_though_nobody_hears_a_warning(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [
        sys.executable,
        "-m",
        "leastwise",
        "fit",
        "y ~ x + I(2 * x)",
        "data.csv",
        "-o",
        "new",
    ]
    assert subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=writer).returncode == 0
    assert lw.load(tmp_path / "new").warnings
    command[4] = "y ~ absent"
    assert subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=writer).returncode == 1
    os.close(writer)


@pytest.mark.parametrize(("number", "name"), [(0, "input"), (1, "output")])
def test_a_closed_standard_stream(run, number, name):
    done = run("predict", "model.json", "-", status=1, preexec_fn=lambda: os.close(number))
    assert f"standard {name} is closed" in done.stderr
