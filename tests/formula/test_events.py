"""`i()`: its columns, against dummies made by hand, and its picture."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import panel

import leastwise as lw

FRAME = panel(years=5).assign(treated=lambda f: f.firm < 15)
LATER = [0, 1, 2, 4]


def by_hand(columns):
    return np.linalg.lstsq(np.column_stack(columns).astype(float), FRAME.y, rcond=None)[0]


@pytest.mark.parametrize("batch_rows", [None, 7])
@pytest.mark.parametrize("var", ["treated", "x", "firm < 15"])
def test_each_level_but_the_reference_is_multiplied(var, batch_rows):
    model = lw.fit(f"y ~ z + i(year, {var}, ref=3)", FRAME, batch_rows=batch_rows)
    assert model.terms == ["Intercept", "z", *(f"year::{one}:{var}" for one in LATER)]
    events = [(FRAME.year == one) * FRAME.eval(var) for one in LATER]
    assert_allclose(model.coef, by_hand([np.ones(len(FRAME)), FRAME.z, *events]))


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("i(year, ref=3)", ["Intercept", *(f"year::{one}" for one in LATER)]),
        ("0 + i(factor(year), ref=3)", [f"year::{one}" for one in LATER]),
        ("i(year, ref=c(3, 0))", ["Intercept", "year::1", "year::2", "year::4"]),
        (
            "i(g, C(treated), ref=['a', 'c'])",
            ["Intercept", "g::b:treated::False", "g::b:treated::True"],
        ),
        ("i(g)", ["Intercept", "g::b", "g::c"]),
        ("i(g, x)", ["Intercept", "g::a:x", "g::b:x", "g::c:x"]),
        ("i(g, var=x, ref='b')", ["Intercept", "g::a:x", "g::c:x"]),
    ],
)
def test_terms_are_named_as_in_fixest(right, terms):
    assert lw.fit(f"y ~ {right}", FRAME).terms == terms


def test_a_saved_event_study_predicts_and_tests(tmp_path):
    model = lw.fit("y ~ treated + C(year) + i(year, treated, ref=3)", FRAME)
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert_allclose(loaded.predict(FRAME), FRAME.groupby(["year", "treated"]).y.transform("mean"))
    assert loaded.test("year::4:treated = 0").p_value == pytest.approx(model.tidy()["p_value"][-1])


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("i(year, x, ref=9)", "'9' is not a level"),
        ("i(year, x, ref=c(1, 9))", "'9' is not a level"),
    ],
)
def test_refusals(term, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(f"y ~ {term}", FRAME)


def test_the_picture_has_each_estimate_at_its_time(tmp_path):
    model = lw.fit("y ~ i(year, ref=3) + i(year, treated, ref=3)", FRAME, cluster="firm")
    [axes], table = model.plot.events().axes, model.tidy()[-4:]
    _, dots, reference = axes.lines
    assert_allclose(dots.get_xydata(), np.column_stack([LATER, table["estimate"]]))
    assert_allclose(reference.get_xydata(), [[3, 0]])
    assert_allclose(np.array(axes.collections[0].get_segments())[:, 0, 1], table["conf_low"])
    model.report(tmp_path / "page.html", FRAME)
    assert "The effect of treated at each year" in (tmp_path / "page.html").read_text()
    with pytest.raises(lw.UsageError, match=r"needs a term such as i\("):
        lw.fit("y ~ x", FRAME).plot.events()


@pytest.mark.parametrize("batch_rows", [None, 7])
def test_two_categories_give_each_cell_its_mean(tmp_path, batch_rows):
    lw.fit("y ~ i(year, g, ref=3)", FRAME, batch_rows=batch_rows).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert model.terms[1:] == [f"year::{one}:g::{level}" for level in "abc" for one in LATER]
    cells = [FRAME.year, FRAME.g.where(FRAME.year != 3, "")]
    assert_allclose(model.predict(FRAME), FRAME.groupby(cells).y.transform("mean"))


FIRST = np.where(FRAME.treated, 1 + FRAME.firm % 3, np.inf)
STAGGERED = FRAME.assign(first=FIRST, since=FRAME.year - FIRST)
STAGGERED["coded"] = STAGGERED.since.clip(lower=-1000)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(
    "right",
    [
        "i(since, ref=-1) | firm + year",
        "i(year - first, ref=-1) | first + year",
        "i(since, ref=c(-1, -Inf)) | firm + year",
        "i(coded, ref=c(-1, -1000)) | firm + year",
        "i(coded, ref=c(-1000, -1)) + C(first) + C(year)",
    ],
)
@pytest.mark.usefixtures("unrendered")
def test_units_that_are_never_treated(tmp_path, right):
    events = [STAGGERED.since == one for one in (-3, -2, 0, 1, 2, 3)]
    unit = "firm" if "firm" in right else "first"
    dummies = [STAGGERED[name] == one for name in (unit, "year") for one in {*STAGGERED[name]}]
    fitted = lw.fit(f"y ~ {right}", STAGGERED, batch_rows=40)
    fitted.save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    own = [value for term, value in zip(model.terms, model.coef, strict=True) if "::" in term]
    assert_allclose([one for one in own if np.isfinite(one)], by_hand(events + dummies)[:6])
    predicted = model.predict(STAGGERED)
    assert_allclose(predicted, fitted.predict(STAGGERED), equal_nan=False)
    assert_allclose(pl.from_pandas(STAGGERED).select(model.to_polars()).to_series(), predicted)
    model.report(tmp_path / "page.html", STAGGERED)
    assert "picture is left out" not in (tmp_path / "page.html").read_text()


def test_a_category_of_numbers_still_multiplies():
    coded = FRAME.assign(treated=FRAME.treated.astype(int).astype("category"))
    ours, plain = (lw.fit("y ~ i(year, treated, ref=3)", one) for one in (coded, FRAME))
    assert_allclose(ours.coef, plain.coef)
    declared = FRAME.assign(g=FRAME.g.astype("category"))
    assert lw.fit("y ~ i(year, g, ref=3)", declared).terms[1] == "year::0:g::a"
