"""The passes in which a design takes its states from the training rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.formula.counting import levels_in
from leastwise.formula.design import FormulaDesign
from leastwise.formula.language.arithmetic import REMAINDERS
from leastwise.formula.language.syntax import Call, Chain, Node, is_call, walk
from leastwise.formula.planning import gap_term, numbers_in
from leastwise.formula.values import learning
from leastwise.formula.values.calculator import require_enough
from leastwise.formula.values.evaluation import Evaluation
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.levels import SeenLevels
from leastwise.formula.values.states import NO_STATES, Common, Fills, Rarities, number_sums
from leastwise.running.stream import Stream
from leastwise.sources import Chunk
from leastwise.transforms.base import Learner
from leastwise.transforms.elementwise import Elementwise, Identity, Logarithm, Square


def train(
    design: FormulaDesign, chunks: Stream[Chunk], frequency: str | None = None
) -> FormulaDesign:
    """With its states taken from these rows. Gaps are filled first, since functions learn from
    filled numbers, and levels from those."""
    common = _common_in_all_rows(design)
    design = _train_numbers(replace(design, states=NO_STATES), chunks, frequency)
    for key, call in design.learners.items():
        require_enough(call, design.states.calls[key])
    if min_counts := {
        one.key: one.min_count for one in design.factors if one.min_count and one.key not in common
    }:
        seen = chunks.sum(partial(levels_in, design, frequency=frequency))
        common |= {key: Common.of(seen.of(key), least) for key, least in min_counts.items()}
    rarities = {
        one.key: chunks.sum(partial(_rarities, one, frequency)) for one in design.weighed_words
    }
    return replace(design, states=replace(design.states, common=common, rarities=rarities))


def train_for_pooling(
    design: FormulaDesign, chunks: Stream[Chunk], frequency: str | None = None
) -> FormulaDesign:
    """On a share of the rows, which may be too few to fit alone. The `frozen` states stay as they
    are, and no levels are kept."""
    design = replace(design, states=design.states.only(design.frozen), levels=SeenLevels())
    return _train_numbers(design, chunks, frequency)


def with_fills(design: FormulaDesign, fills: Fills) -> FormulaDesign:
    """And with a term for the gaps of each number that had any."""
    gaps = [one for one in map(gap_term, fills.gappy) if one.name not in design.gap_terms]
    if design.source.sides:
        gaps = [replace(one, sides=(_sides_that_read(design, one.inputs[0]),)) for one in gaps]
    return replace(design, coded=(*design.coded, *gaps), states=replace(design.states, fills=fills))


def _sides_that_read(design: FormulaDesign, column: str) -> frozenset[int]:
    return frozenset(side for side in (0, 1) if column in design.on_side(side).inputs)


def _train_numbers(
    design: FormulaDesign, chunks: Stream[Chunk], frequency: str | None
) -> FormulaDesign:
    """The fills and the calls whose states it lacks."""
    if design.coding.fill and design.states.fills is None:
        names = numbers_in([*design.factors, *design.offsets], design.types)
        sums, extent = chunks.sum(partial(number_sums, names, frequency))
        design = with_fills(design, Fills.of(names, sums, extent, _bounded_numbers(design)))
    states = learning.learn(design.learners, design.states, design.types, chunks, frequency)
    return replace(design, states=states)


def _common_in_all_rows(design: FormulaDesign) -> dict[str, Common]:
    """The folds of `learn` pool the levels that its final model pools. Counted afresh, a level of
    just enough rows would be rare in every fold that tests it, and the test be of another model."""
    if design.coding.min_count is None:
        return {}
    return {
        one.key: design.states.common[one.key]
        for one in design.factors
        if one.key in design.states.common and not learning.learners([one.node])
    }


def _bounded_numbers(design: FormulaDesign) -> set[str]:
    """The numbers to hold within bounds. A bound is on the column, so every use must bear it."""
    gaps = {*design.gap_terms}
    terms = [one for one in design.factors if one.key not in gaps]
    names = {*design.coding.mistyped}
    if design.coding.holds_numbers:  # the exponential of a logarithm is only a power, and may go on
        names.update(*(one.inputs for one in terms if not is_call(one.node, Logarithm)))
    others = [one for one in terms if one.role is not Role.NUMBERS or not _is_curve(one.node)]
    return names.difference(
        *(one.inputs for one in (*others, *design.offsets, *design.strata, design.outcome))
    )


def _is_curve(node: Node) -> bool:
    """Whether it has no steps or cycles, which a bound would stop."""
    return not any(map(_steps_or_cycles, walk(node)))


def _steps_or_cycles(node: Node) -> bool:
    match node:
        case Chain():
            return node.is_test or any(link.sign in REMAINDERS for link in node.links)
        case Call(transform=Elementwise(function=function)):
            return function in (np.sin, np.cos)
        case Call():
            is_smooth = isinstance(node.transform, Learner | Identity | Logarithm | Square)
            return node.transform.has_jumps or not is_smooth
    return False


def _rarities(words: Factor, frequency: str | None, chunk: Chunk) -> Rarities:
    lengths, buckets, _ = Evaluation(chunk, {}).entries(words)
    copies = None if frequency is None else chunk.frame[frequency].to_numpy()
    return Rarities.of(lengths, buckets, copies)
