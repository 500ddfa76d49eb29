"""Asking the model for one turn."""

import asyncio
import time

from axon_nb import settings
from axon_nb.core.draft import Draft
from axon_nb.core.errors import ContextOverflow, ModelError
from axon_nb.core.turns import Entry, Json, Status, Turn, Usage
from axon_nb.engine import notices, prepare, recall
from axon_nb.engine.commit import NewTurn
from axon_nb.engine.delegation import Delegate
from axon_nb.engine.planned import PlannedCall
from axon_nb.engine.requests import Request
from axon_nb.llm.ask import ask


class Attempt:
    """One request on its way to being a turn. What the model says goes into `draft`.

    `notices` say what was sent that the page does not show. `items` are the turns of the items that it used.
    """

    def __init__(
        self, planned: PlannedCall, at: int, request: Request, draft: Draft, row: tuple[str, int] | None
    ) -> None:
        self._planned, self._request, self._draft, self._row = planned, request, draft, row
        self._question, self._started = planned.plan.questions[at], time.perf_counter()
        self._whole = False
        self.notices: list[str] = []
        self.items = list(request.items)

    async def run(self, delegate: Delegate) -> None:
        """Fill the draft. `delegate` makes a call for an agent that is used as a tool."""
        if self._request.skips_model:
            return
        sender, draft = prepare.Preparer(self._planned, self._request, delegate), self._draft
        prepared = await sender.fitted(draft.say)
        while True:
            self._whole = prepared.whole
            try:
                await ask(prepared.request, draft)
                break
            except ContextOverflow:
                # The window is unknown or the guess was low, so the size that failed stands in for it.
                history = sum(recall.tokens(turn.entries) for turn in prepared.request.history)
                if draft.entries or not sender.shrink(prepared, history):
                    raise
                prepared = await sender.fitted(draft.say)
        if prepared.memories:
            draft.meta["memories"] = [f"{row['name']}:{row['version']}" for row in prepared.memories]
        self.items += (row["turn_id"] for row in prepared.memories)
        if draft.blobs:
            await asyncio.to_thread(prepared.artifacts.collect, draft)
        self.notices = notices.of_sending(prepared, draft, sender.summarised)

    def finished(self) -> NewTurn:
        return self._turn("complete")

    def unfinished(self, error: BaseException) -> NewTurn | None:
        """Return what is worth keeping of a turn that failed or was interrupted."""
        stopped, draft = isinstance(error, asyncio.CancelledError), self._draft
        if not (draft.entries or (draft.model and (stopped or isinstance(error, ModelError)))):
            return None
        return self._turn("interrupted") if stopped else self._turn("failed", Entry("error", str(error)))

    def _turn(self, status: Status, *more: Entry) -> NewTurn:
        request, draft = self._request, self._draft
        prompt, blobs = request.packed(self._whole)
        batch, position = self._row or (None, None)
        turn = Turn(
            (prompt, *draft.entries, *more),
            self._planned.parent_id,
            status,
            author=prompt.author if request.skips_model else settings.author(),
            model=draft.model,
            settings=request.setup.shown,
            usage=Usage() if request.skips_model else draft.usage,
            seconds=time.perf_counter() - self._started,
            meta=draft.meta | request.meta | self._replay_facts(),
            request_hash=request.hash,
            batch=batch,
            position=position,
        )
        return NewTurn(turn, blobs=blobs | draft.blobs)

    def _replay_facts(self) -> Json:
        """What the planner needs to know, later, to tell whether this turn answers a request."""
        question, page, placement = self._question, self._planned.page, self._planned.placement
        is_sequel = placement.continues and placement.anchor is None
        facts = {
            "inputs": question.inputs,
            "server": question.server,
            "repeat": question.repeat,
            "whole": self._whole,
            "cell": page and page.cell.source,
            "continues": placement.continues and is_sequel and placement.continues.turns,
        }
        return {key: value for key, value in facts.items() if value}
