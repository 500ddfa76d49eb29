"""Conversations that are plain lists of messages: OpenAI's chat format, and ShareGPT."""

import json
from typing import Any

from axon_nb.core.turns import Json
from axon_nb.interop.readers.apps import blocks, flat
from axon_nb.interop.readers.messages import Conversation, Message, Part, Reading, hashed, spoken_by, text


def chat(record: Json, reading: Reading) -> Conversation:
    """The two formats differ only in their words, and data sets mix those."""
    messages = [Message("", None, [], system=flat(record.get("system"), reading))]
    listed = record["messages"] if "messages" in record else record["conversations"]
    for said in listed:
        parts, system = _parts(said, reading)
        parent = messages[-1].key
        pieces = [parent, system]
        for part in parts:
            pieces += part[:3]
        messages.append(Message(hashed(*pieces), parent, parts, system=system))
    if model := record.get("model"):
        for message in messages:
            message.model = text(model) if message.parts and message.parts[0].kind != "user" else None
    reading.skipped["lists of tool definitions"] += (record.get("tools") or "[]") != "[]"
    reading.skipped["preference pairs"] += "chosen" in record or "rejected" in record
    # With no ids to go by, a conversation is the nth of its file to open with these two messages.
    first = [message.key for message in messages if message.parts][:2]
    opening = hashed(text(record.get("id")), messages[0].system, *first)
    reading.openings[number := int(opening[:15], 16)] += 1
    key = f"chat {opening} {reading.openings[number]}"
    return Conversation(key, text(record.get("title")), messages)


def _parts(said: Json, reading: Reading) -> tuple[list[Part], str]:
    """What a message says, or the instructions that it gives."""
    named = said["from"] if "from" in said else said["role"]
    role, guest = reading.speaker(named)
    name = text(said.get("name")) or guest
    calls = said.get("tool_calls") or ([said["function_call"]] if said.get("function_call") else [])
    optional = calls or said.get("refusal")
    content = said["value"] if "value" in said else said.get("content") if optional else said["content"]
    if role == "system":
        return [], flat(content, reading)
    if role == "tool":
        return [Part("tool_result", flat(content, reading), name, text(said.get("tool_call_id")))], ""
    if role == "function_call":
        return _calls_in(content), ""
    parts = spoken_by(name, blocks(said.get("refusal") or content, role, reading))
    if thought := said.get("reasoning_content"):
        parts.insert(0, Part("thinking", text(thought)))
    for call in calls:
        parts.append(_call(call))
    return parts, ""


def _call(call: Json) -> Part:
    function = call.get("function") or call.get("custom") or call
    arguments = function.get("arguments", function.get("input"))
    return Part("tool_call", text(arguments), function["name"], text(call.get("id")))


def _calls_in(value: Any) -> list[Part]:
    """ShareGPT writes one call, or a list of them, as JSON inside a string."""
    try:
        found = json.loads(value) if isinstance(value, str) else value
        return [_call(call) for call in (found if isinstance(found, list) else [found])]
    except (ValueError, KeyError, AttributeError):
        return [Part("tool_call", text(value))]
