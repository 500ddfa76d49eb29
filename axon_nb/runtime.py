"""The one object that owns a process's changing state: its event loop, queues, caches and notebook link."""

import os
import sys
from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, Self, TypeVar, cast

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Part:
    """One piece of the process's state. The runtime makes it on first use, with no arguments."""

    def before_fork(self) -> None:
        """Get ready for the process to be forked."""

    def after_fork(self) -> Self:
        """Return what a forked child starts with. Threads, locks and connections do not survive a fork."""
        return type(self)()


P = TypeVar("P", bound=Part)


class Runtime:
    """`runtime[Queues]` is this process's one `Queues`, and likewise for every other kind of Part."""

    def __init__(self) -> None:
        self.parts: dict[type[Part], Part] = {}

    def __getitem__(self, kind: type[P]) -> P:
        return cast(P, self.parts[kind] if kind in self.parts else self.parts.setdefault(kind, kind()))

    def before_fork(self) -> None:
        for part in list(self.parts.values()):
            part.before_fork()

    def after_fork(self) -> None:
        self.parts = {kind: part.after_fork() for kind, part in self.parts.items()}


class Recent(Generic[K, V]):
    """A cache that keeps the `size` values that were used last. Safe to use from any thread."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, Lock()
        self._values: OrderedDict[K, V] = OrderedDict()

    def get(self, key: K, make: Callable[[], V]) -> V:
        """Return the value for `key`, calling `make` if there is none."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
        made = make()
        with self._lock:
            value = self._values.setdefault(key, made)
            if len(self._values) > self._size:
                self._values.popitem(last=False)
            return value

    def drop(self, key: K) -> None:
        with self._lock:
            self._values.pop(key, None)


runtime = Runtime()
if sys.platform != "win32":
    os.register_at_fork(before=runtime.before_fork, after_in_child=runtime.after_fork)
