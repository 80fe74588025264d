"""Each function against an independent computation, in a fit that is saved, loaded and batched."""

from fractions import Fraction

import numpy as np
import pandas as pd
import patsy
import pytest
from scipy.interpolate import BSpline, CubicSpline

import leastwise as lw
from leastwise.sources.table import Kind


def rows(count=60, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(1, 9, count),
            "z": rng.normal(0, 3, count),
            "k": rng.choice([2, 10, 33], count),
            "a": rng.choice(["p", "q"], count),
            "b": rng.choice(["u", "v", "w"], count),
            "at": pd.Timestamp("1965-01-01") + pd.to_timedelta(rng.integers(0, 10**6, count), "h"),
            "y": rng.normal(5, 1, count),
        }
    )
    return frame.assign(**{"sun hours": rng.uniform(1, 2, count)})


D = rows()


def dummies(labels):
    return pd.get_dummies(labels, drop_first=True).to_numpy(float).T


def splines(x, inner, degree):
    knots = np.pad([x.min(), *inner, x.max()], degree, mode="edge")
    return BSpline.design_matrix(x.to_numpy(), knots, degree).toarray().T[1:]


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("log(x, 3) + log(k, base=2)", [np.log(D.x) / np.log(3), np.log2(D.k)]),
        ("floor(z) + ceil(x) + ceiling(z / 2)", [D.z // 1, -(-D.x // 1), -(-D.z // 2)]),
        (
            "round(z) + round(x, 1) + round(9 * x, -1)",
            [D.z.round(), D.x.round(1), (9 * D.x).round(-1)],
        ),
        ("I(z %% 2) + I(x % -3)", [D.z - 2 * (D.z // 2), D.x + 3 * (D.x // -3)]),
        ("I(2 * x %% 3) + I(2 * x % 3)", [2 * (D.x % 3), (2 * D.x) % 3]),
        (
            "pmax(x - 5, 0) + pmin(x, z, 2)",
            [(D.x - 5).clip(0), D[["x", "z"]].min(axis=1).clip(None, 2)],
        ),
        ("np.maximum(0, z) + minimum(x, k)", [D.z.clip(0), D[["x", "k"]].min(axis=1)]),
        ("np.power(x, 3) + np.square(z) + power(2, z)", [D.x**3, D.z**2, 2**D.z]),
        ("ifelse(z > 0, log(z), 0)", [np.log(D.z.where(D.z > 0, 1))]),
        ("np.where(a == 'p', x, -z)", [D.x.where(D.a == "p", -D.z)]),
        (
            "ifelse(test=z > 0, yes=1, no=ifelse(x > 5, 3, 0))",
            [np.select([D.z > 0, D.x > 5], [1, 3])],
        ),
        ("ifelse(x > 6, 'hi', ifelse(x > 3, 'mid', 'lo'))", [D.x <= 3, D.x.between(3, 6)]),
        ("ifelse(b == 'u', 'w', b)", [D.b != "v"]),
        ("I(b %in% c('u', 'w')) + I(k %in% [2, 33])", [D.b != "v", D.k != 10]),
        (
            "I(floor(x) %in% 3:5) + I(((k %in% 2) == False) * x)",
            [D.x.between(3, 6), (D.k != 2) * D.x],
        ),
        ("sin(2 * pi * x / 12) + cos(np.pi * z)", [np.sin(np.pi * D.x / 6), np.cos(np.pi * D.z)]),
        ("np.log(x) + numpy.abs(z)", [np.log(D.x), D.z.abs()]),
        ("cut(x, c(0, 3, 6, 10))", dummies(pd.cut(D.x, [0, 3, 6, 10]))),
        ("cut(k, [2, 10, Inf], right=FALSE)", [D.k >= 10]),
        ("cut(k, [2, 10, 33], include.lowest=TRUE)", [D.k > 10]),
        ("cut(z, 4)", dummies(pd.cut(D.z, 4))),
        ("cut(x, [9, 0, 3, 6], labels=False)", [pd.cut(D.x, [0, 3, 6, 9], labels=False) + 1]),
        ("relevel(cut(x, [0, 5, 9], ['lo', 'hi']), 'hi')", [D.x <= 5]),
        ("factor(k) + as.factor(a)", [D.k == 10, D.k == 33, D.a == "q"]),
        ("relevel(factor(k), ref='10')", [D.k == 2, D.k == 33]),
        ("factor(b, levels=c('w', 'none', 'v', 'u'))", [D.b == "v", D.b == "u"]),
        ("C(k, levels=[33, 2, 10])", [D.k == 2, D.k == 10]),
        ("year(at) + month(at) + day(at)", [D["at"].dt.year, D["at"].dt.month, D["at"].dt.day]),
        ("C(weekday(at)) + hour(at)", [*dummies(D["at"].dt.day_of_week), D["at"].dt.hour]),
        ("weekday(at + 1)", [(D["at"].dt.day_of_week + 1) % 7 + 1]),
        ("splines::bs(x, knots=c(6, 3))", splines(D.x, [3, 6], 3)),
        ("bs(x, 2, degree=1, knots=4)", splines(D.x, [4], 1)),
        ("x %in% a", [D.x * (D.a == "p"), D.x * (D.a == "q")]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_term_fits_saves_and_predicts(right, columns, tmp_path):
    x = np.column_stack([np.ones(len(D)), *columns]).astype(float)
    expected = np.linalg.lstsq(x, D.y)[0]
    lw.fit(f"y ~ {right}", D, batch_rows=7).save(tmp_path / "model.json")
    for model in lw.fit(f"y ~ {right}", D), lw.load(tmp_path / "model.json"):
        np.testing.assert_allclose(model.coef, expected, rtol=1e-8)
        np.testing.assert_allclose(model.predict(D[:9]), x[:9] @ expected, rtol=1e-9)


@pytest.mark.parametrize(
    "right",
    [
        "a / x",
        "a / b / x",
        "(a + b) / x",
        "a / (x + z)",
        "z * a / b",
        "C(b, Treatment(reference='v')) + C(k, Treatment(33))",
        "C(b, Treatment) + C(a, Treatment())",
        "np.log(x) + np.power(z, 2)",
    ],
)
def test_as_in_statsmodels(right):
    x = patsy.dmatrix(right, D, return_type="dataframe")
    model = lw.fit(f"y ~ {right}", D)
    expected = dict(zip(x, np.linalg.lstsq(x, D.y)[0], strict=True))
    assert dict(zip(model.terms, model.coef, strict=True)) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a + x %in% a", "a + a:x"),
        ("(x + z) %in% (a + b)", "a:b:x + a:b:z"),
        ("z * x %in% a", "z * (a:x)"),
        ('Q("sun hours") + log(Q("x"))', "`sun hours` + log(x)"),
    ],
)
def test_two_spellings(bench, one, other):
    data = D.drop(columns="at").to_dict("list")
    assert bench.columns(f"y ~ {one}", data) == bench.columns(f"y ~ {other}", data)


@pytest.mark.parametrize(
    ("left", "values"),
    [
        ("y / x", D.y / D.x),
        ("y - 2 * z", D.y - 2 * D.z),
        ("-y", -D.y),
        ("pmin(y, x)^2", np.minimum(D.y, D.x) ** 2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arithmetic_as_the_response(left, values, tmp_path):
    lw.fit(f"{left} ~ k", D, batch_rows=7).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    line = np.polyfit(D.k, values, 1)
    np.testing.assert_allclose(model.coef, line[::-1], rtol=1e-9)
    assert model.score(D)["mse"] == pytest.approx(np.mean((np.polyval(line, D.k) - values) ** 2))


def test_the_dot_leaves_out_every_column_of_the_response():
    assert lw.fit("y / x ~ .", D[["y", "x", "z"]]).terms == ["Intercept", "z"]
    assert lw.fit("y > 5 ~ .", D[["y", "z"]]).classes == [False, True]


@pytest.mark.parametrize(
    ("term", "inner"),
    [
        ("ns(x, 1)", []),
        ("ns(x, 2)", [D.x.median()]),
        ("splines::ns(x, df=5)", D.x.quantile([0.2, 0.4, 0.6, 0.8])),
        ("ns(x, knots=c(7, 2.5))", [2.5, 7]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:extrapolation")
def test_a_natural_spline_is_straight_beyond_its_ends(term, inner, tmp_path):
    knots = np.array([D.x.min(), *inner, D.x.max()])
    cardinal = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    fresh = np.linspace(-20, 30, 51)
    ends = fresh.clip(knots[0], knots[-1])
    basis = cardinal(ends) + (fresh - ends)[:, None] * cardinal(ends, 1)
    lw.fit(f"y ~ {term}", D, batch_rows=7).save(tmp_path / "model.json")
    predicted = lw.load(tmp_path / "model.json").predict({"x": fresh})
    np.testing.assert_allclose(predicted, basis @ np.linalg.lstsq(cardinal(D.x), D.y)[0], rtol=1e-9)


def test_the_natural_basis_is_the_b_splines_rotated_off_their_end_curvature(bench):
    x = np.append(np.zeros(20), np.linspace(1, 9, 30))
    _, middle, upper = np.quantile(x, [0.25, 0.5, 0.75])
    inner = [middle / 8, middle, upper]  # the lower quartile is on the boundary, and moves in
    every = BSpline(np.pad([0, *inner, 9], 3, mode="edge"), np.eye(7), 3)
    rotation = np.linalg.qr(every([0, 9], 2)[:, 1:].T, mode="complete").Q
    columns = bench.columns("y ~ ns(x, 4)", {"y": x, "x": x}, batch=9)
    expected = (every(x)[:, 1:] @ rotation)[:, 2:]
    np.testing.assert_allclose(list(columns.values()), expected.T, atol=1e-13)


def test_bands_are_named_and_ordered_by_their_breaks(bench):
    data = {"y": [1, 2, 3, 4], "x": [100.0, 2.5, 20, 0]}
    for term, labels in {
        "cut(x, [-Inf, 2.5, 20, 50, 100])": ["(-Inf,2.5]", "(2.5,20]", "(50,100]"],
        "cut(x, [0, 20, 100], include.lowest=True, right=False)": ["[0,20)", "[20,100]"],
        "cut(x, 2)": ["(-0.1,50]", "(50,100]"],
    }.items():
        assert list(bench.columns(f"y ~ 0 + {term}", data, 1)) == [f"{term}[{x}]" for x in labels]


def test_even_bands_take_in_new_values_beyond_the_ends(bench):
    design = bench.design("y ~ cut(x, 3)", {"y": [1, 2, 3], "x": [0, 4, 9]})
    fresh = bench.chunk({"x": [-50.0, 3, 3.1, 50]})
    assert design.matrix(fresh).dense.tolist() == [[0, 0], [0, 0], [1, 0], [0, 1]]


def test_even_bands_are_learned_without_the_held_out_rows():
    errors = []
    for fold in "pq":
        train, test = D[D.a != fold], D[D.a == fold]
        inner = np.linspace(train.x.min(), train.x.max(), 4)[1:-1]
        means = train.y.groupby(np.searchsorted(inner, train.x)).mean().to_numpy()
        errors += list(test.y - means[np.searchsorted(inner, test.x)])
    result = lw.cross_validate("y ~ cut(x, 3)", D, fold_column="a")
    assert result.scores[0] == pytest.approx(np.mean(np.square(errors)))


def test_halves_round_to_even_and_what_is_below_half_rounds_down(bench):
    x = [0.5, 1.5, 2.5, -0.5, -1.5, 0.15, 0.35, 0.25, 1e300]
    columns = bench.columns("y ~ round(x) + round(x, 1) + np.round(x, 1)", {"y": x, "x": x})
    assert columns["round(x)"] == [round(one) for one in x]
    assert columns["round(x, 1)"] == [round(one, 1) for one in x]
    assert columns["np.round(x, 1)"] == np.round(x, 1).tolist() != columns["round(x, 1)"]


def test_every_hour_begins_on_time(bench):
    hours = np.arange(-500_000, 500_000, 997)
    data = {"y": hours, "at": hours // 24 + hours % 24 / 24}
    assert bench.columns("y ~ hour(at)", data, at=Kind.DATE)["hour(at)"] == (hours % 24).tolist()


def test_a_jump_falls_on_the_same_side_in_a_precise_fit(bench):
    x = np.arange(1, 200) / 10
    data = {"y": x, "x": x}
    design = bench.design("y ~ floor(x / 3 * 30) + I(x / 3 * 30 % 1) + ifelse(x > 1, x^9, 0)", data)
    matrix = design.matrix(bench.chunk(data), precise=True)
    assert matrix.dense[:, :2].T.tolist() == np.array(np.divmod(x / 3 * 30, 1)).tolist()
    power = Fraction(matrix.dense[-1, 2]) + Fraction(matrix.low.dense[-1, 2])
    assert abs(power / Fraction(x[-1]) ** 9 - 1) < 1e-29


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("pi", "y ~ I(2 * pi / 2)"),
        ("pi", "y ~ lag(pi, 0)"),
        ("np.pi", "y ~ I(np.pi)"),
        ("np.x", "y ~ np.x"),
        ("x/z", "y ~ x/z"),
        ("km/h", "y ~ km/h"),
        ("x%z", "y ~ I(x%z)"),
        ("floor(x)", "y ~ floor(x)"),
        ("lag(x)", "y ~ lag(x)"),
        ("Treatment", "y ~ Treatment"),
        ("Q", "y ~ Q"),
    ],
)
def test_syntax_does_not_take_over_a_column(name, formula, tmp_path):
    data = D[["y", "x", "z"]].assign(**{name: D.k})
    lw.fit(formula, data).save(tmp_path / "model.json")
    expected = np.polyval(np.polyfit(D.k, D.y, 1), D.k)
    np.testing.assert_allclose(lw.load(tmp_path / "model.json").predict(data[[name]]), expected)


def test_a_column_with_signs_as_the_response_or_taken_away(tmp_path):
    data = D[["x", "z", "k"]].assign(**{"x-z": D.y, "x/k": D.y})
    lw.fit("x-z ~ . - x/k - z - k", data).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    np.testing.assert_allclose(model.coef, np.polyfit(D.x, D.y, 1)[::-1])


def test_pi_stays_a_constant_when_new_rows_have_such_a_column(tmp_path):
    lw.fit("y ~ I(pi * x)", D).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    np.testing.assert_allclose(
        model.predict(D.assign(pi=0)), np.polyval(np.polyfit(D.x, D.y, 1), D.x)
    )
    with pytest.raises(lw.UsageError, match="different terms"):
        lw.merge([model, lw.fit("y ~ I(pi * x)", D.assign(pi=D.k))])
