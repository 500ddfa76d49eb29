"""Resolving a prompt and its options into requests, with the hash that says when two ask the same."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from axon_nb import settings
from axon_nb.core import mentions, notes
from axon_nb.core.answers import Question
from axon_nb.core.errors import UsageError
from axon_nb.core.hashing import digest
from axon_nb.core.results import Result
from axon_nb.core.templates import Template
from axon_nb.core.turns import Entry, Json, clean
from axon_nb.engine import setups
from axon_nb.engine.attachments import with_files
from axon_nb.engine.scopes import Scope
from axon_nb.engine.setups import Setup
from axon_nb.engine.viewpoint import CallViewpoint
from axon_nb.library import for_request
from axon_nb.llm import window

if TYPE_CHECKING:
    from axon_nb.prompt import File, Shown

MAX_PROMPT = 10_000_000


class Sampled(NamedTuple):
    """A variable whose tables stand in the prompt as samples. `digest` covers its whole text, if any."""

    expression: str
    shown: "Shown"
    digest: str


@dataclass(frozen=True)
class Request:
    """One prompt for one model. `files` came with its variables and mentions, and `items` are their turns.

    `source` is the text of the magic's cell, kept so that an earlier version can be put back.
    `about` joins the turn's meta, and `blobs` are the bytes that `said` itself uses.
    """

    said: Entry
    setup: Setup = field(default_factory=Setup)
    files: tuple["File", ...] = ()
    skips_model: bool = False
    source: str = ""
    about: Json = field(default_factory=dict)
    blobs: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    notices: tuple[str, ...] = ()
    sampled: tuple[Sampled, ...] = ()
    items: tuple[str, ...] = ()
    row: int | None = None
    stopped: str = ""

    @cached_property
    def hash(self) -> str:
        said = {"kind": self.said.kind, "text": self.said.text, "data": self.said.data}
        shown = {"shown": [file.identity for file in self.files]} if self.files else {}
        return digest({"prompt": said, **shown, **self.setup.identity})

    @cached_property
    def inputs(self) -> str:
        """The digest of what else the answer rests on, or "" if nothing does."""
        tables = [each.digest for each in self.sampled if each.digest]
        return digest([self.setup.inputs, tables]) if tables else self.setup.inputs

    @cached_property
    def question(self) -> Question:
        """The request as the planner sees it."""
        setup = self.setup
        model, server = (None, "") if self.skips_model else setup.answerer
        facts = setup.fresh, self.skips_model, bool(setup.tools), self.row, self.stopped
        return Question(self.hash, self.inputs, model, server, *facts)

    def fits_whole(self, tokens: float | None) -> bool:
        """Whether the prompt has sampled tables that can be sent whole within so many tokens."""
        has_whole = any(each.shown.whole for each in self.sampled)
        return has_whole and (tokens is None or window.estimate(self._whole_text()) <= tokens)

    def _whole_text(self) -> str:
        text = self.said.text
        for each in self.sampled:
            text = text.replace(clean(each.shown.text), each.shown.whole) if each.shown.whole else text
        return text

    def cuts(self, whole: bool) -> list[str]:
        """Return a sentence for each table that is sent as a sample."""
        return [
            f"{{{{{each.expression}}}}} was sent shortened, with {sent:,} of its {total:,} rows."
            for each in self.sampled
            for sent, total in (() if whole and each.shown.whole else each.shown.cuts)
        ]

    def packed(self, whole: bool = False) -> tuple[Entry, dict[str, bytes]]:
        """Return the prompt with its attachments, and their bytes by hash. A replay never needs it."""
        said = replace(self.said, text=self._whole_text()) if whole else self.said
        entry, blobs = with_files(said, (*self.setup.files, *self.files))
        return entry, {**blobs, **self.blobs}

    @property
    def meta(self) -> Json:
        meta = {"named_model": self.setup.model or self.setup.stated_model, "source": self.source}
        return {key: value for key, value in meta.items() if value} | self.about

    def with_value(self, result: Result) -> Result:
        """Return the result with its validated object, if the request has a schema."""
        if (schema := self.setup.schema) is None:
            return result
        from axon_nb.llm import schemas

        return replace(result, value=schemas.parse(schema, result.text))


def asked(prompt: object, options: Mapping[str, Any], scope: Scope | None = None) -> list[Request]:
    """Return a request for each model and sample. A Template is filled in; a string is sent as it is."""
    if isinstance(prompt, Template) and scope:
        named = {name: scope.names[name] for name in prompt.expressions if name in scope.names}
        request = _Filler(prompt, options, scope).request(scope.names)
    else:
        named, text = {}, checked(prompt)
        request = _with_mentions(
            Request(Entry("user", text, settings.author())), _mentioned(text, options, scope)
        )
    each = (
        replace(setup, variables=named | dict(setup.variables)) for setup in setups.stated(options, scope)
    )
    return [replace(request, setup=setup, items=(*request.items, *setup.items)) for setup in each]


def for_rows(
    prompt: object, rows: Sequence[dict[str, Any]], setup: Setup, options: Mapping[str, Any], scope: Scope
) -> list[Request]:
    """Return the request of each row of `map`. A row is its values by name."""
    columns = {"row", *(str(column) for row in rows for column in row)}
    template = Template(checked(prompt), columns=columns)
    if rows and not template.expressions:
        raise UsageError("The prompt names nothing from the rows. Add a column as {{name}}, or {{row}}.")
    # A row that lacks a column must not pick up a variable.
    names = {name: value for name, value in scope.names.items() if name not in columns}
    filler = _Filler(template, options, replace(scope, names=names), setup, columns)
    return [filler.request(ChainMap(row, names), at) for at, row in enumerate(rows)]


class _Filler:
    """Fills a template, once or for many rows. What the rows share is described once."""

    def __init__(
        self,
        template: Template,
        options: Mapping[str, Any],
        scope: Scope,
        setup: Setup | None = None,
        columns: set[str] | None = None,
    ) -> None:
        self._template, self._setup, self._author = template, setup or Setup(), settings.author()
        self._brought = _mentioned(template.text, options, scope)
        literal = ", ".join(template.left_literal(scope.names))
        notice = f"{literal} is in code, so it was sent as it is. A fence that holds only it is filled in."
        self._notices = (notice,) if literal else ()
        self._shared = {name for name in template.expressions if columns and name in scope.names}
        self._described: dict[str, Sampled] = {}

    def request(self, names: Mapping[str, Any], row: int | None = None) -> Request:
        values: dict[str, Sampled] = {}
        files, size = list["File"](), 0

        def show(expression: str, value: Any) -> str:
            nonlocal size
            shown = values.setdefault(expression, self._describe(expression, value)).shown
            _check_length(size := size + len(shown.text))
            files.extend(shown.files)
            return shown.text

        text = self._template.fill(names, show)
        request = Request(
            Entry("user", checked(text if text.strip() or row is None else "(empty)"), self._author),
            self._setup,
            tuple(files),
            notices=self._notices,
            sampled=tuple(each for each in values.values() if each.shown.cuts),
            items=self._setup.items,
            row=row,
        )
        return _with_mentions(request, self._brought)

    def _describe(self, expression: str, value: Any) -> Sampled:
        if expression in self._described:
            return self._described[expression]
        from axon_nb.prompt import describe

        shown = describe(expression, value)
        described = Sampled(expression, shown, digest(shown.whole) if shown.whole else "")
        if expression in self._shared:
            self._described[expression] = described
        return described


def _mentioned(text: str, options: Mapping[str, Any], scope: Scope | None) -> for_request.Brought:
    """Only what the user typed can mention: not the values that fill it in, nor a program's strings."""
    if scope and options.get("mentions") and not options.get("raw") and (refs := mentions.find(text)):
        return for_request.mentioned(CallViewpoint(scope.to), refs)
    return for_request.Brought()


