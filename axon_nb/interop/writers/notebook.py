"""A thread as a notebook that replays anywhere: a cell for each call, with the recording of its reply.

The cells use the notebook's own thread, so running them never moves the thread that they came from.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from axon_nb.agent.request import check_settings
from axon_nb.core import items, notes, recordings
from axon_nb.core.calls import Call
from axon_nb.core.errors import UsageError
from axon_nb.core.hashing import digest, source_hash
from axon_nb.core.recordings import MAX_ARTIFACT, Recording
from axon_nb.core.tree import MAIN, ROOT
from axon_nb.core.turns import Entry, Json, Turn
from axon_nb.interop.snapshots import Snapshot, Stretch
from axon_nb.interop.writers.pages import literal
from axon_nb.notebook import lines
from axon_nb.notebook.outputs import as_shown
from axon_nb.threads import questions
from axon_nb.threads.questions import Question
from axon_nb.threads.setups import Setup
from axon_nb.views import artifacts, timeline

MARK = "axon_export"
_LOAD = "%load_ext axon_nb\nfrom axon_nb import axon"
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_UNTYPABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")


def notebook(thread: Snapshot, skipped: Counter[str]) -> str:
    writer = _Writer(thread, skipped)
    for at, stretch in enumerate(thread.stretches()):
        writer.add(stretch, MAIN if at == 0 else stretch.branch)
    skipped["turns on no branch, such as summaries, reviews and rows of map"] += len(thread.aside())
    for at, cell in enumerate(writer.cells):
        cell.id = f"{digest([thread.facts['id'], at])[:8]}-{at}"
    return f"{nbformat.writes(new_notebook(cells=writer.cells, metadata={'kernelspec': _KERNEL, MARK: 1}))}\n"


class _Writer:
    def __init__(self, thread: Snapshot, skipped: Counter[str]) -> None:
        self.thread, self.skipped = thread, skipped
        self.cells = [new_markdown_cell(f"# {literal(thread.name)}"), new_code_cell(_LOAD)]
        self.ends: dict[str | None, str | None] = {None: None}  # each turn's last call in the notebook
        self.used: set[str] = set()

    def add(self, stretch: Stretch, branch: str) -> None:
        parent = self.ends[stretch.after]
        where: Json = {}
        if branch != MAIN:
            self.cells.append(new_markdown_cell(f"## {literal(branch)}"))
            where = {"branch": branch, "after": parent or ROOT}
        for turn in stretch.turns:
            if turn.status != "complete":
                self.skipped[f"{turn.status} turns"] += 1
                self.cells.append(new_markdown_cell(f"*A {turn.status} turn is left out here.*"))
            for prompt, reply in _calls(turn, self.skipped) if turn.status == "complete" else ():
                public = turn.public_id
                self.used.add(
                    public := digest([public, len(self.cells)])[:24] if public in self.used else public
                )
                if (
                    prompt.kind == "note" and "after" in where
                ):  # an edit of the notes cannot say where it goes
                    self._fork(branch, where.pop("after"))
                source, question = _source(turn, prompt, bool(reply), where, self.skipped)
                call = Call(
                    "turn", "", 0, branch, source_hash(source), parent, parent, public, "after" in where
                )
                said = replace(turn, entries=reply, request_hash=question.hash, id=public, recorded_id=None)
                self.cells.append(
                    _cell(self.thread, source, call, said if reply else replace(said, model=None))
                )
                parent = public
                where.pop("after", None)
            self.ends[turn.id] = parent
        if "after" in where:
            self._fork(branch, where["after"])

    def _fork(self, branch: str, at: str) -> None:
        self.cells.append(new_code_cell(f"axon.thread().fork({branch!r}, at={at!r});"))


def _calls(turn: Turn, skipped: Counter[str]) -> list[tuple[Entry, tuple[Entry, ...]]]:
    """Each message of a turn with the reply to it. A reply to nothing becomes a message of its own."""
    calls: list[tuple[Entry, tuple[Entry, ...]]] = []
    for entry in turn.entries:
        is_message = entry.kind == "user" or (entry.kind == "assistant" and "participant" in entry.data)
        if "participant" in entry.data and entry in notes.edits([turn]):
            calls.append((entry, ()))
        elif "participant" in entry.data and entry.kind == "artifact":
            skipped["artifacts that were saved from outside a reply"] += 1
        elif not is_message and calls and calls[-1][0].kind == "user":
            calls[-1] = calls[-1][0], (*calls[-1][1], entry)
        elif entry.kind in ("user", "assistant"):
            calls.append((entry if entry.text.strip() else replace(entry, text="(empty)"), ()))
        else:
            skipped["entries that answer no prompt"] += 1
        skipped["attached files"] += len(entry.data.get("files", ()))
    return calls


def _source(
    turn: Turn, prompt: Entry, asks: bool, where: Json, skipped: Counter[str]
) -> tuple[str, Question]:
    """A cell's text, and what it asks when it runs."""
    if prompt.kind == "note":
        thread = f"thread(branch={where['branch']!r})" if where else "thread()"
        method = "set_notes" if prompt.data["type"] == "document" else "add_note"
        return _python(f"{thread}.{method}", prompt.text, {}), questions.noted(
            prompt.data["type"], prompt.text
        )
    speaker = prompt.data.get("participant", prompt.kind)
    if not asks:
        author = None if speaker == prompt.kind else speaker
        options = {"author": author, "kind": None if prompt.kind == "user" else prompt.kind} | where
        return _python("append", prompt.text, options), questions.told(prompt.text, author, prompt.kind)
    text = prompt.text if speaker == prompt.kind else f"{speaker}: {prompt.text}"
    named = dict(_statable(turn.settings))
    skipped["options that need more than text, such as tools"] += len(
        turn.settings.keys() - {*named, "instructions"}
    )
    if instructions := turn.settings.get("instructions"):
        named["system"] = "\n\n".join(filter(None, [instructions, turn.settings.get("system")]))
    model = turn.meta.get("named_model")
    [question] = questions.asked(text, named)
    stated = {name: question.setup.named[name] for name in named}  # without this kernel's `%axon config`
    question = replace(question, setup=Setup(model=model, named=stated))
    options = where | ({"model": model} if model else {}) | named
    return _magic(text, options) or _python(
        "request_sync", text, options | {"raw": "@" in text or None}
    ), question


