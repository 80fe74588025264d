"""The JSON around a model: its format, version and checksum, and the limits on its size."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from leastwise import limits
from leastwise.errors import DataError, LeastwiseError, quoted
from leastwise.losses.saving import WrongLoss
from leastwise.outputs import replacing
from leastwise.results.file.migration import upgrade

T = TypeVar("T")

FORMAT = "leastwise-model"
VERSION = 3
_VERSIONS = range(1, VERSION + 1)
_REFIT_CURE = "Use a good copy of the file, or fit the model again."


def write(path: str | os.PathLike[str], parts: dict[str, Any]) -> None:
    content = {"format": FORMAT, "version": VERSION, **parts}
    content["sha256"] = _checksum(content)
    # One line for each part: easy to look through, and quick for a million coefficients.
    lines = (f' "{key}": {json.dumps(value, allow_nan=False)}' for key, value in content.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if len(text) > limits.MODEL_FILE_BYTES:
        raise DataError(f"the model is too large to save: {_too_large(len(text))}")
    with replacing(path) as file:
        file.write(text.encode())


def read(path: str | os.PathLike[str], decode: Callable[[dict[str, Any]], T]) -> T:
    """`decode` is given the content in the current version. If it fails, the file is damaged."""
    content, name = _read_json(Path(path).expanduser()), quoted(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DataError(f"{name} is not a leastwise model.\nSave one with `leastwise fit -o`.")
    if type(version := content.get("version")) is int and version > VERSION:
        raise DataError(
            f"{name} has format version {version}, and this leastwise reads up to {VERSION}.\n"
            "Upgrade leastwise to open it."
        )
    try:
        if content.pop("sha256", None) != _checksum(content) or version not in _VERSIONS:
            raise ValueError("it was edited after it was saved, as its checksum shows")
        return decode(upgrade(content))
    except KeyError as fault:
        raise DataError(
            f"{name} is damaged: it lacks {quoted(fault.args[0])}.\n{_REFIT_CURE}"
        ) from None
    except WrongLoss:
        raise
    except (LeastwiseError, ValueError, TypeError, IndexError, OverflowError) as fault:
        reason = str(fault).partition("\n")[0].rstrip(".")
        raise DataError(f"{name} is damaged: {reason}.\n{_REFIT_CURE}") from None


def _read_json(path: Path) -> object:
    name = quoted(path)
    try:
        if (size := path.stat().st_size) > limits.MODEL_FILE_BYTES:
            raise DataError(f"{name} cannot be a model: {_too_large(size)}")
        with path.open("rb") as file:
            # A data file given in the model's place may be huge, and shows at once what it is.
            is_object = b"{" in file.peek(1)[:256]
            content = json.load(file) if is_object else None
        if _nesting_exceeds(content, limits.MODEL_FILE_NESTING):
            raise RecursionError
    except OSError as fault:
        raise DataError(
            f"could not read the model {name}: {fault.strerror}.\nCheck the path."
        ) from None
    except RecursionError:
        raise DataError(
            f"{name} cannot be a model: it nests deeper than {limits.MODEL_FILE_NESTING} levels.\n"
            + _REFIT_CURE
        ) from None
    except DataError:
        raise
    except ValueError as fault:
        raise DataError(f"{name} is cut off, or is not JSON: {fault}.\n{_REFIT_CURE}") from None
    return content


def _too_large(size: int) -> str:
    return f"{size:,} bytes, and the limit is {limits.MODEL_FILE_BYTES:,}.\nFit fewer terms."


def _nesting_exceeds(value: object, levels: int) -> bool:
    layer = [value]
    for _ in range(levels + 1):
        containers = (
            v.values() if isinstance(v, dict) else v for v in layer if isinstance(v, dict | list)
        )
        layer = [inner for container in containers for inner in container]
    return bool(layer)


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, not their layout, so that line ends and indentation may change."""
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()
