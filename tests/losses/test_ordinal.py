"""Ordered classes at their edges, and the intervals of class probabilities."""

import numpy as np
import polars as pl
import pytest
from losses.cases import table
from numpy.testing import assert_allclose
from scipy.special import expit

import leastwise as lw
from leastwise.estimators import Classifier

FRAME = table().assign(grade=lambda frame: np.digitize(frame.number, [-0.5, 0.3, 1.2]))
GRADE = "ordinal(grade, [0, 1, 2, 3])"
with_its_binary_loss = pytest.mark.parametrize(
    ("loss", "binary"), [("ordinal", "logistic"), ("ordinal_probit", "probit")]
)


def interval_ends(model, rows):
    """[lower, upper] × rows × classes."""
    found = model.predict_interval(rows, "confidence")
    return np.array([found.select(f"^{end}_.*$").to_numpy() for end in ("lower", "upper")])


@with_its_binary_loss
def test_two_classes_are_the_binary_model(loss, binary):
    ours, theirs = (lw.fit("yes ~ x + g", FRAME, loss=one) for one in (loss, binary))
    assert ours.terms == ["x", "g[T.b]", "g[T.c]", "0|1"]
    assert_allclose(ours.coef, [*theirs.coef[1:], -theirs.coef[0]], rtol=1e-8)
    assert_allclose([ours.aic, ours.null_deviance], [theirs.aic, theirs.null_deviance])
    assert_allclose(ours.predict_proba(FRAME), theirs.predict_proba(FRAME), rtol=1e-8)
    assert (ours.predict(FRAME, threshold=0.3) == theirs.predict(FRAME, threshold=0.3)).all()
    for name in ("auc", "brier", "log_loss", "error"):
        assert ours.score(FRAME)[name] == pytest.approx(theirs.score(FRAME)[name])
        held_out = [
            lw.cross_validate("yes ~ x", FRAME, loss=one, metric=name, fold_column="fold").scores
            for one in (loss, binary)
        ]
        assert_allclose(*held_out)
    assert_allclose(*(one.effects(FRAME)["estimate"] for one in (ours, theirs)), rtol=1e-7)
    assert_allclose(*(one.diagnose(FRAME)["residual"] for one in (ours, theirs)), rtol=1e-7)
    x = FRAME[["x", "z"]].to_numpy()
    scores = [Classifier(loss=one).fit(x, FRAME.yes).decision_function(x) for one in (loss, binary)]
    assert_allclose(*scores, atol=1e-7)


def test_two_classes_have_the_errors_of_logistic_regression():
    ours, theirs = lw.fit("ordinal(yes, [0, 1]) ~ x", FRAME), lw.fit("C(yes) ~ x", FRAME)
    assert ours.loss == "ordinal"
    assert_allclose(ours.std_error, theirs.std_error[::-1], rtol=1e-8)
    assert_allclose(*(one.predict_interval(FRAME, "confidence") for one in (ours, theirs)))


@pytest.mark.filterwarnings("ignore:.*in one fold only")
@pytest.mark.parametrize("rare", [0, 1, 2])
def test_a_fold_that_trains_on_two_classes_of_three(rare):
    data = FRAME.assign(grade=FRAME.grade.clip(upper=2)).query(f"grade != {rare} or fold == 0")
    options = {"loss": "ordinal", "fold_column": "fold", "metric": "error"}
    wrong = 0
    for fold in range(3):
        model = lw.fit("grade ~ g", data[data.fold != fold], loss="ordinal")
        wrong += (model.predict(data) != data.grade)[data.fold == fold].sum()
    assert lw.cross_validate("grade ~ g", data, **options).scores[0] == wrong / len(data)


def test_a_listed_class_that_never_occurs_is_left_out_with_a_warning():
    with pytest.warns(lw.LeastwiseWarning, match="'grade' is never '-1' or '9'"):
        model = lw.fit("ordinal(grade, [-1, 0, 1, 9, 2, 3]) ~ x", FRAME)
    plain = lw.fit(f"{GRADE} ~ x", FRAME)
    assert (model.classes, model.terms) == (plain.classes, plain.terms)
    assert_allclose(model.coef, plain.coef)


