"""Conjugate gradients where columns repeat each other, as hashed levels repeat the intercept."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastwise as lw


@pytest.mark.parametrize("rows", [100, 3000, 50_000])
@pytest.mark.parametrize("levels", [2, 3, 7, 30])
def test_hashed_levels_without_a_penalty_predict_as_dummies_do(rows, levels):
    rng = np.random.default_rng(levels)
    (x, noise), g, h = rng.normal(size=(2, rows)), *rng.integers(0, [[levels], [3]], (2, rows))
    data = {"x": x, "g": g, "h": h, "y": 1000 * (levels % 2) + x + g + noise}
    model = lw.fit("y ~ x + hash(g, bits=16) + hash(h, bits=12)", data)
    columns = np.column_stack([x, np.eye(levels)[g], np.eye(3)[h]])
    expected = columns @ np.linalg.lstsq(columns, data["y"])[0]
    assert_allclose(model.predict(data), expected, atol=1e-6)
