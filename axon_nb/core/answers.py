"""Finding the answer that a request has already: on the page, in a side file, or in the store."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from axon_nb.core.calls import Call
from axon_nb.core.page import Page
from axon_nb.core.placement import Placement, Target
from axon_nb.core.recordings import Recording
from axon_nb.core.snapshot import Elsewhere, Snapshot
from axon_nb.core.turns import Turn


class Question(NamedTuple):
    """What the planner knows of one request.

    `inputs` is the digest of what else its answer rests on. `model` and `server` are those that would
    answer; `model` is None if the user has chosen none. `repeat` counts the identical requests that came
    before it in this run of the cell. `row` is its place in a `map`. `stopped` says why it must
    not be sent: something that it mentions is stale.
    """

    hash: str
    inputs: str = ""
    model: str | None = None
    server: str = ""
    fresh: bool = False
    skips_model: bool = False
    has_tools: bool = False
    row: int | None = None
    stopped: str = ""
    repeat: int = 0


class Answer(NamedTuple):
    """A turn that exists already: in this thread, `whole` in another, or as a recording of its reply.

    `parent` is a public id, and `call` is how the page or side file has it, if it does.
    """

    turn: Turn
    parent: str | None
    is_stored: bool
    call: Call | None = None
    blobs: Mapping[str, bytes] = {}
    is_whole: bool = False


class Answers:
    """Looks for the answers of one call. With `rows`, they are rows of `map`; else turns of the line."""

    def __init__(
        self,
        page: Page | None,
        thread: Snapshot,
        target: Target,
        placement: Placement,
        questions: Sequence[Question],
        rows: bool,
    ) -> None:
        self._page, self._thread, self._target, self._placement = page, thread, target, placement
        self._questions, self._rows = questions, rows
        self._outside = Elsewhere({}, {}, set())
        self._sought: set[str] = set()

    def find(self, question: Question, anywhere: bool = False) -> Answer | None:
        """Return the best answer to a question. With `anywhere`, the cell's own counts in any context."""
        own = [each for each in self._shown.get(question.hash, ()) if anywhere or self._is_here(each)]
        held = (*own[question.repeat : question.repeat + 1], *self._in_side_file(question))
        if self._page and self._page.new_parameters:
            held = held[::-1]
        for answer in held:
            if self._has_inputs(answer, question, is_held=True):
                return answer
        others = (self._stored, self._recorded, self._of_copies)
        return next((a for find in others for a in find(question) if self._has_inputs(a, question)), None)

    def by_id(self, public_id: str | None, call: Call | None = None) -> Answer | None:
        """Return a complete turn from this thread, a file or the rest of the store."""
        tree = self._thread.tree
        if not public_id or self.is_erased(public_id):
            return None
        node = tree.nodes.get(tree.local_id(public_id) or "")
        if node and node.status == "complete":
            return Answer(self._thread.turns([node.id])[0], tree.public_id(node.parent_id), True, call)
        recording = self._thread.recordings.get(public_id) or self._outside.recordings.get(public_id)
        parent = recording.call.parent if recording else call and call.parent
        if whole := self._outside.turns.get(public_id):  # it has what a recording leaves out
            return Answer(whole, parent or None, False, call, is_whole=True)
        if recording and recording.turn:
            return Answer(recording.turn, parent or None, False, call, recording.blobs)
        return None

    def is_erased(self, public_id: str) -> bool:
        tree = self._thread.tree
        node = tree.nodes.get(tree.local_id(public_id) or "")
        if node and node.status != "placeholder":
            return node.status == "redacted"
        self.load([public_id])
        return public_id in self._outside.erased

    def erased_recording(self, question: Question) -> str | None:
        """Return an erased turn that a file holds as the answer to this question."""
        ids = (recording.call.turn for recording in self._recordings(question))
        return next((turn for turn in ids if turn and self.is_erased(turn)), None)

    def load(self, public_ids: Iterable[str | None]) -> None:
        """Read many turns in one go, so that looking at each costs nothing more."""
        tree = self._thread.tree
        nodes = {turn: tree.nodes.get(tree.local_id(turn) or "") for turn in public_ids if turn}
        self._thread.turns([node.id for node in nodes.values() if node and node.status == "complete"])
        lacking = {turn for turn, node in nodes.items() if not node or node.status == "placeholder"}
        if lacking := lacking - self._sought:
            self._sought |= lacking
            found = self._thread.elsewhere(list(lacking))
            self._outside.turns.update((at, found.turns[at]) for at in lacking if at in found.turns)
            self._outside.recordings.update(
                (at, found.recordings[at]) for at in lacking if at in found.recordings
            )
            self._outside.erased.update(lacking & found.erased)

    def load_rows(self) -> None:
        """Read every turn that may answer one of many questions."""
        tree, parent = self._thread.tree, self._placement.parent
        self._thread.turns([t for q in self._questions for t in tree.answers(tree.local_id(parent), q.hash)])
        self.load(r.call.turn for q in self._questions for r in self._recordings(q))

    @cached_property
    def _shown(self) -> dict[str | None, list[Answer]]:
        """The cell's own answers, by request hash, in the order in which it gave them."""
        found: dict[str | None, list[Answer]] = defaultdict(list)
        if page := self._page:
            calls = [call for call in page.cell.calls if call.thread in self._thread.labels]
            shown: list[tuple[str | None, Call | None]]
            if self._rows:
                own = next(
                    (c for c in calls if c.kind == "map" and c.position == self._target.position), None
                )
                shown = [(row, own) for row in page.rows] if any(c.kind == "map" for c in calls) else []
            else:
                shown = [(call.turn, call) for call in calls if call.has_answer]
                same = [each for each in shown if each[1] and each[1].position in self._positions]
                if len(shown) > len(same) and not self._is_repeated:  # a long loop must not be read each time
                    shown = same
            self.load(turn for turn, _ in shown)
            for turn, call in shown:
                if answer := self.by_id(turn, call):
                    found[answer.turn.request_hash].append(answer)
        return found

    @property
    def _positions(self) -> range:
        return range(
            self._target.position, self._target.position + (1 if self._rows else len(self._questions))
        )

    @cached_property
    def _is_repeated(self) -> bool:
        return any(question.repeat for question in self._questions)

    def _is_here(self, answer: Answer) -> bool:
        return answer.parent == self._placement.parent and (answer.turn.position is not None) == self._rows

    def _recordings(self, question: Question) -> list[Recording]:
        found = self._thread.recordings.answers(self._placement.parent, question.hash)
        return [r for r in found if r.call.thread in self._thread.labels and r.is_row == self._rows]

    def _in_side_file(self, question: Question) -> Iterator[Answer]:
        source = self._page.cell.source if self._page else ""
        lines = [r for r in self._recordings(question) if r.origin == "side"]
        own = [r for r in lines if r.call.source == source and r.call.position in self._positions]
        alike = (r for r in lines if r.turn and r.turn.meta.get("repeat", 0) == question.repeat)
        recording = next(iter(own), None) or next(alike, None)
        if recording and (answer := self.by_id(recording.call.turn, recording.call)):
            yield answer

    def _stored(self, question: Question) -> list[Answer]:
        """The same model's answers: this cell's last, then the one on the branch, then the newest."""
        tree, parent = self._thread.tree, self._placement.parent
        ids = [t for t in tree.answers(tree.local_id(parent), question.hash) if self._is_same_kind(t)]
        if not ids:
            return []
        mine = [tree.local_id(call.turn) for call in self._placement.earlier]
        head = tree.head(self._target.branch)

        def rank(turn: Turn) -> tuple[int, bool]:
            return mine.index(turn.id) if turn.id in mine else len(mine), not tree.holds(head, turn.id)

        def fits(turn: Turn) -> bool:
            came_with_notebook = turn.recorded_id is not None and turn.id in mine
            return _is_same_sample(turn, question) and (came_with_notebook or _is_same_model(turn, question))

        turns = sorted(filter(fits, self._thread.turns(ids[::-1])), key=rank)
        return [Answer(turn, parent, True) for turn in turns]

    def _is_same_kind(self, turn_id: str) -> bool:
        return bool(self._thread.tree.nodes[turn_id].batch) == self._rows

    def _recorded(self, question: Question) -> Iterator[Answer]:
        """What the notebook's files held once and the store lacks, as after a Run All that was cut short."""
        for recording in reversed(self._recordings(question)):
            answer = self.by_id(recording.call.turn)
            if answer and not answer.is_stored and _is_same_sample(answer.turn, question):
                yield answer

    def _of_copies(self, question: Question) -> Iterator[Answer]:
        for turn in reversed(self._copies.get(question.hash, ())):
            if _is_same_sample(turn, question) and _is_same_model(turn, question):
                yield Answer(turn, self._placement.parent, False, is_whole=True)

    @cached_property
    def _copies(self) -> dict[str | None, list[Turn]]:
        """A notebook's own thread is its alone, but a copy may reuse the original's answers."""
        found: dict[str | None, list[Turn]] = defaultdict(list)
        thread, parent = self._thread, self._placement.parent
        node = thread.tree.nodes.get(thread.tree.local_id(parent) or "")
        if self._page and "" in thread.labels and (node is None or node.recorded_id):
            hashes = [question.hash for question in self._questions]
            for turn in thread.answers_of_copies(parent, hashes, self._page.cell.source):
                if bool(turn.batch) == self._rows:
                    found[turn.request_hash].append(turn)
        return found

    @cached_property
    def _all_inputs(self) -> str:
        return shared_inputs(self._questions)

    def _has_inputs(self, answer: Answer, question: Question, is_held: bool = False) -> bool:
        """Whether the answer rests on the same data. One from release 0.1.0 does not say what it rests on."""
        if known := answer.turn.meta.get("inputs"):
            return bool(known == question.inputs)
        if answer.call and answer.call.inputs:  # noted when it was first replayed
            return answer.call.inputs == (self._all_inputs if self._rows else question.inputs)
        if not (question.inputs and self._page):
            return True
        if question.has_tools and self._page.new_parameters:
            return answer.call is not None and answer.call not in self._page.cell.calls
        return is_held or not any(call.inputs for call in self._placement.earlier)


def shared_inputs(questions: Sequence[Question]) -> str:
    """Return the inputs that all the rows of a `map` have, or "" if they differ."""
    inputs = {question.inputs for question in questions}
    return inputs.pop() if len(inputs) == 1 else ""


def _is_same_sample(turn: Turn, question: Question) -> bool:
    return bool(turn.meta.get("repeat", 0) == question.repeat)


def _is_same_model(turn: Turn, question: Question) -> bool:
    """Someone who has chosen no model takes any model's answer."""
    if question.model is None or question.skips_model:
        return True
    return turn.model == question.model and turn.meta.get("server", question.server) == question.server
