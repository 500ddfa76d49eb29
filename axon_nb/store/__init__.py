"""The store, where threads are kept: a DuckDB file or a PostgreSQL database. Start with `connect`."""

from typing import Self

from axon_nb.core.errors import UsageError
from axon_nb.runtime import Part, runtime
from axon_nb.store.db import Store
from axon_nb.store.locations import shown

__all__ = ["Store", "Stores", "connect", "shown"]


class Stores(Part):
    """The Store for each location that this process has connected to."""

    def __init__(self) -> None:
        self.open: dict[str, Store] = {}

    def after_fork(self) -> Self:
        """Keep them. Their connections are in `pools.Pools`, which a child does not inherit."""
        return self


def connect(location: str) -> Store:
    """Return the Store at a `postgresql://` URL or an absolute path. Nothing is opened until it is used."""
    stores = runtime[Stores].open
    return stores.get(location) or stores.setdefault(location, _new_store(location))


def _new_store(location: str) -> Store:
    """Make the Store for a location. Only its engine is imported, since PostgreSQL's driver is optional."""
    if "://" not in location:
        from axon_nb.store.duckdb.client import Client

        return Client(location)
    if not location.startswith(("postgresql://", "postgres://")):
        raise UsageError(f"{shown(location)} is not a store. Give a file's path or a postgresql:// URL.")
    try:
        from axon_nb.store.postgres import Postgres
    except ImportError:
        raise UsageError("A PostgreSQL store needs an extra: pip install 'axon-nb[postgres]'") from None
    return Postgres(location)
