"""Child processes and the file locks that order them."""

import asyncio
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

POLL_SECONDS = 0.05


def spawn(module: str, *arguments: object, **options: Any) -> "subprocess.Popen[bytes]":
    """Run a module of this package, out of reach of the kernel's Interrupt and Restart."""
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        options["start_new_session"] = True
    # -P: a file beside the notebook must not shadow a library.
    command = [sys.executable, "-P", "-m", f"{__package__}.{module}", *map(str, arguments)]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)
    threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie
    return process


def take(path: Path, wait: float = 0) -> FileLock | None:
    """The lock, now held, or None if someone else holds it."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        return None
    return lock


def is_held(path: Path) -> bool:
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
