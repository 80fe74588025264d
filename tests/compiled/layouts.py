"""The ways in which a table can lie in memory, and shapes that leave every kind of tail."""

import numpy as np

from leastwise.compiled.arguments import Entries

SHAPES = [
    (0, 3),
    (5, 0),
    (1, 1),
    (9, 2),
    (63, 6),
    (64, 7),
    (65, 8),
    (131, 15),
    (1100, 21),
    (70, 38),
]


def among_nan(x, order):
    table = np.full((len(x) + 2, x.shape[1] + 3), np.nan, order=order)
    table[1:-1, 2:-1] = x
    return table[1:-1, 2:-1]


LAYOUTS = {
    "by row": np.ascontiguousarray,
    "by column": np.asfortranarray,
    "single by row": lambda x: x.astype(np.float32),
    "single by column": lambda x: x.astype(np.float32, order="F"),
    "rows among others": lambda x: among_nan(x, "C"),
    "columns among others": lambda x: among_nan(x, "F"),
    "backwards": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "every other": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "integers": lambda x: x.astype(np.int16),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape),
    "apart": lambda x: [column.copy() for column in x.T] or x,
}


def whole_rows(rng, rows, width):
    """x, y, weights and an origin of whole numbers, so that sums are exact in any order."""
    x, y = rng.integers(-99, 99, (rows, width)) * 1.0, rng.integers(0, 9, rows) * 1.0
    return x, y, rng.integers(1, 4, rows) ** 2.0, np.r_[0.0, rng.integers(-9, 9, width + 1)]


def sparse_columns(rng, rows, kind, width=9):
    """As entries, and written out."""
    if kind == "codes":
        codes = rng.integers(0, 4, (rows, 3))
        codes = np.where(codes, codes + np.array([0, 3, 6]), 0)
        table = np.zeros((rows, width + 1))
        np.put_along_axis(table, codes, 1.0, axis=1)
        return Entries.of_codes(codes, width), table[:, 1:]
    table = rng.integers(-5, 6, (rows, width)) * (rng.random((rows, width)) < 0.3) * 1.0
    starts = np.append(0, np.cumsum(np.count_nonzero(table, axis=1)))
    return Entries.of_csr(starts, np.nonzero(table)[1], table[table != 0], width), table
