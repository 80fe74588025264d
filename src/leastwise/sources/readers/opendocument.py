"""The merged cells of an OpenDocument spreadsheet, which calamine does not report."""

import io
from collections.abc import Iterator

Range = tuple[tuple[int, int], tuple[int, int]]  # row and column of its first and its last cell

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def content_of_ods(book: io.BytesIO) -> bytes | None:
    """None for a workbook of another kind."""
    import zipfile

    if not zipfile.is_zipfile(book):
        return None
    with zipfile.ZipFile(book) as archive:
        return archive.read("content.xml") if "content.xml" in archive.namelist() else None


def merged_in_ods(content: bytes, title: str) -> Iterator[Range]:
    """Those that span rows, in the sheet of that title."""
    from xml.etree import ElementTree

    if b"number-rows-spanned" not in content:
        return
    is_wanted, row = False, 0
    for event, element in ElementTree.iterparse(io.BytesIO(content), ["start", "end"]):
        if (event, element.tag) == ("start", _TABLE + "table"):
            is_wanted = element.get(_TABLE + "name") == title
        elif (event, element.tag) == ("end", _TABLE + "table-row"):
            if is_wanted:
                column = 0
                for cell in element:
                    if (height := int(cell.get(_TABLE + "number-rows-spanned", 1))) > 1:
                        yield (row, column), (row + height - 1, column)
                    column += int(cell.get(_TABLE + "number-columns-repeated", 1))
                row += int(element.get(_TABLE + "number-rows-repeated", 1))
            element.clear()
