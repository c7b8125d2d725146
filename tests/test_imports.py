"""The import rules that `lint-imports` does not state."""

import graphlib
import pkgutil
import re
from pathlib import Path

import grimp
import pytest

import densedet

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_no_files_import_each_other_in_a_circle():
    """Imports for types alone count too, but for those with which the package names its own API."""
    graph = grimp.build_graph("densedet", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules - {"densedet"}}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 300


@pytest.mark.parametrize(("folder", "other"), [("tests", "benchmarks"), ("benchmarks", "tests")])
def test_tests_and_benchmarks_do_not_import_each_other(folder, other):
    files = {file: file.read_text() for file in (ROOT / folder).rglob("*.py")}
    assert files
    assert not [file for file, text in files.items() if re.search(rf"^\s*(from|import) {other}\b", text, re.MULTILINE)]


def test_no_module_hides_a_name_of_the_api():
    assert set(densedet.__all__).isdisjoint(each.name for each in pkgutil.iter_modules(densedet.__path__))
