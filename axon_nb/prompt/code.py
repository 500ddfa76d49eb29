"""Shows a function or class as text."""

import inspect
import re
import textwrap
from typing import Any

ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_LIBRARY = re.compile(r"(site|dist)-packages|/lib/python3|\\Lib\\|^<(frozen|string)")


def source(value: Any) -> str:
    """Return the user's own code as source, and a library's, which varies by version, as a signature."""
    name = getattr(value, "__qualname__", type(value).__name__)
    try:
        if _is_written(value):
            return textwrap.dedent(inspect.getsource(value)).rstrip()
    except (OSError, TypeError):
        pass
    try:
        signature = ADDRESS.sub("", str(inspect.signature(value)))
    except (ValueError, TypeError):
        signature = "(...)"
    if not inspect.isclass(value):
        return f"def {name}{signature}"
    # Python keeps no source for a class that a cell defines, but does for its methods.
    members = vars(value).values() if value.__module__ == "__main__" else ()
    methods = (m for m in members if inspect.isfunction(m) and _is_written(m))
    return "\n".join([f"class {name}{signature}", *(textwrap.indent(source(m), "    ") for m in methods)])


def _is_written(value: Any) -> bool:
    """Return whether the user wrote this, and not a library or its code generator."""
    return not _LIBRARY.search(inspect.getfile(inspect.unwrap(value)))