def _statable(named: Json) -> Iterator[tuple[str, object]]:
    for name, value in named.items():
        with suppress(UsageError):
            if not (name == "system" and isinstance(value, str)):
                check_settings({name: value})
            yield name, value


def _magic(text: str, options: Json) -> str | None:
    """The call as `%%axon`, if that would read it back exactly."""
    values = {name: v if name in lines.TEXT else repr(v) for name, v in options.items()}
    quoted = {
        name: v if re.fullmatch(r"[\w.:/-]+", v) else '"' + v.replace('"', '\\"') + '"'
        for name, v in values.items()
    }
    line = " ".join(f"{name}={value}" for name, value in quoted.items())
    if (
        text != text.strip("\n").rstrip()
        or "\n" in line
        or "--fresh" in line
        or _UNTYPABLE.search(line + text)
    ):
        return None
    with suppress(UsageError):
        if lines.typed(lines.options(line, lines.FLAGS)) == options:
            return (
                " ".join(filter(None, ["%%axon", line, "--raw" * ("{{" in text or "@" in text)]))
                + f"\n{text}"
            )
    return None


def _python(method: str, text: str, options: Json) -> str:
    named = (f"{name}={value!r}" for name, value in options.items() if value is not None)
    pieces = "\n".join(f"    {piece!r}" for piece in text.splitlines(keepends=True) or [""])
    return f"axon.{method}(\n" + ",\n    ".join([pieces, *named]) + ",\n);"


def _cell(thread: Snapshot, source: str, call: Call, reply: Turn) -> NotebookNode:
    """The outputs show all that the recording holds, and so no provider data."""
    made = [thread.item(reply, entry) for entry in reply.entries if items.is_version(entry)]
    small = [item for item in made if artifacts.size(item) <= MAX_ARTIFACT]
    kept = (e for e in reply.entries if e.kind != "artifact" or any(e is item.entry for item in small))
    blobs = {key: item.data for item in small if (key := item.entry.data.get("blob"))}
    whole = Recording("", call, replace(reply, entries=tuple(kept)), blobs)
    recording = Recording.from_json(as_shown(whole).to_json())
    assert recording.turn
    shown = timeline.entries([recording.turn], "Recorded") | {recordings.MIME: recordings.pack([recording])}
    outputs = [new_output("display_data", each) for each in (shown, *map(artifacts.shown, made))]
    cell: NotebookNode = new_code_cell(source, outputs=outputs)
    return cell
