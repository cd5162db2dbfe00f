"""The package as a whole: its layers, its version and its source distribution."""

import re
import shutil
import tarfile

import pytest
from conftest import ROOT

import mlm_numba

LINT = "from importlinter.cli import lint_imports; raise SystemExit(lint_imports(no_cache=True))"


@pytest.fixture
def installed(tmp_path):
    """The package as an install lays it out, in the folder where the `python` fixture runs."""
    package, ignore = tmp_path / "mlm_numba", shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "mlm_numba", package, ignore=ignore)
    for name in "solvers", "initializers":
        shutil.copytree(ROOT / name, package / name, ignore=ignore)
    shutil.copy(ROOT / "setup.cfg", tmp_path)
    return package


def test_imports_run_one_way(installed, python):
    done = python("-c", LINT, check=False, PYTHONUTF8="1")
    assert done.returncode == 0, done.stdout


def test_every_form_of_upward_import_is_caught(installed, python):
    upward = {
        "arrays.py": "import mlm_numba.registry",
        "solvers/lm.py": "from mlm_numba import solving",
        "runtime/jit.py": "from ..steps import dot",
    }
    for file, line in upward.items():
        with (installed / file).open("a") as source:
            source.write(line)
    report = python("-c", LINT, check=False, PYTHONUTF8="1").stdout
    found = set(re.findall(r"mlm_numba.(\w+) is not allowed to import", report))
    assert found == {"arrays", "solvers", "runtime"}


def test_the_changelog_begins_with_this_version():
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    assert re.findall(r"^## (\S+)", changelog, re.M)[0] == mlm_numba.__version__


def test_the_source_distribution_has_all_that_the_tests_read(python, tmp_path):
    ignore = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "results")
    shutil.copytree(ROOT, tmp_path, ignore=ignore, dirs_exist_ok=True)
    folders = "tests", "docs", "notebooks", "solvers", "initializers", "experiments", "mlm_numba"
    needed = {path for name in folders for path in (tmp_path / name).rglob("*.*")}
    python("-c", "from setuptools.build_meta import build_sdist; build_sdist('dist')")
    with tarfile.open(*(tmp_path / "dist").iterdir()) as archive:
        packed = {tmp_path / name.partition("/")[2] for name in archive.getnames()}
    assert needed | {tmp_path / "CHANGELOG.md"} <= packed
