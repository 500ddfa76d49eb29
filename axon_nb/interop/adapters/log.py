"""A branch as the list of messages that a framework reads and adds to."""

import base64
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from axon_nb import settings
from axon_nb.api.thread import Thread
from axon_nb.core.errors import StoreError, UsageError
from axon_nb.core.tree import MAIN, checked_name
from axon_nb.core.turns import Entry, Json, Turn, Usage, new_id
from axon_nb.engine.host import current_project
from axon_nb.interop.adapters.packing import Message, orphans, pack, paired, unpack
from axon_nb.store import connect
from axon_nb.store.cache import ThreadCache, thread_cache
from axon_nb.store.ops import threads, turns

if TYPE_CHECKING:
    from axon_nb.llm.attachments import Content

_SPOKEN = ("user", "assistant", "tool_call", "tool_result")


class Log:
    """Every method blocks on the store. `parts` is the key of a native message's list of parts."""

    def __init__(self, thread: str | Thread, framework: str, parts: str = "") -> None:
        self._framework, self._parts = framework, parts
        self._handle = thread if isinstance(thread, Thread) else None
        if isinstance(thread, Thread):
            self.name, self.branch = thread.name, thread.branch
            self._location, self._project = thread.location, thread.project
        else:
            self.name, self.branch = checked_name(thread, "thread"), MAIN
            self._location, self._project = settings.store(), current_project()
        self._in_run = False
        self._seen: str | None = None  # during a run, the tip of the line that its model reads

    @cached_property
    def cache(self) -> ThreadCache:
        """The thread is found or made on first use, since a constructor may run on the caller's loop."""
        if self._handle:
            return self._handle.cache
        store, name = connect(self._location), self.name
        try:
            thread_id, name = store.run(threads.find, self._project.locator, name)
        except UsageError:
            thread_id = store.run(threads.open_thread, self._project._asdict(), name)
        return thread_cache(self._location, thread_id, name)

    def _head(self) -> str | None:
        return self.cache.refresh().head(self.branch)

    def _line(self, tip: str | None) -> list[Turn]:
        return [turn for turn in self.cache.line(tip) if turn.status == "complete"]

    def _blob(self, digest: str) -> str:
        encoded: str | None = self.cache.store.run(turns.blob, digest)
        if encoded is None:
            raise StoreError(
                f"A file in thread {self.name!r} is not in this store. Redact the turn that has it."
            )
        return encoded

    def read(self, *, begin: bool = False) -> list[Json | Entry]:
        """This framework's messages as it wrote them, and the entries of others. `begin` starts a run."""
        with self.cache.lock:
            head = self._head()
            if begin:
                self._in_run, self._seen = True, head
            line = self._line(head)
            orphaned = {turn.id for turn in orphans(line, self._framework)}
            items: list[Json | Entry] = []
            for turn in line:
                if turn.id in orphaned:  # providers refuse a result without its call, which the entries have
                    items += (entry for entry in turn.entries if entry.kind in _SPOKEN)
                else:
                    items += (item for _, item in self._items(turn))
            return items

    def _items(self, turn: Turn) -> list[tuple[int, Json | Entry]]:
        """Each item of a turn, with the position of its first entry."""
        items: list[tuple[int, Json | Entry]] = []
        message: Json = {}
        for at, entry in enumerate(turn.entries):
            saved = unpack(entry, self._framework, self._blob)
            if saved is None:
                if entry.kind in _SPOKEN:
                    items.append((at, entry))
                continue
            if "message" in saved:
                message = saved["message"]
                items.append((at, message))
            if "part" in saved:
                message.setdefault(self._parts, []).append(saved["part"])
        return items

    def begin(self, prompt: Sequence[Message]) -> None:
        """Store a run's prompt. What follows goes under it, wherever the branch has moved by then."""
        with self.cache.lock:
            self._in_run, self._seen = True, self._head()
            self.add(prompt)

    def end(self) -> None:
        """The run is over, so what comes next goes at the head."""
        self._in_run = False

    def add(self, messages: Sequence[Message]) -> None:
        """Store messages as one turn."""
        if not messages:
            return
        with self.cache.lock:
            blobs: dict[str, str] = {}
            entries = [entry for message in messages for entry in pack(message, self._framework, blobs)]
            head = self._head()
            parent = self._seen if self._in_run else head
            turn = replace(
                self._turn(entries, parent),
                model=next((message.model for message in reversed(messages) if message.model), None),
                usage=sum((message.usage for message in messages), Usage()),
            )
            decoded = {key: base64.b64decode(data) for key, data in blobs.items()}
            receipt, _ = self.cache.add(turn, self.branch, parent, blobs=decoded)
            self._seen = turn.id
        if receipt.status == "alternative":
            moved = f"{self.name}/{self.branch} moved on during this run"
            warnings.warn(f"{moved}, so its turn is kept as {receipt.branch}.", stacklevel=1)

    def _turn(self, entries: Sequence[Entry], parent: str | None) -> Turn:
        entries = paired(entries, self._line(parent), self._framework)
        return Turn(entries, parent, author=settings.author(), meta={"adapter": self._framework})

    def pop(self) -> Json | Entry | None:
        """Take the last item off the branch. The line that had it is kept."""
        with self.cache.lock:
            self.end()
            head = self._head()
            for turn in reversed(self._line(head)):
                if items := self._items(turn):
                    at, item = items[-1]
                    rest = [replace(entry, id=new_id()) for entry in turn.entries[:at]]
                    self._replace(head, turn.parent_id, rest if len(items) > 1 else [])
                    return item
            return None

    def clear(self) -> None:
        """Empty the branch. Its line is kept."""
        with self.cache.lock:
            self.end()
            if head := self._head():
                self._replace(head, None, [])

    def _replace(self, head: str | None, tip: str | None, entries: Sequence[Entry]) -> None:
        """Move the branch back from `head` to `tip`, and then on to a turn of the entries, if any."""
        store, thread_id = self.cache.store, self.cache.id
        store.run(threads.fork, thread_id, self.branch, head)  # a handle's branch may not exist yet
        if entries:
            _, moved = self.cache.add(self._turn(entries, tip), self.branch, head)
        else:
            moved = store.run(threads.move, thread_id, self.branch, tip, [head])
        if not moved:
            raise StoreError(f"Another writer changed thread {self.name!r} meanwhile. Read it and try again.")

    def delete(self) -> None:
        """Erase the thread for good."""
        Thread(self.cache.id, self.cache.name, self._location, self._project, "").delete(confirm=False)

    def load(self, digest: str) -> bytes:
        return base64.b64decode(self._blob(digest))

    def contents(self, entry: Entry) -> list["Content"]:
        """What another writer's entry says: its text, its images, and the text of its other files."""
        name = entry.speaker
        text = f"{name}: {entry.text}" if name else entry.text
        said: list[Content] = [text] if text else []
        if not entry.data.get("files"):
            return said
        from axon_nb.llm import attachments

        return said + attachments.contents(entry, attachments.IMAGES, self.load)
