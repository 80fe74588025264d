"""The passes in which a design takes its states from the training rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from leastwise.formula import learning
from leastwise.formula.evaluation import Evaluation, require_enough
from leastwise.formula.factors import Factor
from leastwise.formula.filling import FILL, Common, Fills, Rarities, number_sums
from leastwise.formula.levels import Levels
from leastwise.formula.planning import numbers_in
from leastwise.formula.syntax import Call
from leastwise.running.stream import Stream
from leastwise.sources import Chunk

if TYPE_CHECKING:
    from leastwise.formula.design import FormulaDesign


def trained(
    design: FormulaDesign, chunks: Stream[Chunk], frequency: str | None, for_pooling: bool
) -> FormulaDesign:
    """Gaps are filled first, since functions learn from filled numbers, and levels from those."""
    known = {
        key: design.states[key] for key in design.frozen if for_pooling and key in design.states
    }
    design = replace(design, states=known)
    if design.coding.fill and FILL not in known:
        names = numbers_in([*design.factors, *design.offsets], design.types)
        sums, extent = chunks.sum(partial(number_sums, names, frequency))
        design = design.with_fills(Fills.of(names, sums, extent, _held(design)))
    states = learning.learn(design.learners, design.states, design.types, chunks, frequency)
    if for_pooling:
        return replace(design, states=states, levels=Levels())
    for key, call in design.learners.items():
        require_enough(call, states[key])
    design, later = replace(design, states=states), dict[str, Common | Rarities]()
    if pooled := {one.key: one.min_count for one in design.factors if one.min_count}:
        counts = chunks.sum(partial(design.levels_in, frequency=frequency)).counts
        later |= {key: Common.of(counts.get(key, {}), least) for key, least in pooled.items()}
    for words in design.weighed_words:
        later[words.key] = chunks.sum(partial(_rarities, words, frequency))
    return replace(design, states=states | later)


def _held(design: FormulaDesign) -> set[str]:
    """The numbers that may be held within bounds: those that are used only as they are."""
    if not design.coding.holds_numbers:
        return set()
    others = [one for one in design.factors if isinstance(one.node, Call) or one.has_levels]
    others = [one for one in (*others, *design.offsets) if one.key not in design.gap_terms]
    return set(design.inputs).difference(*(one.inputs for one in others))


def _rarities(words: Factor, frequency: str | None, chunk: Chunk) -> Rarities:
    lengths, buckets, _ = Evaluation(chunk, {}, {}).entries(words)
    copies = None if frequency is None else chunk.frame[frequency].to_numpy()
    return Rarities.of(lengths, buckets, copies)
