"""A thread as an AgentThread of Semantic Kernel."""

import asyncio
from collections.abc import AsyncIterable
from dataclasses import replace
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from axon_nb import settings
from axon_nb.api.thread import Thread
from axon_nb.core.turns import UNKNOWN_USAGE, Entry, Json, Usage, new_id, text_of
from axon_nb.interop.adapters import require
from axon_nb.interop.adapters.log import Log
from axon_nb.interop.adapters.packing import Message

require("semantic_kernel", "semantic-kernel")

from semantic_kernel import contents as sk  # noqa: E402
from semantic_kernel.agents import ChatHistoryAgentThread  # noqa: E402
from semantic_kernel.exceptions import AgentThreadOperationException  # noqa: E402

# A function's result carries the kernel's arguments, which the model never saw and which may hold secrets.
_PRIVATE = {"metadata": {"arguments", "used_arguments"}}


class AxonAgentThread(ChatHistoryAgentThread):
    """Keeps a Semantic Kernel agent's messages in a thread.

    `thread` is a name, an id or a handle. With none, the thread gets a new name.
    """

    def __init__(self, thread: str | Thread | None = None) -> None:
        super().__init__()
        # The base class makes up an id, and with one it would never call `_create`.
        self._id = None  # type: ignore[assignment]
        self._log = Log(f"agent-{new_id()[:8]}" if thread is None else thread, "semantic_kernel", "items")

    def __len__(self) -> int:
        return 0 if self._is_deleted else len(self._messages())

    async def _create(self) -> str:
        return await asyncio.to_thread(lambda: self._log.cache.id)

    async def _delete(self) -> None:
        await asyncio.to_thread(self._log.delete)

    async def _on_new_message(self, new_message: str | sk.ChatMessageContent) -> None:
        if isinstance(new_message, str):
            new_message = sk.ChatMessageContent(sk.AuthorRole.USER, content=new_message)
        if new_message.metadata.get("thread_id") == self.id:  # the framework's mark for "already there"
            return
        message = _message(new_message)
        if new_message.role == sk.AuthorRole.USER:
            if "agent_id" in new_message.metadata:  # an agent is about to answer it
                await asyncio.to_thread(self._log.begin, [message])
                return
            self._log.end()
        await asyncio.to_thread(self._log.add, [message])
        if not message.kinds & {"tool_call", "tool_result"}:
            self._log.end()

    async def get_messages(self) -> AsyncIterable[sk.ChatMessageContent]:
        if self._is_deleted:
            raise AgentThreadOperationException("This thread was deleted. Make a new AxonAgentThread.")
        await self.create()
        for message in await asyncio.to_thread(self._messages):
            yield message

    def _messages(self) -> list[sk.ChatMessageContent]:
        messages: list[sk.ChatMessageContent] = []
        for item in self._log.read():
            if isinstance(item, dict):
                messages.append(sk.ChatMessageContent.model_validate(item))
            elif item.kind == "tool_call":
                if not messages or messages[-1].role != sk.AuthorRole.ASSISTANT:
                    messages.append(sk.ChatMessageContent(sk.AuthorRole.ASSISTANT, items=[]))
                call = sk.FunctionCallContent(**_tool_fields(item), arguments=item.text)
                messages[-1].items.append(call)
            elif item.kind == "tool_result":
                result = sk.FunctionResultContent(**_tool_fields(item), result=item.text)
                messages.append(result.to_chat_message_content())
            elif parts := list(map(_part, self._log.contents(item))):
                messages.append(sk.ChatMessageContent(sk.AuthorRole(item.kind), items=parts))
        return _without_abandoned_calls(messages)


def _without_abandoned_calls(messages: list[sk.ChatMessageContent]) -> list[sk.ChatMessageContent]:
    """Drop the tool calls before the last prompt that have no result.

    A run that was killed leaves such calls, and providers refuse a prompt after them.
    """
    items = (item for message in messages for item in message.items)
    answered = {item.id for item in items if isinstance(item, sk.FunctionResultContent)}
    prompts = [at for at, message in enumerate(messages) if message.role == sk.AuthorRole.USER]
    for message in messages[: max(prompts, default=0)]:
        message.items = [
            item
            for item in message.items
            if not isinstance(item, sk.FunctionCallContent) or item.id in answered
        ]
    return [message for message in messages if message.items]


def _tool_fields(entry: Entry) -> Json:
    return {"id": entry.data.get("call_id", ""), "name": entry.data.get("name", "tool")}


def _part(part: Any) -> Any:
    return sk.TextContent(text=part) if isinstance(part, str) else sk.ImageContent(data_uri=part.data_uri)


def _message(message: sk.ChatMessageContent) -> Message:
    native = _as_json(message.model_dump(exclude={"items": True, "content_type": True, **_PRIVATE}))
    parts = []
    for item in message.items:
        part = _as_json(item.model_dump(exclude=_PRIVATE))
        if part.get("data_uri"):
            part.pop("uri", None)  # a path that must still exist when it is read back
        parts.append((_entry(message, item), part))
    if parts and all(entry.kind == "user" for entry, _ in parts):  # one prompt, with its images
        prompt = replace(parts[0][0], text=text_of((entry for entry, _ in parts), "user"))
        return Message(native | {"items": [part for _, part in parts]}, [(prompt, None)])
    if message.role != sk.AuthorRole.ASSISTANT:
        return Message(native, parts)
    return Message(native, parts, message.ai_model_id, _usage(native["metadata"].get("usage")))


def _usage(used: object) -> Usage:
    if not (isinstance(used, dict) and used.get("prompt_tokens")):
        return UNKNOWN_USAGE
    cached = (used.get("prompt_tokens_details") or {}).get("cached_tokens")
    return Usage(used["prompt_tokens"], used.get("completion_tokens"), cached, None)


def _as_json(fields: Json) -> Json:
    dumped: Json = to_jsonable_python(fields, bytes_mode="base64", inf_nan_mode="null", fallback=str)
    return dumped


def _entry(message: sk.ChatMessageContent, item: Any) -> Entry:
    author, text = message.name or "", getattr(item, "text", None) or ""
    match item:
        case sk.FunctionCallContent(arguments=arguments):
            text = arguments if isinstance(arguments, str) else to_json(dict(arguments or {})).decode()
            return Entry("tool_call", text or "{}", author, {"name": item.name, "call_id": item.id})
        case sk.FunctionResultContent():
            return Entry("tool_result", str(item.result), author, {"name": item.name, "call_id": item.id})
        case sk.ReasoningContent():
            return Entry("thinking", text, author)
    if message.role == sk.AuthorRole.USER:
        return Entry("user", text, author or settings.author())
    if message.role == sk.AuthorRole.ASSISTANT:
        return Entry("assistant", text, author)
    return Entry("note", f"{message.role.value}: {text}", author)
