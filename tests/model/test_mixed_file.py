"""The model file of random effects and smooths."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

import leastwise as lw
from leastwise.results.file.container import _checksum

FOLDER = Path(__file__).parent / "version-3"
ROWS = FOLDER.with_name("version-1") / "rows.csv"

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("body_mass_g ~ (bill_depth_mm | species) + (1 | island/year)", {}),
        ("body_mass_g ~ s(bill_depth_mm, by=species, k=4) + (1 | sex)", {"fill": True}),
        ("body_mass_g ~ te(bill_depth_mm, bill_length_mm, k=3)", {"cluster": "island"}),
        ("sex ~ s(body_mass_g, k=4, monotone='increasing') + (1 | species)", {}),
    ],
)
def test_a_loaded_model_is_the_saved_one(penguins, formula, options, tmp_path):
    model = lw.fit(formula, penguins, **options)
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.to_dict() == model.to_dict()
    assert str(loaded) == str(model)
    ends = (one.predict_interval(ROWS, "confidence") for one in (loaded, model))
    np.testing.assert_allclose(*ends, rtol=1e-10)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["mixed"], None),
        (["mixed", "summary"], {}),
        (["mixed", "groupings"], []),
        (["mixed", "groupings", 0, "root"], [[1.0]]),
        (["mixed", "sums", "levels", 0, "own"], "text"),
        (["mixed", "sums", "pairs"], []),
        (["mixed", "sums", "levels", 0, "own", 0, 0, 0], -5.0),
        (["mixed", "summary", "high", 0, 0], 0.0),
        (["mixed", "sums", "pairs", 0, "levels", 0, 0], 99),
        (["design", "groupings", 0, "effects"], [[0.0]]),
        (["covariance", "drifts", 0], [[0.0]]),
    ],
)
def test_a_damaged_file_is_refused(path, value, tmp_path):
    content = json.loads((FOLDER / "mixed.json").read_text())
    reduce(getitem, path[:-1], content)[path[-1]] = value
    del content["sha256"]
    (tmp_path / "model.json").write_text(json.dumps(content | {"sha256": _checksum(content)}))
    with pytest.raises(lw.DataError, match="is damaged"):
        lw.load(tmp_path / "model.json")
