"""Every loss, and a user's own, through every part of the product."""

import re

import numpy as np
import pytest
from clusters import local_client
from losses.cases import CASES, FIXED, design, table, weights_of
from numpy.testing import assert_allclose
from scipy import sparse, stats

import leastwise as lw
from leastwise import tuning
from leastwise.estimators import Classifier, Regressor
from leastwise.losses import LOSSES, loss_class, named_loss

FRAME = table()
X = design(FRAME)
FIGURES = "n_obs coef std_error log_likelihood aic bic deviance null_deviance dispersion theta"

every_loss = pytest.mark.parametrize("case", CASES, ids=str)
every_fixed_loss = pytest.mark.parametrize("case", FIXED, ids=str)
pytestmark = pytest.mark.filterwarnings("ignore:.*(rank the candidates differently|outside the)")


def assert_same(ours, theirs, rtol=1e-6):
    for name in FIGURES.split():
        one, other = (np.array(getattr(model, name), dtype=float) for model in (ours, theirs))
        assert_allclose(one, other, rtol=rtol, atol=rtol / 100, err_msg=name)


def objective(case, weights, w=1.0, alpha=0.0, l1_ratio=0.0, offset=0.0):
    losses = case.value(FRAME[case.response].to_numpy(), X @ weights + offset)
    sizes = l1_ratio * np.abs(weights[1:]) + (1 - l1_ratio) * weights[1:] ** 2 / 2
    return np.average(losses, weights=w * np.ones(len(X))) + alpha * sizes.sum()


def assert_minimum(case, model, **terms):
    """No small step, along an axis or at random, lowers the objective."""
    weights = weights_of(model)
    steps = np.vstack([np.eye(5), np.random.default_rng(0).normal(size=(100, 5))]) * 1e-5
    nearby = [objective(case, weights + step, **terms) for step in [*steps, *-steps]]
    assert model.converged
    assert objective(case, weights, **terms) <= min(nearby) + 1e-13


def test_the_table_has_every_loss_of_one_score():
    others = {"multinomial", *(name for name in LOSSES if loss_class(name).has_named_scores)}
    assert {named_loss(case.loss).name for case in CASES} >= LOSSES.keys() - others


@every_fixed_loss
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (0.1, 0), (0.03, 1), (0.05, 0.5)])
def test_weights_offsets_and_penalties_reach_the_minimum(case, alpha, l1_ratio):
    penalty = {"alpha": alpha or case.alpha, "l1_ratio": l1_ratio}
    formula = f"{case.formula} + offset(shift)"
    model = case.fit(FRAME, formula, weights="w", standardize=False, cov="classical", **penalty)
    assert_minimum(case, model, w=FRAME.w.to_numpy(), offset=FRAME["shift"].to_numpy(), **penalty)
    scores = X @ weights_of(model) + FRAME["shift"]
    if case.mean is None:
        assert (model.predict(FRAME) == (scores > 0)).all()
    else:
        means = model.predict_proba(FRAME)[:, 1] if case.classifies else model.predict(FRAME)
        assert_allclose(means, case.mean(scores), rtol=1e-10)


@pytest.mark.long
@every_fixed_loss
@pytest.mark.parametrize(("solver", "excess"), [("gd", 1e-5), ("lbfgs", 1e-5), ("sgd", 2e-2)])
def test_first_order_solvers(case, solver, excess):
    best, model = (case.fit(FRAME, solver=one, standardize=False) for one in ("auto", solver))
    ours, least = (objective(case, weights_of(one), alpha=case.alpha) for one in (model, best))
    assert model.solver == solver
    assert ours - least <= excess


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for part in range(4):
        FRAME[100 * part : 100 * part + 100].to_csv(folder / f"{part}.csv", index=False)
    return str(folder / "*.csv")


@every_loss
def test_files_beyond_memory(case, files, monkeypatch):
    options = {"weights": "w"} | ({} if case.alpha else {"cluster": "site"})
    whole = case.fit(FRAME, **options)
    monkeypatch.setattr(tuning, "SAMPLE_ROWS", 150)
    assert_same(case.fit(files, batch_rows=70, **options), whole)


@pytest.fixture(scope="module")
def client():
    with local_client(workers=2, threads=1) as one:
        yield one


@pytest.mark.long
@every_loss
def test_dask(case, files, client):
    model = case.fit(files, client=client)
    assert_same(model, case.fit(FRAME))
    remote, local = model.score(files, client=client), model.score(FRAME)
    for name in "classes", "confusion":
        assert remote.pop(name, None) == local.pop(name, None)
    assert remote == pytest.approx(local)


