"""Each message that gives a cure: the mistake, the words of the cure, and the cure followed."""

import copy

import numpy as np
import pandas as pd
import pytest

import leastwise as lw
from leastwise import limits
from leastwise.formula.saving import from_dict, to_dict

RNG = np.random.default_rng(0)
D = pd.DataFrame(
    {name: RNG.uniform(1, 9, 80) for name in ["y", "x", "z", "a", "b", "c", "2024", "sale price"]}
    | {
        "k": np.tile([0, 1, 2, 3], 20),
        "g": RNG.choice(["a", "b"], 80),
        "town": RNG.choice(["Ely", "Rye"], 80),
        "text": RNG.choice(["so far", "so good"], 80),
        "t": RNG.random(80) < 0.5,
        "day": pd.date_range("2024-12-01", periods=80),
        "rare": np.append(np.zeros(70), np.arange(10)),
        "one": 1.0,
        "mass (g)": RNG.normal(size=80),
        "post-pre": RNG.normal(size=80),
    }
)

FORMULAS = [
    # Shape and spelling
    ("y + x", "y ~ x + z", "y ~ x + z"),
    ("~ x", "y ~ x + z", "y ~ x + z"),
    ("y ~ x ~ z", "y ~ x + z", "y ~ x + z"),
    ("y ~ x +", "Add a column", "y ~ x + z"),
    ("y ~ x, z", "Join terms with '+'", "y ~ x + z"),
    ("y ~ x)", "Remove the bracket", "y ~ x"),
    ("y ~ log(x", "Add a ')'", "y ~ log(x)"),
    ("y ~ `x", "Add its partner", "y ~ `x`"),
    ("y ~ \ud800", "UTF-8", "y ~ x"),
    ("y ~ sale price", "`sale price`", "y ~ `sale price`"),
    ("y ~ 'sale price'", "`sale price`", "y ~ `sale price`"),
    ("y ~ log('sale price')", "`sale price`", "y ~ log(`sale price`)"),
    ("y ~ Q(sale price)", 'Q("sale price")', 'y ~ Q("sale price")'),
    ("y ~ mass (g)", "`mass (g)`", "y ~ `mass (g)`"),
    ("y ~ post-pre", "`post-pre`", "y ~ `post-pre`"),
    ("y ~ 2024", "`2024`", "y ~ `2024`"),
    ("y ~ log(2024)", "`2024`", "y ~ log(`2024`)"),
    ("2024 ~ x", "`2024`", "`2024` ~ x"),
    ("y ~ x + z - towm", "Did you mean 'town'", "y ~ x + z - town"),
    ("y ~ x" + " " * limits.FORMULA_LENGTH, "Write '.'", "y ~ . - one"),
    ("y ~ " + "(" * 60 + "x" + ")" * 60, "fewer brackets", "y ~ (x)"),
    # Terms
    ("y ~ 0", "y ~ 1", "y ~ 1"),
    ("y ~ x + y", "Remove it", "y ~ x"),
    ("y ~ x^2", "'I(x^2)'", "y ~ I(x^2)"),
    ("y ~ x^2", "'poly(x, 2)'", "y ~ poly(x, 2)"),
    ("y ~ (a + b)^0.5", "(a + b + c)^2", "y ~ (a + b + c)^2"),
    ("y ~ z:-x", "I(-x)", "y ~ z:I(-x)"),
    ("y ~ (x - 1):z", "y ~ 0 + x", "y ~ 0 + x:z"),
    ("y ~ 2 * x", "I(2 * x)", "y ~ I(2 * x)"),
    ("y ~ x / 2", "I(x / 2)", "y ~ I(x / 2)"),
    ("y ~ 1 / x", "I(1 / x)", "y ~ I(1 / x)"),
    ("y ~ x %% 2", "I(x %% 2)", "y ~ I(x %% 2)"),
    ("y ~ x > 2", "I(x > 2)", "y ~ I(x > 2)"),
    ("y ~ k %in% c(1, 2)", "I(k %in% [1, 2])", "y ~ I(k %in% [1, 2])"),
    ("y ~ x:(1 | g)", "A random effect is a term in brackets", "y ~ x + g"),
    ("y ~ (. - y)^20", "lower order", "y ~ (a + b + c)^2"),
    ("y ~ " + ":".join(f"I(x + {n})" for n in range(33)), "Multiply fewer", "y ~ x:I(x + 1)"),
    ("y ~ " + ":".join(f"I(x > {n})" for n in range(9)), "lower order", "y ~ I(x > 3):x - 1"),
    ("y ~ words(text):x", "term of its own", "y ~ words(text, 1) + x - 1"),
    ("poly(y, 2) ~ x", "one response at a time", "I(y^2) ~ x"),
    ("offset(z) ~ x", "on the right side", "y ~ x + offset(z)"),
    ("y ~ offset(z):x", "Multiply inside its brackets", "y ~ offset(z * x)"),
    ("y ~ log(offset(z))", "Put the function inside it", "y ~ offset(log(z))"),
    # Arithmetic
    ("y ~ log(.)", "Name the column", "y ~ log(x)"),
    ("y ~ I(x:z)", "Multiply with '*'", "y ~ I(x * z)"),
    ("y ~ I(town = 'Ely')", "'=='", "y ~ I(town == 'Ely')"),
    ("y ~ I(town > 'Ely')", "'==' or '!='", "y ~ I(town != 'Ely')"),
    ("y ~ I(x + 'Ely')", 'I(town == "Ely")', 'y ~ I(town == "Ely")'),
    ("y ~ I(1 < x < 2)", "(1 < x) & (x < 2)", "y ~ I((1 < x) & (x < 2))"),
    ("y ~ I(t && x > 2)", "one '&'", "y ~ I(t & x > 2)"),
    ("y ~ I(t || x > 2)", "one '|'", "y ~ I(t | x > 2)"),
    ("y ~ I(!(k %in% 1:2))", "%in% [1, 2]) == False)", "y ~ I((k %in% [1, 2]) == False)"),
    ("y ~ I(k %in% 2:1)", "list the values", "y ~ I(k %in% [2, 1])"),
    ("y ~ I(a %/% b)", "floor(a / b)", "y ~ floor(a / b)"),
    ("y ~ I(a // b)", "floor(a / b)", "y ~ floor(a / b)"),
    ("y ~ I(x * 1e999)", "about 1e308", "y ~ I(x * 1e9)"),
    ("y ~ I(x * log(0))", "Correct the constant", "y ~ I(x * log(2))"),
    ("y ~ I(day > 'soon')", '"2024-12-31"', 'y ~ I(day > "2024-12-31")'),
    ("y ~ I(k %in% ['two'])", "such as 2", "y ~ I(k %in% [2])"),
    ("y ~ C(t, 'yes')", "such as True", "y ~ C(t, True)"),
    ("y ~ log(k)", "use log1p", "y ~ log1p(k)"),
    ("y ~ exp(1000 * x)", "below 709", "y ~ exp(x)"),
    ("y ~ I((1e100 * x)^4)", "rescale", "y ~ I(x^4)"),
    ("y ~ poly(1e100 * x, 4, raw=True)", "Rescale", "y ~ poly(x, 4, raw=True)"),
    ("y ~ log(poly(x, 2))", "term of its own", "y ~ poly(x, 2)"),
    ("y ~ I(x * cut(z, 2))", "with ':'", "y ~ x:cut(z, 2)"),
    ("y ~ ifelse(t, 'a', 2)", "both text", "y ~ ifelse(t, 'a', '2')"),
    ("y ~ ifelse(t, no=1, yes=x)", "test, yes, no in that order", "y ~ ifelse(t, yes=x, no=1)"),
    ("y ~ words(text) + log(text)", "Leave one", "y ~ words(text, 1) - 1"),
    ("y ~ words(text + 1)", "words(text)", "y ~ words(text, 1) - 1"),
    # Arguments
    ("y ~ sqrt(x, 2)", "sqrt(x)", "y ~ sqrt(x)"),
    ("y ~ pmax(x)", "pmax(x, y)", "y ~ pmax(x, z)"),
    ("y ~ pmax(x, 3, na.rm=TRUE)", "pmax(x, y)", "y ~ pmax(x, 3)"),
    ("y ~ ifelse(t, x)", "ifelse(test, yes, no)", "y ~ ifelse(t, x, 0)"),
    ("y ~ poly(x, 2, rwa=True)", "poly(x, degree, raw)", "y ~ poly(x, 2, raw=True)"),
    ("y ~ poly(x, 2, degree=3)", "poly(x, degree, raw)", "y ~ poly(x, 3)"),
    ("y ~ poly(x, 2, raw=1)", "raw=True", "y ~ poly(x, 2, raw=True)"),
    ("y ~ poly(x, 0)", "from 1 to 50", "y ~ poly(x, 1)"),
    ("y ~ poly(k, 5)", "Lower the degree to 3", "y ~ poly(k, 3)"),
    ("y ~ x + scale(one)", "Leave the term out", "y ~ x"),
    ("y ~ x + ns(one, 2)", "Leave the term out", "y ~ x"),
    ("y ~ log(x, 1)", "other than 1", "y ~ log(x, 0.5)"),
    ("y ~ ns(x)", "ns(x, 4)", "y ~ ns(x, 4)"),
    ("y ~ bs(x)", "bs(x, knots=[2, 5])", "y ~ bs(x, knots=[2, 5])"),
    ("y ~ bs(x, 9, knots=[2, 5])", "Leave df out", "y ~ bs(x, knots=[2, 5])"),
    ("y ~ ns(x, knots=['a'])", "knots=[2, 5]", "y ~ ns(x, knots=[2, 5])"),
    ("y ~ ns(x, knots=[2, 50])", "only knots between", "y ~ ns(x, knots=[2])"),
    ("y ~ ns(rare, 3)", "knots=[2, 5]", "y ~ ns(rare, knots=[2, 5])"),
    ("y ~ cut(x, [5, 5])", "[0, 5, 10]", "y ~ cut(x, [0, 5, 10])"),
    ("y ~ cut(x, seq(0, 10, 5))", "cut(x, c(0, 5, 10))", "y ~ cut(x, c(0, 5, 10))"),
    ("y ~ cut(x, [3, 5, 7])", "-Inf and Inf", "y ~ cut(x, [-Inf, 5, Inf])"),
    ("y ~ cut(k, 0:3)", "include.lowest=True", "y ~ cut(k, 0:3, include.lowest=True)"),
    ("y ~ cut(x, 2, ['a'])", "there are 2.\nGive that many", "y ~ cut(x, 2, ['a', 'b'])"),
    ("y ~ month(k)", "Use the number as it is", "y ~ k"),
    ("y ~ lag(x, -1)", "from 0 to", "y ~ lag(x, 1)"),
    ("y ~ lag(scale(x))", "scale(lag(x))", "y ~ scale(lag(x))"),
    ("y ~ lag(factor(g))", "C(lag(g))", "y ~ C(lag(g))"),
    # Categories
    ("y ~ C(town, base=Ely)", 'C(town, base="Ely")', 'y ~ C(town, base="Ely")'),
    ("y ~ C(town, base='ely')", "Did you mean 'Ely'", "y ~ C(town, base='Ely')"),
    ("y ~ C(g, ['b', 'a'])", 'base="b"', 'y ~ C(g, base="b")'),
    ("y ~ factor(g, 'b')", 'levels=["b", "a"]', 'y ~ factor(g, levels=["b", "a"])'),
    ("y ~ factor(k, 1:3)", "Add it to the list", "y ~ factor(k, 0:3)"),
    ("y ~ relevel(factor(k), 2)", 'ref="2"', 'y ~ relevel(factor(k), ref="2")'),
    ("y ~ ordinal(g, 'a')", "from lowest to highest", "y ~ ordinal(g, ['a', 'b'])"),
    ("y ~ ordinal(g, ['a', 'b', 'a'])", "each level once", "y ~ ordinal(g, ['a', 'b'])"),
    ("y ~ ordinal(k, [0, 1, 2])", "Add it to the list", "y ~ ordinal(k, [0, 1, 2, 3])"),
    # Functions of other programs
    ("y ~ rcs(x, 4)", "Did you mean 'ns'", "y ~ ns(x, 4)"),
    ("y ~ ln(x)", "Did you mean 'log'", "y ~ log(x)"),
    ("y ~ LOG(x)", "Did you mean 'log'", "y ~ log(x)"),
    ("y ~ ploy(x, 2)", "Did you mean 'poly'", "y ~ poly(x, 2)"),
    ("y ~ weekdays(day)", "Did you mean 'weekday'", "y ~ weekday(day)"),
    ("y ~ max(x, 3)", "Did you mean 'pmax'", "y ~ pmax(x, 3)"),
    ("y ~ I(x / max(x))", "write the number itself", "y ~ I(x / 10)"),
    ("y ~ dplyr::lag(x)", "Did you mean 'lag'", "y ~ lag(x)"),
    ("y ~ lo(x)", "Write s(x) for a smooth curve", "y ~ s(x)"),
    ("y ~ C(g, Sum)", 'C(g, base="b")', 'y ~ C(g, base="b")'),
    ("y ~ C(g, contr.helmert(2))", "against a baseline", "y ~ C(g)"),
    ("y ~ Treatment(g)", "C(g, Treatment(reference='b'))", "y ~ C(g, Treatment(reference='b'))"),
    ("y ~ diff(x)", "I(x - lag(x))", "y ~ I(x - lag(x))"),
    ("lead(y) ~ x", "y ~ lag(x, 1)", "y ~ lag(x, 1)"),
    ("y ~ interaction(a, b)", "a:b", "y ~ a:b"),
    ("y ~ I(x - mean(x))", "center(x)", "y ~ center(x)"),
    ("y ~ np.clip(x, 2, 5)", "pmin(pmax(", "y ~ pmin(pmax(x, 2), 5)"),
    ("y ~ as.numeric(x > 3)", "I(1 * (", "y ~ I(1 * (x > 3))"),
]


