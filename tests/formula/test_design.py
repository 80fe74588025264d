import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

from leastwise import DataError, UsageError
from leastwise.formula import SeenLevels
from leastwise.formula.counting import levels_in
from leastwise.formula.level_warnings import identifiers, level_warnings
from leastwise.formula.new_levels import unseen_rows
from leastwise.formula.saving import from_dict, to_dict
from leastwise.formula.values.levels import ListedLevels
from leastwise.matrix.keys import distinct
from leastwise.sources.table import Kind, Want

Y = {"y": [1.0, 2, 3, 4]}


def test_levels_are_sorted_by_code_point_or_by_value(bench):
    data = Y | {"g": ["b", "B", "a", "É"], "k": [10.0, 2, 2.5, -0.0]}
    assert list(bench.columns("y ~ g + C(k)", data, batch=1)) == [
        *["g[T.a]", "g[T.b]", "g[T.É]"],
        *["C(k)[T.2]", "C(k)[T.2.5]", "C(k)[T.10]"],
    ]


def test_a_declared_order_is_kept_without_its_unused_levels(bench):
    size = pl.Series(["L", "M", "L", "S"], dtype=pl.Enum(["XS", "S", "M", "L"]))
    assert bench.columns("y ~ g", Y | {"g": size}, batch=1) == {
        "g[T.M]": [0, 1, 0, 0],
        "g[T.L]": [1, 0, 1, 0],
    }


def test_base(bench):
    data = Y | {"g": ["a", "b", "c", "b"], "k": [1, 2, 2, 1]}
    assert bench.columns("y ~ C(g, base='b') + C(k, '2')", data) == {
        "C(g, base='b')[T.a]": [1, 0, 0, 0],
        "C(g, base='b')[T.c]": [0, 0, 1, 0],
        "C(k, '2')[T.1]": [1, 0, 0, 1],
    }
    with pytest.raises(
        DataError, match=r"base 'B' is not a level of column 'g'.*\nDid you mean 'b'"
    ):
        bench.design("y ~ C(g, base='B')", data)


def test_ordinal_columns_are_steps(bench):
    data = Y | {"g": ["hi", "lo", "mid", "lo"], "x": [2, 3, 4, 5]}
    g = "ordinal(g, ['lo', 'mid', 'hi'])"
    assert bench.columns(f"y ~ {g}", data) == {
        f"{g}[T.mid]": [1, 0, 1, 0],
        f"{g}[T.hi]": [1, 0, 0, 0],
    }
    assert bench.columns(f"y ~ 0 + {g}", data)[f"{g}[lo]"] == [1, 1, 1, 1]
    slopes = bench.columns(f"y ~ x:{g}", data)
    assert list(slopes.values()) == [[2, 3, 4, 5], [2, 0, 4, 0], [2, 0, 0, 0]]
    with pytest.raises(DataError, match=r"'mid' at row 3 of data.csv, which is not among"):
        bench.columns("y ~ ordinal(g, ['lo', 'hi'])", data)


def test_dates_as_levels_and_in_comparisons(bench):
    data = Y | {"day": [0, 31, 31, 365]}
    assert bench.columns("y ~ C(day) + I('1970-02-01' < day)", data, day=Kind.DATE) == {
        "C(day)[T.1970-02-01]": [0, 1, 1, 0],
        "C(day)[T.1971-01-01]": [0, 0, 0, 1],
        "I('1970-02-01' < day)[T.True]": [0, 0, 0, 1],
    }


def test_a_boolean_may_come_back_as_numbers(bench):
    design = bench.design("y ~ t", Y | {"t": [True, False, True, True]})
    assert design.wants(with_response=False) == {"t": Want.CODES}
    assert design.matrix(bench.chunk({"t": [0, 1]})).dense.tolist() == [[0], [1]]
    assert unseen_rows(design, bench.chunk({"t": [0, 2]})).tolist() == [False, True]


@pytest.mark.parametrize("trained", [["Ely", "Rye", "Ely", "Rye"], ["Ely"] * 4])
def test_an_unseen_level(bench, trained):
    design = bench.design("y ~ town", Y | {"town": trained})
    fresh = bench.chunk({"town": ["Ely", "Ely", "ely"]}).filter(np.array([False, True, True]))
    assert unseen_rows(design, fresh).tolist() == [False, True]
    with pytest.raises(DataError, match=r"'town' has 'ely' at row 3 of data.csv.*\n.*fit again"):
        design.matrix(fresh)


