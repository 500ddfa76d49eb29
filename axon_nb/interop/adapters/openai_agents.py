"""A thread as a Session of the OpenAI Agents SDK."""

import asyncio
import json
from typing import Any, NamedTuple, cast

from axon_nb import settings
from axon_nb.api.thread import Thread
from axon_nb.core.turns import UNKNOWN_USAGE, Entry, Json, Usage
from axon_nb.interop.adapters import require
from axon_nb.interop.adapters.log import Log
from axon_nb.interop.adapters.packing import Message

require("agents", "openai-agents")

from agents import RunContextWrapper, SessionSettings, TResponseInputItem  # noqa: E402
from agents.memory.session_settings import resolve_session_limit  # noqa: E402

Run = RunContextWrapper[Any] | None


class _Tokens(NamedTuple):
    input: int = 0
    output: int = 0
    cached: int = 0


class AxonSession:
    """Keeps an Agents SDK session's items in `thread`, which is a name or a handle.

    All four methods take `wrapper`, since the Runner passes it only if they all do.
    """

    def __init__(self, thread: str | Thread, session_settings: SessionSettings | None = None) -> None:
        self._log = Log(thread, "openai_agents")
        self.session_id = self._log.name
        self.session_settings = session_settings
        self._run: Run = None
        self._counted = _Tokens()  # by that run, when it last added items

    async def get_items(self, limit: int | None = None, *, wrapper: Run = None) -> list[TResponseInputItem]:
        limit = resolve_session_limit(limit, self.session_settings)

        def read() -> list[TResponseInputItem]:
            items = self._log.read()
            start = 0 if limit is None else max(len(items) - limit, 0)
            return [self._item(item) for item in items[start:]]

        return await asyncio.to_thread(read)

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Run = None) -> None:
        if not items:
            return
        messages = [Message(item, [(_entry(item), None)]) for item in json.loads(json.dumps(items))]
        is_same_run = wrapper is not None and wrapper is self._run
        before = self._counted
        self._run, self._counted = wrapper, _tokens(wrapper)
        if wrapper is not None and messages[-1].native.get("role") == "user":
            await asyncio.to_thread(self._log.begin, messages)
            return
        if not is_same_run:
            self._log.end()
        if replies := [each for each in messages if each.kinds & {"assistant", "thinking", "tool_call"}]:
            last = replies[-1]
            last.model = (last.native.get("provider_data") or {}).get("model")
            last.usage = _usage(before, self._counted) if is_same_run else UNKNOWN_USAGE
        await asyncio.to_thread(self._log.add, messages)

    async def pop_item(self, *, wrapper: Run = None) -> TResponseInputItem | None:
        """Remove and return the last item. The line that had it is kept as a branch."""
        item = await asyncio.to_thread(self._log.pop)
        return None if item is None else await asyncio.to_thread(self._item, item)

    async def clear_session(self, *, wrapper: Run = None) -> None:
        """Start again with no items. The conversation is kept as a branch."""
        await asyncio.to_thread(self._log.clear)

    def _item(self, item: Json | Entry) -> TResponseInputItem:
        """Return the SDK's own item as it is, or convert an entry that something else wrote."""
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
        has_images = len(texts) < len(parts) and item.kind != "assistant"  # a reply can hold only text
        content: Any = list(map(_part, parts)) if has_images else "\n\n".join(texts)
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
            call = {"name": item["name"], "call_id": item["call_id"]}
            return Entry("tool_call", item["arguments"], data=call)
        case "function_call_output":
            return Entry("tool_result", _text(item["output"]), data={"call_id": item["call_id"]})
        case other:
            return Entry("note", str(other))


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(text for part in content or () if (text := part.get("text") or part.get("refusal")))


def _tokens(run: Run) -> _Tokens:
    if run is None:
        return _Tokens()
    usage = run.usage
    return _Tokens(usage.input_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens)


def _usage(before: _Tokens, after: _Tokens) -> Usage:
    """Return the tokens used between two of a run's totals, which stay put if the provider gave none."""
    if after.input <= before.input:
        return UNKNOWN_USAGE
    return Usage(after.input - before.input, after.output - before.output, after.cached - before.cached, None)
