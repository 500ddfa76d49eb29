"""A thread as a Session of the OpenAI Agents SDK."""

import asyncio
import json
from typing import Any, cast

from axon_nb import settings
from axon_nb.core.turns import UNKNOWN_USAGE, Entry, Json, Usage
from axon_nb.interop.adapters import require
from axon_nb.interop.adapters.log import Log
from axon_nb.interop.adapters.packing import Message
from axon_nb.threads.handles import Thread

require("agents", "openai-agents")

from agents import RunContextWrapper, SessionSettings, TResponseInputItem  # noqa: E402
from agents.memory.session_settings import resolve_session_limit  # noqa: E402

Run = RunContextWrapper[Any] | None


class AxonSession:
    """`thread` is a name or a handle. The Runner passes `wrapper` only if all four methods take it."""

    def __init__(self, thread: str | Thread, session_settings: SessionSettings | None = None) -> None:
        self._log = Log(thread, "openai_agents")
        self.session_id = self._log.name
        self.session_settings = session_settings
        self._run: Run = None
        self._counted = (0, 0, 0)

    async def get_items(self, limit: int | None = None, *, wrapper: Run = None) -> list[TResponseInputItem]:
        limit = resolve_session_limit(limit, self.session_settings)

        def read() -> list[TResponseInputItem]:
            items = self._log.read()
            return [self._item(item) for item in items[0 if limit is None else max(len(items) - limit, 0) :]]

        return await asyncio.to_thread(read)

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Run = None) -> None:
        if not items:
            return
        messages = [Message(item, [(_entry(item), None)]) for item in json.loads(json.dumps(items))]
        before = self._counted if wrapper is not None and wrapper is self._run else None
        self._run, self._counted = wrapper, _counts(wrapper)
        if wrapper is not None and messages[-1].native.get("role") == "user":
            await asyncio.to_thread(self._log.begin, messages)
            return
        if before is None:
            self._log.end()
        for message in reversed(messages):
            if message.parts[0][0].kind in ("assistant", "thinking", "tool_call"):
                message.model = (message.native.get("provider_data") or {}).get("model")
                message.usage = _usage(before, self._counted)
                break
        await asyncio.to_thread(self._log.add, messages)

    async def pop_item(self, *, wrapper: Run = None) -> TResponseInputItem | None:
        """The line that had the item is kept as a branch."""
        item = await asyncio.to_thread(self._log.pop)
        return None if item is None else await asyncio.to_thread(self._item, item)

    async def clear_session(self, *, wrapper: Run = None) -> None:
        """The conversation is kept as a branch."""
        await asyncio.to_thread(self._log.clear)

    def _item(self, item: Json | Entry) -> TResponseInputItem:
        if isinstance(item, dict):
            return cast(TResponseInputItem, item)
        call_id = item.data.get("call_id", "")
        if item.kind == "tool_call":
            return {
                "type": "function_call",
                "call_id": call_id,
                "name": item.data.get("name", "tool"),
                "arguments": item.text,
            }
        parts = self._log.contents(item)
        texts = [part for part in parts if isinstance(part, str)]
        content: Any = (
            "\n\n".join(texts) if texts == parts or item.kind == "assistant" else list(map(_part, parts))
        )
        if item.kind == "tool_result":
            return {"type": "function_call_output", "call_id": call_id, "output": content}
        return {"role": "user" if item.kind == "user" else "assistant", "content": content}


def _part(part: Any) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": part.data_uri, "detail": "auto"}


def _entry(item: Json) -> Entry:
    role, text = item.get("role"), _text(item.get("content"))
    match item.get("type", "message"):
        case "message" if role == "user":
            return Entry("user", text, settings.author())
        case "message" if role == "assistant":
            return Entry("assistant", text)
        case "message":
            return Entry("note", f"{role}: {text}")
        case "reasoning":
            return Entry("thinking", _text(item.get("summary")) or text)
        case "function_call":
            return Entry(
                "tool_call", item["arguments"], data={"name": item["name"], "call_id": item["call_id"]}
            )
        case "function_call_output":
            return Entry("tool_result", _text(item["output"]), data={"call_id": item["call_id"]})
        case other:
            return Entry("note", str(other))


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(text for part in content or () if (text := part.get("text") or part.get("refusal")))


def _counts(run: Run) -> tuple[int, int, int]:
    if run is None:
        return 0, 0, 0
    return run.usage.input_tokens, run.usage.output_tokens, run.usage.input_tokens_details.cached_tokens


def _usage(before: tuple[int, int, int] | None, after: tuple[int, int, int]) -> Usage:
    """A run counts its tokens in all, and as zero where the provider did not say."""
    if before is None or after[0] <= before[0]:
        return UNKNOWN_USAGE
    return Usage(after[0] - before[0], after[1] - before[1], after[2] - before[2], None)