def test_classes(bench):
    data = {"y": [10, 2, 2, 10], "g": ["b", "a", "c", "a"], "x": [1, 2, 3, 4]}
    assert bench.design("y ~ x", data).classes is None
    for response, classes, codes in [
        ("g", ["a", "b", "c"], [1, 0, 2, 0]),
        ("C(g, base='c')", ["c", "a", "b"], [2, 1, 0, 1]),
        ("ordinal(g, ['c', 'z', 'b', 'a'])", ["c", "b", "a"], [1, 2, 0, 2]),
        ("C(y)", [2, 10], [1, 0, 0, 1]),
        ("I(y < 5)", [False, True], [0, 1, 1, 0]),
    ]:
        design = bench.design(f"{response} ~ x", data)
        assert repr(design.classes) == repr(classes)
        assert design.response_values(bench.chunk(data)).tolist() == codes
    design = bench.plan("y ~ x", data).as_classifier()
    design = design.with_levels(levels_in(design, bench.chunk(data)))
    assert design.classes == [2, 10]
    with pytest.raises(DataError, match="column 'y' has '3' at row 1"):
        design.response_values(bench.chunk({"y": [3]}))


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize(
    ("term", "bad", "words"),
    [
        ("x", np.inf, "column 'x' has inf at row 3"),
        ("exp(x)", -np.inf, "column 'x' has -inf at row 3"),
        ("C(2 * x)", np.inf, "column 'x' has inf at row 3"),
        ("log(x)", 0, "'log(x)' has no finite value at row 3 of data.csv, where column 'x' is 0."),
        ("sqrt(x)", -1, "column 'x' is -1"),
        ("I(log(x) > 0)", -1, "'log(x)'"),
        ("I(1 / (1 / x))", 0, "'1 / x'"),
        ("I(x^0.5)", -2, "column 'x' is -2"),
        ("exp(x)", 1000, "column 'x' is 1000"),
        ("poly(x, 3, raw=True)", 1e150, "column 'x' is 1e+150"),
        ("x:abs(x)", 1e200, "'x:abs(x)'"),
    ],
)
def test_what_is_not_finite_is_an_error(bench, term, bad, words, precise):
    data = Y | {"x": [1.0, 2, bad, 3]}
    with pytest.raises(DataError) as caught:
        bench.design(f"y ~ {term}", data).matrix(bench.chunk(data), precise=precise)
    assert words in str(caught.value)


def test_precise_columns_have_thirty_digits(bench):
    data = bench.table(5)
    design = bench.design("y ~ 0 + I(x^7 / z - 1) + poly(x, 2, raw=True) + x:z:a", data)
    for data_rows in 5, 1e9:
        matrix = design.matrix(bench.chunk(data), precise=True, data_rows=data_rows)
        rows = zip(
            matrix.to_numpy(), matrix.low.to_numpy(), data.iter_rows(named=True), strict=True
        )
        for high, low, row in rows:
            x, z = Fraction(row["x"]), Fraction(row["z"])
            exact = [x**7 / z - 1, x, x * x, x * z * (row["a"] == "p"), x * z * (row["a"] == "q")]
            for one, rest, wanted in zip(high, low, exact, strict=True):
                assert abs(Fraction(one) + Fraction(rest) - wanted) <= 1e-29 * abs(wanted)
    assert bench.design("y ~ x + a", data).matrix(bench.chunk(data), precise=True).low is None


def test_levels_and_comparisons_do_not_depend_on_the_precision(bench):
    data = Y | {"x": [0.1, 0.7, 0.1, 3], "z": [1e-20, 1e-20, 0, 2]}
    design = bench.design("y ~ C(x + z - x) + I((x + z - x > 0) * 2)", data)
    precise, plain = (design.matrix(bench.chunk(data), precise=on).dense for on in (True, False))
    assert precise.tolist() == plain.tolist() == [[0, 0], [0, 0], [0, 0], [1, 2]]


def test_no_two_columns_share_a_name(bench):
    data = Y | dict.fromkeys(["Intercept", "log(x)", "x", "x:h", "g[T.b]", "kg (net)"], Y["y"])
    data |= {"g": ["a", "b", "b]:h[T.v", "a"], "h": ["u", "v", "u", "v"]}
    design = bench.design("y ~ . + log(x) + g:h", data)
    assert list(design.names)[:6] == [
        "`Intercept`",
        "`log(x)`",
        "x",
        "`x:h`",
        "`g[T.b]`",
        "kg (net)",
    ]
    assert len(set(design.names)) == len(set(design.keys)) == design.width


def test_terms_and_keeping(bench):
    data = bench.table(40)
    design = bench.design("y ~ poly(x, 2) + a * b + z", data)
    assert [(term.name, term.columns, term.inputs) for term in design.terms] == [
        ("poly(x, 2)", range(2), ("x",)),
        ("a", range(2, 3), ("a",)),
        ("b", range(3, 5), ("b",)),
        ("z", range(5, 6), ("z",)),
        ("a:b", range(6, 8), ("a", "b")),
    ]
    kept = design.with_terms(["a:b", "z"])
    kept = pickle.loads(pickle.dumps(from_dict(to_dict(kept))))
    assert list(kept.names) == design.names[5:]
    assert kept.wants(with_response=False).keys() == {"z", "a", "b"}
    fewer = bench.chunk(data.select("z", "a", "b"))
    assert (kept.matrix(fewer).dense == design.matrix(bench.chunk(data)).dense[:, 5:]).all()


