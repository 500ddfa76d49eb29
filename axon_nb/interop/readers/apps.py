"""Conversations whose messages have ids: exports from ChatGPT and Claude, and OASST trees."""

from typing import Any

from axon_nb.core.turns import Json
from axon_nb.interop.readers.messages import Conversation, Message, Part, Reading, spoken_by, text, when

_CITED = "\ue200"  # begins a span that only ChatGPT's own page can draw


def chatgpt(record: Json, reading: Reading) -> Conversation:
    """Only `parent` is followed, since some exports lack `children`."""
    messages = []
    for key, node in record["mapping"].items():
        messages.append(message := Message(key, node.get("parent"), []))
        if said := node.get("message"):
            _read_chatgpt(said, message, reading)
    key = record.get("conversation_id") or record.get("id") or min(record["mapping"], default="")
    title, created = text(record.get("title")), when(record.get("create_time"))
    return Conversation(f"chatgpt {key}", title, messages, record.get("current_node"), created)


def _read_chatgpt(said: Json, message: Message, reading: Reading) -> None:
    content, facts = said.get("content") or {}, said.get("metadata") or {}
    (role, guest), form = reading.speaker(said["author"]["role"]), content.get("content_type")
    if form == "model_editable_context":
        reading.skipped["copies of ChatGPT's memory"] += bool(content.get("model_set_context"))
        return
    if (body := _chatgpt_text(content, reading)) is None:
        reading.unknown(form)
        return
    if _CITED in body:
        for reference in facts.get("content_references") or ():
            if _CITED in (span := reference.get("matched_text") or ""):
                body = body.replace(span, reference.get("alt") or "")
    for file in facts.get("attachments") or ():
        body += "\n\n" + reading.missing("file", file.get("name"))
    message.time, message.model = when(said.get("create_time")), facts.get("model_slug")
    if role == "tool":
        message.parts = [Part("tool_result", body, text(said["author"].get("name")))]
    elif not body or body.isspace():
        return
    elif role == "system" or form == "user_editable_context":
        message.system = body
    elif form in ("thoughts", "reasoning_recap"):
        message.parts = [Part("thinking", body)]
    elif role == "assistant" and (tool := said.get("recipient") or "all") != "all":
        message.parts = [Part("tool_call", body, tool)]
    else:
        message.parts = [Part(_side(role), body, guest)]


def _chatgpt_text(content: Json, reading: Reading) -> str | None:
    if (parts := content.get("parts")) is not None:
        pieces = [parts] if isinstance(parts, str) else parts
        return "\n\n".join([p if isinstance(p, str) else _chatgpt_part(p, reading) for p in pieces if p])
    if "thoughts" in content:
        return _joined(thought.get(key) for thought in content["thoughts"] for key in ("summary", "content"))
    keys = ("title", "url", "text", "result", "content", "user_profile", "user_instructions")
    return _joined(map(content.get, keys)) if not content or content.keys() & keys else None


def _chatgpt_part(part: Json, reading: Reading) -> str:
    form = text(part.get("content_type"))
    return text(part.get("text")) or reading.missing(
        next((k for k in ("image", "audio") if k in form), "other")
    )


def _side(role: str) -> str:
    return "assistant" if role == "assistant" else "user"


def _joined(pieces: Any) -> str:
    return "\n\n".join(text(piece) for piece in pieces if piece)


def claude(record: Json, reading: Reading) -> Conversation:
    """Older exports name no parents, are not in order, and give a prompt and its reply one time."""
    found = record["chat_messages"]
    if all(said.get("created_at") for said in found):
        found = sorted(found, key=lambda said: (when(said["created_at"]), said["sender"] == "assistant"))
    messages: list[Message] = []
    for said in found:
        parent = said.get("parent_message_uuid") or (messages[-1].key if messages else None)
        role, guest = reading.speaker(said["sender"])
        parts = spoken_by(guest, _claude_parts(said, _side(role), reading))
        model = record.get("model") if role == "assistant" else None
        messages.append(Message(said["uuid"], parent, parts, when(said.get("created_at")), model))
    title, created = text(record.get("name")), when(record.get("created_at"))
    selected = record.get("current_leaf_message_uuid")
    return Conversation(f"claude {record['uuid']}", title, messages, selected, created)


def _claude_parts(said: Json, role: str, reading: Reading) -> list[Part]:
    parts = blocks(said.get("content") or said.get("text"), role, reading)
    files = {file.get("file_name"): None for file in said.get("files") or ()}
    files |= {file.get("file_name"): file.get("extracted_content") for file in said.get("attachments") or ()}
    added = [
        f"[file: {name or 'pasted text'}]\n{body}" if body else reading.missing("file", name)
        for name, body in files.items()
    ]
    return merged([*parts, *(Part(role, piece) for piece in added)])


def blocks(content: Any, role: str, reading: Reading) -> list[Part]:
    """A message's content: text, or a list of typed blocks as OpenAI and Anthropic write them."""
    if not isinstance(content, list):
        return [Part(role, body)] if (body := text(content)) and not body.isspace() else []
    parts = []
    for block in content:
        form = "text" if isinstance(block, str) else text(block.get("type"))
        if form == "tool_use":
            parts.append(Part("tool_call", text(block.get("input")), block["name"], text(block.get("id"))))
        elif form == "tool_result":
            body = flat(block.get("content"), reading)
            parts.append(Part("tool_result", body, text(block.get("name")), text(block.get("tool_use_id"))))
        elif form in ("thinking", "refusal"):
            parts += blocks(text(block.get(form)), role if form == "refusal" else form, reading)
        elif isinstance(block, str) or "text" in block:
            parts += blocks(block if isinstance(block, str) else text(block["text"]), role, reading)
        elif media := next((kind for kind in ("image", "audio", "file", "document") if kind in form), None):
            parts.append(Part(role, reading.missing(media)))
        elif not form:
            parts.append(Part(role, text(block)))
        elif form != "token_budget":
            reading.unknown(form)
    return merged(parts)


def flat(content: Any, reading: Reading) -> str:
    return _joined(part.text for part in blocks(content, "user", reading))


def merged(parts: list[Part]) -> list[Part]:
    """Join neighbouring pieces of one message's text."""
    whole: list[Part] = []
    for part in parts:
        if whole and whole[-1].kind == part.kind and not part.kind.startswith("tool"):
            part = part._replace(text=f"{whole.pop().text}\n\n{part.text}")
        whole.append(part)
    return whole


def oasst(record: Json, reading: Reading) -> Conversation:
    """The selected line takes the best-ranked reply at each step."""
    messages, selected = [], None
    stack = [(record["prompt"], None, True)]
    while stack:
        said, parent, is_best = stack.pop()
        if said.get("deleted"):
            reading.skipped["messages marked as deleted, each with its replies"] += 1
            continue
        key, (role, guest) = said["message_id"], reading.speaker(said["role"])
        parts = spoken_by(guest, blocks(text(said["text"]), _side(role), reading))
        model = said.get("model_name") if role == "assistant" else None
        messages.append(Message(key, parent, parts, when(said.get("created_date")), model))
        selected = key if is_best else selected
        replies = sorted(
            said.get("replies") or (),
            key=lambda reply: (bool(reply.get("deleted")), reply.get("rank") is None, reply.get("rank") or 0),
        )
        stack += [(reply, key, is_best and reply is replies[0]) for reply in reversed(replies)]
    key = record["message_tree_id"]
    return Conversation(f"oasst {key}", f"oasst-{key[:8]}", messages, selected)
