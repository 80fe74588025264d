import polars as pl
import pytest

from leastwise.sources import Want, as_source, revising_kinds, scan
from leastwise.sources.readers import delimited


@pytest.fixture
def read():
    """All rows as one frame, with the table as `.table` of the function."""

    def read(data, names=None, want=Want.ANY, batch_rows=None, expected=(), **options):
        source = as_source(data, **options)

        def work():
            read.table = source.open(
                dict.fromkeys(names or source.header(expected), want), batch_rows
            )
            return pl.concat([chunk.frame for chunk in read.table.chunks])

        return revising_kinds(source, work)

    return read


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def column(read, save):
    """The kind and the values of some cells in a file."""

    def column(cells, want=Want.ANY, **options):
        path = save("n,x\n" + "".join(f'0,"{cell}"\n' for cell in cells))
        values = read(scan(path, **options), ["x"], want)["x"].to_list()
        return read.table.types["x"].kind, values

    return column


@pytest.fixture(params=["whole", "in pieces"])
def any_block_size(request, monkeypatch):
    """Blocks so small that every quirk falls on a boundary, and most cells beyond the sample."""
    if request.param == "in pieces":
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 29)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**14)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 2**8)
