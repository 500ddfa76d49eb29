"""What a call asks, and the hash that says when two calls ask the same."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from axon_nb import settings
from axon_nb.core import mentions, notes
from axon_nb.core.errors import UsageError
from axon_nb.core.hashing import digest
from axon_nb.core.templates import Template
from axon_nb.core.turns import Entry, Json, clean
from axon_nb.engine import frames, setups
from axon_nb.engine.scopes import Scope
from axon_nb.engine.setups import Setup
from axon_nb.prompt.attachments import with_files

if TYPE_CHECKING:
    import pandas as pd

    from axon_nb.prompt import File

MAX_PROMPT = 10_000_000


@dataclass(frozen=True)
class Question:
    """`files` came with the prompt's variables. A question that is `told` needs no answer.

    `source` is the text of the magic's cell, kept so that an earlier version can be put back.
    `about` joins the turn's meta, and `blobs` are the bytes that `said` itself uses.
    """

    said: Entry
    setup: Setup = field(default_factory=Setup)
    files: tuple["File", ...] = ()
    told: bool = False
    source: str = ""
    about: Json = field(default_factory=dict)
    blobs: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    notices: tuple[str, ...] = ()

    @cached_property
    def hash(self) -> str:
        said = {"kind": self.said.kind, "text": self.said.text, "data": self.said.data}
        shown = {"shown": [file.identity for file in self.files]} if self.files else {}
        return digest({"prompt": said, **shown, **self.setup.identity})

    @cached_property
    def packed(self) -> tuple[Entry, dict[str, bytes]]:
        """The prompt with its attachments, and their bytes by hash. A replay never needs it."""
        entry, blobs = with_files(self.said, (*self.setup.files, *self.files))
        return entry, {**blobs, **self.blobs}

    @property
    def meta(self) -> Json:
        meta = {"named_model": self.setup.model or self.setup.stated_model, "source": self.source}
        return {key: value for key, value in meta.items() if value} | self.about


def asked(prompt: object, options: Mapping[str, Any], scope: Scope | None = None) -> list[Question]:
    """One question for each model and sample. A Template is filled in, and a string is sent as it is."""
    shown: list[File] = []
    named: dict[str, Any] = {}
    files, notices = mentioned(prompt, options, scope)
    if isinstance(prompt, Template) and scope:
        named = {name: scope.names[name] for name in prompt.expressions if name in scope.names}
        prompt, shown = filled(prompt, scope.names)
    text, each = checked(prompt), setups.stated(options, scope)
    each = [replace(setup, variables=named | dict(setup.variables)) for setup in each]
    return [
        Question(Entry("user", text, settings.author()), s, (*files, *shown), notices=tuple(notices))
        for s in each
    ]


def for_rows(
    prompt: object, rows: Any, setup: Setup, options: Mapping[str, Any], scope: Scope
) -> tuple["pd.DataFrame", list[Question]]:
    """The rows of `map` as a table, and the question of each."""
    template = Template(checked(prompt))
    if not template.expressions:
        raise UsageError("The prompt names nothing from the rows. Add a column as {{name}}, or {{row}}.")
    frame, each = frames.rows_of(rows)
    names, author = dict(scope.names), settings.author()
    for column in map(str, frame.columns):  # a row that lacks a column must not pick up a variable
        names.pop(column, None)
    files, notices = mentioned(template, options, scope)
    asked = []
    for row in each:
        text, shown = filled(template, ChainMap(row, names))
        said = Entry("user", checked(text if text.strip() else "(empty)"), author)
        asked.append(Question(said, setup, (*files, *shown), notices=tuple(notices)))
    return frame, asked


def mentioned(
    prompt: object, options: Mapping[str, Any], scope: Scope | None
) -> tuple[list["File"], list[str]]:
    """Only what the user wrote can mention: not the values that fill it in."""
    text = prompt.text if isinstance(prompt, Template) else prompt
    if options.get("raw") or not scope or not (refs := mentions.find(text) if isinstance(text, str) else []):
        return [], []
    from axon_nb.library import for_request

    return for_request.mentioned(scope.site, refs)


def filled(template: Template, names: Mapping[str, Any]) -> tuple[str, list["File"]]:
    """The text, and the images that its variables stand for."""
    files: list[File] = []
    size = 0

    def show(expression: str, value: Any) -> str:
        nonlocal size
        from axon_nb.prompt import describe

        shown = describe(expression, value)
        _check_length(size := size + len(shown.text))
        files.extend(shown.files)
        return shown.text

    return template.fill(names, show), files


def told(text: object, author: str | None, kind: str) -> Question:
    if kind not in ("user", "assistant"):
        raise UsageError(f"A message is of the kind 'user' or 'assistant', not {kind!r}.")
    entry = Entry("user" if kind == "user" else "assistant", checked(text), author or settings.author())
    return Question(replace(entry, data={"participant": clean(author or kind)}), told=True)


def noted(kind: notes.NoteType, text: object) -> Question:
    if not isinstance(text, str) or len(text) > notes.MAX_NOTE:
        raise UsageError(
            f"The Context Document takes up to {notes.MAX_NOTE:,} characters. Attach more as a file."
        )
    return Question(notes.note(kind, text, settings.author(), users=True), told=True)


def for_thread(questions: list[Question], thread: str, agent: str | None) -> list[Question]:
    """A thread stays with the agent that began it, whether or not the call names it."""
    given = questions[0].setup.agent
    if agent is None or questions[0].told or (given and given.name == agent):
        return questions
    if given:
        raise UsageError(
            f"Thread {thread!r} belongs to agent {agent!r}. Give {given.name!r} a thread of its own."
        )
    merged = {
        id(setup): setup.with_agent(agent) for setup in {id(q.setup): q.setup for q in questions}.values()
    }
    return [replace(question, setup=merged[id(question.setup)]) for question in questions]


def checked(prompt: object) -> str:
    if not isinstance(prompt, str):
        raise UsageError(f"A prompt is text, not {type(prompt).__name__}. Pass str(value).")
    if not prompt.strip():
        raise UsageError("The prompt is empty. Write what you want to ask.")
    _check_length(len(prompt))
    return prompt


def _check_length(length: int) -> None:
    if length > MAX_PROMPT:
        raise UsageError(f"The prompt has over {MAX_PROMPT:,} characters. Send a part of it, or use map.")
