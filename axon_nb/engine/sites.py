"""Where a call is sent, and the queue that keeps the calls on one branch in order."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from axon_nb.core.tree import MAIN
from axon_nb.engine.activity import Activity
from axon_nb.engine.books import Cell
from axon_nb.store.projects import Project


@dataclass(frozen=True)
class Destination:
    """Taken where the call is made, since the running cell and the settings may change while it waits.

    `label` is the thread's name, or empty for the execution thread. A handle also gives its `thread_id`.
    `after`, `to_tip` and `base` are as in a Position.
    """

    location: str
    project: Project
    label: str
    branch: str
    mode: str
    cell: Cell | None
    activity: Activity
    thread_id: str | None = None
    after: str | None = None
    to_tip: bool = False
    base: str | None = None
    session: bool = False


@dataclass
class Ticket:
    """A call's place in its branch's queue.

    `run` is the cell or, when headless, the notebook: a call follows the earlier calls of its own run.
    `ends` is where they, and then this call, have left the branch.
    """

    run: object
    index: int = 0
    ends: dict[str, str | None] = field(default_factory=dict)
    bases: list["Ticket"] = field(default_factory=list)
    done: asyncio.Future[None] = field(default_factory=asyncio.Future)


_last: dict[tuple[int, str, str, str, str], Ticket] = {}


def _run(cell: Cell | None) -> object:
    return cell and (cell.book if cell.headless else cell)


def ends(site: Destination) -> dict[str, str | None]:
    """Where this run's finished calls have left a thread's branches, without waiting for any."""
    thread = (os.getpid(), site.location, site.project.locator, site.label)
    tickets = (_last.get((*thread, branch)) for branch in (MAIN, site.branch))
    return {b: end for t in tickets if t and t.run is _run(site.cell) for b, end in dict(t.ends).items()}


@asynccontextmanager
async def queued(site: Destination, calls: int = 1) -> AsyncIterator[Ticket]:
    """Wait for the earlier calls on the branch. `calls` is how many of the cell's call numbers this takes."""
    cell = site.cell
    thread = (os.getpid(), site.location, site.project.locator, site.label)
    ticket = Ticket(_run(cell))
    before, _last[*thread, site.branch] = _last.get((*thread, site.branch)), ticket
    if cell:
        ticket.index = cell.calls[site.label]
        cell.calls[site.label] += calls
        bases = (
            _last.get((*thread, base))
            for base in {site.base or MAIN, site.after or MAIN, MAIN} - {site.branch}
        )
        ticket.bases = [base for base in bases if base and base.run is ticket.run]

    def follow() -> None:
        if before and before.run is ticket.run:
            ticket.ends = before.ends | ticket.ends

    def release(_: object = None) -> None:
        follow()
        ticket.done.set_result(None)

    try:
        if before:
            await asyncio.shield(before.done)
        follow()
        yield ticket
    finally:
        if before and not before.done.done():  # cancelled in the queue, which must stay in order
            before.done.add_done_callback(release)
        else:
            release()
        site.activity.done = True
        site.activity.changed()
