import itertools

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from leastwise.running.spool import Spool
from leastwise.running.stream import InMemory, Stream, merge_all
from leastwise.running.threads import in_order


@pytest.fixture
def blas_threads():
    """Not held to one, as they are for other tests."""


@pytest.mark.parametrize("count", [1, 2, 3, 7, 8, 13])
def test_summaries_merge_in_order(count):
    stream = Stream([InMemory([place]) for place in range(count)])
    assert stream.sum(lambda piece: (piece, 1, None)) == (list(range(count)), count, None)


def test_rounding_does_not_pile_up_over_many_summaries():
    assert merge_all([0.1] * 2**16) == 0.1 * 2**16


def test_work_runs_only_a_little_ahead_of_its_reader():
    source = itertools.count()
    assert list(itertools.islice(in_order(abs, source), 5)) == [0, 1, 2, 3, 4]
    assert next(source) < 10 + max(pool["num_threads"] for pool in threadpool_info())


def test_blas_gets_its_threads_back_after_a_failure():
    before = [pool["num_threads"] for pool in threadpool_info()]
    with pytest.raises(ZeroDivisionError):
        list(in_order(lambda number: 1 / number, [1, 2, 0, 3]))
    assert [pool["num_threads"] for pool in threadpool_info()] == before


def test_a_cached_stream_does_its_steps_once():
    calls = []
    stream = Stream([InMemory([1, 2]), InMemory([3])]).map(lambda piece: calls.append(1) or piece)
    cached = stream.cached(len)
    assert cached.sum(sum) == cached.sum(sum) == 6
    assert len(calls) == 2


def test_a_spool_gives_back_what_went_to_disk():
    pieces, spool = [np.full(100, number) for number in range(5)], Spool(budget=1000)
    for piece in pieces:
        spool.append(piece, piece.nbytes)
    assert spool[0] is pieces[0] and spool[4] is not pieces[4]
    np.testing.assert_array_equal(list(spool), pieces)
