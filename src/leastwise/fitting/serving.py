"""The passes around a fit that options ask for: scaling weights, smearing, telling words."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.dataset import Dataset
from leastwise.dataset.tables import TableCoder
from leastwise.errors import Caveat, UsageError, nearest, option, quoted
from leastwise.fitting.plan import Request
from leastwise.formula.language.syntax import is_call
from leastwise.responses import Classes
from leastwise.responses.retransformation import Retransformation
from leastwise.results import Fit
from leastwise.transforms.words import Words

_NOTABLE_SHARE = 0.05


def with_mean_weight(data: Dataset) -> Dataset:
    """Sampling weights are scaled to a mean of 1 in the fitted rows. As given, a row for 1,000
    people would count as 1,000 times as exact in sigma, in influence and in a smooth's penalty."""
    assert isinstance(data.coder, TableCoder)
    weight, rows = data.pieces.sum(data.coder.weight_and_rows)
    return data.with_design(replace(data.coder.design, mean_weight=weight / rows if rows else None))


def with_class_weights(data: Dataset, request: Request) -> Dataset:
    """Balanced weights give each class the same total weight, and leave the sum as it was."""
    asked, design, response = request.settings.class_weight, data.design, data.design.response
    if asked is None or not isinstance(response, Classes) or design.class_weights:
        return data
    if isinstance(asked, str):
        if data.single_pass is not None:
            raise UsageError(
                "balanced weights need the counts of the classes before the only pass.\n"
                f"Give the weights themselves with {option('class_weight')}."
            )
        counts = data.batches().sum(response.totals)
        weights = counts.sum() / len(counts) / counts
    else:
        names = [str(label) for label in response.labels]
        for label in asked.keys() - set(names):
            raise UsageError(
                f"there is no class {quoted(label)} to weight.\n{nearest(label, names)}"
            )
        weights = np.array([asked.get(name, 1.0) for name in names])
    return data.with_design(design.with_class_weights(tuple(weights.tolist())))


def with_smearing_and_words(fit: Fit, data: Dataset) -> Fit:
    if fit.settings.original_scale:
        if data.single_pass is not None:
            raise UsageError(
                "original_scale needs the residuals, and these rows are read only once.\n"
                f"Leave out it or {option('max_rows')}."
            )
        design = fit.design  # which now has its absorbed effects, and no instruments
        found = Retransformation.of(
            design.response_log,
            data.with_design(design).batches(),
            fit.coef,
            fit.loss,
            design.coding.holds_numbers,
        )
        doubt = Caveat(
            "rough_smearing",
            f"a few rows with huge residuals make up {found.wild_share:.0%} of the correction for "
            f"the logarithm, which multiplies every prediction by {found.factor:.3g}.",
            f"Correct those rows, or leave them out with {option('where')}.",
        )
        warnings = (*fit.warnings, doubt) if found.wild_share > _NOTABLE_SHARE else fit.warnings
        fit = replace(fit, smearing=float(found.factor), warnings=warnings)
    if any(is_call(one.node, Words) for one in fit.design.factors):
        from leastwise.dataset.vocabulary import bucket_words

        fit = replace(fit, words=bucket_words(data, np.abs(fit.slopes[1:]).max(axis=1), fit.words))
    return fit
