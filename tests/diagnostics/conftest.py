import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 150
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice(list("abc"), n)})
    frame["z"] = frame.x + rng.lognormal(size=n)
    frame["w"], frame["firm"] = rng.uniform(0.3, 3, n), rng.integers(20, size=n)
    frame["y"] = 1 + frame.x + (frame.g == "b") + rng.normal(size=n)
    frame["c"] = (frame.x + rng.logistic(size=n) > 0).astype(int)
    frame["k"] = np.digitize(frame.x + rng.logistic(size=n), [-1, 1])
    return frame
