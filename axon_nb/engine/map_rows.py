"""`map`: one prompt over many rows. Each row sees the thread so far, and no other row."""

import asyncio
import time
from dataclasses import replace

from axon_nb.core.errors import AxonError, ContextOverflow, ErasedError, ModelError
from axon_nb.core.results import Result
from axon_nb.core.turns import Turn, new_id
from axon_nb.engine import live, misses, pipeline
from axon_nb.engine.questions import Question, for_thread
from axon_nb.engine.seats import CellSeat, Seat
from axon_nb.engine.sites import Destination, queued
from axon_nb.store.mirror import encoded
from axon_nb.store.ops.turns import restore_rows

MAX_FAILURES = 20
"""After so many failures and no success, the fault is not in the rows, and the rest are not sent."""
RESTORED_AT_ONCE = 1_000
FEW = 100

Outcome = Result | AxonError


async def run(site: Destination, questions: list[Question], concurrency: int) -> list[Outcome]:
    """Each row's answer or error. Rows that ask the same share one answer."""
    async with queued(site) as ticket:
        _, rows = await pipeline.seated(site, ticket, lambda seat: _Rows(seat, ticket.index, questions))
        try:
            await rows.ask(concurrency)
        finally:
            await asyncio.to_thread(rows.report)
        found = ((rows.outcomes[question.hash], question) for question in rows.questions)
        return [pipeline.with_value(o, question) if isinstance(o, Result) else o for o, question in found]


