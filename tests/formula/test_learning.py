import mpmath
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from leastwise import DataError, UsageError
from leastwise.formula.counting import levels_in, saturated_matrix
from leastwise.formula.pooling import change_of_basis, have_same_frozen, pool_formulas
from leastwise.formula.saving import from_dict, to_dict
from leastwise.formula.training import train, train_for_pooling
from leastwise.transforms import quantiles


def exact_orthogonal(x, degree):
    """Gram-Schmidt on the powers, at 150 digits."""
    with mpmath.workdps(150):
        columns = []
        for power in range(degree + 1):
            column = mpmath.matrix([mpmath.mpf(value) ** power for value in x])
            for earlier in columns:
                column -= (earlier.T * column)[0] * earlier
            columns.append(column / mpmath.norm(column))
        return np.array([[float(value) for value in column] for column in columns[1:]])


@pytest.mark.parametrize("batch", [None, 1, 23])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1.7e9, 1), (0, 1e-150), (0, 1e200)])
def test_poly_is_stable_at_any_batch_size(bench, batch, offset, unit):
    x = offset + unit * np.sort(np.random.default_rng(1).uniform(0, 9, 70))
    columns = bench.columns("y ~ poly(x, 10)", {"y": x, "x": x}, batch)
    np.testing.assert_allclose(list(columns.values()), exact_orthogonal(x, 10), atol=1e-11)


@pytest.mark.parametrize("batch", [None, 2])
@pytest.mark.parametrize(
    ("term", "x", "words"),
    [
        (
            "scale(x)",
            [0.1] * 9,
            "'scale.x.' needs 2 distinct values or more, but its column is con",
        ),
        ("bs(x, 4)", [0.1] * 9, "constant"),
        ("poly(x, 3)", [0.1, 0.7, 1e9] * 3, "the rows have 3.\nLower the degree to 2"),
        ("center(x)", np.empty(0), "the rows have 0"),
        ("bs(x, 4)", np.empty(0), "the rows have 0"),
        ("poly(scale(x), 2)", [5.0] * 9, "'scale.x.' needs"),
    ],
)
def test_too_few_distinct_values(bench, term, x, words, batch):
    with pytest.raises(DataError, match=words):
        bench.design(f"y ~ {term}", {"y": x, "x": x}, batch)


