"""The open connections of each Store.

They are kept here and not in the Store, because a forked child may go on using a Store that its parent made,
and must never use or close the parent's connections.
"""

from threading import Lock, Semaphore
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from axon_nb.runtime import Part
from axon_nb.store.db import Store

C = TypeVar("C")


class Pool(Generic[C]):
    """One Store's connections in this process. At most `size` are in use at once."""

    def __init__(self, size: int) -> None:
        self.idle: list[C] = []
        self.slots = Semaphore(size)  # held while a connection is in use
        self.starting = Lock()  # held while starting the process to connect to


class Pools(Part):
    """The Pool of every Store in this process. A forked child starts with none."""

    def __init__(self) -> None:
        self._pools: WeakKeyDictionary[Store, Pool[Any]] = WeakKeyDictionary()

    def of(self, store: Store, size: int) -> Pool[Any]:
        """Return the store's pool, which is made on first use."""
        return self._pools.get(store) or self._pools.setdefault(store, Pool(size))