class _Rows:
    def __init__(self, seat: Seat, index: int, questions: list[Question]) -> None:
        self.seat, self.index = seat, index
        if not questions[0].about:  # a review of the thread is not its agent's work
            questions = for_thread(questions, seat.mirror.name, seat.mirror.meta.get("agent"))
        self.questions = questions
        self.outcomes: dict[str, Outcome] = {}
        self.first: dict[str, int] = {}
        for row, question in enumerate(questions):
            self.first.setdefault(question.hash, row)
        with seat.mirror.lock:
            self.place = seat.locate(index)
            if self.place.erased and not questions[0].setup.fresh:
                raise misses.erased(seat, self.place)
            if not self.place.blocked:
                self.place = seat.grounded(self.place)
            self._replay()
            self.missing = [row for request, row in self.first.items() if request not in self.outcomes]
            if self.missing:
                misses.check(seat, self.place, questions[self.missing[0]])

    def _replay(self) -> None:
        seat, setup = self.seat, self.questions[0].setup
        fresh = setup.fresh or seat.site.mode == "fresh"
        stored = {} if fresh else self._stored()
        self.batch = next((turn.batch for turn in stored.values() if turn.batch), new_id())
        erased = set() if setup.fresh else self._erased({turn.batch for turn in stored.values()})
        if isinstance(seat, CellSeat) and not fresh:
            recorded = [t for t in seat.ledger.rows(self.place.parent) if t.request_hash in self.first]
            erased |= {turn.request_hash for turn in recorded if seat.ledger.is_erased(turn)}
            settled = {*stored, *erased}
            unrestored = {turn.request_hash: turn for turn in recorded if turn.request_hash not in settled}
            if unrestored and not self.place.blocked:
                self._restore(seat, unrestored)
                stored = self._stored()
        # An answer that another row has asked for exactly is that row's, wherever it stood before.
        frozen = {
            row: turn
            for row, turn in self._frozen().items()
            if turn.request_hash == self._hash(row) or turn.request_hash not in self.first
        }
        for request, row in self.first.items():
            if request in stored:
                result = seat.replayed(stored[request])
            elif request in erased:
                self.outcomes[request] = ErasedError("This row's turn was redacted. fresh=True asks again.")
                continue
            elif row in frozen:
                result = seat.result(frozen[row], replayed=True, stale=True, notices=(pipeline.STALE_ANSWER,))
            else:
                continue
            self.outcomes[request] = result.noting(*pipeline.other_model(result.turn, self.questions[row]))

    def _hash(self, row: int | None) -> str | None:
        return self.questions[row].hash if row is not None and row < len(self.questions) else None

    def _stored(self) -> dict[str | None, Turn]:
        tree = self.seat.mirror.tree
        found = (
            [t for t in tree.answers(self.place.parent, request) if tree.nodes[t].batch]
            for request in self.first
        )
        return {
            turn.request_hash: turn for turn in self.seat.mirror.turns([rows[-1] for rows in found if rows])
        }

    def _erased(self, batches: set[str | None]) -> set[str | None]:
        """What is left of a redacted row's hash is short, so it is not tried on many unrelated rows."""
        tree = self.seat.mirror.tree
        rows = [node for turn in tree.redacted.get(self.place.parent, ()) if (node := tree.nodes[turn]).batch]
        alone = not batches and len(self.first) <= FEW
        return {
            request
            for node in rows
            for request, row in self.first.items()
            if request.startswith(node.request_hash or "-")
            and (alone or node.batch in batches or node.position == row)
        }

    def _restore(self, seat: CellSeat, recorded: dict[str | None, Turn]) -> None:
        pending = [(row, recorded[request]) for request, row in self.first.items() if request in recorded]
        for start in range(0, len(pending), RESTORED_AT_ONCE):
            made = [
                seat.restored(self.place, replace(turn, batch=self.batch, position=row), self.questions[row])
                for row, turn in pending[start : start + RESTORED_AT_ONCE]
            ]
            blobs = encoded({key: data for _, blobs in made for key, data in blobs.items()})
            rows = [turn.to_json() for turn, _ in made]
            seat.mirror.store.run(restore_rows, seat.mirror.id, rows, seat.ledger.origin(seat.cell), blobs)
        seat.ledger.refresh()

    def _frozen(self) -> dict[int | None, Turn]:
        """In frozen mode, what each row gave when this same text last ran."""
        seat, previous = self.seat, self.place.previous
        if not (
            isinstance(seat, CellSeat)
            and seat.site.mode == "frozen"
            and previous
            and previous.made_by(seat.cell.source)
        ):
            return {}
        tree = seat.mirror.tree
        known = tree.nodes.get(previous.turn_id or "")
        siblings = (tree.nodes[turn] for turn in tree.children.get(previous.parent_id, ()))
        stored = [
            node.id for node in siblings if known and node.batch == known.batch and node.status == "complete"
        ]
        recorded = seat.ledger.rows(previous.parent_id, previous)
        turns = [*seat.mirror.turns(stored), *(turn for turn in recorded if not seat.ledger.is_erased(turn))]
        return {turn.position: turn for turn in turns}

    async def ask(self, concurrency: int) -> None:
        if not self.missing:
            return
        from tqdm import tqdm

        activity, waiting = self.seat.site.activity, iter(self.missing)
        started, replayed, failures = time.monotonic(), len(self.outcomes), 0
        stops: list[BaseException] = []

        def progress() -> None:
            done, seconds = len(self.outcomes), time.monotonic() - started
            activity.progress = tqdm.format_meter(
                done, len(self.first), seconds, prefix="map rows", unit="row", initial=replayed
            )
            activity.changed()

        async def work() -> None:
            nonlocal failures
            while not stops and (row := next(waiting, None)) is not None:
                question, draft = self.questions[row], activity.draft()
                try:
                    self.outcomes[question.hash] = await live.answer(
                        self.seat, None, 0, self.place, question, draft, (self.batch, row)
                    )
                except ModelError as error:
                    self.outcomes[question.hash] = error
                    failures += not isinstance(error, ContextOverflow)
                    if failures == len(self.outcomes) == MAX_FAILURES:
                        stops.append(error)
                except Exception as error:  # the rows in flight are paid for, so they finish first
                    stops.append(error)
                finally:
                    activity.drafts.remove(draft)
                progress()

        progress()
        await pipeline.settled(work() for _ in range(concurrency))
        if stops:
            raise stops[0]

    def report(self) -> None:
        """Put the rows that have an answer in the cell's output."""
        seat, results = self.seat, []
        for request, row in self.first.items():
            if isinstance(result := self.outcomes.get(request), Result):
                turn = replace(result.turn, batch=self.batch, position=row)
                results.append(replace(result, turn=turn).noting(*self.questions[row].notices))
        seat.site.activity.results += results
        if results and isinstance(seat, CellSeat):
            stale = any(result.stale for result in results)
            place = replace(self.place.as_before() if stale else self.place, answer=results[0].turn.id)
            with seat.mirror.lock:
                seat.ledger.refresh()
                seat.note("map", self.index, place, stored=stale)
                call = seat.call("map", self.index, place, None)
                seat.site.activity.recordings += [seat.ledger.recording(call, r.turn) for r in results]
