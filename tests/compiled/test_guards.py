"""Whatever would take the C outside its arrays is refused before the call."""

import pickle

import numpy as np
import pytest

from leastwise import UsageError
from leastwise.compiled import calls, library
from leastwise.compiled.arguments import Entries, GroupedLevels, Rows, Rule, Terms

X, Y, ORIGIN = np.ones((4, 2)), np.ones(4), np.zeros(4)
CODES = np.array([[0], [1], [2], [3]])
NO_GROUPS = np.arange(0)


def step(x=X, order=(0, 1), steps=2, width=8, entries=None):
    rule = Rule(calls.Derivative("squared").address, 1, 1)
    dense = Terms(*np.zeros((3, width)), None, list(np.zeros((4, 1, width))))
    calls.sgd_steps(Rows(x, Y), entries, None, np.array(order), np.ones(steps), rule, dense, None)


REFUSED = {
    "a short response": lambda: Rows(X, Y[:3]),
    "short weights": lambda: Rows(X, Y, Y[:3]),
    "columns of two lengths": lambda: Rows([Y, Y[:3]]),
    "no response": lambda: calls.precise_products(Rows(X), ORIGIN),
    "a short origin": lambda: calls.precise_products(Rows(X, Y), ORIGIN[:3]),
    "too few remainders": lambda: calls.precise_products(Rows(X, Y), ORIGIN, Rows(X[:3])),
    "a code too large": lambda: Entries.of_codes(CODES, 2),
    "a negative code": lambda: Entries.of_codes(-CODES, 9),
    "a code that would wrap": lambda: Entries.of_codes(CODES << 32, 9),
    "codes that are no integers": lambda: Entries.of_codes(CODES * 1.0, 9),
    "starts that fall": lambda: Entries.of_csr(np.array([0, 3, 2, 4]), CODES[:, 0], Y, 9),
    "starts past the entries": lambda: Entries.of_csr(np.array([0, 9]), CODES[:, 0], Y, 9).struct(
        1
    ),
    "entries of other rows": lambda: calls.cross_products(
        Rows(X[:3], Y[:3]), ORIGIN, Entries.of_codes(CODES, 3)
    ),
    "a group too large": lambda: calls.cross_products(Rows(X, Y), ORIGIN, None, CODES[:, 0], 3),
    "too few groups": lambda: calls.products_by_group(Rows(X, Y), CODES[:3, 0], 4),
    "too few coefficients": lambda: calls.entries_matvec(Entries.of_codes(CODES, 3), Y[:3]),
    "a small block": lambda: calls.packed(Rows(X, Y), ORIGIN, np.zeros((3, 8))),
    "a strided output": lambda: calls.gather_rows(X, CODES[:, 0], np.ones((4, 4))[:, ::2]),
    "an output of float32": lambda: calls.gather_rows(X, CODES[:, 0], X.astype(np.float32)),
    "a read-only output": lambda: calls.gather_rows(
        X[:1], CODES[0], np.frombuffer(bytes(16))[None]
    ),
    "a row too far": lambda: calls.gather_rows(X, CODES[:, 0] + 1, X.copy()),
    "a level too large": lambda: calls.sweep(
        GroupedLevels.of(CODES, NO_GROUPS), None, X[:3], None, None
    ),
    "a negative level": lambda: GroupedLevels.of(-CODES, NO_GROUPS),
    "groups past the rows": lambda: GroupedLevels.of(CODES, np.array([0, 5])),
    "factors that do not match": lambda: calls.precise_matmul(*np.ones((2, 2, 3, 4))),
    "keys of 32 bits": lambda: calls.number_keys(np.arange(4, dtype=np.int32)),
    "a visit too far": lambda: step(order=(0, 4)),
    "too few steps": lambda: step(steps=1),
    "terms that are not padded": lambda: step(width=3),
    "rows by column": lambda: step(x=np.asfortranarray(X)),
    "entries with no terms": lambda: step(entries=Entries.of_codes(CODES, 3)),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_refused(fault):
    step()
    with pytest.raises((ValueError, IndexError)):
        REFUSED[fault]()


def test_only_strings_without_nulls_are_read_as_texts():
    pl = pytest.importorskip("polars")
    for column in pl.Series([1, 2]), pl.Series(["a", None]), pl.Series(["a"], dtype=pl.Categorical):
        with pytest.raises(ValueError, match="string views"):
            calls.hash_texts(column)


def test_the_widest_build_is_chosen_unless_another_is_named(monkeypatch):
    monkeypatch.delenv("LEASTWISE_VECTORS", raising=False)
    assert library.chosen_build() == library.runnable_builds()[-1]
    monkeypatch.setenv("LEASTWISE_VECTORS", "baseline")
    assert library.chosen_build() == "baseline"
    monkeypatch.setenv("LEASTWISE_VECTORS", "avx1024")
    with pytest.raises(UsageError, match="baseline"):
        library.chosen_build()


def test_checked_codes_may_arrive_at_odd_addresses():
    entries, buffers = Entries.of_codes(np.array([[1, 2], [0, 2]]), 2), []
    header = pickle.dumps(entries, protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(bytearray(b"\0" + buffer.raw()))[1:] for buffer in buffers]
    arrived = pickle.loads(header, buffers=shifted)
    assert calls.entries_matvec(arrived, np.array([0.0, 3, 5])).tolist() == [8, 5]
