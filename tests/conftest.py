import os
import subprocess
import sys
from pathlib import Path

import pytest

from mlm_numba.registry import REGISTRIES

ROOT = Path(__file__).resolve().parents[1]
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets, which is not part of the repository."""
    beside = ROOT.parent / "shared" / "data"
    folder = Path(os.environ.get("MLM_DATA_DIR", beside))
    if not folder.is_dir():
        pytest.skip("needs the real data sets: set MLM_DATA_DIR to their folder")
    return folder


@pytest.fixture(autouse=True)
def own_registries():
    """Parts that a test registers end with it."""
    before = {registry: dict(registry.parts) for registry in REGISTRIES.values()}
    yield
    for registry, parts in before.items():
        registry.parts = parts


@pytest.fixture
def python(tmp_path):
    """Run Python in a new process, in an empty folder, and return it finished."""

    def run(*arguments, check=True, **environment):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run
