"""Asking the model, and committing what it said."""

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from axon_nb import settings
from axon_nb.core.calls import CallKind
from axon_nb.core.draft import Draft
from axon_nb.core.errors import AxonError, ContextOverflow, ModelError
from axon_nb.core.placement import Place
from axon_nb.core.results import Result
from axon_nb.core.turns import Entry, Status, Turn, Usage
from axon_nb.engine.questions import Question
from axon_nb.engine.seats import Seat
from axon_nb.llm import local, names

if TYPE_CHECKING:
    from axon_nb.engine.requests import Prepared

MISSING_CONTEXT = "Part of this thread is not in this store, so the model answered without that context."
_unsaid = [local.STARTER_NOTE]  # said once in each process


async def answer(
    seat: Seat,
    kind: CallKind | None,
    index: int,
    place: Place,
    question: Question,
    draft: Draft,
    row: tuple[str, int] | None = None,
) -> Result:
    """Get a complete turn, and store it. `row` is a `map` row's batch and position."""
    started, activity = time.perf_counter(), seat.site.activity
    batch, position = row or (None, None)
    prompt, blobs = question.packed

    def drafted(status: Status, *more: Entry) -> Turn:
        return Turn(
            (prompt, *draft.entries, *more),
            place.parent,
            status,
            author=prompt.author if question.told else settings.author(),
            model=draft.model,
            settings=question.setup.shown,
            usage=Usage() if question.told else draft.usage,
            seconds=time.perf_counter() - started,
            meta=draft.meta | question.meta,
            request_hash=question.hash,
            batch=batch,
            position=position,
        )

    async def save(kind: CallKind | None, turn: Turn) -> Result:
        return await asyncio.to_thread(seat.commit, kind, index, place, turn, blobs | draft.blobs)

    try:
        notices = [] if question.told else await _ask(seat, place.parent, question, draft)
    except (AxonError, asyncio.CancelledError) as error:
        stopped = isinstance(error, asyncio.CancelledError)
        if draft.entries or (draft.model and (stopped or isinstance(error, ModelError))):
            turn = drafted("interrupted") if stopped else drafted("failed", Entry("error", str(error)))
            if draft.entries and row is None:
                activity.results.append(seat.result(turn))
            with suppress(Exception):  # the first failure is the one to report
                await save(None, turn)
        raise
    turn = drafted("complete")
    try:
        result = await save(kind, turn)
    except AxonError as error:
        activity.results.append(seat.result(turn, notices=("This answer was not saved.",)))
        error.add_note(f"The answer, which was not saved:\n{turn.text}")
        raise
    if _unsaid and turn.model == names.canonical("local"):
        notices.append(_unsaid.pop())
    return result.noting(*notices)


async def _ask(seat: Seat, parent: str | None, question: Question, draft: Draft) -> list[str]:
    """Fill the draft, and return what the user should know about its context."""
    from axon_nb.engine import recall, requests
    from axon_nb.llm.ask import ask

    prepared, summarised = await requests.fitted(seat, parent, question, draft.say)
    try:
        await ask(prepared.request, draft)
    except ContextOverflow:
        # The window is unknown or the guess was low, so the size that failed stands in for the window.
        used = sum(recall.tokens(turn.entries) for turn in prepared.request.history)
        if draft.entries or used <= prepared.beside:
            raise
        prepared, more = await requests.fitted(seat, parent, question, draft.say, used + prepared.beside)
        summarised += more
        await ask(prepared.request, draft)
    if prepared.memories:
        draft.meta["memories"] = prepared.memories
    if draft.blobs:
        await asyncio.to_thread(prepared.shelf.collect, draft)
    return _notices(prepared, draft, summarised)


def _notices(prepared: "Prepared", draft: Draft, summarised: int) -> list[str]:
    notices = []
    if any(turn.status == "placeholder" for turn in prepared.memory.recent):
        notices.append(MISSING_CONTEXT)
    if prepared.limit and prepared.beside > prepared.limit:  # some servers cut such a request without a word
        notices.append(
            f"The prompt alone may be over the model's limit of {prepared.limit:,} tokens. Send less."
        )
    if refused := sorted({entry.data["name"] for entry in draft.entries if entry.data.get("refused")}):
        notices.append(
            f"{', '.join(refused)} was not approved, and did not run. allow= lets a tool run unasked."
        )
    if costs := draft.meta.get("delegated"):
        spent = "an unknown amount" if None in costs else f"${sum(costs):,.4f}"
        notices.append(f"The agents that this turn called cost {spent} more, on their own threads.")
    if summarised:
        notices.append(
            f"To fit the model's limit, earlier turns ({summarised:,}) now go as a summary and the Context"
            " Document. They are still stored. `%axon context` shows what is sent."
        )
    return notices
