"""One call from start to end: take its place, replay or ask, and report."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

from axon_nb.core.calls import CallKind
from axon_nb.core.placement import Place
from axon_nb.core.results import Result
from axon_nb.core.turns import Turn
from axon_nb.engine import live, misses, seats
from axon_nb.engine.questions import Question, for_thread
from axon_nb.engine.seats import CellSeat, Seat
from axon_nb.engine.sites import Destination, Ticket, queued
from axon_nb.llm import names
from axon_nb.store.ops.threads import check_writer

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


@dataclass
class _Plan:
    """One question of a call. It has a `result` if it was replayed, or `frozen` mode gave an earlier turn."""

    kind: CallKind
    index: int
    question: Question
    place: Place
    frozen: Turn | None
    result: Result | None = None


async def seated(site: Destination, ticket: Ticket, work: Callable[[Seat], T]) -> tuple[Seat, T]:
    """Take a seat and do blocking work in it.

    A branch that has not begun yet starts where the earlier calls leave `main`, so it waits for them.
    """
    bases, ticket.bases, ends = ticket.bases, [], dict(ticket.ends)
    if bases and site.cell and not (await asyncio.to_thread(CellSeat, site, site.cell, ends)).has_own_line:
        await asyncio.wait([base.done for base in bases])
        ends = {branch: end for each in (*bases, ticket) for branch, end in each.ends.items()}
    return await asyncio.to_thread(lambda: (seat := seats.take(site, ends), work(seat)))


async def ask(site: Destination, questions: list[Question]) -> Result:
    """The first question's turn goes on the branch, and the others' beside it."""
    activity = site.activity
    async with queued(site, len(questions)) as ticket:
        seat, plans = await seated(site, ticket, lambda seat: _plan(seat, ticket, questions))
        outcomes = await settled(_answer(seat, ticket, plan) for plan in plans)
        if results := [outcome for outcome in outcomes if isinstance(outcome, Result)]:
            activity.results = [replace(results[0], others=(*results[1:], *activity.results))]
        activity.recordings.sort(key=lambda recording: recording.call.position)
        if isinstance(seat, CellSeat) and not isinstance(outcomes[0], Result):
            seat.skip(ticket.index, plans[0].place)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return activity.results[0]


async def settled(work: Iterable[Coroutine[Any, Any, T]]) -> list[T | BaseException]:
    """One failure does not stop the others, which are paid for. A cancellation waits for them to save."""
    return await asyncio.gather(*work, return_exceptions=True)


def _plan(seat: Seat, ticket: Ticket, questions: list[Question]) -> list[_Plan]:
    """Nothing is replayed unless every question has an answer or may be asked."""
    with seat.mirror.lock:
        plans: list[_Plan] = []
        for index, question in enumerate(admitted(seat, questions), ticket.index):
            place = seat.locate(index, question.hash)
            if place.erased and not question.setup.fresh:
                if not plans and place.erased in seat.mirror.tree.nodes:  # the cells below still follow it
                    ticket.ends[seat.site.branch] = place.erased
                raise misses.erased(seat, place)
            if not question.told and (question.setup.fresh or seat.site.mode == "fresh"):
                place = replace(place, answer=None)
            if plans and (place.answer is None or place.parent != plans[0].place.parent):
                place = replace(place, parent=plans[0].place.parent, answer=None)
            frozen = _frozen_answer(seat, place)
            if place.answer is None and frozen is None:
                misses.check(seat, place, question)
            plans.append(_Plan("sibling" if plans else "turn", index, question, place, frozen))
        for plan in plans:
            _replay(seat, plan)
        return plans


def _replay(seat: Seat, plan: _Plan) -> None:
    if plan.frozen:
        seat.note(plan.kind, plan.index, plan.place.as_before(), plan.frozen, stored=True)
        plan.result = seat.result(plan.frozen, replayed=True, stale=True, notices=(STALE_ANSWER,))
        return
    plan.place = seat.grounded(plan.place)
    if plan.place.answer and isinstance(seat, CellSeat):
        result = seat.replay(plan.kind, plan.index, plan.place, plan.question)
        plan.result = result.noting(*other_model(result.turn, plan.question))


async def _answer(seat: Seat, ticket: Ticket, plan: _Plan) -> Result:
    site, leads = seat.site, plan.kind == "turn"
    if (result := plan.result) is None:
        draft = site.activity.draft(first=leads)
        result = await live.answer(seat, plan.kind, plan.index, plan.place, plan.question, draft)
    elif leads:
        for entry in result.entries:
            if entry.kind != "user":
                site.activity.changed(entry)
    result = with_value(result, plan.question)
    if not leads:
        return result
    ticket.ends[site.branch] = result.turn.id
    return result.noting(*plan.question.notices, *_notices(site, ticket, plan.place, result))


def admitted(seat: Seat, questions: list[Question]) -> list[Question]:
    """Refuse a call that the thread cannot take, before it is paid for."""
    if questions[0].said.kind != "artifact":
        check_writer(seat.mirror.meta, seat.site.branch, seat.site.session)
    return for_thread(questions, seat.mirror.name, seat.mirror.meta.get("agent"))


def with_value(result: Result, question: Question) -> Result:
    if (schema := question.setup.schema) is None:
        return result
    from axon_nb.llm import schemas

    return replace(result, value=schemas.parse(schema, result.text))


def _frozen_answer(seat: Seat, place: Place) -> Turn | None:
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


def _notices(site: Destination, ticket: Ticket, place: Place, result: Result) -> list[str]:
    if site.cell is None:
        return []
    chained = ticket.index == CHAIN - 1 and not result.replayed and not result.others and result.model
    found = (site.cell.notice, place.stale and STALE_CONTEXT, chained and site.after is None and USE_MAP)
    return [notice for notice in found if notice]


async def mark(site: Destination, up: int = 0) -> str | None:
    """The turn that a fork, select or rewind means. In a notebook, the cells below go on from there."""

    def find(seat: Seat, index: int) -> str | None:
        with seat.mirror.lock:
            place = seat.locate(index)
            if place.blocked and site.mode == "frozen":  # the cells above gave answers that are not stored
                turn = place.previous.turn_id if place.previous else place.parent
                seat.note("mark", index, replace(place.as_before(), answer=turn), stored=True)
                return turn
            misses.check_above(seat, place)
            place = seat.grounded(place)
            turn = next(islice(seat.mirror.tree.upwards(place.parent), up, None), None)
            seat.note("mark", index, replace(place, answer=turn))
            return turn

    async with queued(site) as ticket:
        _, turn = await seated(site, ticket, lambda seat: find(seat, ticket.index))
        ticket.ends[site.branch] = turn
        return turn
