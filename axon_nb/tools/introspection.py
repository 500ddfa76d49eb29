"""Looks at objects without running their code, and tells the user's own code from installed code."""

import contextlib
import functools
import inspect
import sys
import sysconfig
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from axon_nb.tools import usage

MISSING = object()


@functools.lru_cache(maxsize=256)
def is_installed(filename: str) -> bool:
    """Return whether a file belongs to Python, to an installed package or to axon."""
    file, roots = Path(filename), (Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")))
    return bool({"site-packages", "dist-packages"} & set(file.parts)) or any(map(file.is_relative_to, roots))


def is_own(code: FunctionType | ModuleType | type) -> bool:
    """Return whether the user wrote this function, module or class."""
    if isinstance(code, FunctionType):
        filename = code.__code__.co_filename
        if filename.startswith("<"):  # a cell, a frozen module or generated code
            filename = code.__globals__.get("__file__") or ""
        return not (filename and is_installed(filename))
    module = sys.modules.get(code.__module__) if isinstance(code, type) else code
    names = vars(module) if module else {}
    filename = names.get("__file__") or ""
    return names.get("__name__") == "__main__" or (filename.endswith(".py") and not is_installed(filename))


def static_attribute(owner: object, name: str) -> Any:
    """Return an attribute as it is declared, without running a property, or `MISSING`."""
    return inspect.getattr_static(owner, name, MISSING)


def has_own_attributes(value: object) -> bool:
    """Return whether a value is a class of the user's, an instance of one, or a plain namespace."""
    kind = value if issubclass(type(value), type) else type(value)
    assert isinstance(kind, type)
    return (
        is_own(kind)
        or kind is SimpleNamespace
        or (kind.__module__, kind.__name__) == ("argparse", "Namespace")
    )


def stored_attribute(value: object, name: str) -> Any:
    """Return an attribute that an instance itself holds, other than the result of a `cached_property`."""
    declared = static_attribute(type(value), name)
    if issubclass(type(value), type) or isinstance(declared, functools.cached_property):
        return MISSING
    with contextlib.suppress(AttributeError):
        if inspect.ismemberdescriptor(declared):
            return declared.__get__(value)
        return object.__getattribute__(value, "__dict__").get(name, MISSING)
    return MISSING


def functions_of(member: Any) -> list[Any]:
    """Return the functions behind a method or property of a class, and none for any other member."""
    kind = type(member)
    if kind in (staticmethod, classmethod):
        return [member.__func__]
    if kind is property:
        return [each for each in (member.fget, member.fset) if each]
    if kind is functools.cached_property:
        return [member.func]
    return [member] if kind is FunctionType or static_attribute(member, "__wrapped__") is not MISSING else []


def has_own_source(function: Any) -> bool:
    """Return whether a method has source that the user wrote."""
    inner = inspect.unwrap(function)
    return type(inner) is FunctionType and is_own(inner) and usage.of(inner.__code__).source is not None
