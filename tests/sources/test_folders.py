"""The files that a folder or a pattern stands for."""

import polars as pl
import pytest

from leastwise import DataError


@pytest.fixture
def put(tmp_path, monkeypatch):
    """Makes files of one row each, whose `n` counts them in the order given."""
    monkeypatch.chdir(tmp_path)

    def put(*names, first=0):
        for n, name in enumerate(names, first):
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            frame = pl.DataFrame({"n": [n]})
            frame.write_csv(path) if name.endswith((".csv", ".md")) else frame.write_parquet(path)

    return put


@pytest.mark.parametrize("given", ["t", "t/", "t/*", "t/*/*", "t/**", "t/year=?"])
def test_parts_are_known_by_their_content(given, put, read, tmp_path):
    put("t/year=1/a.parquet", "t/year=2/000000_0", "t/year=3/a.parquet.gzip", "t/year=4/a.snappy")
    put("t/_temporary/0/a.parquet", "t/year=1/.a.parquet.crc")
    (tmp_path / "t/year=1/_SUCCESS").touch()
    assert read(given).rows() == [(0, 1), (1, 2), (2, 3), (3, 4)]


def test_notes_and_backups_are_no_parts(put, read):
    put("t/a.parquet", "t/README.md", "t/a.parquet.bak", "t/b.parquet._COPYING_", "t/docs/a.md")
    assert read("t").rows() == [(0,)]


def test_a_partition_of_another_format_is_not_passed_over(put, read):
    put("t/year=1/a.parquet", "t/year=2/a.csv")
    with pytest.raises(DataError, match=r"a\.csv is in a partition"):
        read("t")


@pytest.mark.parametrize("given", ["t", "t/*", "t/*/*.parquet"])
def test_links_are_followed_and_count_once(given, put, read, tmp_path):
    put("t/year=1/a.parquet", "archive/a.parquet")
    (tmp_path / "t/year=2").symlink_to(tmp_path / "archive")
    (tmp_path / "t/latest").symlink_to("year=2")
    (tmp_path / "t/year=1/up").symlink_to("..")
    assert read(given).rows() == [(0, 1), (1, 2)]


def test_a_link_to_nothing_is_an_error(put, read, tmp_path):
    put("t/year=1/a.parquet")
    (tmp_path / "t/year=2").symlink_to("unmounted")
    with pytest.raises(DataError, match="year=2"):
        read("t")


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_pattern_takes_folders_beside_files(suffix, put, read):
    put(f"t/a.{suffix}", f"t/b.{suffix}/part-0.{suffix}", f"t/b.{suffix}/part-1.{suffix}")
    assert read(f"t/*.{suffix}")["n"].to_list() == [0, 1, 2]
    assert read(f"t/**/*.{suffix}")["n"].to_list() == [0, 1, 2]


def test_a_matching_folder_of_text_is_refused_with_a_pattern_that_works(put, read):
    put("t/a.csv", "t/more/deep/b.csv")
    with pytest.raises(DataError, match="no Parquet") as caught:
        read("t/*")
    assert read(str(caught.value).split("'")[1]).rows() == [(1,)]
    assert read("t/**").height == 2


@pytest.mark.parametrize("given", ["t", "t/*/*.parquet"])
def test_numbers_in_names_are_in_order(given, put, read):
    put(*(f"t/month={month}/part.{n}.parquet" for month in (2, 10) for n in range(12)))
    assert read(given)["n"].to_list() == list(range(24))


def test_brackets_in_a_folders_name(put, read):
    put("run[1]/a.csv", "run1/a.csv", "run[1]/_b.csv")
    assert read("run[1]/*.csv")["n"].to_list() == [2, 0]


@pytest.mark.parametrize(
    ("log", "kind"),
    [("_delta_log/0.json", "Delta"), (".hoodie/a", "Hudi"), ("metadata/v1.metadata.json", "Ice")],
)
def test_tables_that_keep_old_versions_are_refused(log, kind, put, read, tmp_path, monkeypatch):
    put(*(files := ["t/data/y=1/old.parquet", "t/data/y=1/new.parquet"]), f"t/{log}")
    (tmp_path / "link").symlink_to("t/data/y=1")
    for given in ".", "t", "t/data/y=1", "t/data/*/*", "**/*.parquet", "link", files:
        with pytest.raises(DataError, match=f"{kind}.* deleted rows"):
            read(given)
    assert read(files[1], ["n"]).item() == 1
    monkeypatch.chdir("t/data")
    with pytest.raises(DataError, match="deleted rows"):
        read("y=1")
