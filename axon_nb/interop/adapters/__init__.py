"""Threads as the memory of other frameworks' agents. Each module is imported by its own name."""

from importlib.util import find_spec

from axon_nb.core.errors import UsageError


class MissingExtra(UsageError, ImportError):
    """The framework that an adapter needs is not installed."""


def require(module: str, extra: str) -> None:
    """Raise MissingExtra, which says what to install, unless `module` can be imported."""
    if find_spec(module) is None:
        raise MissingExtra(f'This adapter needs {extra}. Install it with: pip install "axon-nb[{extra}]"')
