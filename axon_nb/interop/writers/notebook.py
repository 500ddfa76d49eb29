"""A thread as a notebook that replays anywhere: a cell for each call, with the recording of its reply.

The cells use the notebook's own thread, so running them never moves the thread that they came from.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from axon_nb.core import items, notes, recordings
from axon_nb.core.calls import Call
from axon_nb.core.errors import UsageError
from axon_nb.core.hashing import digest, source_hash
from axon_nb.core.recordings import MAX_ARTIFACT, Recording
from axon_nb.core.tree import MAIN, ROOT
from axon_nb.core.turns import Entry, Json, Turn
from axon_nb.engine import requests
from axon_nb.engine.requests import Request
from axon_nb.engine.setups import Setup
from axon_nb.interop.snapshots import BranchTurns, Snapshot
from axon_nb.interop.writers import system_text
from axon_nb.interop.writers.pages import literal
from axon_nb.llm.request import check_settings
from axon_nb.notebook import lines
from axon_nb.notebook.outputs import as_shown
from axon_nb.views import artifacts, timeline

MARK = "axon_export"
_LOAD = "%load_ext axon_nb\nfrom axon_nb import axon"
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_UNTYPABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")


def notebook(thread: Snapshot, skipped: Counter[str]) -> str:
    writer = _Writer(thread, skipped)
    for at, own_turns in enumerate(thread.by_branch()):
        writer.add_branch(own_turns, MAIN if at == 0 else own_turns.name)
    skipped["turns on no branch, such as summaries, reviews and rows of map"] += len(thread.off_branch())
    for at, cell in enumerate(writer.cells):
        cell.id = f"{digest([thread.facts['id'], at])[:8]}-{at}"
    document = new_notebook(cells=writer.cells, metadata={"kernelspec": _KERNEL, MARK: 1})
    return f"{nbformat.writes(document)}\n"


class _Exchange(NamedTuple):
    """What one cell stands for. An appended message or an edit of the notes has no reply."""

    prompt: Entry
    reply: list[Entry]


class _Writer:
    """A turn may take several cells or none, so the notebook has turns, and ids, of its own."""

    def __init__(self, thread: Snapshot, skipped: Counter[str]) -> None:
        self.thread, self.skipped = thread, skipped
        self.cells = [new_markdown_cell(f"# {literal(thread.name)}"), new_code_cell(_LOAD)]
        self.ends: dict[str | None, str | None] = {None: None}  # the notebook's tip after each stored turn
        self.used: set[str] = set()
        self.branch = MAIN
        self.tip: str | None = None
        self.after: str | None = None  # where the branch starts, until a cell has said so

    def add_branch(self, own_turns: BranchTurns, branch: str) -> None:
        self.branch, self.tip = branch, self.ends[own_turns.after]
        if branch != MAIN:
            self.cells.append(new_markdown_cell(f"## {literal(branch)}"))
            self.after = self.tip or ROOT
        for turn in own_turns.turns:
            if turn.status == "complete":
                for exchange in _exchanges(turn, self.skipped):
                    self._add_call(turn, exchange)
            else:
                self.skipped[f"{turn.status} turns"] += 1
                self.cells.append(new_markdown_cell(f"*A {turn.status} turn is left out here.*"))
            self.ends[turn.id] = self.tip
        self._start_branch()

    def _start_branch(self) -> None:
        """A cell that forks, if no call has started the branch."""
        if self.after:
            self.cells.append(new_code_cell(f"axon.thread().fork({self.branch!r}, at={self.after!r});"))
            self.after = None

    def _add_call(self, turn: Turn, exchange: _Exchange) -> None:
        turn_id = turn.public_id
        if turn_id in self.used:
            turn_id = digest([turn_id, len(self.cells)])[:24]
        self.used.add(turn_id)
        if exchange.prompt.kind == "note":
            self._start_branch()  # an edit of the notes cannot say where it goes
            source, request = _note_source(exchange.prompt, self.branch)
        elif exchange.reply:
            source, request = _request_source(turn, exchange.prompt, self._place(), self.skipped)
        else:
            source, request = _append_source(exchange.prompt, self._place())
        call = Call(
            kind="turn",
            branch=self.branch,
            source=source_hash(source),
            anchor=self.tip,
            parent=self.tip,
            turn=turn_id,
            pinned=self.after is not None,
        )
        reply = replace(
            turn,
            id=turn_id,
            recorded_id=None,
            entries=tuple(exchange.reply),
            model=turn.model if exchange.reply else None,
            request_hash=request.hash,
            meta={"cut": turn.meta.get("cut")},
        )
        self.cells.append(new_code_cell(source, outputs=_outputs(self.thread, call, reply)))
        self.tip, self.after = turn_id, None

    def _place(self) -> Json:
        """The options that say where the next call goes."""
        if self.after:
            return {"branch": self.branch, "after": self.after}
        return {} if self.branch == MAIN else {"branch": self.branch}


def _exchanges(turn: Turn, skipped: Counter[str]) -> list[_Exchange]:
    """Each message of a turn with the reply to it. A reply to nothing becomes a message of its own."""
    exchanges: list[_Exchange] = []
    edits = notes.edits([turn])
    for entry in turn.entries:
        by_user = notes.by_user(entry)
        is_message = entry.kind == "user" or (entry.kind == "assistant" and by_user)
        if by_user and entry in edits:
            exchanges.append(_Exchange(entry, []))
        elif by_user and entry.kind == "artifact":
            skipped["artifacts that were saved from outside a reply"] += 1
        elif not is_message and exchanges and exchanges[-1].prompt.kind == "user":
            exchanges[-1].reply.append(entry)
        elif entry.kind in ("user", "assistant"):
            exchanges.append(_Exchange(entry if entry.text.strip() else replace(entry, text="(empty)"), []))
        else:
            skipped["entries that answer no prompt"] += 1
        skipped["attached files"] += len(entry.data.get("files", ()))
    return exchanges


def _note_source(note: Entry, branch: str) -> tuple[str, Request]:
    """Like the next two, it gives a cell's text, and what that asks when it runs."""
    handle = "thread()" if branch == MAIN else f"thread(branch={branch!r})"
    method = "set_notes" if note.data["type"] == "document" else "add_note"
    return _python(f"{handle}.{method}", note.text, {}), requests.note(note.data["type"], note.text)


