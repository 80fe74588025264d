"""Each kind of value, in each role, from each source.

A kind has three values. The rows are dealt among them by a number, `k`, and y is 10 k plus noise,
so every right result follows from the means of those three groups.
"""

import ast
import datetime as dt
from dataclasses import dataclass

import duckdb
import numpy as np
import polars as pl
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

K = np.tile([0, 1, 2], 4)
Y = 10.0 * K + np.random.default_rng(0).normal(size=len(K))
MEANS = np.bincount(K, Y) / 4
NOON = 1_704_110_400 * 10**9  # of 2024-01-01, in nanoseconds
HOURS = pl.Series([NOON + hours * 3600 * 10**9 for hours in range(3)], dtype=pl.Datetime("ns"))


@dataclass
class Kind:
    values: pl.Series
    second: str  # as a condition names that value
    labels: dict | None = None


KINDS = {
    "float32": Kind(pl.Series([0.1, 0.2, 0.3], dtype=pl.Float32), "0.2"),
    "long": Kind(pl.Series([2**60, 2**60 + 1, 2**60 + 2]), str(2**60 + 1)),
    "labelled": Kind(pl.Series([1, 2, 5]), "2", {1: "west", 2: "east", 5: "north"}),
    "like numbers": Kind(pl.Series(["1.1", "1.10", "2.0"]), "'1.10'"),
    "like a date": Kind(pl.Series(["soon", "2024-01-01", "never"]), "'2024-01-01'"),
    "like a boolean": Kind(pl.Series(["M", "F", "X"]), "'F'"),
    "untidy": Kind(pl.Series(["New\u00a0York", " Zu\u0308rich", "Oslo\t"]), "'Zürich'"),
    "zoned": Kind(HOURS.dt.replace_time_zone("Asia/Tokyo"), "'2024-01-01 13:00'"),
    "nanoseconds": Kind(
        pl.Series([NOON, NOON + 1, NOON + 2], dtype=pl.Datetime("ns")),
        "'2024-01-01T12:00:00.000000001'",
    ),
    "time of day": Kind(pl.Series([dt.time(9), dt.time(10, 20), dt.time(23)]), "'10:20'"),
    "duration": Kind(pl.Series([dt.timedelta(hours=it) for it in (1, 12, 50)]), "0.5"),
    "ordered": Kind(pl.Series(ORDER := ["low", "mid", "high"], dtype=pl.Enum(ORDER)), "'mid'"),
}
# A CSV file has no way to write a duration, and only Stata's files have labels.
SOURCES = {name: ["polars", "pandas", "parquet", "csv"] for name in KINDS} | {
    "labelled": ["stata"],
    "duration": ["polars", "pandas", "parquet"],
}
SOURCES["float32"].append("stata")
# The penalty that a hash needs moves each mean by under 0.1, and the means are 10 apart.
ROLES = [
    ("y ~ C(v)", {}),
    ("y ~ 1 | v", {}),
    ("y ~ 1", {"by": "v"}),
    ("y ~ hash(v, bits=10)", {"alpha": 1e-3}),
]


def error_of(options):
    return 0.1 if "alpha" in options else 1e-9


def rows(kind, chosen=slice(None)):
    return pl.DataFrame({"v": kind.values.gather(K), "k": K, "y": Y})[chosen]


@pytest.fixture
def stored(tmp_path):
    def stored(frame, source, kind):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{source.replace('stata', 'dta')}"
        if source in ("polars", "pandas"):
            return frame if source == "polars" else frame.to_pandas()
        if source == "stata":
            labels = kind.labels and {"v": kind.labels}
            frame.to_pandas().to_stata(path, write_index=False, value_labels=labels)
        else:
            getattr(frame, f"write_{source}")(path)
        return path

    return stored


@pytest.fixture(
    params=[(name, it) for name in KINDS for it in SOURCES[name][1::2] or ["stata"]], ids="-".join
)
def case(request, stored):
    """From every other source. The rest are read by the tests below."""
    name, source = request.param
    kind = KINDS[name]
    return kind, stored(rows(kind), source, kind)


