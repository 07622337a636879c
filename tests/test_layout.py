"""The package's parts import only downward, and no model family imports another."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import sksurv_ic

ROOT = Path(sksurv_ic.__file__).parent
# Everything else, such as metrics and plotting, stands above these.
LAYERS = ["_typing", "exceptions", "target", "_core", "_baselines", "_models"]


def imports():
    """Each (importing module, imported name), as lists of parts without the package's own."""
    for path in ROOT.rglob("*.py"):
        module = path.relative_to(ROOT).with_suffix("").parts
        package = ".".join(["sksurv_ic", *module[:-1]])
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((module, f"{source}.{alias.name}".split(".")) for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((module, alias.name.split(".")) for alias in node.names)


def layer(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


OWN = [(module, name[1:]) for module, name in imports() if name[0] == "sksurv_ic"]


def test_nothing_imports_upward():
    assert len(OWN) > 500
    assert [(module, name) for module, name in OWN if layer(name[0]) > layer(module[0])] == []


def test_no_family_imports_another():
    within = [(module, name) for module, name in OWN if module[0] == name[0] == "_models"]
    assert within
    assert [(module, name) for module, name in within if module[1] != name[1]] == []


def test_no_private_name_is_imported_from_another_library():
    others = (name for _, name in imports() if name[0] not in ("sksurv_ic", "__future__"))
    assert [name for name in others if any(part.startswith("_") for part in name)] == []
