"""Conversations whose messages have ids: exports from ChatGPT and Claude, and OASST trees."""

from typing import Any

from axon_nb.core.turns import Json
from axon_nb.interop.readers.messages import (
    Conversation,
    ImportContext,
    Message,
    Part,
    spoken_by,
    stored_time,
    text,
)

_CITATION_START = "\ue200"  # begins a span that only ChatGPT's own page can draw


def chatgpt(record: Json, context: ImportContext) -> Conversation:
    """Read a conversation of a ChatGPT export. Only `parent` is followed, since some lack `children`."""
    messages = []
    for key, node in record["mapping"].items():
        messages.append(message := Message(key, node.get("parent"), []))
        if source := node.get("message"):
            _read_chatgpt(source, message, context)
    key = record.get("conversation_id") or record.get("id") or min(record["mapping"], default="")
    title, created = text(record.get("title")), stored_time(record.get("create_time"))
    return Conversation(f"chatgpt {key}", title, messages, record.get("current_node"), created)


def _read_chatgpt(source: Json, message: Message, context: ImportContext) -> None:
    """Fill in `message` from one of ChatGPT's messages."""
    content, facts = source.get("content") or {}, source.get("metadata") or {}
    (role, participant), form = context.speaker(source["author"]["role"]), content.get("content_type")
    if form == "model_editable_context":
        context.skipped["copies of ChatGPT's memory"] += bool(content.get("model_set_context"))
        return
    if (body := _chatgpt_text(content, context)) is None:
        context.unknown(form)
        return
    if _CITATION_START in body:
        for reference in facts.get("content_references") or ():
            if _CITATION_START in (span := reference.get("matched_text") or ""):
                body = body.replace(span, reference.get("alt") or "")
    for file in facts.get("attachments") or ():
        body += "\n\n" + context.missing("file", file.get("name"))
    message.time, message.model = stored_time(source.get("create_time")), facts.get("model_slug")
    if role == "tool":
        message.parts = [Part("tool_result", body, text(source["author"].get("name")))]
    elif not body or body.isspace():
        return
    elif role == "system" or form == "user_editable_context":
        message.system = body
    elif form in ("thoughts", "reasoning_recap"):
        message.parts = [Part("thinking", body)]
    elif role == "assistant" and (tool := source.get("recipient") or "all") != "all":
        message.parts = [Part("tool_call", body, tool)]
    else:
        message.parts = [Part(_entry_kind(role), body, participant)]


def _chatgpt_text(content: Json, context: ImportContext) -> str | None:
    """Return the text of a message's content, or None if its type is unknown."""
    if (parts := content.get("parts")) is not None:
        pieces = [parts] if isinstance(parts, str) else parts
        return "\n\n".join([p if isinstance(p, str) else _chatgpt_part(p, context) for p in pieces if p])
    if "thoughts" in content:
        return _joined(thought.get(key) for thought in content["thoughts"] for key in ("summary", "content"))
    keys = ("title", "url", "text", "result", "content", "user_profile", "user_instructions")
    return _joined(map(content.get, keys)) if not content or content.keys() & keys else None


def _chatgpt_part(part: Json, context: ImportContext) -> str:
    form = text(part.get("content_type"))
    return text(part.get("text")) or context.missing(
        next((k for k in ("image", "audio") if k in form), "other")
    )


def _entry_kind(role: str) -> str:
    return "assistant" if role == "assistant" else "user"


def _joined(pieces: Any) -> str:
    return "\n\n".join(text(piece) for piece in pieces if piece)


