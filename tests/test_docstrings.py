"""Every public class, method and function has a complete numpydoc docstring."""

import importlib
import inspect
import pkgutil

import pytest
from numpydoc.validate import validate

import sksurv_ic

MATTERS_OF_TASTE = {
    "ES01",  # no extended summary
    "EX01",  # no Examples
    "GL01",  # the summary is on the line of the opening quotes
    "GL02",  # the closing quotes are not on a line of their own
    "RT02",  # a single return value has a name
    "SA01",  # no See Also
}


def is_ours(member):
    is_code = inspect.isclass(member) or inspect.isroutine(member)
    return is_code and (getattr(member, "__module__", None) or "").startswith("sksurv_ic")


def public_members(owner):
    """Those in `__all__`, or else all that have no underscore and were not imported."""
    if hasattr(owner, "__all__"):
        return {name: getattr(owner, name) for name in owner.__all__}
    return {
        name: member
        for name, member in inspect.getmembers(owner, is_ours)
        if not name.startswith("_")
        and (inspect.isclass(owner) or member.__module__ == owner.__name__)
    }


def public_names():
    """One name for each object, so that an inherited method is checked once."""
    modules = [sksurv_ic] + [
        importlib.import_module(f"sksurv_ic.{module.name}")
        for module in pkgutil.iter_modules(sksurv_ic.__path__)
        if not module.name.startswith("_")
    ]
    names = {}
    for module in modules:
        for name, member in public_members(module).items():
            if not is_ours(member):
                continue
            names.setdefault(member, f"{module.__name__}.{name}")
            if inspect.isclass(member):
                for method_name, method in public_members(member).items():
                    function = inspect.unwrap(getattr(method, "__func__", method))
                    names.setdefault(function, f"{names[member]}.{method_name}")
    return sorted(names.values())


@pytest.mark.parametrize("name", public_names())
def test_docstring(name):
    errors = validate(name)["errors"]
    problems = [f"{code}: {text}" for code, text in errors if code not in MATTERS_OF_TASTE]
    assert not problems, "\n".join(problems)
