"""Objects in S3, fetched by Polars with the credentials of the environment."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterator
from typing import IO

import polars as pl

from leastwise.errors import DataError, UsageError, printable
from leastwise.sources.files import POLARS_FAULTS, File, Joined, is_pattern, no_match
from leastwise.sources.frames import batches

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_USER = re.compile(r"(?<=://)(?:[^/]*|[^/]*:.*)@")
_QUERY = re.compile(r"\?.*=.*")
_LINES_AT_ONCE = 2**14
_CAUSES = {
    "404|not found|NoSuch": "there is no such object or bucket.\nCheck the address.",
    "40[13]|denied|forbidden|credential": (
        "access was refused.\nCheck AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
    ),
    "utf-?8": "it is not UTF-8 text.\nConvert it, or download it and name its encoding.",
    "request|connect|redirect": "no server answered.\nCheck AWS_REGION and AWS_ENDPOINT_URL.",
}


class S3Object(File):
    def __init__(self, url: str) -> None:
        self._url = url
        self.origin = printable(url)

    def stored(self) -> IO[bytes]:
        """Polars fetches no raw bytes, but it does fetch lines of text, and unzips them."""
        return io.BufferedReader(Joined(self._text()))

    def starts_with(self, signature: bytes) -> bool:
        return False

    @contextlib.contextmanager
    def for_polars(self) -> Iterator[str]:
        with self.polars_faults():
            yield self._url

    @contextlib.contextmanager
    def polars_faults(self) -> Iterator[None]:
        """A server's reply can quote the access key, so none of it is passed on."""
        try:
            yield
            return
        except POLARS_FAULTS as fault:
            reply = str(fault).replace(self._url, "")
        causes = (
            cause for sign, cause in _CAUSES.items() if re.search(rf"\b({sign})", reply, re.I)
        )
        cause = next(causes, "it is damaged, or not what its suffix says.\nCheck the object.")
        raise DataError(f"could not read {self.origin}: {cause}") from None

    def _text(self) -> Iterator[bytes]:
        with self.for_polars() as url:
            for lines in batches(pl.scan_lines(url, glob=False), _LINES_AT_ONCE):
                text = io.BytesIO()
                lines.write_csv(text, include_header=False, quote_style="never")
                yield text.getvalue()


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def expand(url: str) -> list[str]:
    """The objects that an address stands for, in order of name."""
    public = _QUERY.sub("", _USER.sub("", url))
    if not url.startswith("s3://"):
        raise UsageError(
            f"cannot read {printable(public.partition('?')[0])}: only s3:// addresses are fetched."
            "\nDownload the file, or pipe it in and name - as the data."
        )
    if public != url:
        raise UsageError(
            f"the address of {printable(public)} has a password or a query in it.\n"
            "Leave that out, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    if not is_pattern(url):
        return [url]
    # The public scans list a pattern's objects only by reading them all.
    from polars.io._expand_paths import _expand_paths

    with S3Object(url).polars_faults():
        found = sorted(_expand_paths(url).collect().to_series())
    if not found:
        raise no_match(url)
    return found
