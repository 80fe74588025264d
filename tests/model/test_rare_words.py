"""A model file gives away no word that few texts have."""

import numpy as np
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def notes():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice([f"word{j}" for j in range(40)], 6)) for _ in range(300)]
    y = rng.standard_normal(300)
    for row in range(10):
        texts[row] += " tenfold"
        texts[100 + row] += " ninefold ninefold ninefold" if row else ""
    y[:10], y[101:110] = 9, -9
    return {"text": texts, "y": y}


@pytest.mark.parametrize(
    "fit",
    [
        lambda data: lw.fit("y ~ words(text, bits=14)", data, alpha=0.01, batch_rows=7),
        lambda data: lw.fit("y ~ words(text, ngrams=2)", data, solver="sgd"),
        lambda data: lw.learn("y ~ words(text, bits=14)", data),
    ],
)
def test_a_word_needs_ten_texts(tmp_path, fit):
    fit(notes()).save(tmp_path / "m.json")
    saved = (tmp_path / "m.json").read_text()
    assert "tenfold" in saved
    assert "ninefold" not in saved
