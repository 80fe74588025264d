"""The model file: versioned JSON that holds no rows and runs no code. See docs/model-file.md."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from leastwise import limits
from leastwise.arrays import Floats
from leastwise.errors import Caveat, DataError, LeastwiseError, quoted
from leastwise.formula import ArrayDesign, Design, FormulaDesign, saving
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.labels import keys_of
from leastwise.formula.levels import KeyedLevels
from leastwise.inference.covariance import Covariance
from leastwise.inference.instruments import InstrumentTests
from leastwise.inference.statistics import Statistics
from leastwise.losses import Loss
from leastwise.losses.saving import WrongLoss, restored_loss, saved_loss
from leastwise.matrix.doubledouble import Double, as_float64
from leastwise.outputs import replacing
from leastwise.results.fit import Fit
from leastwise.results.groups import Grouped
from leastwise.results.learning import Learning
from leastwise.results.migration import upgrade
from leastwise.results.responses import Multivariate, ResponseFits
from leastwise.results.selected import Selection
from leastwise.results.settings import Settings
from leastwise.saved import decode, encode, typed
from leastwise.sources import Kind
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Census, Extent
from leastwise.summaries.means import Means

if TYPE_CHECKING:
    from leastwise.results.mixed import Mixed

FORMAT = "leastwise-model"
VERSION = 3
_VERSIONS = range(1, VERSION + 1)
_REFIT_CURE = "Use a good copy of the file, or fit the model again."


def save(fit: Fit | Grouped | ResponseFits, path: str | os.PathLike[str]) -> None:
    if isinstance(fit, ResponseFits):
        parts = _encode_responses(fit)
    else:
        parts = _encode(fit) if isinstance(fit, Fit) else _encode_groups(fit)
    content = {"format": FORMAT, "version": VERSION, **parts}
    content["sha256"] = _checksum(content)
    # One line for each part: easy to look through, and quick for a million coefficients.
    lines = (f' "{key}": {json.dumps(value, allow_nan=False)}' for key, value in content.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if len(text) > limits.MODEL_FILE_BYTES:
        raise DataError(f"the model is too large to save: {_too_large(len(text))}")
    with replacing(path) as file:
        file.write(text.encode())


def load(
    path: str | os.PathLike[str], loss: Loss | type[Loss] | None = None
) -> Fit | Grouped | ResponseFits:
    content, name = _read(Path(path).expanduser()), quoted(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DataError(f"{name} is not a leastwise model.\nSave one with `leastwise fit -o`.")
    if type(version := content.get("version")) is int and version > VERSION:
        raise DataError(
            f"{name} has format version {version}, and this leastwise reads up to {VERSION}.\n"
            "Upgrade leastwise to open it."
        )
    try:
        if content.pop("sha256", None) != _checksum(content) or version not in _VERSIONS:
            raise ValueError("it was edited after it was saved, as its checksum shows")
        content = upgrade(content)
        if "responses" in content:
            return _decode_responses(content, loss)
        return _decode_groups(content, loss) if "groups" in content else _decode(content, loss)
    except KeyError as fault:
        raise DataError(
            f"{name} is damaged: it lacks {quoted(fault.args[0])}.\n{_REFIT_CURE}"
        ) from None
    except WrongLoss:
        raise
    except (LeastwiseError, ValueError, TypeError, IndexError, OverflowError) as fault:
        reason = str(fault).partition("\n")[0].rstrip(".")
        raise DataError(f"{name} is damaged: {reason}.\n{_REFIT_CURE}") from None


def _read(path: Path) -> Any:
    name = quoted(path)
    try:
        if (size := path.stat().st_size) > limits.MODEL_FILE_BYTES:
            raise DataError(f"{name} cannot be a model: {_too_large(size)}")
        with path.open("rb") as file:
            # A data file given in the model's place may be huge, and shows at once what it is.
            is_object = b"{" in file.peek(1)[:256]
            content = json.load(file) if is_object else None
        if _nesting_exceeds(content, limits.MODEL_FILE_NESTING):
            raise RecursionError
    except OSError as fault:
        raise DataError(
            f"could not read the model {name}: {fault.strerror}.\nCheck the path."
        ) from None
    except RecursionError:
        raise DataError(
            f"{name} cannot be a model: it nests deeper than {limits.MODEL_FILE_NESTING} levels.\n"
            + _REFIT_CURE
        ) from None
    except DataError:
        raise
    except ValueError as fault:
        raise DataError(f"{name} is cut off, or is not JSON: {fault}.\n{_REFIT_CURE}") from None
    return content


def _too_large(size: int) -> str:
    return f"{size:,} bytes, and the limit is {limits.MODEL_FILE_BYTES:,}.\nFit fewer terms."


def _nesting_exceeds(value: object, levels: int) -> bool:
    layer = [value]
    for _ in range(levels + 1):
        containers = (
            v.values() if isinstance(v, dict) else v for v in layer if isinstance(v, dict | list)
        )
        layer = [inner for container in containers for inner in container]
    return bool(layer)


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, not their layout, so that line ends and indentation may change."""
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _encode(fit: Fit) -> dict[str, Any]:
    design, extent = fit.design, fit.census.extent
    fractions = None if extent is None else extent.has_fractions
    return {
        **(
            {"design": saving.to_dict(design)}
            if isinstance(design, FormulaDesign)
            else {"arrays": vars(design)}
        ),
        "settings": dataclasses.asdict(fit.settings),
        "loss": saved_loss(fit.loss),
        "solver": fit.solver,
        "n_obs": fit.census.rows,
        "n_dropped": fit.census.dropped,
        "n_effective": fit.census.effective,
        "statistics": dataclasses.asdict(fit.statistics),
        "digits": fit.digits,
        "converged": fit.converged,
        "iterations": fit.iterations,
        "warnings": list(map(dataclasses.asdict, fit.warnings)),
        "coef": encode(fit.coef),
        "ranges": extent and encode(np.array([extent.low, extent.high])),
        "has_fractions": None if fractions is None else encode(fractions.astype(np.float64)),
        "spreads": encode(fit.spreads),
        "means": fit.means and _encode_means(fit.means),
        "null_direction": encode(fit.null_direction),
        "covariance": fit.covariance and _encode_covariance(fit.covariance),
        "summary": fit.products and _encode_products(fit.products),
        "state": fit.state
        and {
            key: encode(one, compress=True) if isinstance(one, np.ndarray) else one
            for key, one in fit.state.items()
        },
        "selection": fit.selection and fit.selection.to_dict(),
        "instrument_tests": fit.instrument_tests and dataclasses.asdict(fit.instrument_tests),
        "smearing": fit.smearing,
        "binding": fit.binding and fit.binding.to_dict(),
        "words": {str(column): word for column, word in fit.words.items()},
        **({"mixed": _encode_mixed(fit.mixed, design)} if fit.mixed else {}),
        "learning": fit.learning and dataclasses.asdict(fit.learning),
    }


