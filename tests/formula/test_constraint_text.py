"""From the text of constraints to their rows."""

import numpy as np
import pytest

from leastwise import UsageError
from leastwise.formula.language.hypotheses import read_constraints

TERMS = ["Intercept", "a.b", "I(x > 1)", "g[<=5]", "2"]


def read(text):
    return read_constraints(text, TERMS, [1, 2, 3, 4])


def test_chains_and_names_that_hold_signs():
    found = read("0<=a.b<=.5, 2*I(x > 1) - g[<=5] ≥ log(1) + 3, `2` == Intercept / 4, a.b")
    assert found.names == (
        "0 <= a.b",
        "a.b <= .5",
        "2*I(x > 1) - g[<=5] >= log(1) + 3",
        "`2` = Intercept / 4",
        "a.b = 0",
    )
    rows = [[0, 1, 0, 0, 0], [0, -1, 0, 0, 0], [0, 0, 2, -1, 0], [-0.25, 0, 0, 0, 1]]
    np.testing.assert_array_equal(found.rows, [*rows, rows[0]])
    np.testing.assert_array_equal(found.bounds, [0, -0.5, 3, 0, 0])
    assert found.is_equality.tolist() == [False, False, False, True, True]


def test_a_dot_is_each_slope():
    found = read("-1 <= 2 * . <= a.b")
    assert found.names[:2] == ("-1 <= 2 * a.b", "-1 <= 2 * I(x > 1)")
    assert found.names[-1] == "2 * `2` <= a.b"
    slopes = np.eye(5)[1:]
    np.testing.assert_array_equal(found.rows, np.vstack([2 * slopes, slopes[0] - 2 * slopes]))
    np.testing.assert_array_equal(read(", ".join(found.names)).rows, found.rows)
    assert not len(read_constraints(". >= 0", ["Intercept"], []))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a.b > 0", "strict inequality"),
        ("a.b * a.b <= 1", "not linear"),
        ("exp(a.b) <= 1", "not linear"),
        ("1 / a.b <= 1", "not linear"),
        ("a.b - a.b >= 0", "no term"),
        ("ab >= 0", "no coefficient 'ab'"),
        ("a.b >=", "lacks a term"),
        ("a.b <= 1e999", "too large"),
    ],
)
def test_faults(text, reason):
    with pytest.raises(UsageError, match=reason):
        read(text)