@every_loss
@pytest.mark.parametrize(
    "options", [{}, {"cov": "hc1"}, {"cluster": "site", "weights": "w"}, {"alpha": 0.1}], ids=str
)
def test_frequencies_are_repeated_rows(case, options):
    if case.alpha and options and "alpha" not in options:
        with pytest.raises(lw.UsageError, match="penal"):
            case.fit(FRAME, **options)
        return
    repeated = FRAME.loc[FRAME.index.repeat(FRAME.n)]
    assert_same(case.fit(FRAME, frequency="n", **options), case.fit(repeated, **options))


@every_fixed_loss
def test_cross_validation_equals_refits(case):
    result = lw.cross_validate(
        case.formula, FRAME, fold_column="fold", metric="loss", **case.options
    )
    losses = np.zeros(len(FRAME))
    for fold in range(3):
        held = FRAME.fold == fold
        scores = X[held] @ weights_of(case.fit(FRAME[~held]))
        losses[held] = named_loss(case.loss).value(
            FRAME[case.response][held].to_numpy(float), scores
        )
    if case.response == "spread":  # the whole of −log P(y), which compares across values of theta
        y = FRAME.spread
        losses -= stats.nbinom.logpmf(y, 2, 2 / (2 + y))
    assert result.scores[0] == pytest.approx(losses.mean(), rel=1e-6)


@pytest.mark.long
@every_loss
@pytest.mark.parametrize("method", ["forward", "lasso"])
def test_select_uses_the_loss(case, method):
    options = {"alphas": [0.1, 0.01], "loss": case.loss} if method == "lasso" else case.options
    formula = f"{case.response} ~ noise + x"
    if case.alpha and method == "forward":
        with pytest.raises(lw.UsageError, match="without a penalty"):
            lw.select(formula, FRAME, method=method, **options)
        return
    model = lw.select(formula, FRAME, method=method, folds=3, metric="loss", **options)
    (chosen,) = model.path.filter("chosen").to_dicts()
    if method == "lasso":
        refit = case.fit(FRAME, formula, alpha=chosen["alpha"], l1_ratio=1)
    else:
        refit = case.fit(FRAME, f"{case.response} ~ {' + '.join(model.terms[1:])}")
    assert model.coef[model.terms.index("x")] > 0.1
    assert_allclose(model.coef, refit.coef, atol=1e-5)


@every_loss
def test_saved_models_answer_as_before(case, tmp_path):
    model = case.fit(FRAME)
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.to_dict() == model.to_dict()
    assert loaded.summary() == model.summary()
    assert loaded.loss_parameters == model.loss_parameters
    assert loaded.score(FRAME) == model.score(FRAME)
    assert (loaded.predict(FRAME) == model.predict(FRAME)).all()
    assert loaded.diagnose(FRAME).equals(model.diagnose(FRAME))


@every_loss
def test_intervals_are_made_on_the_score(case):
    model = case.fit(FRAME)
    if case.alpha:
        with pytest.raises(lw.UsageError, match="classifier gives none"):
            model.predict_interval(FRAME, "confidence")
        return
    baseline = FRAME[:1].assign(x=0.0, z=0.0, g="a")  # whose score is the intercept
    row = model.tidy(level=0.8).row(0, named=True)
    expected = case.mean(np.array([row["estimate"], row["conf_low"], row["conf_high"]]))
    assert_allclose(model.predict_interval(baseline, "confidence", 0.8).row(0), expected)


@pytest.mark.long
@every_loss
@pytest.mark.usefixtures("unrendered")
def test_diagnostics_and_pictures_show_a_missing_curve(case, tmp_path):
    bent = table(1500).assign(x=lambda frame: np.exp(1.5 * frame.x).clip(0, 30))
    model = case.fit(bent)
    rows = model.diagnose(bent)
    assert rows.height == len(bent)
    if not case.classifies:
        assert_allclose(rows["fitted"], model.predict(bent))
    if not case.alpha:
        assert "curvature" in [finding.kind for finding in model.findings(bent)]
    model.report(tmp_path / "page.html", bent)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "The effect of x" in page
    assert not re.findall(r".{0,40}\bnan\b", re.sub(r"base64,[^\"')]*", "", page), re.IGNORECASE)


@every_loss
def test_estimators_and_sparse_arrays(case):
    y, model = FRAME[case.response], case.fit(FRAME)
    kind = Classifier if case.classifies else Regressor
    estimator = kind(**case.options).fit(sparse.csr_array(X[:, 1:]), y)
    assert_allclose(np.r_[estimator.intercept_, estimator.coef_.ravel()], weights_of(model), 1e-5)
    assert_allclose(estimator.predict(X[:, 1:]), model.predict(FRAME).astype(float), atol=1e-5)
