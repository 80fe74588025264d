"""`learn`: from a raw table to the penalised fit that predicts best."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise import tuning
from leastwise.dataset import Dataset
from leastwise.errors import UsageError, listed
from leastwise.fitting.plan import Request, plan
from leastwise.formula import parse
from leastwise.formula.factors import Role
from leastwise.formula.filling import Coding
from leastwise.formula.syntax import Name
from leastwise.links import LOG
from leastwise.results import Fit
from leastwise.running.threads import blas_threads_borrowed
from leastwise.selection.choice import chosen_in
from leastwise.selection.held_out import assessed
from leastwise.selection.metrics import METRICS
from leastwise.selection.scheme import Scheme, require_plain
from leastwise.selection.strategy import Strategy
from leastwise.selection.study import Study, coder_of, usable
from leastwise.sources import Chunk, Kind, as_source, revising_kinds

_SPARSE_RATIO = 0.5
_MANY_NUMBERS = 100
_HEAD_ROWS = 20_000
_FEWEST_FOR_ID = 20
_NAME_OF_AN_ID = re.compile(r"(?i:(.*[\W_])?(id|index|rownames?|row)|unnamed.*)|.*[a-z]I[Dd]")
_MIN_COUNT, _MOST_LEVELS = 5, 20_000
_SOME = 3  # warnings about one kind of thing


def learnt(
    formula: str, data: Any, request: Request, scheme: Scheme, chosen: Collection[str]
) -> Fit:
    """`chosen` are the options that the user gave, and so are not ours to set."""
    parsed, source = parse(formula), as_source(data)
    require_plain(parsed)

    def work() -> Fit:
        [first] = request.tables([parsed], source, fold=scheme.column)
        careful, identifiers = _careful(request, first, chosen), _identifiers(first)
        if request.loss == "auto" and _is_zero_or_one(first):
            careful = replace(careful, loss="logistic")
        [planned] = careful.tables([parsed], source, fold=scheme.column)
        study = Study.of([_without(identifiers, planned)], scheme, careful, is_search=True)
        # On many small matrices, BLAS's threads spend their time waiting for each other.
        is_narrow = study.datasets[0].design.width <= tuning.SMALL_TABLE_COLUMNS
        with blas_threads_borrowed() if is_narrow else contextlib.nullcontext():
            best = _best(study, careful, tries_sparse="l1_ratio" not in chosen)
            again = replace(careful, settings=best.settings)
            again = replace(again, solver=_solver(study, again))
            learning = assessed(study, best, again, identifiers)
        return replace(best, learning=learning, warnings=_condensed(best.warnings))

    return revising_kinds(source, work)


def _careful(request: Request, data: Dataset, chosen: Collection[str]) -> Request:
    design, settings = data.design, request.settings
    loss = plan(request, design).loss if design.classes is None else None
    is_log = design.response_log is not None and bool(loss and loss.in_units_of_y)
    care = Coding(
        min_count=max(_MIN_COUNT, (data.pieces.expected_rows or 0) // _MOST_LEVELS),
        weighs_words=True,
        holds_numbers=is_log or bool(loss and loss.mean_link == LOG),
    )
    if "original_scale" not in chosen:
        settings = replace(settings, original_scale=is_log)
    return replace(request, settings=settings, care=care)


def _is_zero_or_one(data: Dataset) -> bool:
    """Of the response. As a rule, its first rows settle that it is not."""
    outcome = coder_of(data).design.outcome
    if not (isinstance(outcome.node, Name) and outcome.kind is Kind.NUMBER):
        return False
    count = partial(_others_than_zero_or_one, outcome.node.name)
    return not (data.pieces.head(_HEAD_ROWS).sum(count) or data.pieces.sum(count))


def _others_than_zero_or_one(name: str, chunk: Chunk) -> int:
    values = chunk.frame[name].to_numpy()
    return int(np.count_nonzero(np.abs(values * (values - 1)) > 0))


def _without(identifiers: list[str], data: Dataset) -> Dataset:
    design = coder_of(data).design
    kept = [term.name for term in design.coded if {*identifiers}.isdisjoint(term.inputs)]
    if not kept:
        why = f": {listed(identifiers)} looks like an ID" * bool(identifiers)
        raise UsageError(
            f"there is nothing to learn from{why}.\nAdd terms, as in y ~ .; for free text, write "
            "words(column)."
        )
    return data.having(design.keeping(kept))


def _best(study: Study, request: Request, tries_sparse: bool) -> Fit:
    best, design = _tuned(study, request, request.settings.l1_ratio), study.datasets[0].design
    # Among many words or levels each tells a little, which suits ridge, and the other is slow.
    is_apt = best.coef.size <= tuning.SMALL_TABLE_COLUMNS or design.is_number.sum() >= _MANY_NUMBERS
    if not (tries_sparse and is_apt):
        return best
    # It can stake much on one rare level, so it has to win clearly.
    sparse = _tuned(study, request, _SPARSE_RATIO)
    return sparse if _score(sparse, errors=0.5) < _score(best) else best


def _solver(study: Study, request: Request) -> str:
    """The direct one would keep columns × columns sums in the model."""
    design = study.datasets[0].design
    is_wide = design.width > tuning.SMALL_TABLE_COLUMNS
    return "cg" if is_wide and plan(request, design).solver == "direct" else "auto"


def _tuned(study: Study, request: Request, ratio: float) -> Fit:
    strategy = Strategy("enet" if ratio else "ridge", "cv", "min", None, None, is_quick=True)
    request = replace(request, settings=replace(request.settings, l1_ratio=ratio))
    return chosen_in(study, strategy, replace(request, solver=_solver(study, request)))


def _score(fit: Fit, errors: float = 0.0) -> float:
    """Less is better. It is made worse by this many of its standard errors."""
    assert fit.selection is not None
    chosen, sign = (
        fit.selection.candidates[fit.selection.chosen],
        METRICS[fit.selection.metric].sign,
    )
    return (
        math.inf if chosen.score is None else sign * chosen.score + errors * (chosen.std_error or 0)
    )


def _identifiers(data: Dataset) -> list[str]:
    """By the first rows: categories that seldom repeat, and numbers under '.' that never do and
    are named like a key."""
    design, found = coder_of(data).design, []
    head = [chunk.frame for chunk in usable(replace(data, pieces=data.pieces.head(_HEAD_ROWS)))]
    for one in design.factors:
        if one.is_wide or not isinstance(one.node, Name):
            continue
        name = one.node.name
        parts = [
            frame[name].cast(pl.String) if one.kind is Kind.TEXT else frame[name] for frame in head
        ]
        cells = pl.concat(parts).head(_HEAD_ROWS).drop_nulls()
        if one.role is Role.CATEGORY:
            is_id = cells.n_unique() >= max(_FEWEST_FOR_ID, 0.9 * len(cells))
        else:
            is_named = name in design.source.others and _NAME_OF_AN_ID.fullmatch(name)
            is_id = bool(is_named) and cells.n_unique() == len(cells) >= _FEWEST_FOR_ID
            is_id = is_id and (cells % 1 == 0).all()
        found += [name] * bool(is_id)
    return found


def _condensed(warnings: tuple[str, ...]) -> tuple[str, ...]:
    """One warning for each kind: those that differ only in their names and numbers are alike."""
    kinds: dict[str, list[str]] = {}
    for warning in warnings:
        kinds.setdefault(re.sub(r"'[^']*'(, | and )?|[\d,]+", "", warning), []).append(warning)
    found = []
    for first, *others in kinds.values():
        names = dict.fromkeys(it for one in others for it in re.findall(r"'([^']*)'", one)[:1])
        found.append(first + f" The same goes for {listed(names, most=_SOME)}." * bool(names))
    return tuple(found)
