import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets, which is not part of the repository."""
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("MLM_DATA_DIR", beside))
    if not folder.is_dir():
        pytest.skip("needs the real data sets: set MLM_DATA_DIR to their folder")
    return folder
