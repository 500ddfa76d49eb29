"""What the next request would send."""

import asyncio
from dataclasses import dataclass

from axon_nb.engine import pipeline
from axon_nb.engine.commit import ensure_parent_stored
from axon_nb.engine.destinations import Destination
from axon_nb.engine.notebooks import Slot
from axon_nb.engine.open_threads import open_thread
from axon_nb.engine.planned import PlannedCall, plan_call
from axon_nb.engine.prepare import Preparer
from axon_nb.engine.requests import Request, with_agent
from axon_nb.llm import ask, window


@dataclass(frozen=True, repr=False)
class Preview:
    """What a request would send.

    `messages` are (role, text, tokens). Tokens are estimates, on the high side.
    """

    model: str
    messages: list[tuple[str, str, int]]
    tokens: int
    window: int | None
    will_summarise: bool

    @property
    def total(self) -> str:
        limit = f"of {self.window:,}" if self.window else "(the model's limit is unknown)"
        first = " Older turns will be summarised first, so less will be sent." if self.will_summarise else ""
        return f"{self.model}: about {self.tokens:,} tokens {limit}.{first}"

    def __repr__(self) -> str:
        return "\n\n".join(
            [*(f"[{role} · {n:,} tokens]\n{text}" for role, text, n in self.messages), self.total]
        )


async def preview(to: Destination, request: Request) -> Preview:
    """Return what a request would send. It stops where the request would, at a stale cell above."""
    async with pipeline.in_queue(to, 0) as slot:
        planned, request = await asyncio.to_thread(_plan, to, slot, request)
        prepared = await Preparer(planned, request, pipeline.ask).prepare()
        messages = [(role, text, window.estimate(text)) for role, text in await ask.preview(prepared.request)]
        tokens = sum(count for _, _, count in messages)
        return Preview(prepared.request.model, messages, tokens, prepared.limit, prepared.is_full)


def _plan(to: Destination, slot: Slot, request: Request) -> tuple[PlannedCall, Request]:
    thread = open_thread(to)
    with thread.cache.lock:
        planned = plan_call(to, thread, slot)
        if error := planned.plan.stopped:
            raise error
        ensure_parent_stored(planned)
        return planned, with_agent([request], thread.name, pipeline.agent_of_line(to, thread, slot))[0]
