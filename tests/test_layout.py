"""The package's parts import only downward, and only the ensemble imports other model families.

The tests read the source files, so they also see imports inside functions. A module or an imported
name is written as a tuple of its dotted parts, such as ``("_models", "trees", "forest")``.
"""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import sksurv_ic

type DottedName = tuple[str, ...]

ROOT = Path(sksurv_ic.__file__).parent
# A part may import those before it. Everything else, such as metrics and plotting, comes last.
LAYERS = [
    "_typing",
    "exceptions",
    "_utils",
    "target",
    "_data",
    "_design",
    "_likelihood",
    "_optimize",
    "_curves",
    "_inference",
    "_baselines",
    "_models",
]
# A reader should be able to take in a folder at a glance.
MAX_MODULES_PER_FOLDER = 20
PATHS = [path.relative_to(ROOT) for path in ROOT.rglob("*.py")]


@cache
def parsed(path: Path) -> ast.Module:
    """Return a source file's syntax tree. Only the test worker that needs it pays for it."""
    return ast.parse((ROOT / path).read_text())


def imported_names(module: DottedName, nodes: Iterable[ast.AST]) -> Iterator[DottedName]:
    """Yield the absolute name of everything that these nodes of one of our modules import."""
    package = ".".join(["sksurv_ic", *module[:-1]])
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield (*source.split("."), alias.name)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                yield tuple(alias.name.split("."))


@cache
def all_imports() -> list[tuple[DottedName, DottedName]]:
    """Return pairs of a module, named from within the package, and an absolute name it imports."""
    pairs = []
    for path in PATHS:
        module = path.with_suffix("").parts
        pairs += [(module, name) for name in imported_names(module, ast.walk(parsed(path)))]
    return pairs


def internal_imports() -> list[tuple[DottedName, DottedName]]:
    """Return the imports of our own names, with both sides named from within the package."""
    return [(module, name[1:]) for module, name in all_imports() if name[0] == "sksurv_ic"]


def layer_of(name: DottedName) -> int:
    """Return the position in `LAYERS` of a name from within the package."""
    return LAYERS.index(name[0]) if name[0] in LAYERS else len(LAYERS)


def test_nothing_imports_upward():
    assert len(internal_imports()) > 500  # or else the imports were not found
    upward = [
        (module, name) for module, name in internal_imports() if layer_of(name) > layer_of(module)
    ]
    assert upward == []


def test_no_family_but_the_ensemble_imports_another():
    """Every family may import the base classes.

    The ensemble is the one family that may import others, since they are its default members.
    """
    among_models = [
        (module, name) for module, name in internal_imports() if module[0] == name[0] == "_models"
    ]
    assert among_models
    forbidden = []
    for module, name in among_models:
        importing_family = module[1]
        imported_family = name[1]
        if importing_family != "ensemble" and imported_family not in (importing_family, "base"):
            forbidden.append((module, name))
    assert forbidden == []


def test_no_private_name_is_imported_from_another_library():
    external = [name for _, name in all_imports() if name[0] not in ("sksurv_ic", "__future__")]
    private = [name for name in external if any(part.startswith("_") for part in name)]
    assert private == []


def test_no_module_needs_matplotlib_to_be_imported():
    def statements_run_on_import(node):
        """Yield all that lies outside functions and outside ``if TYPE_CHECKING``."""
        for child in ast.iter_child_nodes(node):
            is_for_types = isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"
            if not isinstance(child, ast.FunctionDef) and not is_for_types:
                yield child
                yield from statements_run_on_import(child)

    libraries = {
        name[0]
        for path in PATHS
        for name in imported_names(path.parts, statements_run_on_import(parsed(path)))
    }
    assert "numpy" in libraries
    assert "matplotlib" not in libraries


def test_no_estimator_has_more_than_five_of_our_classes_above_it():
    public = [getattr(sksurv_ic, name) for name in sksurv_ic.__all__]
    classes = [item for item in public if isinstance(item, type)]
    assert len(classes) > 10
    for cls in classes:
        ancestors = [base for base in cls.__mro__[1:] if base.__module__.startswith("sksurv_ic")]
        assert len(ancestors) <= 5, cls


def test_no_folder_has_more_than_twenty_modules():
    modules_by_folder = Counter(path.parent for path in PATHS)
    assert max(modules_by_folder.values()) <= MAX_MODULES_PER_FOLDER
