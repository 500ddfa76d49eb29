"""One call from start to end: take its place, replay or ask, and report."""

import asyncio
from collections.abc import Coroutine, Iterable
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from axon_nb.agent import names
from axon_nb.core.calls import CallKind
from axon_nb.core.placement import Place
from axon_nb.core.results import Result
from axon_nb.core.turns import Turn
from axon_nb.store.ops.threads import check_writer
from axon_nb.threads import live, misses, seats
from axon_nb.threads.questions import Question, for_thread
from axon_nb.threads.seats import CellSeat, Seat
from axon_nb.threads.sites import Site, Ticket, queued

T = TypeVar("T")
CHAIN = 10
STALE_CONTEXT = (
    "Stale context: a cell above has changed, and the cells after it have not run since. Run them."
)
STALE_ANSWER = "Stale: this is the recorded answer, and the cell's data or context has changed since."
USE_MAP = (
    "Each call in this loop sends all the earlier ones as context. For independent rows, map(prompt, rows)"
    " is quicker, costs less and resumes."
)


async def seated(site: Site, ticket: Ticket) -> Seat:
    """A branch that has not begun yet starts where the earlier calls leave `main`, so it waits for them."""
    seat = await asyncio.to_thread(seats.take, site, dict(ticket.ends))
    bases, ticket.bases = ticket.bases, []
    if bases and isinstance(seat, CellSeat) and not seat.has_own_line:
        await asyncio.wait([base.done for base in bases])
        ends = {branch: end for each in (*bases, ticket) for branch, end in each.ends.items()}
        seat = await asyncio.to_thread(seats.take, site, ends)
    return seat


async def ask(site: Site, questions: list[Question]) -> Result:
    """The first question's turn goes on the branch, and the others' beside it."""
    activity = site.activity
    async with queued(site, len(questions)) as ticket:
        seat = await seated(site, ticket)
        questions, plans = await asyncio.to_thread(_plan, seat, ticket, questions)

        async def settle(at: int, place: Place, result: Result | None) -> Result:
            if result is None:
                draft = activity.draft(first=at == 0)
                result = await live.answer(seat, _kind(at), ticket.index + at, place, questions[at], draft)
            elif at == 0:
                for entry in result.entries:
                    if entry.kind != "user":
                        activity.changed(entry)
            result = with_value(result, questions[at])
            if at == 0:
                ticket.ends[site.branch] = result.turn.id
                result = replace(
                    result,
                    notices=(*result.notices, *questions[0].notices, *_notices(site, ticket, place, result)),
                )
            return result

        outcomes = await settled(settle(at, *plan) for at, plan in enumerate(plans))
        if results := [outcome for outcome in outcomes if isinstance(outcome, Result)]:
            results = [replace(results[0], others=(*results[1:], *activity.results))]
            activity.results = results
        activity.recordings.sort(key=lambda recording: recording.call.position)
        if isinstance(seat, CellSeat) and not isinstance(outcomes[0], Result):
            seat.skip(ticket.index, plans[0][0])
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return results[0]


async def settled(work: Iterable[Coroutine[Any, Any, T]]) -> list[T | BaseException]:
    """One failure does not stop the others, which are paid for. A cancellation waits for them to save."""
    return await asyncio.gather(*work, return_exceptions=True)


def _kind(at: int) -> CallKind:
    return "sibling" if at else "turn"


