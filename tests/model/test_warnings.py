"""A warning is a record inside the library and in a model file, and text for users."""

import json
from pathlib import Path

import numpy as np
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@pytest.fixture
def table():
    x, noise = np.random.default_rng(0).normal(size=(2, 120))
    return {"y": x + noise, "x": x, "g": list("abc") * 40, "h": ["u"] * 60 + ["v"] * 60}


def test_a_file_keeps_the_record_and_users_get_its_text(table, tmp_path):
    with pytest.warns(lw.LeastwiseWarning) as issued:
        model = lw.fit("y ~ x", table, cluster="g")
    model.save(path := tmp_path / "model.json")
    [record] = json.loads(path.read_text())["warnings"]
    assert record["kind"] == "few_clusters"
    text = f"{record['what']}\n{record['cure']}"
    assert [str(one.message) for one in issued] == [text]
    assert model.warnings == model.to_dict()["warnings"] == lw.load(path).warnings == [text]


def test_groups_keep_the_kind_of_their_fits_warnings(table, tmp_path):
    models = lw.fit("y ~ x", table, cluster="g", by="h")
    models.save(path := tmp_path / "models.json")
    [record] = json.loads(path.read_text())["warnings"]
    assert record["kind"] == "few_clusters"
    expected = [f"in groups 'u' and 'v': {models['u'].warnings[0]}"]
    assert models.warnings == models.to_dict()["warnings"] == lw.load(path).warnings == expected


def test_test_errors_give_text(table):
    result = lw.cross_validate(["y ~ x + I(2 * x)"], table)
    [text] = json.loads(json.dumps(result.to_dict()))["warnings"]
    assert text.startswith("dropped 'I(2 * x)'")
    assert result.warnings == [text]


@pytest.mark.parametrize("name", ["version-1/separated", "version-2/absorbed", "version-2/groups"])
def test_older_files_keep_their_text(name, tmp_path):
    old = Path(__file__).parent / f"{name}.json"
    lw.load(old).save(new := tmp_path / "model.json")
    assert lw.load(new).warnings == json.loads(old.read_text())["warnings"]


def test_learn_says_one_thing_of_several_columns_once(table):
    spelled = {"a": ["Rye", "rye"] * 60, "b": ["Ely", "Ely", "ely"] * 40}
    [text] = [one for one in lw.learn("y ~ x + a + b", table | spelled).warnings if "case" in one]
    assert text.startswith("column 'a'")
    assert text.endswith("The same goes for 'b'.")
