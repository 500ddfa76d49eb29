"""Stored turns as the messages that a model reads."""

import itertools
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    UserPromptPart,
)
from pydantic_core import to_jsonable_python

from axon_nb.agent.request import Request
from axon_nb.core.turns import Entry, Json, Turn, clean

_OPENING = ModelRequest([UserPromptPart("(The conversation begins.)")])
_PART_FIELDS = ("id", "signature", "provider_name", "provider_details")
_RESPONSE_FIELDS = ("provider_name", "canonical_system", "model_name", "provider_response_id")


@dataclass(frozen=True)
class Context:
    messages: list[ModelMessage]
    characters: int


# By the identity of a turn, then by provider. An item goes when its turn does, and erased text with it.
_converted: dict[int, dict[str, Context]] = {}


def context(request: Request, provider: str) -> Context:
    pieces = [_cached(turn, provider) for turn in request.history]
    pieces.append(_convert([request.prompt], provider))
    messages = _alternate([message for piece in pieces for message in piece.messages])
    return Context(messages, sum(piece.characters for piece in pieces))


def provider_data(part: TextPart | ThinkingPart, response: ModelResponse) -> Json:
    """What must go back with this part, beside its text. Most parts need nothing."""
    fields = _filled(part, _PART_FIELDS)
    if not fields.keys() - {"provider_name"}:
        return {}
    return {"provider": {"part": fields, "response": _filled(response, _RESPONSE_FIELDS)}}


def _filled(source: object, names: Iterable[str]) -> Json:
    return {name: to_jsonable_python(value) for name in names if (value := getattr(source, name, None))}


def _cached(turn: Turn, provider: str) -> Context:
    known = _converted.get(id(turn))
    if known is None:
        known = _converted[id(turn)] = {}
        weakref.finalize(turn, _converted.pop, id(turn))
    if provider not in known:
        known[provider] = _convert(turn.entries, provider)
    return known[provider]


def _convert(entries: Sequence[Entry], provider: str) -> Context:
    messages = [message for entry in entries if (message := _message(entry, provider))]
    return Context(_merge(messages), sum(len(entry.text) for entry in entries))


def _message(entry: Entry, provider: str) -> ModelMessage | None:
    """Thinking and provider data go back only to the provider that made them."""
    saved = entry.data.get("provider") or {}
    own = saved.get("response", {}).get("provider_name") == provider
    part, response = (saved["part"], saved["response"]) if own else ({}, {})
    speaker = entry.data.get("participant")
    text = clean(f"{speaker}: {entry.text}") if speaker and speaker != entry.kind else entry.text
    if entry.kind == "user" and text:
        return ModelRequest([UserPromptPart(text)])
    if entry.kind == "assistant" and (own or text.strip()):
        return ModelResponse([TextPart(text, **part)], **response)
    if entry.kind == "thinking" and own:
        return ModelResponse([ThinkingPart(text, **part)], **response)
    return None


def _alternate(messages: list[ModelMessage]) -> list[ModelMessage]:
    """Many chat templates refuse roles that do not alternate, starting with the user's."""
    if messages and isinstance(messages[0], ModelResponse):
        messages = [_OPENING, *messages]
    return _merge(messages)


def _merge(messages: list[ModelMessage]) -> list[ModelMessage]:
    runs = (list(run) for _, run in itertools.groupby(messages, type))
    return [run[0] if len(run) == 1 else _join(run) for run in runs]


def _join(run: list[ModelMessage]) -> ModelMessage:
    requests = [part for message in run if isinstance(message, ModelRequest) for part in message.parts]
    if requests:
        texts = (str(part.content) for part in requests if isinstance(part, UserPromptPart))
        return ModelRequest([UserPromptPart("\n\n".join(texts))])
    responses = [message for message in run if isinstance(message, ModelResponse)]
    parts = [part for response in responses for part in response.parts]
    for index, (before, part) in enumerate(itertools.pairwise(parts), 1):
        if isinstance(before, TextPart) and isinstance(part, TextPart) and _is_plain(part):
            parts[index] = TextPart(f"\n\n{part.content}")
    return replace(next((each for each in responses if each.provider_name), responses[0]), parts=parts)


def _is_plain(part: TextPart) -> bool:
    return not (part.id or part.provider_details)
