import contextlib
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leastwise import DataError, LeastwiseError, UsageError
from leastwise.formula import parse
from leastwise.formula.saving import from_dict, to_dict
from leastwise.sources.table import Want


def terms(text, header=None, reserved=()):
    formula = parse(text)
    formula = formula.expand(header or formula.names, reserved)
    return ["1"] * formula.intercept + [":".join(product) for product in formula.products]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ 1", ["1"]),
        ("y~a:b+c", ["1", "c", "a:b"]),
        ("y ~ a*b - 1", ["a", "b", "a:b"]),
        ("y ~ 0 + a + 1", ["1", "a"]),
        ("y ~ a + -1", ["a"]),
        ("y ~ a:a + b:a + a:b", ["1", "a", "b:a"]),
        ("y ~ (a + b)^9999999", ["1", "a", "b", "a:b"]),
        (
            "y ~\n  Sepal.Length + 1st + .x + größe + कीमत",
            ["1", "Sepal.Length", "1st", ".x", "größe", "कीमत"],
        ),
        ("y ∼ a × b − 1", ["a", "b", "a:b"]),
        ("y ~ C + log + log(log) + C(C)", ["1", "C", "log", "log(log)", "C(C)"]),
        ("y ~ C(g, base=“b”) + C(g,base='b')", ["1", "C(g, base='b')"]),
        ("y ~ poly(x, 2, raw=TRUE) + poly(x,2,raw=T)", ["1", "poly(x, 2, raw=True)"]),
        ("y ~ poly(x=`a`, raw=True, degree=2)", ["1", "poly(a, raw=True, degree=2)"]),
        ("y ~ ordinal(g, c('a', 'b'))", ["1", "ordinal(g, ['a', 'b'])"]),
        ("y ~ I(x ^ 2) + I(2^3^x) + I((2^3)^x)", ["1", "I(x^2)", "I(2^3^x)", "I((2^3)^x)"]),
    ],
)
def test_what_users_type(text, expected):
    assert terms(text) == expected


def test_the_dot_is_every_other_column():
    header = ["id", "w", "y", "a b", "x"]
    assert terms("log(y) ~ . - id + I(x^2)", header, {"w"}) == ["1", "`a b`", "x", "I(x^2)"]
    assert terms("y ~ .^2", ["y", "a", "b"]) == ["1", "a", "b", "a:b"]
    assert terms("y ~ .^2", ["y", "a"]) == ["1", "a"]
    assert len(terms("y ~ .", ["y", *(f"x{n}" for n in range(5000))])) == 5001


def test_a_misspelled_column_cannot_be_taken_away():
    with pytest.raises(DataError, match=r"no column 'idd'.\nDid you mean 'id'"):
        terms("y ~ . - idd", ["y", "id", "x"])


def test_a_long_sum_is_no_deep_tree():
    names = [f"x{n}" for n in range(5000)]
    formula = parse(f"y ~ {' + '.join(names)} + I({' - '.join(names)})")
    assert pickle.loads(pickle.dumps(formula)).names == ["y", *names]


def test_wants():
    formula = parse('y ~ a + log(b) + b + C(c) + words(d) + I(e == "x") + C(I(f > 1)) + g - g')
    assert formula.names == [*"yabcdefg"]
    assert formula.wants == {
        **dict.fromkeys("yae", Want.ANY),
        "b": Want.CODES,
        "f": Want.NUMBER,
        "c": Want.LABEL,
        "d": Want.TEXT,
    }


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("y + x@", "no '~'"),
        ("@~ x", "no response"),
        ("y ~ x +@", "ends too soon"),
        ("y ~ x @~ z", "found '~'"),
        ("y ~ sale @price", "backticks"),
        ("y ~ log@(x", "never closed"),
        ("y ~ x@)", "Remove the bracket"),
        ("y ~ @`x", "never closed"),
        ("y ~ x@$z", "no meaning"),
        ("y ~ @math.log(x)", "Did you mean 'log'"),
        ("y ~ @__import__('os')", "no function"),
        ("y ~ x@^2", "'I(x^2)' for the power, or 'poly(x, 2)'"),
        ("y ~ (a + b)^@0.5", "whole number"),
        ("y ~ a @/ 2", "'I(a / 2)'"),
        ("y ~ x:(1 @| g)", "random effect"),
        ("y ~ @2 * x", "I(2 * x)"),
        ("y ~ @'x'", "backticks"),
        ("y ~ z:(x - @1)", "intercept"),
        ("y ~ @0", "no terms"),
        ("y ~ x + @y", "also a term"),
        ("@1 + 2 ~ x", "must be a column"),
        ("@poly(y, 2) ~ x", "several columns"),
        ("y ~ log(@poly(x, 2))", "several columns"),
        ("y ~ log(@.)", "inside a function"),
        ("y ~ @log(2)", "uses no column"),
        ("y ~ @sqrt(x, 2)", "too many arguments"),
        ("y ~ @bs(x)", "needs 'df'"),
        ("y ~ @bs(x, 2)", "df cannot be 2"),
        ("y ~ @poly(x, 2, rwa=True)", "no argument 'rwa'"),
        ("y ~ @poly(x, 2, degree=3)", "twice"),
        ("y ~ @words(t, bits=25)", "from 1 to 24"),
        ("y ~ C(g, base=@b)", "in quotes"),
        ("y ~ I(g @= 'b')", "'=='"),
        ("y ~ I(1 < x @< 2)", "chained"),
        ("y ~ I(x * @1e999)", "too large"),
        ("y ~ @poly(x, 100000000, raw=True)", "from 1 to 50"),
        ("y ~ I(9^@9^9^9 * x)", "too large"),
    ],
)
def test_an_error_points_at_its_place(marked, words):
    text = marked.replace("@", "")
    with pytest.raises(UsageError) as caught:
        terms(text)
    *message, shown, caret = str(caught.value).splitlines()
    assert words in "\n".join(message)
    assert (shown, caret) == ("  " + text, " " * (2 + marked.index("@")) + "^")