def _append_source(message: Entry, place: Json) -> tuple[str, Request]:
    author = message.speaker
    options = {"author": author, "kind": None if message.kind == "user" else message.kind} | place
    return _python("append", message.text, options), requests.message(message.text, author, message.kind)


def _request_source(turn: Turn, prompt: Entry, place: Json, skipped: Counter[str]) -> tuple[str, Request]:
    name = prompt.speaker
    text = f"{name}: {prompt.text}" if name else prompt.text
    named = dict(_statable(turn.settings))
    left_out = turn.settings.keys() - {*named, "instructions"}
    skipped["options that need more than text, such as tools"] += len(left_out)
    if turn.settings.get("instructions"):
        named["system"] = system_text(turn)
    model = turn.meta.get("named_model")
    [request] = requests.asked(text, named)
    stated = {key: request.setup.named[key] for key in named}  # without this kernel's `%axon config`
    options = place | ({"model": model} if model else {}) | named
    source = _magic(text, options) or _python("request_sync", text, options)
    return source, replace(request, setup=Setup(model=model, named=stated))


def _statable(named: Json) -> Iterator[tuple[str, object]]:
    """The settings that a cell can state: `system`, and those of the model."""
    for name, value in named.items():
        with suppress(UsageError):
            if not (name == "system" and isinstance(value, str)):
                check_settings({name: value})
            yield name, value


def _magic(text: str, options: Json) -> str | None:
    """The call as `%%axon`, if that would read it back exactly."""
    line = " ".join(_option(name, value) for name, value in options.items())
    is_trimmed = text == text.strip("\n").rstrip()
    if not is_trimmed or "\n" in line or "--fresh" in line or _UNTYPABLE.search(line + text):
        return None
    try:
        if lines.typed(lines.options(line, lines.FLAGS)) != options:
            return None
    except UsageError:
        return None
    raw = "--raw" if "{{" in text or "@" in text else ""
    return " ".join(filter(None, ["%%axon", line, raw])) + f"\n{text}"


def _option(name: str, value: Any) -> str:
    text = value if name in lines.TEXT else repr(value)
    if not re.fullmatch(r"[\w.:/-]+", text):
        text = '"' + text.replace('"', '\\"') + '"'
    return f"{name}={text}"


def _python(method: str, text: str, options: Json) -> str:
    """A call with a line of source for each line of its text."""
    literal_text = "\n    ".join(map(repr, text.splitlines(keepends=True) or [""]))
    keywords = [f"{name}={value!r}" for name, value in options.items() if value is not None]
    arguments = "".join(f"    {argument},\n" for argument in [literal_text, *keywords])
    return f"axon.{method}(\n{arguments});"


def _outputs(thread: Snapshot, call: Call, reply: Turn) -> list[NotebookNode]:
    """They show all that the recording holds, and so no provider data."""
    made = [thread.item(reply, entry) for entry in reply.entries if items.is_version(entry)]
    small = [item for item in made if artifacts.size(item) <= MAX_ARTIFACT]
    small_ids = {item.entry.id for item in small}
    kept = tuple(entry for entry in reply.entries if entry.kind != "artifact" or entry.id in small_ids)
    blobs = {key: item.data for item in small if (key := item.entry.data.get("blob"))}
    whole = Recording(call, replace(reply, entries=kept), blobs)
    recording = Recording.from_json(as_shown(whole).to_json())
    assert recording.turn
    shown = timeline.entries([recording.turn], "Recorded") | {recordings.MIME: recordings.pack([recording])}
    return [new_output("display_data", each) for each in (shown, *map(artifacts.shown, made))]
