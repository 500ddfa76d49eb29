"""Conversations that are plain lists of messages: OpenAI's chat format, and ShareGPT."""

import json
from typing import Any

from axon_nb.core.turns import Json
from axon_nb.interop.readers.apps import content_parts, content_text
from axon_nb.interop.readers.messages import (
    Conversation,
    ImportContext,
    Message,
    Part,
    hashed,
    spoken_by,
    text,
)


def chat(record: Json, context: ImportContext) -> Conversation:
    """Read a conversation in either format. They differ only in their keys and roles, which data sets mix."""
    messages = [Message("", None, [], system=content_text(record.get("system"), context))]
    listed = record["messages"] if "messages" in record else record["conversations"]
    for source in listed:
        parts, system = _parts(source, context)
        parent = messages[-1].key
        pieces = [parent, system]
        for part in parts:
            pieces += part[:3]
        messages.append(Message(hashed(*pieces), parent, parts, system=system))
    if model := record.get("model"):
        for message in messages:
            message.model = text(model) if message.parts and message.parts[0].kind != "user" else None
    context.skipped["lists of tool definitions"] += (record.get("tools") or "[]") != "[]"
    context.skipped["preference pairs"] += "chosen" in record or "rejected" in record
    # With no ids to go by, a conversation is the nth of its file to open with these two messages.
    first = [message.key for message in messages if message.parts][:2]
    opening = hashed(text(record.get("id")), messages[0].system, *first)
    context.openings[number := int(opening[:15], 16)] += 1
    key = f"chat {opening} {context.openings[number]}"
    return Conversation(key, text(record.get("title")), messages)


def _parts(source: Json, context: ImportContext) -> tuple[list[Part], str]:
    """Return a message's parts, and its text as instructions if it is a system message."""
    named = source["from"] if "from" in source else source["role"]
    role, participant = context.speaker(named)
    name = text(source.get("name")) or participant
    calls = source.get("tool_calls") or ([source["function_call"]] if source.get("function_call") else [])
    optional = calls or source.get("refusal")
    content = (
        source["value"] if "value" in source else source.get("content") if optional else source["content"]
    )
    if role == "system":
        return [], content_text(content, context)
    if role == "tool":
        return [
            Part("tool_result", content_text(content, context), name, text(source.get("tool_call_id")))
        ], ""
    if role == "function_call":
        return _calls_in(content), ""
    parts = spoken_by(name, content_parts(source.get("refusal") or content, role, context))
    if thought := source.get("reasoning_content"):
        parts.insert(0, Part("thinking", text(thought)))
    for call in calls:
        parts.append(_call(call))
    return parts, ""


def _call(call: Json) -> Part:
    function = call.get("function") or call.get("custom") or call
    arguments = function.get("arguments", function.get("input"))
    return Part("tool_call", text(arguments), function["name"], text(call.get("id")))


def _calls_in(value: Any) -> list[Part]:
    """Read ShareGPT's tool calls: one, or a list of them, as JSON inside a string."""
    try:
        found = json.loads(value) if isinstance(value, str) else value
        return [_call(call) for call in (found if isinstance(found, list) else [found])]
    except (ValueError, KeyError, AttributeError):
        return [Part("tool_call", text(value))]
