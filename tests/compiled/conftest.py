import os
from pathlib import Path

import numpy as np
import pytest

from leastwise.compiled import calls, library

# `make check-c` points this at builds that check their own memory and arithmetic.
FOLDER = Path(os.environ.get("CHECKED_KERNELS", library.FOLDER))


@pytest.fixture(autouse=True, params=library.runnable_builds())
def build(request, monkeypatch):
    """Every test here runs at every width of vector that the processor has."""
    monkeypatch.setattr(calls, "_c", calls._Functions(library.load(request.param, FOLDER)))


@pytest.fixture
def rng():
    return np.random.default_rng(7)
