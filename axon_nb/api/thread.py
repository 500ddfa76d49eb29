"""A handle on one branch of one thread."""

from collections.abc import Coroutine
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from axon_nb.api import erasure, reviews
from axon_nb.api.frames import Entries
from axon_nb.api.sender import Ref, Sender, ref_of, scope
from axon_nb.core.errors import UsageError
from axon_nb.core.items import Item
from axon_nb.core.results import Result
from axon_nb.core.tree import MAIN, ROOT, checked_name, kept_from
from axon_nb.core.turns import Entry, Turn
from axon_nb.engine import loop, pipeline, recall, requests
from axon_nb.engine.activity import Activity
from axon_nb.engine.commands import Command
from axon_nb.engine.destinations import Destination
from axon_nb.engine.open_threads import labelled
from axon_nb.library import finding
from axon_nb.store.cache import ThreadCache, forget_thread, thread_cache
from axon_nb.store.ops import threads
from axon_nb.store.projects import Project

if TYPE_CHECKING:
    from axon_nb.core.diff import Diff, Line
    from axon_nb.core.templates import Template
    from axon_nb.engine.preview import Preview

NOT_OPTIONS = ("schema", "tools", "agent", "instructions")
"""Among a turn's settings, the descriptions of objects that only the caller can give again."""


@dataclass(frozen=True)
class Page:
    """Whole turns, oldest first. Pass `earlier` as `at` for the page before; it is None on the first."""

    turns: list[Turn]
    earlier: str | None

    @property
    def entries(self) -> Entries:
        return Entries(self.turns)


