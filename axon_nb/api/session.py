"""An agent's durable conversation for one key, such as a user or a ticket."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from axon_nb import settings
from axon_nb.api import sender
from axon_nb.api.thread import Thread
from axon_nb.core.errors import UsageError
from axon_nb.core.results import Result
from axon_nb.core.turns import Entry
from axon_nb.engine import loop, pipeline, requests
from axon_nb.engine.agents import Agent
from axon_nb.engine.destinations import Destination
from axon_nb.engine.host import host
from axon_nb.engine.queues import queues


class Session:
    """Get one from `axon.session(agent, key=...)`. It always appends at the head, in a notebook too.

    Its prompts may be other people's, so `@names` in them are plain text unless you pass `mentions=True`.
    """

    def __init__(self, thread: Thread, agent: Agent | str, key: str) -> None:
        self._thread, self._agent = thread, agent
        self.id, self.name, self.key = thread.id, thread.name, key

    def __repr__(self) -> str:
        return f"<Session {self.name}>"

    @property
    def messages(self) -> tuple[Entry, ...]:
        """The finished prompts and replies, oldest first."""
        said = (entry for entry in self._thread.entries if entry.kind in ("user", "assistant") and entry.text)
        return tuple(replace(entry, data={}) for entry in said)

    async def send(self, prompt: str, **options: Any) -> Result:
        """Sends are answered in order, each with the earlier ones as context."""
        return await loop.join(self._start(prompt, options)[1])

    def send_sync(self, prompt: str, **options: Any) -> Result:
        return loop.run(self._start(prompt, options)[1])

    def stream(self, prompt: str, **options: Any) -> AsyncGenerator[Entry, None]:
        return sender.deltas(lambda: self._start(prompt, options))

    def _start(self, prompt: str, options: dict[str, Any]) -> tuple[Destination, Coroutine[Any, Any, Result]]:
        if taken := options.keys() & {"thread", "branch", "after", "agent"}:
            raise UsageError(f"A session has one agent and one line, so it takes no {taken.pop()}.")
        thread = self._thread
        to = Destination(
            thread.location,
            thread.project,
            thread.name,
            mode=settings.get("mode") or "auto",
            activity=host().watch(),
            thread_id=thread.id,
            session=True,
        )
        asked = requests.asked(prompt, options | {"agent": self._agent}, sender.scope(to))

        async def ordered() -> Result:
            async with queues().turn(("session", self.id)), _alone(self.id):
                return await pipeline.ask(to, asked)

        return to, ordered()


@asynccontextmanager
async def _alone(thread_id: str) -> AsyncIterator[None]:
    """Hold a session's lock, so that other processes on this machine take turns too."""
    from filelock import FileLock, Timeout

    folder = settings.folder("cache") / "sessions"
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / thread_id, blocking=False)
    while True:
        try:
            lock.acquire()
            break
        except Timeout:
            await asyncio.sleep(0.02)
    try:
        yield
    finally:
        lock.release()
