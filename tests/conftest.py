import subprocess
import sys
from importlib import resources

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def penguins():
    return str(resources.files("leastwise") / "data" / "penguins.csv")


@pytest.fixture
def run(tmp_path):
    """Run the command in a scratch folder, and check that it shows no traceback."""

    def run(*arguments, status=0, **options):
        done = subprocess.run(
            [sys.executable, "-m", "leastwise", *map(str, arguments)],
            cwd=tmp_path,
            encoding="utf-8",
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run