def test_warnings_about_levels(bench):
    data = Y | {"g": ["Rye", "rye", "Ely", "Ely"], "h": ["u"] * 4}
    case, single = map(str, level_warnings(bench.design("y ~ g + C(g) + h", data)))
    assert "letter case: 'Rye' and 'rye'" in case
    assert "column 'h' is 'u' in every row" in single


def test_identifiers_and_limits(bench):
    ids = [f"id{n}" for n in range(9000)]
    data = bench.table(9000).with_columns(id=pl.Series(ids), ref=pl.Series(ids))
    design = bench.design("y ~ x + a + id", data)
    assert identifiers(design, 9000) == ["id"]
    assert design.matrix(bench.chunk(data)).size == 3 * 9000
    with pytest.raises(DataError, match=r"80,999,999 columns, most of all from 'id' \(9,000\)"):
        bench.design("y ~ id:ref", data)
    with pytest.raises(DataError, match="more than 1,000 classes"):
        bench.design("id ~ x", data)
    with pytest.raises(UsageError, match="cannot be in an interaction"):
        bench.plan("y ~ words(id):x", data)


@pytest.mark.parametrize("levels", [3, 400, 50_000])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum, pl.Float64])
def test_distinct(levels, dtype):
    numbers = pl.Series(np.random.default_rng(0).integers(0, levels, 8000))
    dtype = pl.Enum([str(n) for n in range(levels)]) if dtype is pl.Enum else dtype
    column = numbers.cast(pl.String).cast(dtype)
    for part in column, column[:9], column[:0]:
        values, codes = distinct(part)
        assert len(values) == len(set(part.to_list()))
        assert values.gather(codes).to_list() == part.to_list()


@pytest.mark.parametrize("bits", [3, 20])
def test_words_are_hashed_as_by_scikit_learn(bench, bits):
    rng = np.random.default_rng(0)
    letters = list("abcXYZ019_  ,'-\néßΣσİ中😀²½\u0301कीⅧ‿")
    texts = ["", "!", "Free FREE free", "x" * 1001]
    texts += ["".join(rng.choice(letters, size)) for size in rng.integers(0, 60, 400)]
    data = {"y": np.arange(len(texts)), "x": np.ones(len(texts)), "text": texts}
    design = bench.design(f"y ~ x + words(text, bits={bits})", data)
    oracle = HashingVectorizer(
        n_features=2**bits, alternate_sign=False, norm=None, token_pattern=r"\w+"
    )
    matrix = design.matrix(bench.chunk(data))
    assert (matrix.sparse[:, 1:] != oracle.transform(texts)).nnz == 0
    assert matrix.sparse.indices.dtype == np.int32
    assert design.names[-1] == f"words(text, bits={bits})[{2**bits - 1}]"
    for rows in 0, 2:  # with no words at all
        assert design.matrix(bench.chunk(pl.DataFrame(data)[:rows])).sparse.nnz == 0


def test_a_sparse_column(bench):
    def rows(*lists):
        dtype = pl.List(pl.Struct({"index": pl.Int32, "value": pl.Float64}))
        return pl.Series([[{"index": i, "value": v} for i, v in row] for row in lists], dtype=dtype)

    data = Y | {"x": rows([(2, 5.0), (0, 1.0)], [], [(1, 2.0), (1, 1.0)], []), "g": [*"abab"]}
    assert bench.columns("y ~ .", data, batch=1) == {
        "x[0]": [1, 0, 0, 0],
        "x[1]": [0, 0, 3, 0],
        "x[2]": [5, 0, 0, 0],
        "g[T.b]": [0, 1, 0, 1],
    }
    design = bench.design("y ~ .", data)
    design = from_dict(to_dict(design))
    fresh = {"x": rows([(3, 9.0), (1, 4.0)], [(70, 1.0)]), "g": ["a", "b"]}
    assert design.matrix(bench.chunk(fresh)).to_numpy().tolist() == [[0, 4, 0, 0], [0, 0, 0, 1]]
    with pytest.raises(DataError, match="inf at row 2"):
        design.matrix(bench.chunk(fresh | {"x": rows([], [(0, np.inf)])}))


def test_declared_orders_merge():
    def seen(level, *declared):
        return SeenLevels({"g": ListedLevels({level: 1}, declared)})

    total = seen("S", "S", "L") + seen("?") + seen("M", "S", "M", "L") + seen("L")
    assert total.of("g").in_order() == ["S", "M", "L", "?"]


def test_a_small_design_needs_no_scipy():
    script = """
import sys, polars as pl
from leastwise.formula import FormulaDesign, parse
from leastwise.formula.counting import saturated_matrix
from leastwise.formula.saving import from_dict, to_dict
from leastwise.sources.table import Chunk, ColumnType, Kind
chunk = Chunk(pl.DataFrame({"y": [1.0, 2.0], "g": ["a", "b"]}), "data", 0, 0)
types = {"y": ColumnType(Kind.NUMBER), "g": ColumnType(Kind.TEXT)}
design = FormulaDesign.plan(parse("y ~ g"), types)
saturated_matrix(design, chunk, precise=True)
assert not {"scipy.sparse", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