def _encode_groups(grouped: Grouped) -> dict[str, Any]:
    order, by = (
        grouped.labels.order.tolist(),
        zip(grouped.by.factors, grouped.labels.cells, strict=True),
    )
    return {
        "by": [
            {"column": one.inputs[0], "kind": one.kind.value, "levels": cells[order].to_list()}
            for one, cells in by
        ],
        "where": grouped.where,
        "warnings": list(map(dataclasses.asdict, grouped.warnings)),
        "groups": [grouped.failed.get(code) or _encode(grouped.fit(code)) for code in order],
    }


def _decode_groups(content: dict[str, Any], loss: Loss | type[Loss] | None) -> Grouped:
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
    fits = {code: _decode(typed(groups[code], dict), loss) for code in groups.keys() - failed}
    if not fits:
        raise ValueError("no group has a fit")
    design = next(iter(fits.values())).design
    by = Absorbed.of_columns(names, {name: design.type_of(name) for name in names})
    warnings = typed(content["warnings"], tuple[Caveat])
    return Grouped(
        by, by.labels_of(cells), fits, failed, None, warnings, typed(content["where"], str | None)
    )


def _encode_responses(found: ResponseFits) -> dict[str, Any]:
    joint = found.joint
    return {
        "formula": found.formula,
        "responses": list(map(_encode, found.fits.values())),
        "joint": joint
        if isinstance(joint, str)
        else {
            "first": _encode(joint.first),
            "coef": encode(joint.coef),
            "unit": encode(joint.unit),
        },
    }


