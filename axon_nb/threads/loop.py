"""The one event loop that every call runs on, whoever makes it."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from axon_nb.core.errors import UsageError

T = TypeVar("T")
TICK = 0.05
GRACE = 0.8
"""The seconds that an interrupt waits for the partial turn to be saved."""

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process id, since a fork has no threads


def _loop() -> asyncio.AbstractEventLoop:
    if (pid := os.getpid()) not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(pid, loop) is loop:
            threading.Thread(target=loop.run_forever, name="axon", daemon=True).start()
        else:
            loop.close()
    return _loops[pid]


def _start(work: Coroutine[Any, Any, T]) -> tuple[Future[T], Callable[[], object]]:
    """A future that is done only once the work has ended, even if cancelled, and the way to cancel it."""
    loop, tasks = _loop(), []
    ended: Future[T] = Future()
    ended.set_running_or_notify_cancel()

    def finish(task: asyncio.Task[T]) -> None:
        if error := asyncio.CancelledError() if task.cancelled() else task.exception():
            ended.set_exception(error)
        else:
            ended.set_result(task.result())

    def begin() -> None:
        tasks.append(loop.create_task(work))
        tasks[0].add_done_callback(finish)

    loop.call_soon_threadsafe(begin)
    return ended, lambda: loop.call_soon_threadsafe(lambda: tasks[0].cancel())


def run(work: Coroutine[Any, Any, T], tick: Callable[[], None] = lambda: None) -> T:
    """Block until the work is done, calling `tick` meanwhile. An interrupt cancels it."""
    if asyncio._get_running_loop() is _loop():
        work.close()
        raise UsageError(
            "An async tool cannot make a blocking call. Await it, or make the tool a plain function."
        )
    ended, cancel = _start(work)
    try:
        while not wait([ended], TICK).done:
            tick()
    except BaseException:
        cancel()
        wait([ended], GRACE)
        raise
    return ended.result()


async def join(work: Coroutine[Any, Any, T]) -> T:
    """Await the work from any loop."""
    ended, cancel = _start(work)
    waiter = asyncio.wrap_future(ended)
    waiter.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        return await asyncio.shield(waiter)
    except asyncio.CancelledError:
        cancel()
        await asyncio.wait([waiter], timeout=GRACE)
        raise
