"""Two ways to run the command. Both give a `CompletedProcess`."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import warnings

import pytest
from click.testing import CliRunner

from leastwise.cli import main


def in_new_process(words, folder, **options):
    return subprocess.run(
        [sys.executable, "-m", "leastwise", *words],
        cwd=folder,
        encoding="utf-8",
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options,
    )


def in_this_process(words, folder):
    """All of `main`, but for what would outlast it. This saves the time of the imports."""
    with (
        contextlib.chdir(folder),
        warnings.catch_warnings(),
        CliRunner().isolation() as (stdout, stderr, _),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(sys, "argv", ["leastwise", *words])
        patch.setattr(os, "_exit", sys.exit)
        patch.setattr(signal, "signal", lambda number, handler: None)
        patch.setattr(gc, "set_threshold", lambda objects: None)
        with pytest.raises(SystemExit) as ending:
            main()
        printed = [stream.getvalue().decode() for stream in (stdout, stderr)]
    return subprocess.CompletedProcess(words, ending.value.code, *printed)