def _decode_responses(content: dict[str, Any], loss: Loss | type[Loss] | None) -> ResponseFits:
    fits = [_decode(typed(one, dict), loss) for one in typed(content["responses"], list)]
    if not fits or not all(isinstance(fit.design, FormulaDesign) for fit in fits):
        raise ValueError("it has no responses of a formula")
    if not isinstance(joint := content["joint"], str):
        first = _decode(typed(typed(joint, dict)["first"], dict), loss)
        coef = decode(joint["coef"], first.design.width + 1, len(fits))
        joint = Multivariate(first, coef, decode(joint["unit"], len(fits)))
    by_name = {fit.design.response_name: fit for fit in fits}
    return ResponseFits(typed(content["formula"], str), by_name, joint)


def _decode(content: dict[str, Any], loss: Loss | type[Loss] | None) -> Fit:
    design = (
        typed(content["arrays"], ArrayDesign)
        if "arrays" in content
        else saving.from_dict(content["design"])
    )
    classes, width = design.classes, design.width + 1
    settings = Settings(**content["settings"])
    loss = restored_loss(typed(content["loss"], dict), classes, loss)
    loss = settings.coded_loss(design.response.loss(loss))
    coef = decode(content["coef"], loss.outputs, width, gaps=True)

    def array(key: str, *shape: int) -> Any:
        return None if content[key] is None else decode(content[key], *shape)

    ranges = content["ranges"]
    if ranges is not None:  # a column with no values runs from ∞ down to −∞
        ranges = decode(ranges, 2, len(design.numeric_inputs), infinite=True)
    fractions = content.get("has_fractions")
    if fractions is not None:
        fractions = decode(fractions, len(design.numeric_inputs)) > 0
    census = Census(
        typed(content["n_obs"], int),
        typed(content["n_dropped"], int),
        extent=None if ranges is None else Extent(ranges[0], ranges[1], fractions),
        effective=typed(content.get("n_effective"), float | None),
    )
    covariance, summary, selection = (
        typed(content[key], dict | None) for key in ("covariance", "summary", "selection")
    )
    tests = typed(content.get("instrument_tests"), dict | None)
    products = None if summary is None else _decode_products(summary, census.rows, design)
    if (binding := content.get("binding")) is not None:
        from leastwise.solvers.constrained.binding import Binding

        binding = Binding.from_dict(typed(binding, dict), coef.size)
    return Fit(
        design=design,
        settings=settings,
        loss=loss,
        solver=typed(content["solver"], str),
        coef=coef,
        census=census,
        statistics=typed(content["statistics"], Statistics),
        covariance=None if covariance is None else _decode_covariance(covariance, coef.size),
        digits=typed(content["digits"], float | None),
        converged=typed(content["converged"], bool),
        iterations=typed(content["iterations"], int | None),
        warnings=typed(content["warnings"], tuple[Caveat]),
        spreads=array("spreads", width + 1),
        null_direction=array("null_direction", width),
        products=products,
        means=_decode_means(typed(content.get("means"), dict | None), design, products),
        state=typed(content["state"], dict | None),
        selection=None if selection is None else Selection.from_dict(selection),
        instrument_tests=None if tests is None else InstrumentTests.from_dict(tests),
        binding=binding,
        smearing=typed(content.get("smearing"), float | None),
        words={int(j): word for j, word in typed(content.get("words", {}), dict[str, str]).items()},
        learning=typed(content.get("learning"), Learning | None),
        mixed=_decode_mixed(content, design) if design.penalised_parts else None,
    )