# ordinal::clm(grade ~ x + g), and predict(interval = TRUE)
CLM_ENDS = {
    "ordinal": [
        [0.31421466132, 0.23063270350, 0.1723953668, 0.0670457086],
        [0.03932193898, 0.07767321814, 0.2474142311, 0.3821558847],
        [0.4927183636, 0.3326485529, 0.2804535301, 0.1446711863],
        [0.1120630498, 0.1766959706, 0.3775056708, 0.6286623235],
    ],
    "ordinal_probit": [
        [0.31806231802, 0.2231822135, 0.1865499464, 0.05947033432],
        [0.02963478643, 0.0869499405, 0.2533870122, 0.38572537009],
        [0.4928168172, 0.3202207004, 0.2921614891, 0.1438334882],
        [0.1083087760, 0.1909129642, 0.3693402795, 0.6216007603],
    ],
}


@pytest.mark.parametrize("loss", CLM_ENDS)
def test_intervals_agree_with_clm(loss):
    model = lw.fit(f"{GRADE} ~ x + g", FRAME, loss=loss)
    ends = interval_ends(model, pl.DataFrame({"x": [-1, None, 2], "g": ["a", "b", "c"]}))
    assert np.isnan(ends[:, 1]).all()
    assert_allclose(ends[:, ::2].reshape(4, 4), CLM_ENDS[loss], rtol=1e-7)


def test_means_agree_with_emmeans_and_clustered_errors_with_sandwich():
    means = lw.fit(f"{GRADE} ~ x + g", FRAME).means(FRAME, "g", at={"x": 0.5})[1::3]
    assert_allclose(means["estimate"], [0.0926146547, 0.1518445695, 0.3367381471, 0.4188026287])
    assert_allclose(means["std_error"], [0.01746020, 0.02129163, 0.02717988, 0.04297792], 1e-6)
    errors = lw.fit(f"{GRADE} ~ x + g", FRAME, cluster="site").std_error
    expected = [0.08856522, 0.19614640, 0.23129929, 0.17480066, 0.15521993, 0.13339197]
    assert_allclose(errors, expected, rtol=1e-6)


def test_multinomial_intervals_of_a_table_are_those_of_its_shares():
    model, rows = lw.fit("C(grade) ~ g", FRAME), FRAME[FRAME.g == "b"]
    own = np.bincount(rows.grade)
    odds, margins = np.log(own / (len(rows) - own)), np.sqrt(1 / own + 1 / (len(rows) - own))
    expected = expit(odds + 1.959963985 * np.array([-margins, margins]))
    assert_allclose(interval_ends(model, {"g": ["b"]})[:, 0], expected, rtol=1e-7)


@pytest.mark.filterwarnings("ignore:extrapolation")
def test_a_probability_that_rounds_to_1_keeps_its_interval():
    model = lw.fit(f"{GRADE} ~ x", FRAME[:40])
    along = np.array([far := 60 / model.coef[0], 0, 0, -1])
    error = np.sqrt(along @ np.asarray(model.covariance) @ along)
    lower = interval_ends(model, {"x": [far]})[0, 0, -1]
    assert model.predict_proba({"x": [far]})[0, -1] == 1
    assert lower == pytest.approx(expit(along @ model.coef - 1.959963985 * error), rel=1e-6)
    assert lower < 0.99


def test_a_very_rare_middle_class_has_effects_with_errors():
    data = FRAME.assign(n=np.where(FRAME.grade == 1, 1, 10_000))
    effects = lw.fit(f"{GRADE} ~ x + g", data, frequency="n").effects(data)
    assert (effects["std_error"].to_numpy() > 0).all()


@pytest.mark.long
def test_coverage():
    rng, cuts, held = np.random.default_rng(0), np.array([-1, 0.3, 1.5]), []
    truth = np.diff(np.r_[0, expit(cuts - 1), 1])
    for _ in range(100):
        x = rng.normal(size=120)
        data = {"x": x, "y": np.digitize(x + rng.logistic(size=120), cuts)}
        lower, upper = interval_ends(lw.fit("y ~ x", data, loss="ordinal"), {"x": [1.0]})
        held.append((lower < truth) & (truth < upper))
    assert 0.92 < np.mean(held) < 0.98


