"""Tells the user's own code from installed code, which differs between machines."""

import functools
import sys
import sysconfig
from pathlib import Path
from types import FunctionType, ModuleType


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
