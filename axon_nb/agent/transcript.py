"""A model's stream events as the entries of a draft."""

from pydantic_ai.messages import (
    ModelResponse,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
)

from axon_nb.agent.history import provider_data
from axon_nb.core.draft import Draft
from axon_nb.core.turns import Entry, Json, Kind, new_id


class Transcript:
    """Each text or thinking part of one response becomes one entry. `characters` counts what was shown."""

    def __init__(self, draft: Draft, author: str) -> None:
        self.characters = 0
        self._draft = draft
        self._author = author
        self._entries: dict[int, tuple[Kind, str]] = {}
        self._shown: set[int] = set()

    def add(self, event: ModelResponseStreamEvent) -> None:
        match event:
            case PartDeltaEvent(delta=TextPartDelta() | ThinkingPartDelta() as delta):
                self._write(event.index, delta.content_delta or "", {})
            case PartStartEvent(part=TextPart() | ThinkingPart() as part):
                kind: Kind = "assistant" if isinstance(part, TextPart) else "thinking"
                self._entries[event.index] = kind, new_id()
                self._write(event.index, part.content, {})

    def finish(self, response: ModelResponse) -> None:
        """Signatures are whole only at the end."""
        for index, part in enumerate(response.parts):
            if isinstance(part, TextPart | ThinkingPart):
                self._write(index, "", provider_data(part, response))

    def _write(self, index: int, text: str, data: Json) -> None:
        kind, id = self._entries[index]
        if (
            index not in self._shown
            and kind == "assistant"
            and self._entries.get(index - 1, "-")[0] == "thinking"
        ):
            text = text.lstrip("\n")  # the blank line after </think>
        if text or data:
            self._shown.add(index)
            self.characters += len(text)
            self._draft.add(Entry(kind, text, self._author, data, id))
