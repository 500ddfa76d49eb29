"""The parameters that `axon run -p` or papermill has injected into a run."""

import ast

from axon_nb.core.hashing import digest

HEADING = "# Parameters\n"
"""How both begin the cell that they inject."""


def digest_of(code: str) -> str | None:
    """Return the digest of the values that a cell of parameters sets, or None for any other cell."""
    if not code.startswith(HEADING):
        return None
    try:
        return digest(sorted(map(ast.unparse, ast.parse(code).body)))
    except (SyntaxError, ValueError):
        return None


def side_file_key(code: str) -> str:
    """Return what tells parameter sets apart in a side file, without spelling out their values."""
    return digest(sorted(code.removeprefix(HEADING).splitlines()))[:8]
