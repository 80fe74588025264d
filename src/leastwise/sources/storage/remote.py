"""Objects in S3, fetched by PyArrow with the credentials of the environment."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from leastwise.errors import DataError, UsageError, printable
from leastwise.sources.storage.files import File, changed_error

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem


URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_USER = re.compile(r"(?<=://)(?:[^/]*|[^/]*:.*)@")
_QUERY = re.compile(r"\?[^/=]+=.*")
_CAUSES = {
    "NOT_FOUND|NO_SUCH|not exist": "there is no such object or bucket.\nA folder ends in /.",
    "40[13]|DENIED|forbidden|credential|ACCESS_KEY|SIGNATURE": (
        "access was refused.\nCheck AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
    ),
    "NETWORK|connect|redirect|301": "no server answered.\nCheck AWS_REGION and AWS_ENDPOINT_URL.",
}


class S3Object(File):
    def __init__(self, url: str) -> None:
        self._key, self.origin = url.removeprefix("s3://"), printable(url)
        self._tag: bytes | None = None  # of its content, when it was first opened

    def native(self) -> Any:
        stream = _store(self._key).open_input_file(self._key)
        tag = stream.metadata().get("ETag")
        if self._tag not in (None, tag):
            raise changed_error(self.origin)
        self._tag = tag
        return stream

    @contextlib.contextmanager
    def explain_faults(self) -> Iterator[None]:
        """A server's reply can quote the access key, so none of it is passed on."""
        try:
            yield
            return
        except OSError as fault:
            reply = str(fault).replace(self._key, "")
        causes = (cause for sign, cause in _CAUSES.items() if re.search(sign, reply, re.I))
        cause = next(causes, "it is damaged, or not what its suffix says.\nCheck the object.")
        raise DataError(f"could not read {self.origin}: {cause}") from None


def check_address(url: str) -> None:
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


class Bucket:
    """A `Store`. A folder is any start of keys up to a slash, and its address ends in one."""

    def file(self, path: str, rereadable: bool = True) -> File:
        return S3Object(path)

    def exists(self, path: str) -> bool:
        """Credentials may reach only some keys of a bucket. The rest count as absent."""
        from pyarrow.fs import FileType

        key = path.removeprefix("s3://").rstrip("/")
        with contextlib.suppress(OSError):
            return bool(_store(key).get_file_info(key).type != FileType.NotFound)
        return False

    def is_folder(self, path: str) -> bool:
        return path.endswith("/")

    def matches(self, root: str, pattern: str) -> list[str]:
        parts = pattern.rstrip("/").split("/")
        listing = self._listing(root, is_deep=len(parts) > 1 or "**" in parts)
        return [
            path
            for path in listing
            if _matches(path.removeprefix(root).rstrip("/").split("/"), parts)
            and (self.is_folder(path) or not pattern.endswith("/"))
        ]

    def files_below(self, folder: str) -> list[str]:
        return [path for path in self._listing(folder, is_deep=True) if not self.is_folder(path)]

    def resolve(self, path: str) -> str:
        return path

    def _listing(self, folder: str, is_deep: bool) -> list[str]:
        from pyarrow.fs import FileSelector

        key = folder.removeprefix("s3://").rstrip("/")
        with S3Object(folder).explain_faults():
            entries = _store(key).get_file_info(FileSelector(key, True, recursive=is_deep))
        return [f"s3://{entry.path}{'' if entry.is_file else '/'}" for entry in entries]


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """As on a disk, a wildcard does not match a name that starts with a point."""
    if not (parts and pattern):
        return not (parts or pattern)
    if pattern[0] == "**" and _matches(parts, pattern[1:]):
        return True
    if parts[0].startswith(".") and not pattern[0].startswith("."):
        return False
    if pattern[0] == "**" and _matches(parts[1:], pattern):
        return True
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _store(key: str) -> FileSystem:
    settings = sorted(pair for pair in os.environ.items() if pair[0].startswith("AWS_"))
    return _connect(key.partition("/")[0], *settings)


@functools.lru_cache(maxsize=8)
def _connect(bucket: str, *settings: tuple[str, str]) -> FileSystem:
    from pyarrow import fs

    given = dict(settings).get
    server = given("AWS_ENDPOINT_URL_S3") or given("AWS_ENDPOINT_URL") or given("AWS_ENDPOINT")
    region = given("AWS_REGION") or given("AWS_DEFAULT_REGION")
    region = region or ("us-east-1" if server else fs.resolve_s3_region(bucket))
    is_unsigned = given("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1")
    return fs.S3FileSystem(endpoint_override=server, region=region, anonymous=is_unsigned)
