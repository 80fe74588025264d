"""The part of a model file for random effects and smooths. Levels go in their own order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import combinations
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.groupings import CodedGrouping
from leastwise.inference.smooth_tests import SmoothTest
from leastwise.results.file.products import decode_products, encode_products
from leastwise.results.mixed import GroupVariance, Mixed
from leastwise.saved import decode, encode, typed
from leastwise.summaries import CrossProducts
from leastwise.summaries.mixed import LevelSums, MixedSums, block_matrix, pair_levels


def encode_mixed(mixed: Mixed, design: Design) -> dict[str, Any]:
    groupings = mixed.by_grouping(design)
    return {
        "reml": mixed.is_reml,
        "edf": mixed.edf,
        "smooths": list(map(asdict, mixed.smooths)),
        "bread": encode(mixed.bread),
        "marginal_log_likelihood": mixed.marginal_log_likelihood,
        "marginal_parameters": mixed.marginal_parameters,
        "groupings": [
            {
                "root": encode(one.root),
                "share": one.share,
                "std_errors": None
                if one.std_errors is None
                else encode(one.std_errors[coded.labels.order]),
                "probe_errors": encode(one.probe_errors),
            }
            for coded, one in groupings
        ],
        "sums": mixed.sums and _encode_sums(mixed.sums, [coded for coded, _ in groupings]),
        "summary": mixed.sums and encode_products(mixed.sums.products),
    }


def decode_mixed(content: dict[str, Any], design: Design, rows: int) -> Mixed:
    if not isinstance(design, FormulaDesign):
        raise TypeError("a model of arrays has random effects or smooths")
    coded, sums = design.coded_groupings, typed(content["sums"], dict | None)
    summary = typed(content["summary"], dict | None)
    products = None if summary is None else decode_products(summary, rows, design)
    both = zip(typed(content["groupings"], list), coded, strict=True)
    return Mixed(
        typed(content["reml"], bool),
        typed(content["edf"], float),
        tuple(_decode_variance(*one) for one in both),
        typed(content["smooths"], tuple[SmoothTest]),
        None if sums is None or products is None else _decode_sums(sums, products, coded),
        None if content.get("bread") is None else decode(content["bread"], 1 + design.width, None),
        typed(content.get("marginal_log_likelihood"), float | None),
        typed(content.get("marginal_parameters"), int | None),
    )


def _decode_variance(content: dict[str, Any], coded: CodedGrouping) -> GroupVariance:
    errors, probes, width = content["std_errors"], content["probe_errors"], len(coded.names)
    return GroupVariance(
        decode(content["root"], width, None),
        typed(content["share"], float | None),
        None if errors is None else decode(errors, len(coded.labels), width)[_places(coded)],
        None if probes is None else decode(probes, width),
    )


def _places(coded: CodedGrouping) -> Ints:
    """Each code's place among the saved levels."""
    return np.argsort(coded.labels.order)


def _encode_sums(sums: MixedSums, groupings: Sequence[CodedGrouping]) -> dict[str, Any]:
    levels = [
        {
            "columns": list(one.columns),
            "origin": encode(one.origin),
            "own": encode(one.own[:, coded.labels.order]),
            "cross": encode(one.cross[:, coded.labels.order]),
        }
        for one, coded in zip(sums.levels, groupings, strict=True)
    ]
    pairs = []
    for pair, table in sums.pairs.items():
        ends = np.array(
            [_places(groupings[j])[own] for j, own in zip(pair, pair_levels(table), strict=True)]
        )
        order = np.lexsort(ends[::-1])
        saved = ends[:, order].astype(np.float64), table.data[order]
        pairs.append(
            {"levels": encode(saved[0], compress=True), "sums": encode(saved[1], compress=True)}
        )
    return {"levels": levels, "pairs": pairs}


def _decode_sums(
    content: dict[str, Any], products: CrossProducts, groupings: Sequence[CodedGrouping]
) -> MixedSums:
    levels = []
    for entry, coded in zip(typed(content["levels"], list), groupings, strict=True):
        columns, places = typed(entry["columns"], tuple[str]), _places(coded)
        width, count = len(columns) + 1, len(places)
        own = decode(entry["own"], width, count, width)
        cross = decode(entry["cross"], width, count, len(products.origin))
        if not math.isclose(own[0, :, 0].sum(), products.weight, rel_tol=1e-6):
            raise ValueError("its sums by level do not add up to those of all rows")
        tables = own.take(places, axis=1), cross.take(places, axis=1)
        levels.append(
            LevelSums(coded.labels.keys, columns, decode(entry["origin"], width), *tables)
        )
    pairs = {}
    for pair, entry in zip(
        combinations(range(len(levels)), 2), typed(content["pairs"], list), strict=True
    ):
        saved: Floats = decode(entry["levels"], 2, None)
        rows, others = (
            groupings[j].labels.order[own.astype(np.intp)]
            for j, own in zip(pair, saved, strict=True)
        )
        blocks = decode(entry["sums"], len(rows), *(len(levels[j].origin) for j in pair))
        order, (first, second) = np.lexsort((others, rows)), (len(levels[j].keys) for j in pair)
        starts = np.append(0, np.bincount(rows, minlength=first).cumsum())
        pairs[pair] = block_matrix(blocks[order], others[order].astype(np.int64), starts, second)
    return MixedSums(products, tuple(levels), pairs)
