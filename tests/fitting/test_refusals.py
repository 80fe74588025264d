import numpy as np
import pytest
from oracles import table

import leastwise as lw

FRAME = table(30)
X, Y = FRAME[["x", "z"]].to_numpy(), FRAME.y.to_numpy()


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("y ~ xx", {}, {}, "Did you mean 'x'"),
        ("y ~ x", {"x": np.nan}, {}, "no rows are left.*'x' in 30 rows"),
        ("y ~ poly(x, 2)", {"y": np.nan}, {}, "no rows are left.*'y'"),
        ("y ~ x", {"w": 0.0}, {"weights": "w"}, "every weight is 0"),
        ("y ~ x", {"w": -FRAME.w}, {"weights": "w"}, "column 'w'.*row 1 "),
        ("y ~ x", {"x": np.inf}, {}, "'x'"),
        ("y ~ log(x)", {"x": 0.0}, {}, "'x'"),
        ("y ~ x", {"site": 1}, {"cluster": "site"}, "one cluster"),
        ("y ~ x", {}, {"cov": "hc4"}, "no cov 'hc4'"),
        ("y ~ x", {}, {"cov": "hc3", "cluster": "site"}, "does not combine"),
        ("y ~ x", {}, {"cov": "hc3", "alpha": 1}, "no standard errors"),
        ("y ~ x", {}, {"alpha": -1}, "alpha must be"),
        ("y ~ x", {}, {"l1_ratio": 2}, "l1_ratio must be"),
        ("y ~ x", {}, {"batch_rows": 0}, "batch_rows must be"),
        ("y ~ x", {}, {"weights": FRAME.w}, "name of a column"),
        ("y ~ x", {}, {"client": "somewhere"}, "Client"),
        ("g ~ x", {}, {"cov": "hc3"}, "more than one score"),
    ],
)
def test_a_table_or_an_option_that_cannot_work(formula, change, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        lw.fit(formula, FRAME.assign(**change), **options)
    assert isinstance(caught.value, lw.LeastwiseError)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X, Y[1:], {}, "one value for each"),
        (X[:0], Y[:0], {}, "no rows"),
        (X[None], Y, {}, "rows × columns"),
        (X.astype(str), Y, {}, "real numbers"),
        (X + 1j, Y, {}, "real numbers"),
        ([[1, 2], [3]], [1, 2], {}, "differ in length"),
        (np.where(X[4, 1] == X, np.inf, X), Y, {}, "'x1' has inf in row 5"),
        (X, Y, {"weights": -Y}, "negative"),
    ],
)
def test_arrays_that_cannot_work(x, y, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit_arrays(x, y, **options)


def test_when_gaps_take_most_rows_the_column_is_named():
    frame = FRAME.assign(z=FRAME.z.where(FRAME.index < 8))
    with pytest.warns(lw.LeastwiseWarning, match="22 of 30 rows.*'z' in 22 rows"):
        lw.fit("y ~ x + z", frame)


@pytest.mark.parametrize("rows", [300, 60_000])
def test_an_id_is_not_a_category(rows):
    frame = table(rows).assign(customer=[f"c{row}" for row in range(rows)])
    with pytest.raises(lw.DataError, match=r"'customer'.*like an ID"):
        lw.fit("y ~ .", frame)


@pytest.mark.parametrize("twin", ["Male", "male.", "ｍａｌｅ"])
def test_levels_that_look_alike_are_pointed_out(twin):
    data = {"y": [1, 2, 4, 3, 7, 5], "sex": ["male", "female", twin] * 2}
    with pytest.warns(lw.LeastwiseWarning, match="levels that differ only by"):
        assert len(lw.fit("y ~ sex", data).terms) == 3
