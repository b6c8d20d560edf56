"""Rules for the source that import-linter cannot state."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

import grimp

from support.machine import REPO

PACKAGES = ("orkas_host", "pkgcli/orkas_pkg", "skills/orkas_skills", "bridge/orkas_bridge")


def nodes():
    files = (file for package in PACKAGES for file in (REPO / package).rglob("*.py"))
    return (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))


def test_no_files_import_each_other():
    graph = grimp.build_graph(*(each.rpartition("/")[2] for each in PACKAGES), cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "orkas_host.app.host" in TopologicalSorter(imports).static_order()  # It raises on a cycle.


def test_each_class_name_is_defined_once():
    names = Counter(node.name for node in nodes() if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
