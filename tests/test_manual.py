"""The manual's links, its code, and the examples in docstrings."""

import doctest
import importlib
import pkgutil
import re
import sys
import types
from pathlib import Path

import pytest

import emergence_jax
from emergence_jax import files, theory

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = r"emergence_jax(\.config\.source|\.views|\.files\.tables|\.theory(\.\w+)?)?"


def code(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs code as a notebook's cells, in an empty folder, and gives its variables."""
    module = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", module)
    monkeypatch.chdir(tmp_path)

    def run(*cells):
        for cell in cells:
            exec(cell, vars(module))
        return module

    return run


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_pages_import_public_names_only():
    imported = {
        module
        for page in PAGES
        for module in re.findall(r"(?:from|import) (emergence_jax\S*)", "".join(code(page)))
    }
    assert "emergence_jax" in imported
    assert [module for module in imported if not re.fullmatch(PUBLIC, module)] == []


@pytest.mark.parametrize("package", [files, theory])
def test_examples_in_docstrings(package, monkeypatch):
    monkeypatch.chdir(ROOT)
    modules = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    results = [doctest.testmod(importlib.import_module(module.name)) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_the_pages_on_theory(notebook):
    names = notebook(*code("docs/coverage.md"), *code("docs/percolation.md"))
    assert names.analysis.implied() == ["r"]
    assert names.result.clusters.largest_cluster.shape == (100, 3)


@pytest.mark.slow
def test_the_tutorial(notebook):
    task, question, *runs = code("docs/tutorial.md")
    # To settle takes minutes. tests/experiment/test_settle.py runs that search on a quicker task.
    quicker = "config |= {'model': {'layers': 1, 'width': 32}, 'train': {'steps': 300}}"
    names = notebook(task, question, quicker, *runs)
    fits = {fit["name"]: fit for fit in names.run.summary["fits"]}
    # To see a given share of n² pairs takes a number of draws that grows as n².
    assert all(1.7 < fits[name]["exponent"] < 2.3 for name in ("model", "lookup", "symmetry"))
    assert Path("law.png").stat().st_size > 0
    assert names.onset.summary["fits"][0]["name"] == "model"


def test_the_config_in_the_readme_suits_the_task_of_the_tutorial(notebook):
    setup, _, call = code("README.md")[0].rstrip().rpartition("\n")
    names = notebook(code("docs/tutorial.md")[0], "MyTask = SymmetricTable", setup)
    assert "ej.run_sweep(config" in call
    assert len(emergence_jax.sample(names.config, 3)) == 3


@pytest.mark.slow
def test_the_page_on_python(notebook):
    names = notebook(*code("docs/python.md"))
    assert names.run.finished
    assert set(names.run.members["optimizer.decay"]) == {0.9, 0.99}
