"""The fits of several groups, or of several responses, as JSON values."""

from __future__ import annotations

import dataclasses
from typing import Any

import polars as pl

from leastwise.errors import Caveat
from leastwise.formula import FormulaDesign
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.values.labels import keys_of
from leastwise.formula.values.levels import KeyedLevels
from leastwise.losses import Loss
from leastwise.results.file.fits import decode_fit, encode_fit
from leastwise.results.groups import GroupFits
from leastwise.results.responses import Multivariate, ResponseFits
from leastwise.saved import decode, encode, typed
from leastwise.sources import Kind


def encode_groups(grouped: GroupFits) -> dict[str, Any]:
    order = grouped.labels.order.tolist()
    by = zip(grouped.by.factors, grouped.labels.cells, strict=True)
    return {
        "by": [
            {"column": one.inputs[0], "kind": one.kind.value, "levels": cells[order].to_list()}
            for one, cells in by
        ],
        "where": grouped.where,
        "warnings": list(map(dataclasses.asdict, grouped.warnings)),
        "groups": [grouped.failed.get(code) or encode_fit(grouped.fit(code)) for code in order],
    }


def decode_groups(content: dict[str, Any], loss: Loss | type[Loss] | None) -> GroupFits:
    """Each group is a fit, or the reason that it has none."""
    names, cells = [], []
    for one in typed(content["by"], list):
        names.append(typed(one["column"], str))
        kind = Kind(one["kind"])
        cells.append(
            pl.Series(typed(one["levels"], list[str] if kind is Kind.TEXT else list[float]))
        )
    labels = KeyedLevels.of(cells)
    groups = dict(zip(labels.codes(keys_of(cells)).tolist(), content["groups"], strict=True))
    failed = {code: one for code, one in groups.items() if isinstance(one, str)}
    fits = {code: decode_fit(typed(groups[code], dict), loss) for code in groups.keys() - failed}
    if not fits:
        raise ValueError("no group has a fit")
    design = next(iter(fits.values())).design
    by = Absorbed.of_columns(names, {name: design.type_of(name) for name in names})
    warnings = typed(content["warnings"], tuple[Caveat])
    return GroupFits(
        by, by.labels_of(cells), fits, failed, None, warnings, typed(content["where"], str | None)
    )


def encode_responses(found: ResponseFits) -> dict[str, Any]:
    joint = found.joint
    return {
        "formula": found.formula,
        "responses": list(map(encode_fit, found.fits.values())),
        "joint": joint
        if isinstance(joint, str)
        else {
            "first": encode_fit(joint.first),
            "coef": encode(joint.coef),
            "unit": encode(joint.unit),
        },
    }


def decode_responses(content: dict[str, Any], loss: Loss | type[Loss] | None) -> ResponseFits:
    fits = [decode_fit(typed(one, dict), loss) for one in typed(content["responses"], list)]
    if not fits or not all(isinstance(fit.design, FormulaDesign) for fit in fits):
        raise ValueError("it has no responses of a formula")
    if not isinstance(joint := content["joint"], str):
        first = decode_fit(typed(typed(joint, dict)["first"], dict), loss)
        coef = decode(joint["coef"], first.design.width + 1, len(fits))
        joint = Multivariate(first, coef, decode(joint["unit"], len(fits)))
    by_name = {fit.design.response_name: fit for fit in fits}
    return ResponseFits(typed(content["formula"], str), by_name, joint)
