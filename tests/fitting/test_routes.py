"""Which solver a fit goes to, and wide data from reading to a saved model."""

import numpy as np
import pytest
from oracles import table
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression, Ridge

import leastwise as lw
from leastwise import limits

FRAME = table(300)


@pytest.mark.parametrize(
    ("formula", "options", "solver"),
    [
        ("y ~ x + g", {}, "direct"),
        ("y ~ x + g", {"alpha": 1}, "direct"),
        ("y ~ x + g", {"alpha": 1, "l1_ratio": 0.5}, "proximal-newton"),
        ("h ~ x", {}, "newton"),
        ("g ~ x", {"loss": "squared"}, "newton"),
        ("y ~ words(g)", {"alpha": 1}, "cg"),
        ("h ~ words(g)", {"alpha": 1}, "newton-cg"),
    ],
)
def test_auto(formula, options, solver):
    assert lw.fit(formula, FRAME, **options).solver == solver


def test_a_table_too_large_for_memory_is_never_attempted(monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 128 * 600**2)
    frame = table(4000).assign(k=np.arange(4000) % 800)
    model = lw.fit("y ~ C(k)", frame)
    assert model.solver == "cg"
    np.testing.assert_allclose(model.predict(frame), frame.groupby("k").y.transform("mean"), 1e-7)
    with pytest.raises(lw.UsageError, match=r"(?s)600 columns at most.*--solver cg"):
        lw.fit("y ~ C(k)", frame, solver="direct")


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_million_columns_from_a_file_to_a_saved_model(tmp_path, loss):
    rng = np.random.default_rng(0)
    narrow = sparse.random_array((500, 60), density=0.2, format="csr", random_state=rng)
    y = (narrow @ rng.normal(size=60) + rng.normal(size=500) > 0) * 1.0
    used = np.sort(rng.choice(10**6, 60, replace=False)).astype(np.int32)
    wide = sparse.csr_matrix((narrow.data, used[narrow.indices], narrow.indptr), (500, 10**6))
    dump_svmlight_file(wide, y, str(tmp_path / "rows.svm"))
    options = {"loss": loss, "alpha": 1 / 500, "standardize": False}
    lw.fit("y ~ x", tmp_path / "rows.svm", **options).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    peer = (Ridge() if loss == "squared" else LogisticRegression(tol=1e-10)).fit(
        narrow.toarray(), y
    )
    np.testing.assert_allclose(model.coef[1 + used], peer.coef_.ravel(), atol=1e-5)
    np.testing.assert_allclose(
        model.predict(tmp_path / "rows.svm"), peer.predict(narrow), atol=1e-5
    )
    assert f"x[{used[np.abs(peer.coef_).argmax()]}]" in str(model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lw.fit("h ~ x", FRAME.assign(h="u")), "'h' has only one class"),
        (lambda: lw.fit("g ~ x", FRAME, loss="logistic"), "two classes, but 'g' has 3"),
        (lambda: lw.GD(step=-0.1), "step"),
        (lambda: lw.fit("y ~ x", FRAME, solver=lw.GD(start=[1])), "start has 1 value.*2 terms"),
        (lambda: lw.fit("h ~ x", FRAME, solver="direct"), "(?s)only the squared loss.*newton"),
    ],
)
def test_what_cannot_work(call, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        call()


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_refusal_does_not_wait_for_a_long_pass(loss):
    pieces = (FRAME for _ in range(1000))
    with pytest.raises(lw.UsageError, match="class_weight is for classes"):
        lw.fit("y ~ x", pieces, loss=loss, class_weight="balanced")
    assert len(list(pieces)) > 500
