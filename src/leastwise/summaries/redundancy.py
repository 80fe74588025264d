"""Saying which columns were dropped, and what each of them repeats."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import Caveat, counted, listed, option, printable, quoted
from leastwise.matrix.doubledouble import as_float64
from leastwise.summaries.cholesky import Cholesky

_MOST_EXPLAINED = 10
_MOST_IN_EQUATION = 8
_NEGLIGIBLE_SHARE = 1e-7


def redundancy_warnings(
    factor: Cholesky, names: Sequence[str], is_within: bool = False
) -> list[Caveat]:
    """One warning for each way in which columns of x, called `names`, were dropped.

    `is_within` says that absorbed effects have been taken out of them.
    """
    dropped = np.flatnonzero(~factor.kept_columns) + 1
    if not len(dropped):
        return []
    products = factor.products
    is_empty = products.norms[dropped] == 0
    # Once the rank has reached the number of rows, any further column repeats the others.
    is_excess = ~is_empty & (np.cumsum(factor.kept)[dropped] >= products.rows)
    empty, excess, repeats = (
        [(j, names[j - 1]) for j in dropped[which]]
        for which in (is_empty, is_excess, ~is_empty & ~is_excess)
    )
    warnings = [_explain(factor, j, names, is_within) for j, _ in repeats[:_MOST_EXPLAINED]]
    if rest := repeats[_MOST_EXPLAINED:]:
        warnings.append(
            Caveat(
                "more_redundant_columns",
                f"also dropped {_names(rest)}, for repeating earlier terms.",
            )
        )
    if empty and is_within:
        warnings.append(
            Caveat(
                "absorbed_columns",
                f"dropped {_names(empty)}: the absorbed effects leave nothing of "
                f"{'them' if empty[1:] else 'it'} in the rows used, as of a term that never "
                "changes within a level.",
                "A term can be estimated only where it varies within levels.",
            )
        )
    elif empty:
        warnings.append(
            Caveat(
                "empty_columns",
                f"dropped {_names(empty)}: 0 in every row, so the data say nothing of the effect.",
            )
        )
    if excess:
        warnings.append(
            Caveat(
                "more_columns_than_rows",
                f"dropped {_names(excess)}: there are more columns than rows, and "
                f"{counted(products.rows, 'row')} can settle no more than "
                f"{counted(products.rows, 'coefficient')}.",
                f"To keep them all, add a ridge penalty with {option('alpha', 0.1)}.",
            )
        )
    return warnings


def null_direction(factor: Cholesky) -> Floats | None:
    """A vector v with [1, x] · v = 0 in every training row, if any column was dropped.

    It mixes the relations of all dropped columns with arbitrary weights, so a new row that breaks
    any of them, and whose prediction the data therefore do not settle, has [1, x] · v ≠ 0.
    """
    dropped = np.flatnonzero(~factor.kept_columns) + 1
    if not len(dropped):
        return None
    norms, mixture = factor.products.norms, np.zeros(len(factor.kept))
    for j in dropped.tolist():
        size = norms[j] / norms[0] or 1.0
        mixture += (1 + np.sqrt(j + 0.1) % 1) / size * _relation(factor, j)
    return mixture[:-1]


def _names(columns: list[tuple[int, str]]) -> str:
    return listed(name for _, name in columns)


def _relation(factor: Cholesky, j: int) -> Floats:
    """c in the data's units, with [1, x, y] · c = 0, cleared of entries that are only rounding."""
    products, about_origin = factor.products, factor.relations[j]
    relation = factor.in_data_units(about_origin)
    spreads = np.where(products.spreads > 0, products.spreads, np.abs(products.means))
    is_real = np.abs(relation) * spreads > _NEGLIGIBLE_SHARE * spreads[j]
    is_real[0] &= abs(relation[0]) > 1e-9 * np.abs(as_float64(about_origin) * products.origin).sum()
    is_real[j] = True
    return np.where(is_real, relation, 0.0)


def _explain(factor: Cholesky, j: int, names: Sequence[str], is_within: bool) -> Caveat:
    name, it = names[j - 1], "apart from absorbed effects it" if is_within else "it"
    coef = -_relation(factor, j)[:j]
    others = (np.flatnonzero(coef[1:]) + 1).tolist()
    if not others:
        return Caveat(
            "constant_column",
            f"dropped {quoted(name)}: {it} is the same in every row, "
            "so its effect cannot be told from the intercept's.",
            subject=name,
        )
    if len(others) > _MOST_IN_EQUATION:
        claim = f"is a combination of {listed(names[k - 1] for k in others)}"
    else:
        parts = [(coef[0], "")] if coef[0] else []
        claim = f"equals {_sum(parts + [(coef[k], printable(names[k - 1])) for k in others])}"
    return Caveat(
        "redundant_column",
        f"dropped {quoted(name)}: {it} {claim}, so its effect cannot be told from theirs.",
        subject=name,
    )


def _sum(parts: list[tuple[float, str]]) -> str:
    """`end - start`, `32 + 1.8 * celsius`: what is added comes before what is taken away."""
    text = ""
    for value, name in sorted(parts, key=lambda part: part[0] < 0):
        size = f"{abs(value):.6g}"
        product = size if not name else name if size == "1" else f"{size} * {name}"
        text += f" {'-' if value < 0 else '+'} {product}"
    return text[3:] if text[1] == "+" else f"-{text[3:]}"
