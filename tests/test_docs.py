"""The manual's snippets and the notebooks run."""

import importlib
import re
import shlex

import pytest
from conftest import ROOT

import mlm_numba

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if snippets(p, "python")], ids=lambda p: p.name)
def test_python_snippets(page, python, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(snippets(page, "python")), "utf-8")
    assert "Warning" not in python("page.py", PYTHONUTF8="1").stderr


def test_commands_use_options_that_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").touch()
    text = "".join(block for page in PAGES for block in snippets(page, "sh")).replace("\\\n", "")
    commands = re.findall(r"python -m (experiments\.\w+)(.*)", text)
    assert len(commands) > 10
    for name, options in commands:
        is_package = name.endswith(("benchmark", "ranging"))
        module = importlib.import_module(name + ".__main__" * is_package)
        with pytest.raises(SystemExit, match="0"):
            module.main([*shlex.split(options, comments=True), "--list"])


def test_kernprof_as_the_manual_shows(python, tmp_path):
    pytest.importorskip("line_profiler")
    (tmp_path / "script.py").write_text(snippets(ROOT / "docs" / "profiling.md", "python")[-1])
    report = python("-m", "kernprof", "-lv", "script.py", NUMBA_DISABLE_JIT="1").stdout
    assert re.search(r"\n +\d+ +[1-9]\d+ .*shifted_step\(point", report)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in mlm_numba.__all__ if name not in text] == []


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda p: p.stem)
def test_notebooks(path, tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=str(tmp_path), timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