@pytest.mark.parametrize("batch", [None, 300])
@pytest.mark.parametrize("shape", ["normal", "ties", "cluster"])
def test_knots_are_exact_quantiles_in_bounded_memory(bench, monkeypatch, shape, batch):
    monkeypatch.setattr(quantiles, "_BINS", 64)
    x = np.random.default_rng(2).normal(size=2001)
    x = {"normal": x, "ties": x.round(1), "cluster": np.append(1 + 1e-12 * x, [-1e300, 9])}[shape]
    design = bench.design("y ~ bs(x, 9)", {"y": x, "x": x}, batch)
    knots = to_dict(design)["learned"]["bs(x, 9)"]["knots"]
    np.testing.assert_allclose(knots, np.quantile(x, np.linspace(0, 1, 8)), rtol=1e-13)
    np.testing.assert_array_less(
        np.sort(x)[np.arange(8) * (len(x) - 1) // 7], np.nextafter(knots, np.inf)
    )


def test_splines_extend_their_end_pieces(bench):
    x = np.linspace(0, 1, 31) ** 2
    design = bench.design("y ~ bs(x, 6)", {"y": x, "x": x})
    knots = np.pad(np.quantile(x, np.linspace(0, 1, 5)), 3, mode="edge")
    fresh = np.array([-0.5, 0, 0.3, 1, 2.5])
    expected = BSpline(knots, np.eye(7), 3, extrapolate=True)(fresh)[:, 1:]
    np.testing.assert_allclose(design.matrix(bench.chunk({"x": fresh})).dense, expected, atol=1e-10)


def test_calls_share_a_pass_unless_nested(bench):
    class Counting:
        passes = 0

        def sum(self, summarise):
            self.passes += 1
            return bench.stream(data).sum(summarise)

    data = bench.table(30)
    for right, passes in [
        ("log(x) + poly(x, 2, raw=True)", 0),
        ("scale(x) + poly(z, 3) + bs(x, 5)", 1),
        ("poly(scale(x), 2) + center(z)", 2),
    ]:
        design, chunks = bench.plan(f"y ~ {right}", data), Counting()
        train(design, chunks)
        assert (chunks.passes, bool(design.learners)) == (passes, passes > 0)


def spread(design, chunk, keys, **options):
    """[1, the saturated columns `keys`], with zeros for those that the chunk lacks."""
    own, matrix, _ = saturated_matrix(design, chunk, **options)
    assert len(set(own)) == len(own) == matrix.width
    columns = dict(zip(own, matrix.to_numpy().T, strict=True))
    zero = np.zeros(len(chunk))
    return np.column_stack([zero + 1, *(columns.get(key, zero) for key in keys)])


FACTORS = [*"xabt", "C(k, base=10)", "ordinal(b, ['w', 'v', 'U'])"]
FACTORS += ["center(x)", "scale(z)", "poly(z, 3)", "poly(log(x), 2)"]
products = st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3).map(":".join)
formulas = st.builds(
    "y ~ {}{}".format,
    st.sampled_from(["", "0 + "]),
    st.lists(products, min_size=1, max_size=4).map(" + ".join),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(formulas, st.integers(0, 6), st.booleans())
def test_final_columns_are_among_the_saturated_ones(bench, formula, rows, is_large):
    data = bench.table(40)
    design, chunk = bench.design(formula, data), bench.chunk(data[:rows])
    unfixed = train(bench.plan(formula, data), bench.stream(data))
    picked = spread(unfixed, chunk, design.keys, data_rows=1e9 if is_large else 5)[:, 1:]
    np.testing.assert_allclose(picked, design.matrix(chunk).to_numpy(), rtol=1e-14)
    assert saturated_matrix(unfixed, chunk)[2] == levels_in(design, chunk)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(formulas, st.integers(0, 20))
def test_pooled_parts_equal_the_whole(bench, formula, rows):
    data = bench.table(50).with_columns(pl.col("z") + 5 * (pl.int_range(50) < rows))
    whole, old = bench.design(formula, data), bench.design(formula, data[rows:])
    old = from_dict(to_dict(old))
    new = train_for_pooling(old, bench.stream(data[:rows]))
    pooled = pool_formulas(old, new).with_levels(
        old.levels + levels_in(old, bench.chunk(data[:rows]))
    )
    chunk = bench.chunk(data)
    assert (pooled.frozen, pooled.levels, pooled.keys) == ([], whole.levels, whole.keys)
    np.testing.assert_allclose(pooled.matrix(chunk).dense, whole.matrix(chunk).dense, atol=1e-11)
    keys = saturated_matrix(pooled, chunk)[0]
    change = change_of_basis(pooled, old, keys)
    moved = spread(old, chunk, keys) @ (np.eye(len(keys) + 1) if change is None else change)
    np.testing.assert_allclose(moved, spread(pooled, chunk, keys), atol=1e-11)


def test_what_cannot_be_pooled_is_frozen(bench):
    formula = "scale(y) ~ bs(x, 4) + I(center(z)^2) + center(z) + poly(scale(x), 2) + scale(z)"
    first, second = (bench.design(formula, bench.table(30, seed)) for seed in (0, 1))
    assert set(first.frozen) == {"scale(y)", "bs(x, 4)", "center(z)", "scale(x)"}
    assert not have_same_frozen(first, second)
    assert have_same_frozen(first, pool_formulas(first, second))
    assert have_same_frozen(first, train_for_pooling(first, bench.stream(bench.table(30, 1))))


def test_only_like_designs_pool(bench):
    data = bench.table(30)
    design = bench.design("y ~ x * a", data)
    assert pool_formulas(design, bench.design("y~a*x", data)).keys == design.keys
    with pytest.raises(UsageError, match="different terms"):
        pool_formulas(design, bench.design("y ~ x + a", data))
    with pytest.raises(DataError, match="column 'a' is of kind text in one fit and number"):
        pool_formulas(design, bench.design("y ~ x * a", data.with_columns(a="k")))


def test_too_wide(bench):
    data = bench.table(60)
    design = bench.plan("y ~ a * b", data)
    assert saturated_matrix(design, bench.chunk(data), most_columns=11)[1].width == 11
    assert saturated_matrix(design, bench.chunk(data), most_columns=10)[1] is None
