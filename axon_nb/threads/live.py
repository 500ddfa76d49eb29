"""Asking the model, and committing what it said."""

import asyncio
import time
from dataclasses import replace

from axon_nb import settings
from axon_nb.agent import local, names
from axon_nb.agent.request import Request
from axon_nb.core.calls import CallKind
from axon_nb.core.draft import Draft
from axon_nb.core.errors import AxonError, ModelError
from axon_nb.core.placement import Place
from axon_nb.core.results import Result
from axon_nb.core.turns import Entry, Status, Turn, Usage
from axon_nb.threads.questions import Question
from axon_nb.threads.seats import Seat

MISSING_CONTEXT = "Part of this thread is not in this store, so the model answered without that context."
_unsaid = [local.STARTER_NOTE]  # said once in each process


async def answer(
    seat: Seat,
    kind: CallKind | None,
    index: int,
    place: Place,
    question: Question,
    line: list[Turn],
    draft: Draft,
    row: tuple[str, int] | tuple[None, None] = (None, None),
) -> Result:
    """Get a complete turn on top of `line`, and store it. `row` is a `map` row's batch and position."""
    started = time.perf_counter()

    def written(status: Status, *more: Entry) -> Turn:
        return Turn(
            (question.prompt, *draft.entries, *more),
            place.parent,
            status,
            question.prompt.author if question.told else settings.author(),
            draft.model,
            question.named,
            draft.usage,
            time.perf_counter() - started,
            draft.meta | question.meta,
            question.hash,
            batch=row[0],
            position=row[1],
        )

    try:
        await _ask(seat, question, line, draft)
    except (AxonError, asyncio.CancelledError) as error:
        if isinstance(error, ModelError | asyncio.CancelledError) or draft.entries:
            stopped = isinstance(error, asyncio.CancelledError)
            turn = written("interrupted") if stopped else written("failed", Entry("error", str(error)))
            await _keep_unfinished(seat, place, turn, question)
        raise
    turn = written("complete")
    try:
        result = await asyncio.to_thread(_commit, seat, kind, index, place, turn, question)
    except AxonError as error:
        seat.site.activity.results.append(seat.result(turn, notices=("This answer was not saved.",)))
        error.add_note(f"The answer, which was not saved:\n{turn.text}")
        raise
    notices = list(result.notices)
    if not question.told:
        notices += [MISSING_CONTEXT] * any(turn.status == "placeholder" for turn in line)
        if _unsaid and turn.model == names.canonical("local"):
            notices.append(_unsaid.pop())
    return replace(result, notices=tuple(notices))


async def _ask(seat: Seat, question: Question, line: list[Turn], draft: Draft) -> None:
    if question.told:
        draft.usage = Usage()
        return
    from axon_nb.agent.ask import ask

    chosen, cell = question.chosen_model, seat.site.cell
    named = dict(question.named)
    request = Request(
        question.prompt,
        [turn for turn in line if turn.status == "complete"],
        chosen or "local",
        named.pop("system", None),
        named,
        may_download=bool(chosen) or not (cell and cell.headless),
        named=bool(chosen),
    )
    await ask(request, draft)


def _commit(
    seat: Seat, kind: CallKind | None, index: int, place: Place, turn: Turn, question: Question
) -> Result:
    result = seat.commit(kind, index, place, turn, question)
    if kind:
        seat.note(kind, index, place, turn, stored=True)
    return result


async def _keep_unfinished(seat: Seat, place: Place, turn: Turn, question: Question) -> None:
    """It is shown in any case. If the store fails too, the first failure is the one to report."""
    if turn.batch is None and any(entry.kind not in ("user", "error") for entry in turn.entries):
        seat.site.activity.results.append(seat.result(turn))
    await asyncio.gather(
        asyncio.to_thread(seat.commit, None, 0, place, turn, question), return_exceptions=True
    )
