"""A file's format, by its suffix or else by its first bytes."""

import enum
import re

from leastwise.errors import DataError
from leastwise.sources.storage.files import File


class Format(enum.Enum):
    """Each with its suffixes."""

    PARQUET = ".parquet", ".pq", ".parq"
    ARROW = ".arrow", ".arrows", ".feather", ".ipc"
    WORKBOOK = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
    SVMLIGHT = ".svm", ".svmlight", ".libsvm"
    JSON_LINES = ".jsonl", ".ndjson", ".json"
    STATA = (".dta",)
    SPSS = ".sav", ".zsav"
    SPSS_PORTABLE = (".por",)
    SAS = (".sas7bdat",)
    SAS_TRANSPORT = (".xpt",)
    DELIMITED = ()


_SUFFIXES = {suffix: form for form in Format for suffix in form.value}
_SIGNATURES = {
    rb"PAR1\x15": Format.PARQUET,
    rb"ARROW1\0|\xff{4}.{3}\0": Format.ARROW,
    rb"\[?\{ ?\"": Format.JSON_LINES,
    rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01\0": Format.STATA,
    rb"\$FL[23]@": Format.SPSS,
    rb"\0{12}\xc2\xea\x81\x60": Format.SAS,
    rb"HEADER RECORD\*{7}LIB(RARY|V8)": Format.SAS_TRANSPORT,
}
_SAVE = "Save the table as Parquet or CSV."
_QUERY = "Pass the result of a query as a frame, or save the table as Parquet or CSV."
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive.\nUnpack it or, if it is a workbook, end its name in .xlsx.",
    rb"\xd0\xcf\x11\xe0": "an Office file.\nIf it is a workbook, end its name in .xls.",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|7z\xbc\xaf": (
        "compressed, but not with gzip.\nUnpack it, or pipe it in unpacked and name - as the data."
    ),
    rb".{257}ustar": "a tar archive.\nUnpack it.",
    rb"SQLite format 3\0": f"a SQLite database.\n{_QUERY}",
    rb".{8}DUCK.{2}\0\0": f"a DuckDB database.\n{_QUERY}",
    rb"\0\x01\0\0Standard (Jet|ACE) DB": f"an Access database.\n{_QUERY}",
    rb"ORC[\0-\x08\x0a\x11].{0,60}[\0-\x08]": f"an ORC file.\n{_SAVE}",
    rb"Obj\x01": f"an Avro file.\n{_SAVE}",
    rb"\x89HDF": f"an HDF5 file.\n{_SAVE}",
    rb"\x93NUMPY": "a NumPy array.\nLoad it in Python, and use fit_arrays.",
    rb"\x80[\x02-\x05]": f"a Python pickle.\n{_SAVE}",
    rb"RDX[23]\n|X\n\0\0\0[\x02\x03]": f"a file of R's.\n{_SAVE}",
    rb"%PDF-": f"a PDF document.\n{_SAVE}",
    # In no encoding does a header have so many zero bytes in a row.
    rb"[^\n]*\0{8}": f"in a format that leastwise does not read.\n{_SAVE}",
}


def format_of_suffix(suffix: str) -> Format | None:
    return _SUFFIXES.get(suffix)


def format_of(file: File) -> Format:
    named = format_of_suffix(file.suffix)
    if named and named not in (Format.STATA, Format.SPSS):
        return named
    start = file.start()
    if named and b"\0" in start:  # people give those two suffixes to text files too
        return named
    found = (form for sign, form in _SIGNATURES.items() if re.match(sign, start, re.DOTALL))
    return next(found, Format.DELIMITED)


def check_is_text(start: bytes, origin: str) -> None:
    """So that a file of another kind is not blamed on its encoding."""
    for sign, what in _NOT_TEXT.items():
        if re.match(sign, start, re.DOTALL):
            raise DataError(f"{origin} is not text, but {what}")
