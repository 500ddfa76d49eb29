"""`map`: one prompt over many rows. Each row sees the thread so far, and no other row."""

import asyncio
import time
from dataclasses import replace

from axon_nb.core.answers import shared_inputs
from axon_nb.core.errors import AxonError, ContextOverflow, ModelError
from axon_nb.core.plan import Ask, Refuse, Replay, Restore, Stale
from axon_nb.core.results import Result
from axon_nb.core.turns import new_id
from axon_nb.engine import notices, pipeline
from axon_nb.engine.commit import commit, restored
from axon_nb.engine.destinations import Destination
from axon_nb.engine.notebooks import Slot
from axon_nb.engine.open_threads import open_thread
from axon_nb.engine.planned import recording_of
from axon_nb.engine.requests import Request

MAX_FAILURES = 20
"""After so many failures and no success, the fault is not in the rows, and the rest are not sent."""
RESTORED_AT_ONCE = 1_000

Outcome = Result | AxonError


async def run(to: Destination, requests: list[Request], concurrency: int) -> list[Outcome]:
    """Return each row's answer or error. Rows that ask the same share one answer."""
    async with pipeline.in_queue(to) as slot:
        rows = await asyncio.to_thread(_Rows, to, slot, requests)
        try:
            await rows.ask(concurrency)
        finally:
            await asyncio.to_thread(rows.report)
        outcomes = [rows.outcomes[at] for at in range(len(rows.requests))]
        valued = [
            r.with_value(o) if isinstance(o, Result) else o
            for r, o in zip(rows.requests, outcomes, strict=True)
        ]
        return [valued[at] for at in rows.shared]


class _Rows:
    """The distinct requests of one `map`, planned, with the answers that exist.

    `shared` has each row's place among the `requests`, and `positions` the first row of each request.
    """

    def __init__(self, to: Destination, slot: Slot, requests: list[Request]) -> None:
        first: dict[tuple[str, str], int] = {}
        rows = [first.setdefault((request.hash, request.inputs), row) for row, request in enumerate(requests)]
        self.positions = list(first.values())
        places = {row: at for at, row in enumerate(self.positions)}
        self.shared = [places[row] for row in rows]
        self.outcomes: dict[int, Outcome] = {}
        distinct = [requests[row] for row in self.positions]
        thread = open_thread(to)
        with thread.cache.lock:
            self.planned, self.requests = pipeline.plan_requests(to, thread, slot, distinct, rows=True)
            steps = self.planned.plan.steps
            batches = (step.turn.batch for step in steps if isinstance(step, Replay))
            self.batch = next(batches, None) or new_id()
            self._give_existing()

    def _give_existing(self) -> None:
        planned, to_restore = self.planned, []
        for at, step in enumerate(planned.plan.steps):
            match step:
                case Replay(turn):
                    self.outcomes[at] = pipeline.replayed(planned, turn)
                case Restore(answer):
                    turn = replace(answer.turn, batch=self.batch, position=self.positions[at])
                    to_restore.append((at, answer._replace(turn=turn)))
                case Stale():
                    self.outcomes[at] = pipeline.stale(planned, step)
                case Refuse(error):
                    self.outcomes[at] = error
        for start in range(0, len(to_restore), RESTORED_AT_ONCE):
            group = dict(to_restore[start : start + RESTORED_AT_ONCE])
            new = [restored(planned, answer, self.requests[at]) for at, answer in group.items()]
            self.outcomes |= zip(group, commit(planned, new), strict=True)

    async def ask(self, concurrency: int) -> None:
        if not (missing := [at for at, step in enumerate(self.planned.plan.steps) if isinstance(step, Ask)]):
            return
        from tqdm import tqdm

        activity, waiting = self.planned.to.activity, iter(missing)
        started, replayed, failures = time.monotonic(), len(self.outcomes), 0
        stops: list[BaseException] = []

        def progress() -> None:
            done, seconds = len(self.outcomes), time.monotonic() - started
            activity.progress = tqdm.format_meter(
                done, len(self.requests), seconds, prefix="map rows", unit="row", initial=replayed
            )
            activity.changed()

        async def work() -> None:
            nonlocal failures
            while not stops and (at := next(waiting, None)) is not None:
                draft, row = activity.draft(), (self.batch, self.positions[at])
                try:
                    self.outcomes[at] = await pipeline.ask_model(
                        self.planned, at, self.requests[at], draft, row
                    )
                except ModelError as error:
                    self.outcomes[at] = error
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
        planned, results = self.planned, []
        for at, result in sorted(self.outcomes.items()):
            if isinstance(result, Result):
                result = replace(
                    result, turn=replace(result.turn, batch=self.batch, position=self.positions[at])
                )
                results.append(result.noting(*notices.of_answer(self.requests[at], result)))
        if results and planned.page:
            with planned.cache.lock:
                self._show(results)
            lead = next((result for result in results if not result.replayed), results[0])
            results[0] = results[0].noting(*notices.of_call(planned, lead))
        planned.to.activity.results += results

    def _show(self, results: list[Result]) -> None:
        planned = self.planned
        is_known = all("inputs" in result.turn.meta for result in results)
        inputs = "" if is_known else shared_inputs(planned.plan.questions)
        call = planned.call("map", results[0].turn.public_id, inputs=inputs)
        if stale := [step for step in planned.plan.steps if isinstance(step, Stale)]:
            call = pipeline.stale_call(planned, call, stale[0])
        else:
            planned.remember(call)
        planned.show(call)
        if len(results) == len(self.requests):  # else a second try should ask only for what failed
            planned.count(range(len(results)))
        if run := planned.to.run:
            run.made_rows += (result.turn.public_id for result in results)
        rows = ((call._replace(turn=r.turn.public_id, continues=None), r.turn) for r in results)
        planned.to.activity.recordings += [recording_of(row, turn, planned) for row, turn in rows]
