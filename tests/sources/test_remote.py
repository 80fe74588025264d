import gzip
import io
import os
import traceback

import boto3
import polars as pl
import pytest
from moto.server import ThreadedMotoServer

from leastwise import DataError, UsageError
from leastwise.sources import scan

FRAME = pl.DataFrame({"x": [1.5, 2.0, 4.0], "g": ["a", 'say "b",\n\ntwice', "é"]})
KEY, SECRET = "AKIAMADEUPFORTESTS00", "made-up-secret"


@pytest.fixture(scope="module", autouse=True)
def bucket():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "ACCESS_KEY_ID": KEY,
            "SECRET_ACCESS_KEY": SECRET,
            "REGION": "us-east-1",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv("AWS_" + name, value)
        client = boto3.Session().client("s3")
        client.create_bucket(Bucket="data")
        FRAME.write_ipc(arrow := io.BytesIO())
        FRAME.write_parquet(parquet := io.BytesIO())
        text = FRAME.write_csv(separator=";").encode()
        for key, body in {
            "a.parquet": parquet.getvalue(),
            "b.parquet": parquet.getvalue(),
            "table/year=2023/0.parquet": parquet.getvalue(),
            "table/year=2024/0.parquet": parquet.getvalue(),
            "table/_SUCCESS": b"",
            "copy[1].csv": text,
            "copy1.csv": b"x\n0\n",
            "run[1]/a.csv": text,
            "hive/k=2/000000_0": parquet.getvalue(),
            "hive/k=10/000000_0": parquet.getvalue(),
            "lake/delta/_delta_log/0.json": b"{}",
            "lake/delta/k=1/old.parquet": parquet.getvalue(),
            "lake/ice/metadata/v1.metadata.json": b"{}",
            "lake/ice/data/old.parquet": parquet.getvalue(),
            "a.arrow": arrow.getvalue(),
            "ab.txt": text,
            "a.txt": text,
            "a.csv": text,
            "b.csv": text,
            "a.csv.gz": gzip.compress(text),
            "latin.txt": text.decode().encode("cp1252"),
        }.items():
            client.put_object(Bucket="data", Key=key, Body=body)
        yield
    server.stop()


@pytest.mark.parametrize(
    ("name", "copies"),
    [
        *[("a.parquet", 1), ("*.parquet", 2), ("?.csv", 2), ("a.csv.gz", 1), ("a.arrow", 1)],
        *[("?.txt", 1), ("a?.txt", 1), ("[ab].csv", 2), ("**/?.csv", 3)],
        *[("copy[1].csv", 1), ("run[1]/*.csv", 1)],
    ],
)
def test_objects_read_as_files_do(name, copies, read):
    assert read(f"s3://data/{name}").rows() == FRAME.rows() * copies
    assert len(read.table.chunks.parts) == copies


@pytest.mark.parametrize(
    "name", ["table/", "table/year=202?/*.parquet", "t?ble/*=*/*", "t*/**/*.parquet"]
)
def test_a_folder_of_objects(name, read):
    assert read(f"s3://data/{name}")["year"].to_list() == [2023] * 3 + [2024] * 3


@pytest.mark.parametrize("name", ["hive/", "hive/*", "h*"])
def test_objects_with_no_suffix_in_order_of_number(name, read):
    assert read(f"s3://data/{name}")["k"].to_list() == [2] * 3 + [10] * 3


@pytest.mark.parametrize("name", ["delta/", "delta/k=1/", "delta/*/*.parquet", "ice/data/"])
def test_a_table_that_keeps_old_versions(name, read):
    with pytest.raises(DataError, match="deleted rows"):
        read(f"s3://data/lake/{name}")


def test_an_object_that_is_replaced_between_passes(read):
    client = boto3.Session().client("s3")
    client.put_object(Bucket="data", Key="live/now.dat", Body=b"x\n1\n")
    read("s3://data/live/now.dat")
    client.put_object(Bucket="data", Key="live/now.dat", Body=b"x\n2\n")
    with pytest.raises(DataError, match="changed"):
        list(read.table.chunks)


def test_an_encoding_can_be_named(read):
    assert read(scan("s3://data/latin.txt", encoding="cp1252")).rows() == FRAME.rows()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.parquet", "no such object"),
        ("absent.csv", "no such object"),
        ("*.tsv", "no file matches"),
        ("latin.txt", "--encoding"),
    ],
)
def test_faults_pass_on_nothing_from_the_server(name, message, read):
    with pytest.raises(DataError, match=message) as caught:
        read(f"s3://data/{name}")
    assert "127.0.0.1" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "url",
    [
        f"s3://{KEY}:{SECRET}@data/a.csv",
        f"s3://{KEY}:a/{SECRET}@data/a.csv",
        f"s3://data/a.csv?X-Amz-Signature={SECRET}",
        f"https://{KEY}:{SECRET}@127.0.0.1/a.csv?{SECRET}",
    ],
)
def test_credentials_in_an_address_are_refused_and_not_shown(url):
    with pytest.raises(UsageError, match=r"a\.csv") as caught:
        scan(url)
    assert KEY not in str(caught.value) and SECRET not in str(caught.value)