def test_every_role(case):
    kind, data = case
    for formula, options in ROLES[:-1]:
        found = lw.fit(formula, data, **options).predict(data)
        np.testing.assert_allclose(found, MEANS[K], err_msg=formula)
    assert lw.fit("y ~ 1", data, where=f"v == {kind.second}").coef == pytest.approx([MEANS[1]])
    rest = lw.fit("y ~ C(v)", data, where=f"v != {kind.second}")
    assert np.abs(rest.coef[1:]) == pytest.approx([MEANS[2] - MEANS[0]])
    based = lw.fit(f"y ~ C(v, base={kind.second})", data)
    assert based.coef[0] == pytest.approx(MEANS[1])
    # The variance of a mean from three clusters of one size.
    error = np.std(MEANS, ddof=1) / 3**0.5
    assert lw.fit("y ~ 1", data, cluster="v").std_error == pytest.approx([error])
    classifier = lw.fit("C(v) ~ C(k)", data, loss="squared")
    assert (len(classifier.classes), classifier.score(data)["error"]) == (3, 0)


@pytest.mark.parametrize("name", KINDS)
def test_later_rows_are_read_as_the_first_were(name, stored, tmp_path):
    """Alone or beside others, and from any source."""
    kind = KINDS[name]
    first = stored(rows(kind), SOURCES[name][0], kind)
    later = ["polars", "csv", "stata"] if kind.labels else SOURCES[name][1:]
    for formula, options in ROLES:
        lw.fit(formula, first, **options).save(tmp_path / "model.json")
        model = lw.load(tmp_path / "model.json")
        for source in later:
            found = model.predict(stored(rows(kind, slice(1, 2)), source, kind))
            assert found == pytest.approx([MEANS[1]], abs=error_of(options)), (formula, source)
    model = lw.fit("y ~ C(v)", first)
    chosen = lw.fit("y ~ 1", first, where=f"v != {kind.second}")
    for source in later:
        more = stored(rows(kind, slice(1, 2)), source, kind)
        expected = (4 * MEANS[1] + Y[1]) / 5
        assert model.update(more).predict(first)[:3] == pytest.approx(
            [MEANS[0], expected, MEANS[2]]
        )
        more = stored(rows(kind, slice(0, 2)), source, kind)
        assert chosen.update(more).n_obs == 9, source


@pytest.mark.parametrize("name", KINDS)
def test_a_group_remembers_its_rows(name, stored):
    kind = KINDS[name]
    data = stored(rows(kind), SOURCES[name][0], kind)
    groups = lw.fit("y ~ 1", data, by="v")
    assert [model.update(data).n_obs for model in groups.values()] == [8, 8, 8]
    if kind.labels or name == "ordered":
        assert list(groups) == list((kind.labels or dict(enumerate(ORDER))).values())


@pytest.mark.parametrize("name", KINDS)
def test_answers_by_and_at_a_value(name, stored):
    kind = KINDS[name]
    data = stored(rows(kind), SOURCES[name][0], kind)
    by = lw.fit("y ~ poly(k, 2)", data).effects(data, by="v")
    assert len(by) == 3
    model = lw.fit("y ~ C(v)", data)
    value = ast.literal_eval(kind.second)
    means = model.means(data, "v", at={"v": [value]})
    assert means["estimate"].to_list() == pytest.approx([MEANS[1]])


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
@pytest.mark.parametrize("name", KINDS)
def test_an_export_predicts_the_same(name, engine, stored):
    kind, frame = KINDS[name], rows(KINDS[name])
    data = stored(frame, SOURCES[name][0], kind)
    is_second = np.where(K == 1, MEANS[1], (MEANS[0] + MEANS[2]) / 2)
    for formula, expected in ("y ~ C(v)", MEANS[K]), (f"y ~ I(v == {kind.second})", is_second):
        model = lw.fit(formula, data)
        assert model.predict(frame) == pytest.approx(expected)
        try:
            export = model.to_polars() if engine == "polars" else model.to_sql("duckdb")
        except lw.UsageError:
            assert name == "nanoseconds" or (name == "long" and "==" in formula)  # past float64
            continue
        if engine == "polars":
            found = frame.select(export).to_series().to_numpy()
        else:
            found = np.ravel(duckdb.from_arrow(frame.to_arrow()).project(export).fetchall())
        np.testing.assert_allclose(found.astype(float), expected, err_msg=formula)
