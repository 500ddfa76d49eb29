"""The answers that one `%%axon` cell has had, for a front end to switch between without a kernel."""

from dataclasses import replace
from pathlib import Path

from axon_nb import settings
from axon_nb.core import placement
from axon_nb.core.calls import Call
from axon_nb.core.errors import UsageError
from axon_nb.core.recordings import Recording
from axon_nb.core.results import Result
from axon_nb.core.turns import Turn, now, stamp
from axon_nb.store import connect
from axon_nb.store.ops import browse, notebooks, threads
from axon_nb.threads import mirror, projects
from axon_nb.threads.activity import Activity


class Alternatives:
    """`answers` has, by public turn id and oldest first, the cell's call and those of its extra samples."""

    def __init__(self, location: str, path: Path, cell: str) -> None:
        project = projects.containing(path.parent)
        self.answers: dict[str, list[Call]] = {}
        self.thread_id: str | None = None
        store, place = connect(location), project.relative(path)
        if not (found := store.run(browse.notebook_of, project.locator, settings.author(), place, cell)):
            return
        self._notebook, self.thread_id, name, self._label = found
        self._mirror = thread = mirror.of(location, found[1], name)
        with thread.lock:
            asked = thread.id, thread.version, thread.erasures, self._notebook, self._label, 0
            changes = store.run(notebooks.changes, *asked)
            thread.apply(changes["thread"])
            self._tree = tree = thread.tree
            self._calls = [Call(*row[1:]) for row in changes["calls"]]
            mine = [c for c in self._calls if c.cell == cell and c.owns and c.turn_id in tree.nodes]
            mine = [c for c in mine if not c.erased and tree.nodes[c.turn_id or ""].status == "complete"]
            self._turns = {turn.id: turn for turn in thread.turns([c.turn_id or "" for c in mine])}
        for at, call in enumerate(mine):
            if call.kind == "turn" and (turn := self.turn(call)).meta.get("source"):
                self.answers[turn.public_id] = [call, *_samples(mine, at)]

    def turn(self, call: Call) -> Turn:
        return self._turns[call.turn_id or ""]

    def activity(self, turn_id: str) -> Activity:
        """What a replay of this answer would have reported."""
        activity, public, results = Activity(), self._tree.public_id, []
        for call in self.answers[turn_id]:
            turn = self.turn(call)
            results.append(Result(turn, self._mirror.name, self._mirror.id, call.branch, replayed=True))
            shown = call._replace(
                anchor_id=public(call.anchor_id), parent_id=public(call.parent_id), turn_id=turn.public_id
            )
            reply = replace(turn, entries=tuple(entry for entry in turn.entries if entry.kind != "user"))
            activity.recordings.append(Recording(self._label, shown, reply))
        activity.results.append(replace(results[0], others=tuple(results[1:])))
        return activity

    def choose(self, turn_id: str) -> bool:
        """Make an answer the cell's own. False if the branch stays, since it would leave outside turns."""
        if turn_id not in self.answers:
            raise UsageError("This cell has no such answer. List its alternatives again.")
        calls = [call._replace(time=stamp(now()), headless=False) for call in self.answers[turn_id]]
        thread, branch, turn = self._mirror, calls[0].branch, self.turn(calls[0]).id
        thread.store.run(notebooks.record, thread.id, self._notebook, self._label, calls)
        with thread.lock:
            tree = thread.refresh()
            head, tip = tree.branches.get(branch), tree.remembered_tip(branch, turn)
            if not tree.holds(head, turn) and not placement.outside_turns(tree, self._calls, branch, tip):
                thread.store.run(threads.move, thread.id, branch, tip, [head])
            tree = thread.refresh()
            return tree.holds(tree.branches.get(branch), turn)


def _samples(calls: list[Call], at: int) -> list[Call]:
    """The extra samples asked with `calls[at]`: for each position, the record nearest to its own."""
    lead, found = calls[at], {}
    for _, call in sorted(enumerate(calls), key=lambda each: -abs(each[0] - at)):
        if (call.kind, call.source, call.parent_id) == ("sibling", lead.source, lead.parent_id):
            found[call.position] = call
    return [found[position] for position in sorted(found)]
