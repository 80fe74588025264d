import functools
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import polars as pl
import pytest


def in_polars(model, frame):
    return frame.with_columns(model.to_polars())["prediction"].to_list()


def fetched(cursor, contributions):
    """The contributions as a frame, or else the predictions as a list."""
    rows = cursor.fetchall()
    if not contributions:
        return [row[0] for row in rows]
    return pl.DataFrame(rows, {one[0]: pl.Float64 for one in cursor.description}, orient="row")


@functools.cache
def duckdb_instance():
    return duckdb.connect()


def in_duckdb(model, frame, contributions=False):
    with duckdb_instance().cursor() as database:
        database.execute("SET TimeZone = 'America/Lima'")  # which must not matter
        database.register("given", frame.to_arrow())
        columns = model.to_sql(contributions=contributions)
        return fetched(database.execute(f"SELECT {columns} FROM given"), contributions)


def declared(frame, types):
    names = ('"' + name.replace('"', '""') + '"' for name in frame.columns)
    kinds = (
        types.get("zoned" if getattr(dtype, "time_zone", None) else dtype.base_type(), "TEXT")
        for dtype in frame.dtypes
    )
    return f"CREATE TEMP TABLE given ({', '.join(map('{} {}'.format, names, kinds))})"


def in_sqlite(model, frame, contributions=False):
    frame = frame.with_columns(pl.selectors.temporal().dt.to_string("iso"))
    database = sqlite3.connect(":memory:")
    types = {pl.Float64: "REAL", pl.Float32: "REAL", pl.Int64: "INT", pl.Boolean: "INT"}
    database.execute(declared(frame, types))
    database.executemany(f"INSERT INTO given VALUES ({','.join('?' * frame.width)})", frame.rows())
    columns = model.to_sql("sqlite", contributions=contributions)
    found = fetched(database.execute(f"SELECT {columns} FROM given"), contributions)
    database.close()
    return found


@pytest.fixture(scope="session")
def in_postgres():
    """A server of our own, on a socket in a private folder."""
    psycopg = pytest.importorskip("psycopg")
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or (installed and installed[-1])):
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    types = {pl.Float64: "FLOAT8", pl.Int64: "BIGINT", pl.Boolean: "BOOL"}
    types |= {pl.Date: "DATE", pl.Datetime: "TIMESTAMP", pl.Time: "TIME", pl.Duration: "INTERVAL"}
    types |= {pl.Float32: "FLOAT4", "zoned": "TIMESTAMPTZ"}

    def predicted(model, frame, contributions=False):
        with psycopg.connect(host=folder, user="tester", dbname="postgres") as database:
            database.execute(declared(frame, types).encode())
            with database.cursor().copy("COPY given FROM STDIN") as copy:
                for row in frame.rows():
                    copy.write_row(row)
            columns = model.to_sql("postgres", contributions=contributions)
            return fetched(database.execute(f"SELECT {columns} FROM given".encode()), contributions)

    def run(program, *arguments):
        command = [Path(initdb).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "-o", f"-k {folder} -h '' -c jit=off -c timezone=America/Lima")
        yield predicted
        run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["polars", "duckdb", "sqlite", "postgres"])
def engine(request):
    if request.param == "postgres":
        return request.getfixturevalue("in_postgres")
    return {"polars": in_polars, "duckdb": in_duckdb, "sqlite": in_sqlite}[request.param]