@dataclass(frozen=True, repr=False)
class Thread(Sender):
    """Get one from `axon.thread(name)`. `label` is empty for the execution thread."""

    id: str
    name: str
    location: str
    project: Project
    label: str
    branch: str = MAIN

    def __repr__(self) -> str:
        return f"<Thread {self.name}/{self.branch}>"

    @property
    def cache(self) -> ThreadCache:
        return thread_cache(self.location, self.id, self.name)

    def destination(self, options: dict[str, Any], activity: Activity | None = None) -> Destination:
        if "thread" in options:
            raise UsageError(f"This handle is on thread {self.name!r}. Use axon.thread(name) for another.")
        options["branch"] = options.get("branch") or self.branch
        to = super().destination(options, activity)
        name = self.label or ("" if to.run else self.name)
        return labelled(
            replace(to, location=self.location, project=self.project, name=name, thread_id=self.id)
        )

    def on(self, branch: str) -> "Thread":
        """A handle on another branch of this thread."""
        return replace(self, branch=checked_name(branch, "branch"))

    @property
    def branches(self) -> dict[str, str | None]:
        """Each branch's name and the id of its tip."""
        branches = self.cache.refresh().branches
        return {name: branches[name] for name in sorted(branches, key=lambda name: (name != MAIN, name))}

    @property
    def turns(self) -> list[Turn]:
        return self.cache.line(self.find())

    @property
    def entries(self) -> Entries:
        """The branch's entries. `.to_dataframe()` gives them as a table."""
        return Entries(self.turns)

    def find(self, turn: Ref | None = None) -> str | None:
        """The id of a turn, or of the branch's tip. None is the start of the thread."""
        with self.cache.lock:
            tree = self.cache.refresh()
            return tree.head(self.branch) if turn is None else tree.find(ref_of(turn))

    def turn(self, turn: Ref) -> Turn:
        if (found := self.find(turn)) is None:
            raise UsageError(f"{turn!r} holds no turn yet. Give a turn's id, as `axon timeline` shows it.")
        return self.cache.turns([found])[0]

    def turn_for_command(self, turn: Ref) -> Turn:
        """Like `turn`, but in a cell a branch means its last turn above, and the same one at each run."""
        if not (isinstance(turn, str) and turn in self.branches):
            return self.turn(turn)
        command = Command(self.destination({"after": turn}, Activity()))
        found = self.turn(command.target() or ROOT)
        command.done(found.id)
        return found

    def read(self, at: Ref | None = None, limit: int = 100) -> Page:
        """The last `limit` turns up to `at`, which is the branch's tip unless given."""
        if type(limit) is not int or limit < 1:
            raise UsageError("limit must be a whole number above 0.")
        with self.cache.lock:
            tip = self.find(at)
            ids = list(islice(self.cache.tree.upwards(tip), limit + 1))
            return Page(self.cache.turns(ids[:limit][::-1]), ids[limit] if ids[limit:] else None)

    def fork(self, name: str, at: Ref | None = None) -> "Thread":
        """A new branch at a turn, or where this one stands. Nothing is copied, and a repeat does nothing."""
        to = self.destination({"branch": name, "after": at}).aimed(base=self.branch)
        if to.branch == self.branch:
            raise UsageError(f"This handle is on {name!r} already. Give the fork a new name.")
        tip = self._mark(to)
        if self._is_stored(tip):
            self.cache.store.run(threads.fork, self.id, to.branch, tip)
        return self.on(name)

    def select(self, line: Ref) -> "Thread":
        """Move this branch to another, or to the line through a turn, at the tip that it last had there."""
        ref = ref_of(line)
        is_branch = ref in self.branches or ref in self.cache.tree.former
        return self._move(self._mark(self.destination({"after": ref}).aimed(to_tip=not is_branch)))

    def rewind(self, to: Ref | int = 1) -> "Thread":
        """Move this branch back by some turns, or to one. The turns after it are kept as a branch."""
        if not isinstance(to, int):
            return self._move(self._mark(self.destination({"after": to})))
        if to < 0:
            raise UsageError("rewind takes a turn, or how many turns to go back.")
        return self._move(self._mark(self.destination({}), to))

    def _mark(self, to: Destination, up: int = 0) -> str | None:
        return loop.run(pipeline.mark(to, up))

    def _move(self, tip: str | None) -> "Thread":
        if self._is_stored(tip):
            self.cache.store.run(threads.move, self.id, self.branch, tip, None)
        return self

    def _is_stored(self, tip: str | None) -> bool:
        """In frozen mode, a cell may follow a recorded answer that was not committed."""
        return tip is None or tip in self.cache.tree.nodes

    def rename(self, branch: str, to: str) -> None:
        """Give a branch another name."""
        self.cache.store.run(threads.rename_branch, self.id, branch, checked_name(to, "branch"))

    async def edit(self, turn: Ref, prompt: str, **options: Any) -> Result:
        """Ask another prompt in a turn's place, with its settings. The old line is kept as a branch."""
        return await loop.join(self._edit(turn, prompt, options))

    def edit_sync(self, turn: Ref, prompt: str, **options: Any) -> Result:
        """`edit` without `await`."""
        return loop.run(self._edit(turn, prompt, options))

    def _edit(self, turn: Ref, prompt: str, options: dict[str, Any]) -> Coroutine[Any, Any, Result]:
        old = self.turn_for_command(turn)
        where = {"after": old.parent_id or ROOT}
        if old.entries and (first := old.entries[0]).data.get("participant"):
            return self.tell(prompt, first.speaker, first.kind, options | where)
        kept = {name: value for name, value in old.settings.items() if name not in NOT_OPTIONS}
        return self.start(prompt, {"model": old.meta.get("named_model"), **kept, **options, **where})[1]

    @property
    def notes(self) -> str:
        """The branch's Context Document."""
        return recall.recall(self.cache, self.find(), None).document

    @property
    def note_versions(self) -> list[Entry]:
        """The Context Document after each change on this branch, oldest first."""
        return recall.versions(self.cache, self.find())

    def set_notes(self, text: str) -> Result:
        """Replace the Context Document. The edit is a turn, so it branches and replays like any other."""
        return loop.run(pipeline.ask(self.destination({}), [requests.note("document", text)]))

    def add_note(self, text: str) -> Result:
        return loop.run(pipeline.ask(self.destination({}), [requests.note("addition", text)]))

    def context(self, prompt: "str | Template" = "(your next prompt)", **options: Any) -> "Preview":
        """What a request with these options would send. Nothing is sent."""
        from axon_nb.engine.preview import preview

        to = self.destination(options, Activity())
        return loop.run(preview(to, requests.asked(prompt, options, scope(to))[0]))

    @property
    def artifacts(self) -> dict[str, Item]:
        """The latest version that this branch has of each."""
        return {
            item.name: item
            for item in finding.on_line(finding.SeenLine(self.cache, self.find(), self.branch))
        }

    def learn(self, **options: Any) -> list[Item]:
        """Have a model propose memories from this branch. None is used until it is approved."""
        return reviews.learn(self.destination(options), options)

    def draft_skill(self, name: str | None = None, **options: Any) -> Item:
        """Have a model write up this branch's method as a skill, which is used once it is approved."""
        return reviews.draft_skill(self.destination(options), name, options)

    def evaluate(self, rubric: str, *lines: Ref, **options: Any) -> list[reviews.Evaluation]:
        """Have a model score some turns, or the last turns of some branches. By default, this branch's."""
        tips, found = self.branches, []
        for line in map(ref_of, lines or [self.branch]):
            where = (
                {"branch": line}
                if line in tips and not kept_from(line)
                else {"after": tips.get(line) or line}
            )
            rest = options | where
            found.append(reviews.evaluate(self.destination(rest), rubric, line, rest))
        return found

    def rate(self, turn: Ref, rating: int, comment: str = "") -> None:
        """Rate a turn from 1 to 5."""
        reviews.rate(self.destination({"after": turn}, Activity()), rating, comment)

    def feedback(self, turn: Ref) -> reviews.Reviews:
        """A turn's `ratings` and `evaluations`."""
        return reviews.reviews(self.cache, self.turn(turn).id)

    def diff(self, a: "Ref | Thread | None" = None, b: "Ref | Thread | None" = None) -> "Diff":
        """Compare two lines: branches, turns, or handles on other threads.

        One alone is compared with this branch. With none, this branch meets the line that it last left.
        """
        from axon_nb.core.diff import compare

        if a is None:
            tree = self.cache.refresh()
            a = next(iter(tree.kept(self.branch)), None) or (MAIN if self.branch != MAIN else None)
            if a is None:
                others = [name for name in self.branches if name != MAIN]
                remedy = (
                    f"Name a branch: {', '.join(others[:8])}." if others else "Edit a cell or fork it first."
                )
                raise UsageError(f"main has left no line on thread {self.name!r}. {remedy}")
        return compare(self._line(a), self._line(b or self))

    def _line(self, side: "Ref | Thread") -> "Line":
        from axon_nb.core.diff import Line

        if isinstance(side, Thread):
            return Line(side.name, side.branch, side.turns)
        turns = self.cache.line(self.find(side))
        return Line(self.name, side if isinstance(side, str) else ref_of(side)[:8], turns)

    def redact(self, turn: Ref, *, confirm: bool = True) -> erasure.Erasure:
        """Erase a turn's content for good. Its place stays. It asks first, if someone is there to answer."""
        return erasure.redact(self.cache, self.turn_for_command(turn), confirm)

    def delete(self, *, confirm: bool = True) -> erasure.Erasure:
        """Erase the thread for good, and free its name. It asks first, if someone is there to answer."""
        erased = erasure.delete(self.cache, confirm)
        forget_thread(self.location, self.id)
        return erased