def _encode_means(means: Means) -> dict[str, Any]:
    offset = None if math.isnan(means.offset) else means.offset
    return vars(means) | {"columns": encode(means.columns, compress=True), "offset": offset}


def _decode_means(
    content: dict[str, Any] | None, design: Design, products: CrossProducts | None
) -> Means | None:
    """An older file has none, but its sums may tell them."""
    if content is None:
        if products is None or design.absorbed:
            return None
        return products.select(design.keys).training_means
    offset, effects = (
        typed(content["offset"], float | None),
        typed(content["effects"], tuple[float]),
    )
    if len(effects) != len(design.effect_inputs):
        raise ValueError("its means do not match the model's terms")
    return Means(
        decode(content["columns"], design.width),
        math.nan if offset is None else offset,
        typed(content["row_weight"], float),
        effects,
    )


def _encode_mixed(mixed: Mixed, design: Design) -> dict[str, Any]:
    from leastwise.results.mixed_file import encode_mixed

    summary = mixed.sums and _encode_products(mixed.sums.products)
    return encode_mixed(mixed, design) | {"summary": summary}


def _decode_mixed(content: dict[str, Any], design: Design) -> Mixed:
    from leastwise.results.mixed_file import decode_mixed

    own = typed(content["mixed"], dict)
    summary = typed(own["summary"], dict | None)
    products = None if summary is None else _decode_products(summary, content["n_obs"], design)
    return decode_mixed(own, design, products)


def _encode_covariance(covariance: Covariance) -> dict[str, Any]:
    unknown = covariance.unknown
    return {
        "kind": covariance.kind,
        "df": None if math.isinf(covariance.df) else covariance.df,
        "clusters": covariance.clusters,
        "lags": covariance.lags,
        "unknown": [] if unknown is None else np.flatnonzero(unknown).tolist(),
        "factor": encode(covariance.factor),
        **({} if covariance.drifts is None else {"drifts": list(map(encode, covariance.drifts))}),
    }


def _decode_covariance(content: dict[str, Any], size: int) -> Covariance:
    unknown = np.zeros(size, dtype=np.bool_)
    unknown[typed(content["unknown"], list[int])] = True
    factor, drifts = decode(content["factor"], size, None), content.get("drifts")
    rank = factor.shape[1]
    return Covariance(
        factor,
        typed(content["df"], float | None) or math.inf,
        typed(content["kind"], str),
        typed(content["clusters"], int | None),
        unknown if unknown.any() else None,
        typed(content.get("lags"), int | None),
        None
        if drifts is None
        else np.reshape([decode(it, rank, rank) for it in drifts], (-1, rank, rank)),
    )


def _encode_products(products: CrossProducts) -> dict[str, Any]:
    sums = products.sums
    return {
        "keys": products.keys,
        "origin": encode(products.origin),
        "noise": encode(products.noise),
        "log_weights": products.log_weights,
        "offset_sum": None if math.isnan(products.offset_sum) else products.offset_sum,
        "high": encode(np.triu(as_float64(sums))),
        "low": encode(np.triu(sums.low)) if isinstance(sums, Double) else None,
    }


def _decode_products(content: dict[str, Any], rows: int, design: Design) -> CrossProducts:
    keys = typed(content["keys"], tuple[str | int])
    size = len(keys) + 2

    def symmetric(key: str) -> Floats:
        upper = decode(content[key], size, size)
        return upper + np.triu(upper, 1).T

    high, offsets = symmetric("high"), typed(content.get("offset_sum"), float | None)
    if offsets is None:  # an older file
        offsets = math.nan if design.offsets else 0.0
    return CrossProducts(
        high if content["low"] is None else Double(high, symmetric("low")),
        decode(content["origin"], size),
        decode(content["noise"], size),
        rows,
        typed(content["log_weights"], float),
        keys,
        offsets,
    )
