"""JSON Lines, whose records may each have keys of their own."""

import json

import numpy as np
import polars as pl
import pytest

from leastwise import DataError, LeastwiseWarning, fit
from leastwise.sources.readers import jsonlines

RNG = np.random.default_rng(0)
FRAME = pl.DataFrame({name: RNG.normal(size=60) for name in ("y", "x", "late")})
FRAME = FRAME.with_columns(late=pl.when(pl.int_range(60) >= 40).then("late"))


@pytest.fixture
def write(save, monkeypatch):
    monkeypatch.setattr(jsonlines, "_HEAD_BYTES", 100)
    monkeypatch.setattr(jsonlines, "BLOCK_BYTES", 300)

    def write(frame, name="data.jsonl"):
        records = ({k: v for k, v in row.items() if v is not None} for row in frame.to_dicts())
        return save("".join(json.dumps(record) + "\n" for record in records), name)

    return write


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_a_dot_stands_for_the_keys_of_all_records(write):
    assert fit("y ~ .", write(FRAME)).coef == pytest.approx(fit("y ~ .", FRAME).coef)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("step", [1, -1])
def test_a_key_that_one_file_of_several_lacks(write, step):
    paths = [write(FRAME[:30], "a.jsonl"), write(FRAME[30:], "b.jsonl")][::step]
    assert fit("y ~ x + late", paths).coef == pytest.approx(fit("y ~ .", FRAME).coef)


def test_a_key_that_all_new_records_lack(write):
    model = fit("y ~ x + late", FRAME[35:], fill=True)
    with pytest.warns(LeastwiseWarning, match="no record of .* has 'late'"):
        assert model.predict(write(FRAME[:3])) == pytest.approx(model.predict(FRAME[:3]))
    with pytest.raises(DataError, match="no column"):
        model.predict(write(FRAME[["y"]]))


def test_a_mistyped_key_is_no_gap(write):
    with pytest.raises(DataError, match="Did you mean 'late'"):
        fit("y ~ x + lat", write(FRAME))