def test_the_picture_has_each_class_with_its_interval():
    model = lw.fit(f"{GRADE} ~ x", FRAME)
    axes = model.plot.effect("x", FRAME).axes[0]
    rows = {"x": axes.lines[0].get_xdata()}
    assert_allclose([line.get_ydata() for line in axes.lines[:4]], model.predict_proba(rows).T)
    lower, upper = interval_ends(model, rows)
    heights = np.array([band.get_paths()[0].vertices[:, 1] for band in axes.collections])
    assert_allclose([heights.min(axis=1), heights.max(axis=1)], [lower.min(0), upper.max(0)])


def test_update_does_not_advise_a_solver_that_is_refused():
    with pytest.raises(lw.UsageError, match=r"Fit again on all the rows\.$"):
        lw.fit(f"{GRADE} ~ x", FRAME).update(FRAME)


@pytest.mark.parametrize("loss", CLM_ENDS)
def test_a_class_far_from_the_others_leaves_their_errors_alone(loss):
    data = FRAME.assign(x=FRAME.x + 400.0 * (FRAME.grade == 3))
    with pytest.warns(lw.LeastwiseWarning, match="classes lie so far apart"):
        model = lw.fit("grade ~ x + g", data, loss=loss)
    others = lw.fit("grade ~ x + g", data[data.grade < 3], loss=loss)
    assert_allclose(model.coef[:-1], others.coef, rtol=1e-6)
    assert_allclose(model.std_error, [*others.std_error, np.nan], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_groups_mark_only_the_terms_that_have_another_baseline():
    data = FRAME.query("fold == 0 or (fold == 1 and grade > 0) or (fold == 2 and g != 'a')")
    terms = lw.fit(f"{GRADE} ~ x + g", data, by="fold").tidy()["term"]
    assert [term for term in terms if " vs " in term] == ["g[T.c] vs b"]


def test_scoring_a_listed_class_that_the_fit_never_saw():
    with pytest.warns(lw.LeastwiseWarning, match="never '1'"):
        model = lw.fit(f"{GRADE} ~ x", FRAME[FRAME.grade != 1])
    with pytest.raises(lw.DataError, match="fit again with rows of that class"):
        model.score(FRAME)


def test_collinearity_is_judged_as_in_the_binary_model():
    data = FRAME.assign(near=FRAME.x + 0.1 * FRAME.z)
    ours, theirs = (lw.fit("yes ~ x + near", data, loss=one) for one in ("ordinal", "logistic"))
    assert_allclose(ours.vif(data)["vif"], theirs.vif(data)["vif"])
    assert ours.findings(data)[-1] == theirs.findings(data)[-1]
    assert "It would move" in ours.findings(data)[-1].advice


def test_an_event_study():
    model = lw.fit(f"{GRADE} ~ i(fold, x, ref=0)", FRAME)
    assert_allclose(model.plot.events().axes[0].lines[1].get_ydata(), model.coef[:2])


def test_least_squares_on_several_classes_has_no_intervals():
    model = lw.fit("C(grade) ~ x", FRAME, loss="squared")
    assert not model.plot.curve(FRAME).axes[0].collections
    with pytest.raises(lw.UsageError, match="loss='multinomial'"):
        model.predict_interval(FRAME, "confidence")


def test_an_order_that_is_only_the_alphabets_is_refused(tmp_path):
    names = ["poor", "fair", "good", "best"]
    rows = FRAME.assign(rating=np.array(names)[FRAME.grade]).astype({"rating": "category"})
    rows.to_parquet(path := tmp_path / "ratings.parquet")
    for data in rows, path:
        with pytest.raises(lw.UsageError, match="cannot fit 'rating'"):
            lw.fit("rating ~ 1", data, loss="ordinal")
        with pytest.raises(lw.UsageError, match="has no order"):
            lw.fit("grade ~ 1", data, where='rating >= "good"')
    declared = rows.assign(rating=rows.rating.cat.as_ordered())
    declared.to_parquet(path)
    for data in declared, path:
        assert lw.fit("rating ~ 1", data, loss="ordinal").classes == sorted(names)
    assert not lw.fit(f"ordinal(rating, {sorted(names)}) ~ 1", rows).warnings
    meant = rows.assign(rating=rows.rating.cat.reorder_categories(names))
    model = lw.fit("rating ~ 1", meant, loss="ordinal")
    assert not model.warnings
    assert_allclose(expit(model.coef), [np.mean(FRAME.grade <= k) for k in range(3)])
