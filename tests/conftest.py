import gc
from importlib import resources

import pytest
from commands import in_new_process, in_this_process
from hypothesis import HealthCheck, settings

from leastwise.running.threads import borrow_blas_threads

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The peers' modules are a million objects, which every full search for garbage would go through.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def blas_threads():
    """One for BLAS, whose threads would wait for busy cores. Our own pools keep all of theirs."""
    with borrow_blas_threads():
        yield


@pytest.fixture(scope="session")
def penguins():
    return str(resources.files("leastwise") / "data" / "penguins.csv")


@pytest.fixture
def unrendered(monkeypatch):
    """For tests that read only a report's words: its figures are made, but not turned into SVG."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *given, **options: None)


@pytest.fixture
def run(tmp_path):
    """Run the command in a scratch folder, and check that it shows no traceback.

    It gets a process of its own if `afresh`, or given any option of `subprocess.run`.
    """

    def run(*arguments, status=0, afresh=False, **options):
        way = in_new_process if afresh or options else in_this_process
        done = way(list(map(str, arguments)), tmp_path, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run
