"""The shape of the package, where the import rules in pyproject.toml cannot see it."""

import ast
from pathlib import Path

import networkx as nx

ROOT = Path(__file__).parents[1]


def nodes(*folders):
    """Each node of each file, with the file's dotted name."""
    for file in (file for folder in folders for file in (ROOT / folder).rglob("*.py")):
        name = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        yield from ((name, node) for node in ast.walk(ast.parse(file.read_text("utf-8"))))


def imports():
    """Those inside functions and under TYPE_CHECKING count too."""
    found = list(nodes("emergence_jax"))
    graph = nx.DiGraph()
    graph.add_nodes_from(name for name, _ in found)
    for name, node in found:
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{name} has a relative import"
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            graph.add_edges_from((name, file if file in graph else node.module) for file in inner)
        elif isinstance(node, ast.Import):
            graph.add_edges_from((name, alias.name) for alias in node.names)
    return graph


def test_no_files_import_each_other_in_a_circle():
    graph = imports()
    assert graph.has_edge("emergence_jax.cli.report", "emergence_jax.report.publish")  # Lazily.
    assert [files for files in nx.strongly_connected_components(graph) if len(files) > 1] == []


def test_no_class_derives_from_experiment():
    found = nodes("emergence_jax", "configs", "examples")
    classes = [node for _, node in found if isinstance(node, ast.ClassDef)]
    bases = {ast.unparse(base).rpartition(".")[2] for node in classes for base in node.bases}
    assert "Task" in bases and "Experiment" not in bases


def test_reports_and_commands_compute_no_statistic():
    """Those belong to `analysis` and `theory`."""

    def calls(*packages):
        found = nodes(*(f"emergence_jax/{package}" for package in packages))
        return {
            (name, ast.unparse(node.func).rpartition(".")[2].removeprefix("nan"))
            for name, node in found
            if isinstance(node, ast.Call)
        }

    words = "mean median quantile percentile average std var sem corr polyfit lstsq mean_estimate "
    statistics = (words + "fit_law fit_power_law find_transition find_transitions").split()
    assert {"median", "fit_law"} <= {called for _, called in calls("analysis")}
    assert [call for call in calls("report", "cli") if call[1] in statistics] == []