@pytest.mark.parametrize(("wrong", "words", "right"), FORMULAS, ids=lambda text: ascii(text[:24]))
def test_a_cure_for_the_formula(bench, wrong, words, right):
    with pytest.raises(lw.LeastwiseError) as caught:
        lw.fit(wrong, D)
    assert words in str(caught.value)
    if "words(" in right:  # which would need a penalty
        assert bench.design(right, D[["y", "x", "text"]].to_dict("list")).is_wide
    else:
        assert np.isfinite(lw.fit(right, D).coef).all()


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ("y ~ frailty(x)", "There are no frailties"),
        ("y ~ is.na(x)", "is left out"),
        *((f"y ~ I(x / {name}(x))", "write the number itself") for name in ["mean", "sum"]),
        *(
            (f"y ~ {name}(x)", "Compute it as a column")
            for name in ["cosh", "asin", "logit", "tan"]
        ),
        *((f"y ~ {name}(x)", "Compute it as a column") for name in ["factorial", "expm1", "week"]),
    ],
)
def test_a_name_that_only_looks_near_is_not_offered(wrong, words):
    with pytest.raises(lw.UsageError, match=words) as caught:
        lw.fit(wrong, D)
    assert "Did you mean" not in str(caught.value)


@pytest.mark.parametrize(
    ("right", "words", "cure"),
    [
        ("x + x:x", "I(x^2)", "x + I(x^2)"),
        ("log(x) * log(x)", "I(log(x)^2)", "log(x) + I(log(x)^2)"),
        ("x * z * x", "I(x^2)", "I(x^2) * z"),
        ("x / z", "I(x / z)", "I(x / z)"),
        ("x / z", "with ':'", "x + x:z"),
        ("a-b", "`a-b`", "`a-b`"),
        ("a-b", "change the spaces", "a - b"),
        ("abs(a-b)", "`a-b`", "abs(`a-b`)"),
        ("x + C(one)", "in every row used", "x"),
    ],
)
def test_a_cure_for_a_warning(right, words, cure):
    data = D.assign(**{"a-b": D.c})
    with pytest.warns(lw.LeastwiseWarning) as caught:
        lw.fit(f"y ~ {right}", data)
    assert words in str(caught[0].message)
    assert not lw.fit(f"y ~ {cure}", data).warnings


