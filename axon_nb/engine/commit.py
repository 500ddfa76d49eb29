"""Writing a planned call to the store: its turns, the turns that it follows, and where its branch points."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from axon_nb.core.answers import Answer
from axon_nb.core.calls import Call
from axon_nb.core.hashing import digest
from axon_nb.core.page import Page
from axon_nb.core.results import Receipt, Result
from axon_nb.core.turns import RESTORED, Turn, new_id
from axon_nb.engine.open_threads import OpenThread
from axon_nb.engine.planned import PlannedCall
from axon_nb.engine.requests import Request
from axon_nb.store.cache import Write
from axon_nb.store.ops.turns import Landing

_LANDINGS: dict[str, Landing] = {"turn": "head", "sibling": "beside"}


class NewTurn(NamedTuple):
    """A turn to store, and its bytes by hash. With no `call` it is on no branch, like a row of `map`."""

    turn: Turn
    call: Call | None = None
    blobs: Mapping[str, bytes] = {}


def commit(planned: PlannedCall, new: Sequence[NewTurn], items: Sequence[str] = ()) -> list[Result]:
    """Store turns in one transaction. `items` are the turns of the library's items that they used."""
    to, thread = planned.to, planned.thread
    with thread.cache.lock:
        is_leading = any(each.call and each.call.kind == "turn" for each in new)
        passed = others_turns(planned.page, thread, to.branch, planned.parent_id) if is_leading else []
    writes = []
    for turn, call, _ in new:
        landing = _LANDINGS.get(call.kind if call else "", "aside")
        if landing == "head" and passed and turn.recorded_id:  # a replay never moves a branch off them
            landing = "beside"
        turn = replace(turn, meta=turn.meta | {"session": True}) if to.session else turn
        cell, record = to.run.shown.id if to.run else "", call and planned.record(call)
        writes.append(Write(turn, to.branch, planned.seen, landing, thread.notebook, cell, record))
    blobs = {key: data for each in new for key, data in each.blobs.items()}
    if _can_wait(planned, writes[0]):
        receipts: list[tuple[Receipt, str | None]] = [(thread.cache.commit_with_next(writes[0], blobs), None)]
    else:
        to.stop_sharing_reads()
        receipts = thread.cache.commit(writes, planned.basis._replace(items=list(items)), blobs)

    results = []
    for write, (receipt, left) in zip(writes, receipts, strict=True):
        notices = []
        if left and passed:
            ids = ", ".join(turn[:8] for turn in passed[:5]) + (", ..." if passed[5:] else "")
            notices.append(
                f"{to.branch} has left turns that this notebook did not make ({ids}). {left} keeps them."
            )
        elif write.landing == "head" and receipt.status == "alternative":
            notices.append(
                f"{to.branch} moved on during this call, so this turn is kept as {receipt.branch}."
            )
        replayed = write.turn.recorded_id is not None
        receipt = replace(receipt, replayed=replayed)
        result = planned.result(write.turn, commit=receipt, replayed=replayed, notices=tuple(notices))
        results.append(replace(result, branch=receipt.branch or to.branch))
    return results


def _can_wait(planned: PlannedCall, write: Write) -> bool:
    """Whether a turn is restored, merely extends its branch, and gives the next cell nothing to look up."""
    turn, run = write.turn, planned.to.run
    extends = write.landing == "head" and turn.parent_id is not None and turn.parent_id == planned.seen
    is_plain = "agent" not in turn.settings and all(entry.kind != "artifact" for entry in turn.entries)
    return bool(run and run.more_follow and turn.recorded_id and extends and is_plain)


def restored(planned: PlannedCall, answer: Answer, request: Request) -> NewTurn:
    """Return an answer from a recording or another thread as a turn of this one."""
    if answer.is_whole:
        return NewTurn(_copied(planned.thread, answer.turn, planned.parent_id))
    reply = answer.turn
    prompt, blobs = request.packed(bool(reply.meta.get("whole")))
    turn = replace(
        reply,
        entries=(replace(prompt, author=RESTORED, time=reply.time), *reply.entries),
        author=RESTORED,
        settings=request.setup.shown,
        meta=reply.meta | request.meta | ({"cell": planned.page.cell.source} if planned.page else {}),
    )
    return NewTurn(_copied(planned.thread, turn, planned.parent_id), blobs={**blobs, **answer.blobs})


def _copied(thread: OpenThread, turn: Turn, parent: str | None) -> Turn:
    """Return a turn as one of this thread.

    Its id is derived, so that two kernels that restore one turn store it once.
    """
    return replace(
        turn,
        entries=tuple(replace(entry, id=new_id()) for entry in turn.entries),
        parent_id=parent,
        recorded_id=turn.public_id,
        id=digest([thread.cache.id, parent, turn.public_id, turn.status])[:24],
    )


def ensure_parent_stored(planned: PlannedCall) -> None:
    """Store the turns of the context that the thread lacks: a copy of each, or else an empty stand-in."""
    thread, writes = planned.thread, list[Write]()
    ids: dict[str | None, str] = {}
    for missing in planned.plan.missing:
        stand_in = Turn((), status="redacted" if missing.erased else "placeholder", id=missing.id)
        parent = ids.get(missing.parent) or thread.tree.local_id(missing.parent)
        turn = _copied(thread, missing.whole or stand_in, parent)
        ids[missing.id] = turn.id
        writes.append(
            Write(turn, landing="aside", notebook=thread.notebook if missing.whole or missing.erased else "")
        )
    if writes:
        thread.cache.commit(writes)
        thread.cache.refresh()
        planned.plan, planned.basis = replace(planned.plan, missing=()), thread.cache.basis()


def bring_branch(page: Page | None, thread: OpenThread, branch: str, turn_id: str) -> bool:
    """Move a branch to the line through a replayed turn. Returns False if it would leave others' turns."""
    tree = thread.tree
    if not tree.holds(tree.branches.get(branch), turn_id):
        tip = tree.remembered_tip(branch, turn_id)
        if others_turns(page, thread, branch, tip):
            return False
        thread.cache.move(branch, tip)
    return True


def others_turns(page: Page | None, thread: OpenThread, branch: str, tip: str | None) -> list[str]:
    """Return the turns that a branch would leave for `tip`, except this notebook's and its variants'."""
    tree = thread.tree
    if not page or not (leaving := tree.leaving(tree.branches.get(branch), tip)):
        return []
    history = thread.history
    records = (record for source in page.sources for record in history.by_source.get(source, ()))
    notebooks = {thread.notebook, *(record.notebook for record in records if record.call.has_answer)}
    calls = [record.call for notebook in notebooks for record in history.by_notebook.get(notebook, ())]
    calls += (call for cell in (*page.above, page.cell, *page.below) for call in cell.calls)
    ours = {tree.local_id(call.turn) for call in calls if call.has_answer}
    nodes = (tree.nodes[turn] for turn in leaving if turn not in ours)
    return [node.id for node in nodes if node.notebook_id not in notebooks and node.status != "placeholder"]