def test_the_caret_allows_for_wide_letters_and_control_codes():
    with pytest.raises(UsageError) as caught:
        parse("価格 ~ `\x1b` $")
    assert str(caught.value).splitlines()[-2:] == ["  価格 ~ `\\x1b` $", " " * 16 + "^"]


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("(.)^30", "too many terms"),
        (":".join("." * 9), "too many terms"),
        ("+".join("." * 90_000), "too many terms"),
        (":".join(f"x{n}" for n in range(60)), "factors"),
        ("(" * 5000 + "x1" + ")" * 5000, "nested"),
        ("I(" + "-" * 5000 + "x1)", "nested"),
        ("I(x1" + "^2" * 5000 + ")", "nested"),
        ("x1" + " " * 200_000, "characters"),
    ],
    ids=lambda value: value[:12],
)
def test_limits(right, words):
    with pytest.raises(UsageError, match=words) as caught:
        terms(f"y ~ {right}", ["y", *(f"x{n}" for n in range(60))])
    assert len(str(caught.value)) < 400


SCRAPS = [
    *"~+-*/:^().,[]=<>&|`'\" 012xzyabkt",
    *["**", "==", "1e308", "0.5", "True", "'p'", "raw=", "base=", "['p','q']", "[2,10,33]"],
    *["%", "%%", "%in%", "pi", "Inf", "Treatment", "Q(", "ns(", "cut(", "ifelse(", "pmax(", "c("],
    *(f"{name}(" for name in ["I", "C", "log", "exp", "scale", "poly", "bs", "ordinal", "words"]),
]
WRAPPERS = ["({})", "-{}", "I({})", "C({})", "log({})", "exp({})", "scale({})", "center({})"]
WRAPPERS += ["poly({},2)", "poly({},3,True)", "bs({},4)", "C({},2)", "C({},'q')"]
WRAPPERS += ["ordinal({},[0,1])", "words({},3)", "ns({},2)", "cut({},2)", "cut({},[0,3,9])"]
WRAPPERS += ["ifelse({},x,1)", "ifelse(t,{},'p')", "ifelse(1,'p',{})", "pmax({},2)", "round({},1)"]
WRAPPERS += ["({} %in% [2,3])", "({} %in% 'p')", "factor({},[0,1])", "month({})", "offset({})"]
expressions = st.recursive(
    st.sampled_from([*"xzyabkt.012", "'p'", "1e308", "0.5", "True", "pi"]),
    lambda inner: (
        st.builds("{}{}{}".format, inner, st.sampled_from([*"+-*/:^<&%", "==", "%%"]), inner)
        | st.builds(
            str.format,
            st.sampled_from(WRAPPERS),
            inner,
        )
    ),
    max_leaves=6,
)
texts = (
    st.text(st.characters())
    | st.lists(st.sampled_from(SCRAPS)).map(lambda scraps: "y~" + "".join(scraps))
    | st.builds("{}~{}".format, st.just("y") | expressions, expressions)
    | st.builds("y~I({})".format, expressions)
)


@settings(max_examples=600, derandomize=True, deadline=None)
@given(texts, st.booleans())
def test_any_text_gives_finite_columns_or_our_own_error(bench, text, precise):
    data = bench.table(12)
    with contextlib.suppress(LeastwiseError):
        design = bench.design(text, data)
        design.response_values(bench.chunk(data))
        matrix = design.matrix(bench.chunk(data), precise=precise)
        assert (abs(matrix.dense) < float("inf")).all()
        assert len(set(design.names)) == len(set(design.keys)) == matrix.width
        try:
            assert from_dict(to_dict(design)).keys == design.keys
        except LeastwiseError as error:
            raise AssertionError("a design must load again") from error