@pytest.mark.parametrize("right", ["g:g", "(x + z)^2", "x * .", "g / x", "I(x-z)", "x*g + z*g"])
def test_what_is_plainly_meant_gets_no_warning(right):
    assert not lw.fit(f"y ~ {right}", D[["y", "x", "z", "g"]].assign(**{"x-z": D.a})).warnings


def with_cell(column, value):
    return D.assign(**{column: D[column].mask(D.index == 3, value)})


@pytest.mark.parametrize(
    ("formula", "wrong", "words", "right"),
    [
        ("y ~ x", with_cell("x", np.inf), "empty it", with_cell("x", np.nan)),
        ("y ~ sqrt(x)", with_cell("x", -1), "leave such rows out", D.drop(index=3)),
        ("y ~ I(1 / x)", with_cell("x", 0), "Correct the cell", D),
        ("y ~ month(day)", D.assign(day=20241231), "as dates: 2024-12-31", D.astype({"day": str})),
        ("y ~ lag(x,1) + .", D[["y", "x"]].assign(**{"lag(x, 1)": D.z}), "Rename", D[["y", "x"]]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cure_for_the_data(formula, wrong, words, right):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, wrong)
    assert lw.fit(formula, right).n_obs >= len(D) - 1


@pytest.mark.parametrize(
    ("term", "column", "value"),
    [("g", "g", "new"), ("ordinal(g, ['a', 'b'])", "g", "new"), ("cut(x, [0, 5, 9])", "x", 9.5)],
)
def test_unseen_rows_can_be_left_empty(term, column, value):
    model = lw.fit(f"y ~ {term}", D)
    with pytest.raises(lw.DataError, match=r"(?s)row 4 .*unseen='null'"):
        model.predict(with_cell(column, value))
    predicted = model.predict(with_cell(column, value), unseen="null")
    assert np.flatnonzero(np.isnan(predicted)).tolist() == [3]


def test_levels_spelled_alike():
    with pytest.warns(lw.LeastwiseWarning, match="spell them alike"):
        lw.fit("y ~ town", with_cell("town", "ely"))
    assert not lw.fit("y ~ town", with_cell("town", "Ely")).warnings


def test_the_formula_comes_first():
    with pytest.raises(lw.UsageError, match=r"fit\('y ~ x', data\)"):
        lw.fit(D, "y ~ x")
    assert lw.fit("y ~ x", D).n_obs == len(D)


def test_cures_for_pooling():
    first, other = lw.fit("y ~ C(k)", D.assign(k=D.k.replace(3, "many").astype(str))), D[D.k < 3]
    with pytest.raises(lw.DataError, match="to `update`"):
        lw.merge([first, lw.fit("y ~ C(k)", other)])
    assert first.update(other).n_obs == len(D) + len(other)
    with pytest.raises(lw.UsageError, match="the same formula"):
        lw.merge([lw.fit("y ~ x", D), lw.fit("y ~ z", D)])
    assert lw.merge([lw.fit("y ~ x", D)] * 2).n_obs == 2 * len(D)


SPARSE = [[{"index": 0, "value": 1.0}]] * 4
COUNTS = {"y": [1, 2, 3, 4], "n": [4, 3, 2, 1], "g": [*"abab"], "s": SPARSE}


@pytest.mark.parametrize(
    ("wrong", "words", "right"),
    [
        ("y ~ cbind(y, n)", r"cbind\(successes, failures\) ~ terms", "cbind(y, n) ~ g"),
        ("cbind(y) ~ g", r"cbind\(successes, failures\)", "cbind(y, n) ~ g"),
        ("cbind(y, n, n) ~ g", r"cbind\(successes, failures\)", "cbind(y, n) ~ g"),
        ("cbind(y, n - 2) ~ g", "Correct the cell", "cbind(y, n - 1) ~ g"),
        ("y ~ log(g)", "by itself", "y ~ g"),
        ("y ~ log(s)", "as it is", "y ~ s"),
        ("s ~ y", "on the right side", "y ~ s"),
    ],
)
def test_a_cure_for_the_design(bench, wrong, words, right):
    def response(formula):
        return bench.design(formula, COUNTS).response_values(bench.chunk(COUNTS))

    with pytest.raises(lw.LeastwiseError, match=words):
        response(wrong)
    assert np.isfinite(response(right)).all()


def test_cures_for_too_many_levels(bench):
    data = {"y": np.arange(9000), "id": np.arange(9000), "g": ["a", "b"] * 4500}
    with pytest.raises(lw.DataError, match="fit it as a number"):
        bench.design("C(y) ~ g", data)
    with pytest.raises(lw.DataError, match="Leave that term out"):
        bench.design("y ~ g + C(id):C(id + 1)", data)
    assert bench.design("y ~ g", data).width == 1


def test_cures_for_a_new_class_a_wrong_term_and_a_damaged_design(bench):
    design, fresh = bench.design("g ~ n", COUNTS), COUNTS | {"g": [*"abcb"]}
    with pytest.raises(lw.DataError, match="fit again with rows of that class"):
        design.response_values(bench.chunk(fresh))
    assert bench.design("g ~ n", fresh).response_values(bench.chunk(fresh)).tolist() == [0, 1, 2, 1]
    with pytest.raises(lw.UsageError, match="Did you mean 'n'"):
        design.with_terms(["N"])
    saved = to_dict(design.with_terms(["n"]))
    with pytest.raises(lw.DataError, match="Restore the file from a copy"):
        from_dict(saved | {"levels": {}})
    assert from_dict(copy.deepcopy(saved)).classes == ["a", "b"]


@pytest.mark.parametrize("formula", ["y ~ x + re(g)", "y ~ x + strata(g)"])
def test_a_term_for_each_group_is_not_offered_in_place_of_another_model(formula):
    with pytest.raises(lw.UsageError) as caught:
        lw.fit(formula, D, loss="logistic")
    assert not any(words in str(caught.value) for words in ("C(", "dumm", "absorb it"))
