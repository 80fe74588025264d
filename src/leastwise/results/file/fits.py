"""One fit as JSON values."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import Caveat
from leastwise.formula import ArrayDesign, Design, FormulaDesign, saving
from leastwise.inference.covariance import Covariance
from leastwise.inference.instruments import InstrumentTests
from leastwise.inference.statistics import Statistics
from leastwise.losses import Loss
from leastwise.losses.saving import restored_loss, saved_loss
from leastwise.results.file.products import decode_products, encode_products
from leastwise.results.fit import Fit
from leastwise.results.learning import Learning
from leastwise.results.selection import Selection
from leastwise.results.settings import Settings
from leastwise.saved import decode, encode, finite_or_none, typed
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Census, Extent, Means


def encode_fit(fit: Fit) -> dict[str, Any]:
    design, extent = fit.design, fit.census.extent
    fractions, mixed = None if extent is None else extent.has_fractions, {}
    if fit.mixed is not None:
        from leastwise.results.file.mixed import encode_mixed

        mixed = {"mixed": encode_mixed(fit.mixed, design)}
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
        "summary": fit.products and encode_products(fit.products),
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
        **mixed,
        "learning": fit.learning and dataclasses.asdict(fit.learning),
    }


def decode_fit(content: dict[str, Any], loss: Loss | type[Loss] | None) -> Fit:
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

    def array(key: str, *shape: int) -> Floats | None:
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
    products = None if summary is None else decode_products(summary, census.rows, design)
    if (binding := content.get("binding")) is not None:
        from leastwise.solvers.constrained.binding import Binding

        binding = Binding.from_dict(typed(binding, dict), coef.size)
    mixed = None
    if design.penalised_parts:
        from leastwise.results.file.mixed import decode_mixed

        mixed = decode_mixed(typed(content["mixed"], dict), design, census.rows)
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
        instrument_tests=typed(content.get("instrument_tests"), InstrumentTests | None),
        binding=binding,
        smearing=typed(content.get("smearing"), float | None),
        words={int(j): word for j, word in typed(content.get("words", {}), dict[str, str]).items()},
        learning=typed(content.get("learning"), Learning | None),
        mixed=mixed,
    )


def _encode_means(means: Means) -> dict[str, Any]:
    offset = finite_or_none(means.offset)
    return vars(means) | {"columns": encode(means.columns, compress=True), "offset": offset}


def _decode_means(
    content: dict[str, Any] | None, design: Design, products: CrossProducts | None
) -> Means | None:
    """An older file has none, but its sums may tell them."""
    if content is None:
        if products is None or design.absorbed:
            return None
        return products.select(design.keys).training_means
    offset = typed(content["offset"], float | None)
    effects = typed(content["effects"], tuple[float])
    if len(effects) != len(design.effect_inputs):
        raise ValueError("its means do not match the model's terms")
    return Means(
        decode(content["columns"], design.width),
        math.nan if offset is None else offset,
        typed(content["row_weight"], float),
        effects,
    )


def _encode_covariance(covariance: Covariance) -> dict[str, Any]:
    unknown = covariance.unknown
    return {
        "kind": covariance.kind,
        "df": finite_or_none(covariance.df),
        "clusters": covariance.clusters,
        "lags": covariance.lags,
        "unknown": [] if unknown is None else np.flatnonzero(unknown).tolist(),
        "factor": encode(covariance.factor),
        **({} if covariance.drifts is None else {"drifts": list(map(encode, covariance.drifts))}),
    }


def _decode_covariance(content: dict[str, Any], size: int) -> Covariance:
    unknown = np.zeros(size, dtype=np.bool_)
    unknown[typed(content["unknown"], list[int])] = True
    factor = decode(content["factor"], size, None)
    if (drifts := content.get("drifts")) is not None:
        rank = factor.shape[1]
        drifts = np.reshape([decode(it, rank, rank) for it in drifts], (-1, rank, rank))
    return Covariance(
        factor,
        typed(content["df"], float | None) or math.inf,
        typed(content["kind"], str),
        typed(content["clusters"], int | None),
        unknown if unknown.any() else None,
        typed(content.get("lags"), int | None),
        drifts,
    )
