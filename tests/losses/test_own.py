"""A user's own loss: its start, its mean, and what a model file keeps of it."""

import pytest
from losses.cases import OwnCounts, table
from numpy.testing import assert_allclose

import leastwise as lw

FRAME = table()


@pytest.mark.parametrize("size", [1, 1e4, 1e9])
def test_it_starts_from_the_best_constant_whatever_the_size_of_y(size):
    frame = FRAME.assign(y=size * FRAME.large)
    model, peer = (
        lw.fit("y ~ x + g", frame, loss=one, cov="hc1") for one in (OwnCounts(1.0), "poisson")
    )
    assert model.converged
    assert_allclose(model.predict(frame), peer.predict(frame), rtol=1e-8)


@pytest.fixture
def orphan(tmp_path, monkeypatch):
    """A file whose class is not defined here."""
    model, path = lw.fit("large ~ x", FRAME, loss=OwnCounts(0.5)), tmp_path / "model.json"
    model.save(path)
    monkeypatch.setattr(OwnCounts, "__module__", "elsewhere")
    return model, path


def test_without_its_class_it_shows_but_never_predicts_logs(orphan):
    model, path = orphan
    loaded = lw.load(path)
    assert loaded.summary() == model.summary()
    with pytest.raises(lw.UsageError, match="loss="):
        loaded.predict(FRAME)


@pytest.mark.parametrize("given", [OwnCounts, OwnCounts(0.5)])
def test_the_loss_can_be_given_back(orphan, given):
    model, path = orphan
    assert (lw.load(path, loss=given).predict(FRAME) == model.predict(FRAME)).all()


def test_another_parameter_is_refused(orphan):
    with pytest.raises(lw.UsageError, match=r"rate=0\.5"):
        lw.load(orphan[1], loss=OwnCounts(0.6))
