"""Files of each format version, and what their models gave when saved from the penguins."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastwise as lw

FOLDER = Path(__file__).parent / "version-1"
KINDS = sorted(
    f"{path.parent.name}/{path.name.split('.')[0]}"
    for path in FOLDER.parent.glob("version-*/*.expected.json")
)
ROWS = FOLDER / "rows.csv"

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@pytest.mark.parametrize("kind", KINDS)
def test_it_opens_whole_and_predicts_the_same(kind):
    model = lw.load(FOLDER.parent / f"{kind}.json")
    expected = json.loads((FOLDER.parent / f"{kind}.expected.json").read_text())
    rows = (
        ROWS if model.formula else pl.read_csv(ROWS)["bill_length_mm", "bill_depth_mm"].to_numpy()
    )
    for key, value in expected["fit"].items():
        if key == "std_error" and value is not None:  # worked out again on loading
            value = {term: one and pytest.approx(one, rel=1e-12) for term, one in value.items()}
        if key == "test_error":  # which may gain figures
            value = model.test_error | value
        assert model.to_dict()[key] == value
    if not model.classes:
        predictions = np.array(expected["predictions"], dtype=float)
        np.testing.assert_allclose(model.predict(rows), predictions, rtol=1e-12)
    else:
        assert model.predict(rows).tolist() == expected["predictions"]
        np.testing.assert_allclose(model.predict_proba(rows), expected["probabilities"], atol=1e-12)
    if "survival" in expected:
        found = model.survival(rows, expected["times"])
        np.testing.assert_allclose(found, expected["survival"], rtol=1e-10)
    if "upper" in expected:
        np.testing.assert_allclose(model.predict_interval(rows)["upper"], expected["upper"], 1e-10)


def test_its_sums_still_take_more_rows(penguins):
    model = lw.load(FOLDER / "least-squares.json")
    whole = lw.fit(model.formula, [penguins, ROWS])
    np.testing.assert_allclose(model.update(ROWS).coef, whole.coef, rtol=1e-10)


def test_its_sgd_still_goes_on(penguins):
    model = lw.load(FOLDER / "sgd.json").update(penguins)
    least = lw.fit(model.formula, penguins).score(penguins)["mse"]
    assert model.score(penguins)["mse"] < 1.02 * least


def test_groups_open_and_predict_the_same():
    folder = FOLDER.with_name("version-2")
    expected = json.loads((folder / "groups.predictions.json").read_text())
    np.testing.assert_allclose(lw.load(folder / "groups.json").predict(ROWS), expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["zoned", "single", "single-hashed", "true-false"])
def test_cells_are_read_as_they_were(name, tmp_path):
    """Hours in UTC, float32 as it widens, long constants rounded, and true and false as classes."""
    folder = FOLDER.with_name("version-2")
    expected = json.loads((folder / "cells.predictions.json").read_text())[name]
    lw.load(folder / f"cells-{name}.json").save(tmp_path / "again.json")
    model = lw.load(tmp_path / "again.json")
    assert list(model.terms)[:6] == expected["terms"]
    found = model.predict(pl.read_parquet(folder / "cells.parquet")[::4])
    assert found.tolist() == pytest.approx(expected["predictions"], rel=1e-12)


def test_several_responses_open_and_predict_the_same():
    folder = FOLDER.with_name("version-3")
    expected = json.loads((folder / "responses.predictions.json").read_text())
    models = lw.load(folder / "responses.json")
    assert list(models) == list(expected)
    for name, predictions in expected.items():
        np.testing.assert_allclose(models[name].predict(ROWS), predictions, rtol=1e-12)


def test_its_sums_by_level_still_take_more_rows(penguins):
    model = lw.load(FOLDER.with_name("version-3") / "mixed.json")
    whole = lw.fit(model.formula, [penguins, ROWS])
    np.testing.assert_allclose(model.update(ROWS).predict(ROWS), whole.predict(ROWS), rtol=1e-5)
