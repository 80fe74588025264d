"""How the process talks and ends: messages, exit codes, signals and closed pipes."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import IO, NoReturn

import click

from leastwise.errors import LeastwiseError, LeastwiseWarning, UsageError, printable, quoted

_SIGNAL_STATUS_BASE = 128  # shells report a death by signal n as this plus n


def run(command: click.Command) -> NoReturn:
    # Imports make hundreds of thousands of objects and no garbage, yet set off a search for it.
    gc.set_threshold(200_000)
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    warnings.simplefilter("always", LeastwiseWarning)
    warnings.showwarning = lambda message, *where, **more: print_message("warning", message)
    status = _status_of(command)
    with contextlib.suppress(OSError, AttributeError):  # it is None where it was closed
        sys.stderr.flush()
    # Every file is closed by now. A normal exit would wait for threads that are deep in a long
    # product after Ctrl-C, and spend a tenth of a short run on unloading libraries.
    os._exit(status)


def print_message(kind: str, message: object) -> None:
    lines = f"{kind}: {message}".split("\n")
    with contextlib.suppress(OSError):  # that nobody listens is no reason to stop the work
        click.echo("\n".join(map(printable, lines)), err=True)


def output_file(path: str | None) -> contextlib.AbstractContextManager[IO[bytes]]:
    """That file, written whole or not at all; or else standard output."""
    from leastwise.outputs import replacing

    return replacing(path) if path else contextlib.nullcontext(sys.stdout.buffer)


def check_output(output: str | None, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse, before the work starts, an output that would replace an input or has no folder."""
    if output is None:
        return
    target = Path(output).expanduser()
    if not target.resolve().parent.is_dir():
        raise UsageError(
            f"cannot write {quoted(output)}: there is no such folder.\nCreate it first."
        )
    for path in inputs if target.is_file() else ():
        source = Path("/dev/stdin" if path == "-" else path)
        if source.exists() and source.samefile(target):
            raise UsageError(
                f"{quoted(output)} is both an input and the output, so the input would be lost.\n"
                "Give the output another name."
            )


def _status_of(command: click.Command) -> int:
    if sys.stdout is None:
        print_message(
            "error", f"standard output is closed.\nTo discard it, send it to {os.devnull}."
        )
        return 1
    # A file or a pipe gets UTF-8, since the locale's encoding may lack the letters of a level.
    encoding = None if sys.stdout.isatty() else "utf-8"
    sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            with command.make_context("leastwise", sys.argv[1:]) as context:
                command.invoke(context)
        finally:
            sys.stdout.flush()
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.ClickException as fault:
        with contextlib.suppress(OSError):
            fault.show()
        return fault.exit_code
    except LeastwiseError as fault:
        print_message("error", fault)
        return 2 if isinstance(fault, UsageError) else 1
    except BrokenPipeError:  # the reader has all that it wants
        return 0
    except OSError as fault:
        print_message(
            "error", f"{fault.strerror or fault}: {quoted(fault.filename or 'standard output')}."
        )
        return 1
    except MemoryError:
        print_message("error", "out of memory.\nUse fewer terms, or a smaller --batch-rows.")
        return 1
    except SystemExit as ending:
        return ending.code if isinstance(ending.code, int) else 1
    return 0


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    # An exception, so that half-written files are removed on the way out.
    raise SystemExit(_SIGNAL_STATUS_BASE + number)