def claude(record: Json, context: ImportContext) -> Conversation:
    """Read a conversation of a Claude export.

    Older exports name no parents, are not in order, and give a prompt and its reply one time.
    """
    found = record["chat_messages"]
    if all(source.get("created_at") for source in found):
        found = sorted(
            found, key=lambda source: (stored_time(source["created_at"]), source["sender"] == "assistant")
        )
    messages: list[Message] = []
    for source in found:
        parent = source.get("parent_message_uuid") or (messages[-1].key if messages else None)
        role, participant = context.speaker(source["sender"])
        parts = spoken_by(participant, _claude_parts(source, _entry_kind(role), context))
        model = record.get("model") if role == "assistant" else None
        messages.append(Message(source["uuid"], parent, parts, stored_time(source.get("created_at")), model))
    title, created = text(record.get("name")), stored_time(record.get("created_at"))
    selected = record.get("current_leaf_message_uuid")
    return Conversation(f"claude {record['uuid']}", title, messages, selected, created)


def _claude_parts(source: Json, role: str, context: ImportContext) -> list[Part]:
    parts = content_parts(source.get("content") or source.get("text"), role, context)
    files = {file.get("file_name"): None for file in source.get("files") or ()}
    files |= {
        file.get("file_name"): file.get("extracted_content") for file in source.get("attachments") or ()
    }
    added = [
        f"[file: {name or 'pasted text'}]\n{body}" if body else context.missing("file", name)
        for name, body in files.items()
    ]
    return merged([*parts, *(Part(role, piece) for piece in added)])


def content_parts(content: Any, role: str, context: ImportContext) -> list[Part]:
    """Read a message's content: text, or a list of typed blocks as OpenAI and Anthropic write them."""
    if not isinstance(content, list):
        return [Part(role, body)] if (body := text(content)) and not body.isspace() else []
    parts = []
    for block in content:
        form = "text" if isinstance(block, str) else text(block.get("type"))
        if form == "tool_use":
            parts.append(Part("tool_call", text(block.get("input")), block["name"], text(block.get("id"))))
        elif form == "tool_result":
            body = content_text(block.get("content"), context)
            parts.append(Part("tool_result", body, text(block.get("name")), text(block.get("tool_use_id"))))
        elif form in ("thinking", "refusal"):
            parts += content_parts(text(block.get(form)), role if form == "refusal" else form, context)
        elif isinstance(block, str) or "text" in block:
            parts += content_parts(block if isinstance(block, str) else text(block["text"]), role, context)
        elif media := next((kind for kind in ("image", "audio", "file", "document") if kind in form), None):
            parts.append(Part(role, context.missing(media)))
        elif not form:
            parts.append(Part(role, text(block)))
        elif form != "token_budget":
            context.unknown(form)
    return merged(parts)


def content_text(content: Any, context: ImportContext) -> str:
    """Read a message's content as one text."""
    return _joined(part.text for part in content_parts(content, "user", context))


def merged(parts: list[Part]) -> list[Part]:
    """Join neighbouring pieces of one message's text."""
    whole: list[Part] = []
    for part in parts:
        if whole and whole[-1].kind == part.kind and not part.kind.startswith("tool"):
            part = part._replace(text=f"{whole.pop().text}\n\n{part.text}")
        whole.append(part)
    return whole


def oasst(record: Json, context: ImportContext) -> Conversation:
    """Read an OASST message tree. The selected line takes the best-ranked reply at each step."""
    messages, selected = [], None
    stack = [(record["prompt"], None, True)]
    while stack:
        source, parent, is_best = stack.pop()
        if source.get("deleted"):
            context.skipped["messages marked as deleted, each with its replies"] += 1
            continue
        key, (role, participant) = source["message_id"], context.speaker(source["role"])
        parts = spoken_by(participant, content_parts(text(source["text"]), _entry_kind(role), context))
        model = source.get("model_name") if role == "assistant" else None
        messages.append(Message(key, parent, parts, stored_time(source.get("created_date")), model))
        selected = key if is_best else selected
        replies = sorted(
            source.get("replies") or (),
            key=lambda reply: (bool(reply.get("deleted")), reply.get("rank") is None, reply.get("rank") or 0),
        )
        stack += [(reply, key, is_best and reply is replies[0]) for reply in reversed(replies)]
    key = record["message_tree_id"]
    return Conversation(f"oasst {key}", f"oasst-{key[:8]}", messages, selected)
