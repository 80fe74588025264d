"""Hashing, numbering, sweeps over levels, and the search for subsets."""

import itertools

import numpy as np
import pytest
from compiled.layouts import LAYOUTS, SHAPES, whole_rows
from numpy.testing import assert_allclose, assert_array_equal

from leastwise.compiled import calls
from leastwise.compiled.arguments import GroupedLevels


def texts_of(rng, rows, distinct):
    """Of every length about the 12 bytes that lie in a view, and alike at their starts."""
    known = ["", "é", *("ab" * (k % 11) + str(k) for k in range(distinct))]
    return [known[k] for k in rng.integers(0, len(known), rows)]


def assert_numbered(items, firsts, codes):
    places = {}
    assert codes.tolist() == [places.setdefault(item, len(places)) for item in items]
    assert_array_equal(firsts, np.unique(codes, return_index=True)[1])


@pytest.mark.parametrize(("rows", "distinct"), [(0, 1), (1, 1), (300, 40), (9_000, 20_000)])
def test_texts_are_numbered_in_the_order_of_their_first_rows(rng, rows, distinct):
    pl = pytest.importorskip("polars")
    texts = texts_of(rng, rows, distinct)
    pieces = [pl.Series(["skipped", *texts[: rows // 2]]), pl.Series(texts[rows // 2 :], dtype=str)]
    for column in pl.concat(pieces)[1:], pl.Series(["skipped", *texts])[1:]:
        assert_numbered(texts, *calls.number_texts(column))


@pytest.mark.parametrize(("rows", "distinct"), [(0, 1), (1, 1), (300, 40), (9_000, 20_000)])
def test_so_are_keys(rng, rows, distinct):
    keys = rng.integers(0, distinct, 2 * rows)[::2]
    for own in keys, keys << 40, keys / 8:
        assert_numbered(own.tolist(), *calls.number_keys(own))


def test_hashes_are_scikit_learns(rng):
    pl, utils = pytest.importorskip("polars"), pytest.importorskip("sklearn.utils")
    texts, table = texts_of(rng, 200, 50), rng.integers(0, 2**32, (20, 3), dtype=np.uint32)
    for items, hashes in (
        (texts, calls.hash_texts(pl.Series(texts))),
        ([row.tobytes() for row in table], calls.hash_rows(table)),
    ):
        assert hashes.tolist() == [utils.murmurhash3_32(one, positive=True) for one in items]


def test_a_published_hash():
    blocks = np.array([[0x87654321]], dtype=np.uint32)
    assert calls.hash_rows(blocks).tolist() == [0xF55B516B]


def test_rows_are_gathered(rng):
    for rows, width in SHAPES[1:]:
        table = rng.normal(size=(rows, width))
        for order in rng.integers(0, rows, 20), np.arange(0):
            calls.gather_rows(table, order, out := np.empty((len(order), width)))
            assert_array_equal(out, table[order])


@pytest.mark.parametrize("layout", ["by row", "by column", "single by row"])
@pytest.mark.parametrize("groups", [0, 1, 40])
@pytest.mark.parametrize("categories", [1, 3])
def test_sweeps(rng, layout, groups, categories):
    for (rows, width), is_weighted in zip(SHAPES, itertools.cycle([True, False]), strict=False):
        x, y, weights, _ = whole_rows(rng, rows, width)
        weights, table = weights if is_weighted else np.ones(rows), rng.normal(size=(9, width + 1))
        levels, centring, starts = rng.integers(0, 9, (rows, categories)), np.eye(rows), []
        if groups:
            levels[:, 0] = 100 + np.sort(rng.integers(0, groups, rows))
            starts = np.flatnonzero(np.diff(levels[:, 0], prepend=-1, append=-1))
            together = np.equal.outer(levels[:, 0], levels[:, 0]) * weights
            centring -= together / together.sum(axis=1, keepdims=True)
        dummies = np.eye(9)[levels[:, bool(groups) :]].sum(axis=1)
        slots, given = GroupedLevels.of(levels, np.array(starts)), weights if is_weighted else None
        for columns, own in (0, (None, None)), (np.c_[x, y], (LAYOUTS[layout](x), y)):
            wanted = centring @ (columns - dummies @ table)
            residuals, sums = calls.sweep(slots, given, table, *own)
            assert_allclose(sums[:-1], (dummies.T * weights) @ wanted, atol=1e-8)
            assert_allclose(sums[-1], weights @ wanted**2, rtol=1e-12, atol=1e-20)
            assert_allclose(residuals, wanted[: rows if own[1] is not None else 0], atol=1e-11)


@pytest.mark.parametrize("widths", [[], [1], [1, 1, 1, 1, 1, 1], [2, 1, 3, 1, 2]])
@pytest.mark.parametrize(("fixed", "largest"), [(0, 9), (2, 4)])
def test_the_search_finds_the_best_subset_of_each_size(rng, monkeypatch, widths, fixed, largest):
    monkeypatch.setattr(calls, "_EFFORT_AT_A_TIME", 50)
    starts, penalties = np.cumsum([0, *widths]), 1 + rng.random(len(widths)) / 20
    z = rng.normal(size=(30, starts[-1] + 1)) + rng.normal(size=(30, 1))
    costs, members = np.full(largest + 1, np.inf), np.zeros((largest + 1, len(widths)), bool)
    factor = np.linalg.qr(z, mode="r")
    list(calls.search_subsets(factor, starts, penalties, fixed, 1.5, costs, members))

    def cost(terms):
        x = z[:, [j for term in terms for j in range(starts[term], starts[term + 1])]]
        return 1.5 * penalties[list(terms)].prod() * np.linalg.lstsq(x, z[:, -1])[1][0]

    for size in range(1, min(len(widths), largest - fixed) + 1):
        best = min(itertools.combinations(range(len(widths)), size), key=cost)
        assert tuple(np.flatnonzero(members[fixed + size])) == best
        assert_allclose(costs[fixed + size], cost(best))


@pytest.mark.parametrize(
    "texts", [[], [""], ["ab", "c"], ["a" * 13 + "z", "b" * 12], ["aé" * 5 + "z"], ["aéb"]]
)
def test_the_ends_of_texts(texts):
    column = pytest.importorskip("polars").Series(["skipped é", *texts])[1:]
    spelled = [text.encode() or b"\0" for text in texts]
    firsts, lasts = (bytes(sorted({text[at] for text in spelled})) for at in (0, -1))
    assert calls.text_ends(column) == (firsts, lasts, all(map(str.isascii, texts)))


@pytest.mark.parametrize("words", [1, 5])
def test_codes_are_ranked_among_those_that_are_set(rng, words):
    is_set = rng.random(64 * words) < 0.5
    bits, codes = np.packbits(is_set, bitorder="little").view(np.uint64), np.arange(64 * words)
    codes = rng.permutation(codes).reshape(-1, 2)
    assert_array_equal(calls.rank_codes(codes, bits), (is_set.cumsum() * is_set)[codes])
    assert calls.rank_codes(codes[:0], bits).shape == (0, 2)
    with pytest.raises(IndexError):
        calls.rank_codes(codes + 1, bits)


@pytest.mark.parametrize("count", [1, 64, 65, 300])
@pytest.mark.parametrize("rows", [0, 1, 90])
def test_codes_are_marked_by_their_bits(rng, count, rows):
    codes = rng.integers(count, size=(rows, 2))
    bits = np.unpackbits(calls.mark_codes(codes, count).view(np.uint8), bitorder="little")
    assert_array_equal(np.flatnonzero(bits), np.unique(codes))
    with pytest.raises(IndexError):
        calls.mark_codes(np.array([count]), count)
