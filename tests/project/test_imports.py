"""No file imports itself by way of others, even inside a function or for the type checker."""

import ast
import graphlib
from pathlib import Path

import pytest

import polyad


def imports(node, modules, lazy=None):
    """The modules that a tree imports. A package lists for the type checker the submodules that it loads late."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "write the whole name"
        yield from (name if (name := f"{node.module}.{a.name}") in modules else node.module for a in node.names)
    for child in ast.iter_child_nodes(node):
        is_for_types = isinstance(child, ast.If) and ast.unparse(child.test).endswith("TYPE_CHECKING")
        yield from (name for name in imports(child, modules) if not (is_for_types and name.rpartition(".")[0] == lazy))


def circle_in(package):
    files = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    graph = {name: set(imports(ast.parse(path.read_text("utf-8")), files, name)) for name, path in files.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_imports_have_no_circle():
    assert circle_in(Path(polyad.__file__).parent) == []


@pytest.mark.parametrize("around", ["", "def f(): ", "if TYPE_CHECKING: "])
@pytest.mark.parametrize("statement", ["import p.a", "from p import a", "from p.a import x"])
def test_a_circle_is_found_however_it_is_written(tmp_path, around, statement):
    (package := tmp_path / "p").mkdir()
    (package / "__init__.py").write_text("if TYPE_CHECKING: from p import a")
    (package / "a.py").write_text("import p, p.b")
    (package / "b.py").write_text("")
    assert circle_in(package) == []
    (package / "b.py").write_text(around + statement)
    assert set(circle_in(package)) == {"p.a", "p.b"}
