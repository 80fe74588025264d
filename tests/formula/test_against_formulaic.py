import formulaic
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

FACTORS = [
    *"xzabct",
    "`m n`",
    "C(k)",
    "log(`m n`)",
    "sqrt(x)",
    "I(x**2/z - (1+x)*2.50)",
    "I(x>3)",
    'I(b=="v")',
    "I((x > 2) & (z <= 11))",
    "center(z)",
    "scale(x)",
    "poly(x,3)",
    "bs(z, df=5)",
]
sums = st.recursive(
    st.sampled_from(FACTORS) | st.sampled_from("abcx"),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("++::*"), inner),
    max_leaves=5,
)
right_sides = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "0 + ", "-1 + "]),
    st.lists(sums, min_size=1, max_size=3).map(" + ".join),
    st.sampled_from(["", "", " - 1", " - a", " - a:b + 1"]),
)


def agree(bench, right, seed=0, batch=None):
    data = bench.table(60, seed)
    theirs = formulaic.model_matrix(right, data, output="numpy", context={"sqrt": np.sqrt})
    design = bench.design(f"y ~ {right}", data, batch)
    assert ["Intercept"] * design.intercept + list(design.names) == list(
        theirs.model_spec.column_names
    )
    expected = np.asarray(theirs, dtype=float)[:, int(design.intercept) :]
    for options in {}, {"data_rows": 1e9}, {"data_rows": 1e9, "precise": True}:
        matrix = design.matrix(bench.chunk(data), **options)
        np.testing.assert_allclose(matrix.to_numpy(), expected, rtol=1e-9, atol=1e-11)
        assert matrix.sparse is None or matrix.sparse.has_canonical_format


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    right_sides.map("x:z + {}".format) | right_sides.filter(lambda r: " - a" not in r),
    st.integers(0, 9),
    st.sampled_from([None, 17]),
)
def test_generated_formulas(bench, right, seed, batch):
    agree(bench, right, seed, batch)


@pytest.mark.parametrize(
    "right",
    [
        *FACTORS,
        "a:b",
        "0 + a:b",
        "b:a + a",
        "a:b:c",
        "a:b:c:t",
        "0 + x:a + b",
        "0 + t + a",
        "x:a + x:b",
        "(a + x + b + z)^3",
        "(a + x + b)**2 - a:x",
        "(1 + x):b",
        "poly(x, 2):b:bs(z, 4)",
        "bs(x, 4, degree=1) + bs(x, 3)",
        "scale(log(x)) + poly(center(z), 2) + I(-x**2) + I((-x)**2) + I(2**-x)",
        "I(x - (z - 1)) + I((x - z) - 1) + I(x / (z * 2)) + I((x > 3) * z)",
        "log10(x) + exp(x)",
    ],
)
def test_chosen_formulas(bench, right):
    agree(bench, right, batch=7)
