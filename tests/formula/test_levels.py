"""Levels answer alike, whether they are listed or kept as keys."""

from collections import Counter

import polars as pl
import pytest

from leastwise.formula.values.levels import KeyedLevels, ListedLevels

TEXTS = ["rye", "Oat", "barley", "rye", "oat", "NA", "spelt"]
NUMBERS = [2.5, -1.0, float("inf"), 2.5, 10.0, 0.0, -1.0]


def both_kinds(cells, declared=()):
    halves = cells[:3], cells[3:]
    listed = [ListedLevels(Counter(half), declared) for half in halves]
    keyed = [KeyedLevels.of([pl.Series(half)], [declared]) for half in halves]
    return listed[0] + listed[1], keyed[0] + keyed[1]


@pytest.mark.parametrize(
    ("cells", "declared", "expected"),
    [
        (TEXTS, (), ["NA", "Oat", "barley", "oat", "rye", "spelt"]),
        (TEXTS, ("spelt", "maize", "rye"), ["spelt", "rye", "NA", "Oat", "barley", "oat"]),
        (NUMBERS, (), [-1.0, 0.0, 2.5, 10.0, float("inf")]),
    ],
)
def test_merged_levels_have_one_order_and_count(cells, declared, expected):
    listed, keyed = both_kinds(cells, declared)
    assert listed.in_order() == keyed.cells[0].gather(keyed.order).to_list() == expected
    assert len(listed) == len(keyed) == len(expected)
    assert listed.counts == dict(zip(keyed.cells[0], keyed.counts, strict=True)) == Counter(cells)


def test_levels_answer_alike():
    for levels in both_kinds(TEXTS):
        assert levels.respellings() == ["Oat", "oat"]
        assert sorted(levels.texts()) == sorted(set(TEXTS))
        assert [levels.has(one) for one in ("NA", "maize", float("inf"))] == [True, False, False]
    for levels in both_kinds(NUMBERS):
        assert levels.respellings() == levels.texts() == []
        assert [levels.has(one) for one in ("NA", 3.0, float("inf"))] == [False, False, True]