def _plan(
    seat: Seat, ticket: Ticket, questions: list[Question]
) -> tuple[list[Question], list[tuple[Place, Result | None]]]:
    """The questions as the thread's agent has them, and the place and the replayed answer of each."""
    questions, index = admitted(seat, questions), ticket.index
    with seat.mirror.lock:
        places: list[Place] = []
        for at, question in enumerate(questions):
            fresh = not question.told and (question.setup.fresh or seat.site.mode == "fresh")
            place = seat.locate(index + at, question.hash)
            if place.erased and not question.setup.fresh:
                if at == 0 and place.erased in seat.mirror.tree.nodes:  # the cells below still follow it
                    ticket.ends[seat.site.branch] = place.erased
                raise misses.erased(seat, place)
            place = replace(place, answer=None) if fresh else place
            if places and (place.answer is None or place.parent != places[0].parent):
                place = replace(place, parent=places[0].parent, answer=None)
            places.append(place)
        frozen = [frozen_answer(seat, place) for place in places]
        for place, question, turn in zip(places, questions, frozen, strict=True):
            if place.answer is None and turn is None:
                misses.check(seat, place, question)
        plans: list[tuple[Place, Result | None]] = []
        for at, (place, question, turn) in enumerate(zip(places, questions, frozen, strict=True)):
            result = None
            if turn and place.previous:
                before = replace(place, anchor=place.previous.anchor_id, parent=place.previous.parent_id)
                seat.note(_kind(at), index + at, before, turn, stored=True)
                result = seat.result(turn, replayed=True, stale=True, notices=(STALE_ANSWER,))
            else:
                place = seat.grounded(place)
                if place.answer and isinstance(seat, CellSeat):
                    result = seat.replay(_kind(at), index + at, place, question)
                    result = replace(result, notices=(*result.notices, *other_model(result.turn, question)))
            plans.append((place, result))
        return questions, plans


def admitted(seat: Seat, questions: list[Question]) -> list[Question]:
    """Refuse a call that the thread cannot take, before it is paid for."""
    if questions[0].said.kind != "artifact":
        check_writer(seat.mirror.meta, seat.site.branch, seat.site.session)
    return for_thread(questions, seat.mirror.name, seat.mirror.meta.get("agent"))


def with_value(result: Result, question: Question) -> Result:
    if (schema := question.setup.schema) is None:
        return result
    from axon_nb.agent import schemas

    return replace(result, value=schemas.parse(schema, result.text))


def frozen_answer(seat: Seat, place: Place) -> Turn | None:
    """In frozen mode, the answer that the same text gave with other data."""
    if seat.site.mode != "frozen" or place.answer or not isinstance(seat, CellSeat):
        return None
    same_text = place.previous and place.previous.made_by(seat.cell.source)
    return seat.earlier_turn(place) if same_text else None


def other_model(turn: Turn, question: Question) -> list[str]:
    chosen = question.setup.chosen_model
    if not chosen or not turn.model or names.canonical(chosen) == turn.model:
        return []
    return [
        f"Replayed from {turn.model}, not from your model, {names.canonical(chosen)}. --fresh asks yours."
    ]


def _notices(site: Site, ticket: Ticket, place: Place, result: Result) -> list[str]:
    if site.cell is None:
        return []
    chained = ticket.index == CHAIN - 1 and not result.replayed and not result.others and result.model
    found = (site.cell.notice, place.stale and STALE_CONTEXT, chained and site.after is None and USE_MAP)
    return [notice for notice in found if notice]


async def mark(site: Site, up: int = 0) -> str | None:
    """The turn that a fork, select or rewind means. In a notebook, the cells below go on from there."""

    def find(seat: Seat, index: int) -> str | None:
        with seat.mirror.lock:
            place = seat.locate(index)
            if place.blocked and site.mode == "frozen":  # the cells above gave answers that are not stored
                before = place.previous
                place = replace(place, anchor=before.anchor_id, parent=before.parent_id) if before else place
                turn = before.turn_id if before else place.parent
                seat.note("mark", index, replace(place, answer=turn), stored=True)
                return turn
            misses.check_above(seat, place)
            place = seat.grounded(place)
            turn = next(islice(seat.mirror.tree.upwards(place.parent), up, None), None)
            seat.note("mark", index, replace(place, answer=turn))
            return turn

    async with queued(site) as ticket:
        seat = await seated(site, ticket)
        ticket.ends[site.branch] = turn = await asyncio.to_thread(find, seat, ticket.index)
        return turn
