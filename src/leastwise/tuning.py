"""Sizes that were found by timing. They steer the work; `limits` has the bounds on input."""

from __future__ import annotations

from collections.abc import Iterator

# Up to this many columns, a Gram matrix or a Hessian is worth making for what it tells.
GRAM_COLUMNS = 2_000
# Up to this many, it is also the quickest way to a penalised fit, and fits any machine's memory.
SMALL_GRAM_COLUMNS = 500

# Up to this many dense columns BLAS spends much of its time packing, and our own loops beat it.
KERNEL_COLUMNS = 200

# A factor of random effects is exact up to this many dense rows, and multiplications in the others.
EXACT_LEVELS = 2_500
EXACT_PRODUCTS = 2 * 10**9

CACHE_CELLS = 2**17  # a block of rows that is worked on several times over
POOL_CELLS = 2**22  # rows held together in memory: a sample, or a stretch to shuffle
BATCH_CELLS = 2**23  # a slice of a caller's array
SAMPLE_ROWS = 2**15
SHAPING_ROWS = 2**17  # on which `learn` looks for its terms
MANY_ROWS = 2**16  # below which passes cost too little to be worth saving


def block_rows(width: int, fewest: int = 256) -> int:
    return max(min(CACHE_CELLS // (width + 1), SAMPLE_ROWS // 2), fewest)


def runs(rows: int, length: int) -> Iterator[slice]:
    """Consecutive slices that cover the rows; one even where there are none."""
    return (slice(start, start + length) for start in range(0, max(rows, 1), length))
