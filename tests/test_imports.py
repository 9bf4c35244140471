"""Imports run one way, between files and between folders. Those in functions and for typing count too."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    ["runtime"],
    ["formula"],
    ["storage"],
    ["stats", "files", "simulate"],
    ["cube"],
    ["study"],
    ["results"],
    ["plots"],
    ["report"],
    ["analyses"],
    ["cli", "compat"],
]
HEIGHTS = {name: height for height, layer in enumerate(LAYERS, start=1) for name in layer}
WRITING = ("report", "to_excel", "methods", "save")


def writers_imported(module, tree):
    """The one exception: a result's method that writes it out imports its writer when called."""
    methods = (each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef) and each.name in WRITING)
    found = {node for method in methods for node in ast.walk(method) if isinstance(node, ast.ImportFrom)}
    return found if module[:2] == ("cytepool", "results") else set()


def imports(package, root=ROOT):
    """Each module of a package with each name that it imports, both as tuples of their dotted parts."""
    for path in sorted((root / package).rglob("*.py")):
        module = path.relative_to(root).with_suffix("").parts
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for node in set(ast.walk(tree)) - writers_imported(module, tree):
            if isinstance(node, ast.Import):
                yield from ((module, tuple(alias.name.split("."))) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((module, (*node.module.split("."), alias.name)) for alias in node.names)


def described(pairs):
    return [f"{'.'.join(module)} imports {'.'.join(name)}" for module, name in pairs]


def is_allowed(part, name):
    """Whether a part of cytepool may import a name of cytepool's."""
    if part in ("__init__", "__main__", "cli") or name[1:2] == (part,):
        return True
    if part in ("options", "declarations") and name[1] in ("runtime", "stats", "formula"):
        return True  # For checks and types, when they are needed.
    if len(name) == 1 or name[1] in import_module("cytepool").__all__:
        return False  # The package itself leads to the analyses.
    return name[1] not in HEIGHTS or HEIGHTS[name[1]] < HEIGHTS.get(part, 0)


def is_public(name):
    """Whether a name is exported by cytepool or by one of the packages and modules directly in it."""
    if len(name) < 3:
        return not name[-1].startswith("_") or name[-1] == "__version__"
    module = import_module(".".join(name[:2]))
    is_package = hasattr(module, "__path__")
    return len(name) == 3 and (name[2] in module.__all__ if is_package else not name[2].startswith("_"))


def imported_file(name, root):
    """The file that holds an imported name. For what a package exports, that is its `__init__`."""
    for end in range(len(name), 0, -1):
        for parts in (name[:end], (*name[:end], "__init__")):
            if root.joinpath(*parts).with_suffix(".py").exists():
                return parts
    return None


def circle(package, root=ROOT):
    """A circle of imports among the files, or among the folders and files that share a folder, or None."""
    files, siblings = defaultdict(set), defaultdict(set)
    for module, name in imports(package, root):
        target = imported_file(name, root) if name[0] == package else None
        if target is None or target == module:
            continue
        files[module].add(target)
        depth = next(i for i, pair in enumerate(zip(module, target, strict=False), 1) if pair[0] != pair[1])
        siblings[module[:depth]].add(target[:depth])
    for graph in (files, siblings):
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            return " <- ".join("/".join(parts) for parts in error.args[1])
    return None


@pytest.mark.parametrize("package", ["cytepool", "rparity"])
def test_imports_make_no_circle(package):
    assert circle(package) is None


@pytest.mark.parametrize(
    "sources",
    [
        {"a": "import p.b", "b": "def f():\n    from p.a import x"},
        {"a": "from p import b", "b": "if TYPE_CHECKING:\n    from p.a import X"},
        {"f/__init__": "from p.f.a import x", "f/a": "from p.f import y"},
        {"f/a": "import p.g.a", "f/b": "", "g/a": "", "g/b": "import p.f.b"},
    ],
)
def test_a_planted_circle_is_found(sources, tmp_path):
    for name, source in sources.items():
        (tmp_path / "p" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "p" / f"{name}.py").write_text(source)
    assert " <- " in circle("p", tmp_path)


def test_every_package_has_a_layer():
    assert {path.parent.name for path in ROOT.glob("cytepool/*/__init__.py")} <= set(HEIGHTS)


def test_cytepool_imports_downwards():
    own = [(module, name) for module, name in imports("cytepool") if name[0] == "cytepool"]
    assert own
    assert described((module, name) for module, name in own if not is_allowed(module[1], name)) == []


def test_cytepool_needs_no_r():
    assert described(pair for pair in imports("cytepool") if pair[1][0] in ("rparity", "rpy2")) == []


def test_rparity_uses_public_names():
    used = [(module, name) for module, name in imports("rparity") if name[0] == "cytepool"]
    outside_cli = [(module, name) for module, name in used if not module[2:3] == name[1:2] == ("cli",)]
    assert outside_cli
    assert described(pair for pair in outside_cli if not is_public(pair[1])) == []
