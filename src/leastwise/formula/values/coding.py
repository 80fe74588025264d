"""Which categories in a term leave out their baseline, so that no column repeats others.

A category with all its levels spans the constant and its contrasts. So a term with k categories
spans 2ᵏ pieces, one for each choice of the categories that contribute contrasts. Each piece goes
to the first term that spans it, and a term's pieces are then joined as far as they can be. This
is the rule of patsy and formulaic; R's differs only where R's gives redundant columns.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from leastwise.errors import quoted
from leastwise.formula.language.formula import Formula, Side
from leastwise.formula.language.tokens import fault
from leastwise.formula.values.factors import Factor, Role

MOST_CATEGORIES = 8


class CodedFactor(NamedTuple):
    factor: Factor
    is_reduced: bool  # whether the baseline has no column


# Its columns are all the products of one column from each factor.
Piece: TypeAlias = tuple[CodedFactor, ...]


@dataclass(frozen=True)
class CodedTerm:
    factors: tuple[Factor, ...]
    pieces: tuple[Piece, ...]
    # If the formula has terms on both sides of a bar: for each piece, the sides that it is on.
    sides: tuple[frozenset[int], ...] = ()

    def on_side(self, side: int) -> CodedTerm:
        own = zip(self.pieces, self.sides, strict=True)
        return CodedTerm(self.factors, tuple(piece for piece, sides in own if side in sides))

    @cached_property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.inputs))


def code(
    formula: Formula, factors: dict[str, Factor], is_full: bool = False
) -> tuple[CodedTerm, ...]:
    """With `is_full`, which needs a penalty, every level has a column."""
    if not formula.sides:
        only = Side(formula.has_constant, formula.products)
        return tuple(code_side(formula, only, factors, is_full))
    by_factors: dict[frozenset[Factor], list[tuple[int, CodedTerm]]] = {}
    for place, side in enumerate(formula.sides):
        for term in code_side(formula, side, factors, is_full):
            by_factors.setdefault(frozenset(term.factors), []).append((place, term))
    return tuple(map(_one_term, by_factors.values()))


def _one_term(by_side: list[tuple[int, CodedTerm]]) -> CodedTerm:
    """Each side is coded by itself, and the two share the pieces that come out alike."""
    found: dict[frozenset[CodedFactor], tuple[Piece, frozenset[int]]] = {}
    for side, term in by_side:
        for piece in term.pieces:
            first, sides = found.get(frozenset(piece), (piece, frozenset()))
            found[frozenset(piece)] = first, sides | {side}
    pieces = tuple(piece for piece, _ in found.values())
    return CodedTerm(by_side[0][1].factors, pieces, tuple(sides for _, sides in found.values()))


def code_side(
    formula: Formula, side: Side, factors: dict[str, Factor], is_full: bool = False
) -> Iterator[CodedTerm]:
    spanned: set[frozenset[CodedFactor]] = {frozenset()} if side.intercept else set()
    for product in side.products:
        members = tuple(factors[key] for key in product)
        _check(formula, members)
        if is_full:
            whole = tuple(CodedFactor(one, _has_reference(one)) for one in members)
            yield CodedTerm(members, (whole,))
            continue
        pieces = [sum(choice, ()) for choice in itertools.product(*map(_choices, members))]
        fresh = [piece for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, fresh))
        yield CodedTerm(members, tuple(_merge_pieces(fresh)))


def _has_reference(factor: Factor) -> bool:
    return factor.role is Role.ORDINAL or (factor.is_event and factor.base is not None)


def _choices(factor: Factor) -> list[Piece]:
    """What a factor can give to a piece. The `ref` of i() never has a column."""
    if factor.is_event and factor.base is not None:
        return [(CodedFactor(factor, True),)]
    return (
        [(CodedFactor(factor, True),), ()] if factor.has_levels else [(CodedFactor(factor, False),)]
    )


def _merge_pieces(pieces: list[Piece]) -> list[Piece]:
    """A piece, and the same times the contrasts of g, are together that piece times all of g."""
    done: list[Piece] = []
    for piece in sorted(pieces, key=len):
        for smaller in done:
            extra = set(piece).difference(smaller) if len(smaller) + 1 == len(piece) else ()
            if len(extra) == 1 and all(coded.is_reduced for coded in extra):
                done.remove(smaller)
                whole = tuple(
                    CodedFactor(one.factor, False) if one in extra else one for one in piece
                )
                done = _merge_pieces([*done, whole])
                break
        else:
            done.append(piece)
    return done


def _check(formula: Formula, members: tuple[Factor, ...]) -> None:
    for factor in members:
        if factor.is_wide and len(members) > 1:
            message = (
                f"{quoted(factor.name)} is sparse, and cannot be in an interaction.\n"
                "Add it as a term of its own; hash(a, b) crosses two categories."
            )
            raise fault(formula.text, factor.node.at, message)
    if len(smooths := [one for one in members if one.smooth]) > 1:
        message = "two smooths cannot be multiplied.\nFor a surface, write te(x, z)."
        raise fault(formula.text, smooths[1].node.at, message)
    if sum(factor.has_levels for factor in members) > MOST_CATEGORIES:
        message = (
            f"a term multiplies more than {MOST_CATEGORIES} categories.\n"
            "Use interactions of a lower order."
        )
        raise fault(formula.text, members[-1].node.at, message)
