"""Model files of earlier versions, rewritten as the current one so that they predict as before."""

import dataclasses
import re
from typing import Any

from leastwise.inference.statistics import Statistics
from leastwise.saved import typed

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[\w.]+""")


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    if content["version"] < 2:
        content = _from_version_1(content)
    if content["version"] < 3:
        content = _groups_from_2(content) if "groups" in content else _from_version_2(content)
    return content


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """It names the loss and no more, and any name but these four was a user's own."""
    name, stats = typed(content["loss"], str), typed(content["statistics"], Statistics)
    is_own = name not in ("squared", "logistic", "exponential", "multinomial")
    loss = {"name": name, "parameters": {}, "class": "" if is_own else None, "means": None}
    if name in ("logistic", "multinomial") and stats.log_likelihood is not None:
        stats = dataclasses.replace(stats, deviance=-2 * stats.log_likelihood)
    if stats.sigma is not None and stats.rank is not None:
        deviance = stats.sigma**2 * (typed(content["n_obs"], int) - stats.rank)
        stats = dataclasses.replace(stats, deviance=deviance, dispersion=stats.sigma**2)
    elif stats.log_likelihood is not None:
        stats = dataclasses.replace(stats, dispersion=1.0)
    return content | {"loss": loss, "statistics": vars(stats)}


def _from_version_2(content: dict[str, Any]) -> dict[str, Any]:
    """One fit: a whole file, or one of its groups."""
    penalty = {"coding": "baseline", "scale": "all"}  # the only ones that version 1 had
    content = _with_caveats(content) | {"settings": penalty | typed(content["settings"], dict)}
    if "design" in content:
        content = content | {
            "design": _with_filled_lags(_with_types(typed(content["design"], dict)))
        }
    return content


def _groups_from_2(content: dict[str, Any]) -> dict[str, Any]:
    groups = typed(content["groups"], list)
    fits = [one if isinstance(one, str) else _from_version_2(typed(one, dict)) for one in groups]
    by = {one["column"]: _type_of(one["kind"]) for one in typed(content["by"], list)}
    for fit in (one for one in fits if not isinstance(one, str)):
        fit["design"]["types"] |= by
    return _with_caveats(content) | {"groups": fits}


def _with_caveats(content: dict[str, Any]) -> dict[str, Any]:
    """A warning was text, with any cure from its second line."""
    parts = (text.partition("\n") for text in typed(content["warnings"], list[str]))
    caveats = [{"kind": "unknown", "what": what, "cure": cure} for what, _, cure in parts]
    return content | {"warnings": caveats}


def _with_types(design: dict[str, Any]) -> dict[str, Any]:
    kinds = typed(design["kinds"], dict)
    types = {name: _type_of(kind) for name, kind in kinds.items()}
    formula = _TOKEN.sub(_rounded_literal, typed(design["formula"], str))
    return design | {"types": types, "formula": formula}


def _with_filled_lags(design: dict[str, Any]) -> dict[str, Any]:
    """`fill` took in a lag like any other column."""
    coding = typed(design.get("coding", {}), dict)
    return design | {"coding": coding | {"fills_lags": bool(coding.get("fill"))}}


def _rounded_literal(token: re.Match[str]) -> str:
    """A long whole number in a formula was rounded to a float, and its term was named so."""
    text = token.group()
    return repr(float(text)) if text.isdecimal() and float(text) > 2**53 else text


def _type_of(kind: str) -> dict[str, Any]:
    """Every time was taken in UTC, and every float as it was widened."""
    return {"kind": kind, "bits": None, "zone": "UTC" if kind in ("date", "number") else None}
