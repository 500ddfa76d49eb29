"""Child processes and the file locks that order them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import Popen
from typing import Any

from filelock import FileLock, Timeout

from axon_nb import processes

POLL_SECONDS = 0.05


def spawn(module: str, *arguments: object, **options: Any) -> "Popen[bytes]":
    """Run a module of this package."""
    return processes.detached_python("-m", f"{__package__}.{module}", *arguments, **options)


def take(path: Path, wait: float = 0) -> FileLock | None:
    """Acquire a file lock and return it, or return None if someone else holds it."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        return None
    return lock


def is_held(path: Path) -> bool:
    """Return whether someone holds a file lock."""
    if lock := take(path):
        lock.release()
    return lock is None


@asynccontextmanager
async def holding(path: Path, on_wait: Callable[[], None] = lambda: None) -> AsyncIterator[None]:
    """Hold a lock against other tasks and processes, without blocking the event loop."""
    if not (lock := take(path)):
        on_wait()
    while not lock:
        await asyncio.sleep(POLL_SECONDS)
        lock = take(path)
    try:
        yield
    finally:
        lock.release()
