"""R's ivreg lists every exogenous term after the bar, which is where we absorb categories."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence

from leastwise.errors import Caveat, UsageError, listed
from leastwise.formula.language.syntax import Dot, Node, Parts, show, walk
from leastwise.formula.language.terms import Expansion, Product


def ivreg_caveat(text: str, response: Node, parts: Parts, others: Sequence[str]) -> Caveat | None:
    """Our spelling of  y ~ x + e | x + z  or  y ~ x + e | . - e + z, if it can be read that way."""
    if parts.absorbed is None or parts.endogenous is not None:
        return None
    with contextlib.suppress(UsageError):  # it is no sum of terms
        first = Expansion(text, parts.terms, others)
        columns = [key for key, *rest in first.products if not rest]
        terms = {frozenset(one): one for one in first.products}
        later = {frozenset(one): one for one in Expansion(text, parts.absorbed, columns).products}
        controls = [one for key, one in terms.items() if key in later]
        endogenous = [one for key, one in terms.items() if key not in later]
        instruments = [one for key, one in later.items() if key not in terms]
        if endogenous and instruments and (controls or Dot in map(type, walk(parts.absorbed))):
            if not first.intercept:
                controls.insert(0, ("0",))
            return Caveat(
                "ivreg_spelling",
                "what follows the bar is absorbed, but it repeats "
                f"{listed(map(':'.join, controls))}.",
                "If these are instruments as R's ivreg lists them, write "
                f"{show(response)} ~ {_sum(controls) or '1'} | "
                f"{_sum(endogenous)} ~ {_sum(instruments)}",
            )
    return None


def _sum(products: Iterable[Product]) -> str:
    return " + ".join(map(":".join, products))