def _with_mentions(request: Request, brought: for_request.Brought) -> Request:
    if not brought.notices:
        return request
    return replace(
        request,
        files=(*brought.files, *request.files),
        notices=(*brought.notices, *request.notices),
        items=(*brought.turns, *request.items),
        about={"mentions": list(brought.threads)} if brought.threads else {},
        stopped=brought.stopped,
    )


def message(text: object, author: str | None, kind: str) -> Request:
    """Return the request that adds a message, with no model call."""
    if kind not in ("user", "assistant"):
        raise UsageError(f"A message is of the kind 'user' or 'assistant', not {kind!r}.")
    entry = Entry("user" if kind == "user" else "assistant", checked(text), author or settings.author())
    return Request(replace(entry, data={"participant": clean(author or kind)}), skips_model=True)


def note(kind: notes.NoteType, text: object) -> Request:
    """Return the request that changes the Context Document."""
    if not isinstance(text, str) or len(text) > notes.MAX_NOTE:
        raise UsageError(
            f"The Context Document takes up to {notes.MAX_NOTE:,} characters. Attach more as a file."
        )
    return Request(notes.note(kind, text, settings.author(), users=True), skips_model=True)


def with_agent(requests: list[Request], thread: str, agent: str | None) -> list[Request]:
    """Return requests as the agent of their line makes them, whether or not they name it."""
    first = requests[0]
    given = first.setup.agent
    is_review = "purpose" in first.about  # looking back on a thread is not its agent's work
    if agent is None or first.skips_model or is_review or (given and given.name == agent):
        return requests
    if given:
        raise UsageError(
            f"This line of {thread!r} belongs to agent {agent!r}. Give {given.name!r} a thread of its own."
        )
    distinct = {id(request.setup): request.setup for request in requests}
    merged = {key: setup.with_agent(agent) for key, setup in distinct.items()}
    return [replace(request, setup=merged[id(request.setup)]) for request in requests]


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
