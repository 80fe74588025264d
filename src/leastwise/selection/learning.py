"""`learn`: from a raw table to the penalised fit that predicts best."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from leastwise.dataset import Dataset
from leastwise.errors import UsageError, listed
from leastwise.fitting.plan import Request, plan
from leastwise.formula import Formula, parse
from leastwise.formula.factors import Role
from leastwise.formula.syntax import Name
from leastwise.results import Fit
from leastwise.selection.choice import chosen_in
from leastwise.selection.held_out import assessed
from leastwise.selection.metrics import METRICS
from leastwise.selection.scheme import Scheme, require_plain
from leastwise.selection.strategy import Strategy
from leastwise.selection.study import Study, coder_of, usable
from leastwise.sources import Kind, Source, as_source, revising_kinds

_L1_RATIOS = 0.0, 0.5
_HEAD_ROWS = 20_000
_FEWEST_FOR_ID = 20
_NAME_OF_AN_ID = re.compile(r"(?i:(.*[\W_])?(id|index|rownames?|row)|unnamed.*)|.*[a-z]I[Dd]")
_MIN_COUNT, _MOST_LEVELS = 2, 20_000
_SOME = 3  # warnings about one kind of thing


def learnt(
    formula: str, data: Any, request: Request, scheme: Scheme, tries_both: bool, original: Any
) -> Fit:
    """`original` is the user's `original_scale`, or None to turn it on where it applies."""
    parsed, source = parse(formula), as_source(data)
    require_plain(parsed)
    work = partial(_learnt, parsed, source, request, scheme, tries_both, original)
    return revising_kinds(source, work)


def _learnt(
    formula: Formula,
    source: Source,
    request: Request,
    scheme: Scheme,
    tries_both: bool,
    original: Any,
) -> Fit:
    [first] = request.tables([formula], source, fold=scheme.column)
    identifiers, rows = _identifiers(first), first.pieces.expected_rows or 0
    if original is None:
        is_log = first.design.response_log is not None
        original = is_log and bool(plan(request, first.design).loss.in_units_of_y)
    request = replace(
        request,
        settings=replace(request.settings, original_scale=original),
        min_count=max(_MIN_COUNT, rows // _MOST_LEVELS),
    )
    [planned] = request.tables([formula], source, fold=scheme.column)
    design = coder_of(planned).design
    kept = [term.name for term in design.coded if {*identifiers}.isdisjoint(term.inputs)]
    if not kept:
        why = f": {listed(identifiers)} looks like an ID" * bool(identifiers)
        raise UsageError(
            f"there is nothing to learn from{why}.\nAdd terms, as in y ~ .; for free text, write "
            "words(column)."
        )
    coder = coder_of(planned)
    planned = replace(planned, coder=replace(coder, design=design.keeping(kept)))
    study, fits = Study.of([planned], scheme, request, is_search=True), []
    for ratio in _L1_RATIOS if tries_both else [request.settings.l1_ratio]:
        own = replace(request, settings=replace(request.settings, l1_ratio=ratio))
        strategy = Strategy.of("enet" if ratio else "ridge", "cv", "min", None, None)
        fits.append(chosen_in(study, strategy, own))
    best = min(fits, key=_score)
    learning = assessed(study, best, replace(request, settings=best.settings), identifiers)
    return replace(best, learning=learning, warnings=_condensed(best.warnings))


def _score(fit: Fit) -> float:
    assert fit.selection is not None
    score = fit.selection.candidates[fit.selection.chosen].score
    return float("inf") if score is None else METRICS[fit.selection.metric].sign * score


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
            is_id = is_named and cells.n_unique() == len(cells) >= _FEWEST_FOR_ID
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
