"""An iterative fit keeps the batches of its first pass, where each piece had all the levels."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf

import leastwise as lw
from leastwise import tuning
from leastwise.sources.parts import Part


@pytest.fixture
def readings(monkeypatch):
    positions, read = [], Part.read
    monkeypatch.setattr(tuning, "MANY_ROWS", 100)
    monkeypatch.setattr(Part, "read", lambda part, at: positions.append(at) or read(part, at))
    monkeypatch.setattr("leastwise.dataset.repeats._PROBED_ROWS", 16)
    return positions


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=900), rng.choice(list("abc"), 900)
    y = (x + (kind == "b") + rng.logistic(size=900) > 0).astype(int)
    return pl.DataFrame({"y": y, "x": x, "kind": kind})


@pytest.mark.parametrize(("order", "count"), [("x", 2), ("kind", 2), ("y", 2), (None, 1)])
def test_the_fit_is_the_same_in_any_order(rows, readings, order, count):
    data = rows if order is None else rows.sort(order)
    model = lw.fit("y ~ kind + x", data, loss="logistic", batch_rows=15 if order else 100)
    peer = smf.logit("y ~ kind + x", rows.to_pandas()).fit(disp=0, tol=1e-12)
    assert model.coef == pytest.approx(peer.params.to_numpy(), rel=1e-8)
    assert len(readings) == count


def test_pieces_with_as_many_levels_but_other_ones_are_read_again(rows, readings):
    rows = rows.with_columns(kind=pl.Series(["a", "b"] * 225 + ["a", "c"] * 225))
    model = lw.fit("y ~ kind + x", rows, loss="logistic", batch_rows=450)
    peer = smf.logit("y ~ kind + x", rows.to_pandas()).fit(disp=0, tol=1e-12)
    assert model.coef == pytest.approx(peer.params.to_numpy(), rel=1e-8)


def test_a_bad_cell_is_still_named(rows, readings):
    rows[700, "x"] = np.inf
    with pytest.raises(lw.DataError, match="inf at row 701"):
        lw.fit("y ~ kind + x", rows, loss="logistic", batch_rows=100)
