import copy
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leastwise import DataError, LeastwiseError
from leastwise.formula.saving import from_dict, to_dict

FORMULA = "t ~ . - y + poly(x, 2):a + bs(z, 4) + C(k) + scale(`m n`) + ordinal(a, ['q', 'p'])"


@pytest.fixture(scope="module")
def data(bench):
    return bench.table(30).cast({"b": pl.Enum(["w", "unused", "v", "U"])})


@pytest.fixture(scope="module")
def saved(bench, data):
    return json.loads(json.dumps(to_dict(bench.design(FORMULA, data)), allow_nan=False))


def test_a_round_trip_is_exact(bench, data, saved):
    design, loaded = bench.design(FORMULA, data), from_dict(saved)
    assert to_dict(loaded) == to_dict(design) == saved
    assert (list(loaded.names), loaded.classes) == (list(design.names), [False, True])
    chunk = bench.chunk(data)
    assert np.array_equal(loaded.matrix(chunk).dense, design.matrix(chunk).dense)


def test_a_design_needs_only_these_keys(bench):
    design = from_dict(
        {
            "formula": "y ~ . + scale(x):g",
            "dot": ["g"],
            "types": {"y": {"kind": "number"}, "g": {"kind": "text"}, "x": {"kind": "number"}},
            "classifier": False,
            "kept": None,
            "levels": {"g": {"values": ["a", "b:c"], "counts": [1, 3]}},
            "learned": {
                "scale(x)": {"count": 4, "origin": 5, "centres": [0, 0], "norms": [3**0.5]}
            },
        }
    )
    assert design.keys == ["g[b%3Ac]", "g[a]:scale(x)", "g[b%3Ac]:scale(x)"]
    matrix = design.matrix(bench.chunk({"g": ["a", "b:c"], "x": [2, 6]}))
    np.testing.assert_allclose(matrix.dense, [[0, -1.5, 0], [1, 0, 0.5]])


def test_levels_out_of_order_are_not_put_right_quietly(saved):
    edited = copy.deepcopy(saved)
    edited["levels"]["a"]["values"].reverse()
    with pytest.raises(DataError, match="damaged: levels are out of order"):
        from_dict(edited)


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


junk = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text(max_size=5)
    | st.sampled_from([10**400, "x", "text", "number", "boolean", "date", "sparse", "y ~ a"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), junk, st.booleans())
def test_any_damage_gives_a_working_design_or_a_data_error(bench, data, saved, at, value, cut):
    holder = {"design": copy.deepcopy(saved)}
    choices = list(paths(holder))[1:]
    *route, last = choices[at % len(choices)]
    parent = holder
    for key in route:
        parent = parent[key]
    if cut:
        del parent[last]
    else:
        parent[last] = value
    try:
        design = from_dict(holder.get("design"))
    except DataError as error:
        assert "damaged" in str(error)
        return
    assert len(list(design.names)) == design.width
    json.dumps(to_dict(design), allow_nan=False)
    if design.kinds == from_dict(saved).kinds:
        try:
            assert np.isfinite(design.matrix(bench.chunk(data)).dense).all()
        except LeastwiseError as error:
            assert " at row " in str(error)
