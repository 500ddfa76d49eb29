"""The one event loop that every call runs on, whoever makes it."""

import asyncio
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import Context, ContextVar
from traceback import walk_stack
from typing import Any, Generic, TypeVar

from axon_nb.core.errors import UsageError
from axon_nb.runtime import Part, runtime

T = TypeVar("T")
TICK = 0.05
GRACE = 0.8
"""The seconds that an interrupt waits for the partial turn to be saved."""
WORKERS = 256
"""They mostly wait, and start only when needed. With few, a call would queue behind others' waits."""


class Loop(Part):
    """The event loop, on a thread of its own that starts with the first call."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._starting = threading.Lock()

    def get(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._loop.set_default_executor(ThreadPoolExecutor(WORKERS, "axon"))
                threading.Thread(target=self._loop.run_forever, name="axon", daemon=True).start()
            return self._loop

    def before_fork(self) -> None:
        """Wait until no call is importing, since the child would wait for ever for that import's lock."""
        if threading.current_thread().name.startswith("axon"):
            return
        quiet = start = time.monotonic()
        while (now := time.monotonic()) < start + 60:
            if _is_importing():
                quiet = now + 0.5  # one import soon follows another
            elif now >= quiet:
                return
            time.sleep(TICK)


def _is_importing() -> bool:
    ours = {thread.ident for thread in threading.enumerate() if thread.name.startswith("axon")}
    stacks = (walk_stack(top) for ident, top in sys._current_frames().items() if ident in ours)
    return any(frame.f_code.co_name == "_find_and_load" for stack in stacks for frame, _ in stack)


class _Job(Generic[T]):
    """Work on the loop. `ended` is done only once the work has ended, even if it was cancelled."""

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self.ended: Future[T] = Future()
        self.ended.set_running_or_notify_cancel()
        self.errands: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._loop, context = runtime[Loop].get(), Context()
        context.run(_job.set, _job.get(self))  # a call that a tool makes is served by the tool's caller
        self._loop.call_soon_threadsafe(self._begin, work, context)

    def _begin(self, work: Coroutine[Any, Any, T], context: Context) -> None:
        self._task = self._loop.create_task(work, context=context)
        self._task.add_done_callback(self._finish)

    def _finish(self, task: asyncio.Task[T]) -> None:
        if error := asyncio.CancelledError() if task.cancelled() else task.exception():
            self.ended.set_exception(error)
        else:
            self.ended.set_result(task.result())

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    def serve(self) -> None:
        while self.errands:
            errand, done = self.errands.popleft()
            if done.set_running_or_notify_cancel():
                with _interruptible():
                    done.set_result(errand())


_job: ContextVar[_Job[Any]] = ContextVar("job")


async def on_caller(errand: Callable[[], T]) -> T:
    """Run something on the thread that made the call. A kernel's `input` works only there."""
    _job.get().errands.append((errand, done := Future[T]()))
    return await asyncio.wrap_future(done)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Let an interrupt raise KeyboardInterrupt in this block.

    In a cell that has `await`, ipykernel only asks its loop to cancel, which a blocked loop never does.
    """
    handler = signal.getsignal(signal.SIGINT)
    is_main = threading.current_thread() is threading.main_thread()
    if swap := is_main and str(getattr(handler, "__module__", "")).startswith("ipykernel"):
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        if swap:
            signal.signal(signal.SIGINT, handler)


def run(work: Coroutine[Any, Any, T], tick: Callable[[], None] = lambda: None) -> T:
    """Block until the work is done, calling `tick` meanwhile. An interrupt cancels it."""
    if asyncio._get_running_loop() is runtime[Loop].get():
        work.close()
        raise UsageError(
            "An async tool cannot make a blocking call. Await it, or make the tool a plain function."
        )
    job = _Job(work)
    try:
        with _interruptible():
            while not wait([job.ended], TICK).done:
                tick()
                job.serve()
    except BaseException:
        job.cancel()
        wait([job.ended], GRACE)
        raise
    return job.ended.result()


async def join(work: Coroutine[Any, Any, T]) -> T:
    """Await the work from any loop. It wakes often, since an idle kernel loop misses an interrupt."""
    job = _Job(work)
    waiter = asyncio.wrap_future(job.ended)
    waiter.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        while not (await asyncio.wait([waiter], timeout=2 * TICK))[0]:
            job.serve()
    except BaseException:
        job.cancel()
        await asyncio.wait([waiter], timeout=GRACE)
        raise
    return waiter.result()
