"""Imports run one way, as docs/contributing.md lays out. Those inside functions count too."""

import ast
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = [["formula"], ["stats", "files", "simulate"], ["cube"], ["analyses"], ["plots"], ["cli"]]
HEIGHTS = {name: height for height, layer in enumerate(LAYERS, start=1) for name in layer}


def imports(package):
    """Each module of a package with each name that it imports, both as tuples of their dotted parts."""
    for path in sorted((ROOT / package).rglob("*.py")):
        module = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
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
    if len(name) == 1 or name[1] in import_module("cytepool").__all__:
        return False  # The package itself leads to the analyses.
    return name[1] not in HEIGHTS or HEIGHTS[name[1]] < HEIGHTS.get(part, 0)


def is_public(name):
    """Whether a name is exported by cytepool or by one of the packages and modules directly in it."""
    if len(name) < 3:
        return not name[-1].startswith("_") or name[-1] == "__version__"
    exported = getattr(import_module(".".join(name[:2])), "__all__", None)
    return len(name) == 3 and (not name[2].startswith("_") if exported is None else name[2] in exported)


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
    outside_cli = [(module, name) for module, name in used if not module[1:2] == name[1:2] == ("cli",)]
    assert outside_cli
    assert described(pair for pair in outside_cli if not is_public(pair[1])) == []
