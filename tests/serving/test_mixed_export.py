"""Random effects and smooths in SQL, Polars and for one row, against `predict`."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.export.one_row import one_row_scores

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

KINDS = {
    "slopes": ("y ~ x + (z | g) + (0 + c || h)", {}),
    "nested": ("y ~ (x | h/g)", {}),
    "counts": ("k ~ z + offset(log(w)) + (1 | g)", {"loss": "poisson"}),
    "filled": ("y ~ s(x, k=5) + (z | g) + (1 | h:c)", {"fill": True}),
    "surface": ("y ~ te(x, z, k=4)", {}),
    "interaction": ("y ~ s(x, k=5) + s(z, k=4) + ti(x, z, k=[4, 3], period=[5, 0])", {}),
    "cycle": ("y ~ s(x, period=6.25, k=6) + s(z, k=4):w", {}),
    "by": ("y ~ c + s(x, by=c, k=5) + s(z, k=5, monotone='increasing')", {}),
}


def table(rows, seed, reach=0):
    """With `reach`, some rows have new levels and lie beyond the others."""
    rng = np.random.default_rng(seed)
    g, h = rng.integers(0, 10 + 2 * reach, rows), rng.integers(0, 4 + reach, rows)
    x, z = rng.uniform(-3 * reach, 6 + 3 * reach, rows), rng.normal(0, 1 + 2 * reach, rows)
    c = rng.integers(0, 3, rows)
    y = np.sin(x) * (1 + z / 3) + np.cos(g) * z + np.sin(3 * g) + h * c / 2 + rng.normal(size=rows)
    columns = {"x": x, "z": z, "g": [f"it's {one}" for one in g], "h": h}
    frame = pl.DataFrame(columns | {"c": np.array(["a", "b", "c"])[c]})
    gaps = {
        name: pl.when(pl.int_range(rows) % 23 != place).then(name)
        for place, name in enumerate(frame.columns)
    }
    others = {"y": y, "k": rng.poisson(np.exp(np.sin(3 * g) + 1)), "w": rng.uniform(1, 2, rows)}
    return frame.with_columns(**gaps, **others)


NEW = table(60, 1, reach=1)


@cache
def fitted(kind):
    formula, options = KINDS[kind]
    return lw.fit(formula, table(300, 0), **options)


def assert_close(found, expected):
    np.testing.assert_allclose(np.array(found, float), np.array(expected, float), 1e-8, 1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_predictions(kind, engine):
    assert_close(engine(fitted(kind), NEW), fitted(kind).predict(NEW))


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize("kind", KINDS)
def test_contributions_in_sql(kind, engine):
    found, expected = engine(fitted(kind), NEW, contributions=True), fitted(kind).contributions(NEW)
    assert found.columns == expected.columns
    assert_close(found.to_numpy(), expected.to_numpy())


@pytest.mark.parametrize("kind", KINDS)
def test_contributions_add_up_and_are_centred(kind):
    model = fitted(kind)
    scores = np.log(model.predict(NEW)) if kind == "counts" else model.predict(NEW)
    assert_close(model.contributions(NEW).to_numpy().sum(axis=1), scores)
    assert_close(model.contributions(table(300, 0)).drop("base").mean().to_numpy(), 0)


@pytest.mark.parametrize("kind", KINDS)
def test_one_row(kind):
    model, rows = fitted(kind), NEW.to_dicts()
    assert_close([model.predict(row)[0] for row in rows], model.predict(NEW))
    assert sum(one_row_scores(model._fit, row, "auto") is not None for row in rows) > 15


@pytest.fixture(scope="module")
def many_levels():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(3000), 2)
    rows = pl.DataFrame({"g": g, "y": rng.normal(size=3000)[g] + rng.normal(size=len(g))})
    return lw.fit("y ~ (1 | g)", rows.with_columns(pl.format("user {}", "g")))


def test_thousands_of_levels(many_levels, engine):
    rows = pl.DataFrame({"g": ["user 0", "user 2999", "user 3000", None]})
    assert_close(engine(many_levels, rows), many_levels.predict(rows))
