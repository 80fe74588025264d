"""Long columns of labels, which are spared a look at each distinct cell where that is safe."""

import numpy as np
import pytest

import leastwise as lw


@pytest.mark.parametrize(
    ("odd", "meant"), [(" a", "a"), ("a\t", "a"), ("a\u200b", "a"), ("NA", ""), ("3.0", "3")]
)
def test_one_late_cell_is_read_as_it_would_be_in_a_short_file(tmp_path, odd, meant):
    labels = ["a", "b", "3"] * 2_000
    y = np.random.default_rng(0).normal(size=len(labels) + 1)
    fits = []
    for last in odd, meant:
        lines = (f"{value},{label}\n" for value, label in zip(y, [*labels, last], strict=True))
        (path := tmp_path / "data.csv").write_text("y,g\n" + "".join(lines), encoding="utf-8")
        fits.append(lw.fit("y ~ C(g)", path))
    assert fits[0].terms == fits[1].terms
    assert fits[0].coef == pytest.approx(fits[1].coef)
