"""Errors, warnings, and the few helpers that every message is built from."""

from __future__ import annotations

import difflib
import inspect
import unicodedata
import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from numbers import Integral

# In Python these go to `scan`, and not to the call that reads the file.
SCAN_OPTIONS = (
    *("encoding", "separator", "quote", "decimal", "date_format", "skip"),
    *("missing", "keep_na", "sheet", "thousands", "percent"),
)
_LONGEST_QUOTE = 80
_MOST_CHOICES = 40
_BIDI_CONTROLS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


class LeastwiseError(Exception):
    """Base of every error that leastwise raises on purpose."""


class DataError(LeastwiseError, ValueError):
    """The data or a model file cannot be used as it is. The command exits with 1."""


class UsageError(LeastwiseError, ValueError):
    """A formula, an argument or a combination of them is wrong. The command exits with 2."""


class LeastwiseWarning(UserWarning):
    """A result was given, but there is a reason to doubt it."""


@dataclass(frozen=True)
class Caveat:
    """A reason to doubt a result. Users get its text; code asks for its kind."""

    kind: str
    what: str
    cure: str = ""
    subject: str | None = None  # the column or term, where the same may be said of others

    def __str__(self) -> str:
        return f"{self.what}\n{self.cure}" if self.cure else self.what

    def prefixed(self, where: str) -> Caveat:
        """As said of one group or fold."""
        return replace(self, what=f"{where}: {self.what}")


def announce(caveats: Iterable[Caveat]) -> None:
    """Issue warnings, in the name of the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    for caveat in caveats:
        warnings.warn(str(caveat), LeastwiseWarning, stacklevel=level)


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(
        char.encode("unicode_escape").decode()
        if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or char in _BIDI_CONTROLS
        else char
        for char in text
    )


def quoted(value: object) -> str:
    """A name or a cell as a message shows it: in quotes, printable, and cut if very long."""
    text = str(value)
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - 3] + "..."
    return f"'{printable(text)}'"


def listed(values: Iterable[object], most: int = 8, joiner: str = "and") -> str:
    """`'a', 'b' and 'c'`, with all after the first `most` counted instead of named."""
    everything = list(values)
    names = [quoted(value) for value in everything[:most]]
    if len(everything) > most:
        names.append(f"{len(everything) - most:,} more")
    return f" {joiner} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def choices(known: Iterable[object], joiner: str = "or") -> str:
    """Names to choose from: all of them, unless they would fill the screen."""
    names = list(known)
    return listed(names, len(names) if len(names) <= _MOST_CHOICES else 12, joiner)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """`1 row`, `2,500 rows`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names most like `name`, or else all as `choices`."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=3)
    if close:
        return f"Did you mean {listed((by_folded[match] for match in close), joiner='or')}?"
    return f"Choose from {choices(by_folded.values())}."


def check_choice(name: str, value: object, known: Collection[str]) -> None:
    if not (isinstance(value, str) and value in known):
        raise UsageError(f"there is no {name} {quoted(value)}.\n{nearest(str(value), known)}")


def as_whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def as_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise UsageError(f"{name} is True or False, not {value!r}.")
    return bool(value)


def not_a_column_name(role: str, given: object, may_be_several: bool = False) -> UsageError:
    """For the values of a column, such as a Series, where its name is wanted."""
    wanted = "the name of a column" + (", or a list of names" if may_be_several else "")
    start = "Add"
    # Arithmetic keeps a Series' name, so it need not hold that column's values.
    if isinstance(name := getattr(given, "name", None), str) and name:
        start = f"If it is the column {quoted(name)} unchanged, pass {role}={quoted(name)}. Or add"
    cure = (
        f"{start} the values to the data, as in data.assign({role}=...) or "
        f"data.with_columns({role}=...), and pass {role}={role!r}."
    )
    if role == "weights":
        cure += " An expression of columns goes in quotes: weights='1 / x'."
    return UsageError(f"{role} must be {wanted}, not {quoted(type(given).__name__)}.\n{cure}")


def option(name: str, value: object = None) -> str:
    """An option as both kinds of user type it: `--cov hc3 (Python: cov='hc3')`."""
    flag, word = "--" + name.replace("_", "-"), "..." if value is None else str(value)
    shown = quoted(value) if isinstance(value, str) else word
    if value is False:
        flag = "--no-" + flag[2:]
    elif value is not None and value is not True:
        flag += f" {word if word.replace('.', '').replace('-', '').isalnum() else shown}"
    typed = f"scan(path, {name}={shown})" if name in SCAN_OPTIONS else f"{name}={shown}"
    return f"{flag} (Python: {typed})"
