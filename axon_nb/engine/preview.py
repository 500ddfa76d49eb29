"""What the next request would send."""

from dataclasses import dataclass

from axon_nb.engine import misses, pipeline, questions, requests
from axon_nb.engine.questions import Question
from axon_nb.engine.seats import Seat
from axon_nb.engine.sites import Destination, queued
from axon_nb.llm import ask, window


@dataclass(frozen=True, repr=False)
class Preview:
    """`messages` are (role, text, tokens). Tokens are estimates, on the high side."""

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


def _parent(seat: Seat, index: int) -> str | None:
    with seat.mirror.lock:
        place = seat.locate(index)
    misses.check_above(seat, place)
    return place.parent if place.parent in seat.mirror.tree.nodes else place.anchor


async def preview(site: Destination, question: Question) -> Preview:
    async with queued(site, 0) as ticket:
        seat, parent = await pipeline.seated(site, ticket, lambda seat: _parent(seat, ticket.index))
        (question,) = questions.for_thread([question], seat.mirror.name, seat.mirror.meta.get("agent"))
        prepared = await requests.prepare(seat, parent, question)
        messages = [(role, text, window.estimate(text)) for role, text in await ask.preview(prepared.request)]
        tokens = sum(count for _, _, count in messages)
        return Preview(prepared.request.model, messages, tokens, prepared.limit, prepared.is_full)
