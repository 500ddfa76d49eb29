"""Runs the tool calls that a model makes. Every call gets a result, whatever happens."""

import asyncio
import contextlib
import dataclasses
import json
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from axon_nb import keys
from axon_nb.core.draft import Draft
from axon_nb.core.errors import AxonError, BudgetError, UsageError
from axon_nb.core.turns import Entry, Json, clean
from axon_nb.llm import schemas
from axon_nb.llm.request import Request
from axon_nb.tools.base import MOST_BYTES, MOST_FILES, Action, Tool, ToolContext, ToolOutput, in_thread

Actions = dict[str, tuple[Tool, Action]]
_RESERVED = {"files", "blobs", "provider", "participant", "native"}  # history reads these in an entry
_DESCRIBED = ("pandas", "polars", "pyarrow", "numpy", "duckdb", "_duckdb", "matplotlib", "PIL")
REFUSED = "The user did not allow this call, so it was not run. Do not try it again. They can give allow={}."


@contextlib.asynccontextmanager
async def opened(request: Request) -> AsyncIterator[Actions]:
    """Open a request's tools and yield their actions, sorted so that the provider's prompt cache holds."""
    actions: Actions = {}
    _check_distinct([tool.name for tool in request.tools])  # an approval goes by this name
    async with contextlib.AsyncExitStack() as stack:
        for tool in request.tools:
            more = await stack.enter_async_context(tool.open(request))
            _check_distinct([*actions, *(action.name for action in more)])
            actions |= {action.name: (tool, action) for action in more}
        yield dict(sorted(actions.items()))


def _check_distinct(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"Two tools are named {name!r}. Rename one, or leave one out.")


async def run(calls: Sequence[Entry], actions: Actions, request: Request, draft: Draft) -> None:
    """Run the calls and record their results, one at a time, since a call may depend on the one before."""
    pending = list(calls)
    try:
        while pending:
            output = await _call(pending[0], actions, request, draft)
            record(pending.pop(0), output, request, draft)
    finally:
        for call in pending:
            record(call, failed("The turn stopped before this call finished."), request, draft)


def failed(text: str) -> ToolOutput:
    """Return the result of a call that went wrong."""
    return ToolOutput(text, data={"error": True})


def refused(text: str) -> ToolOutput:
    """Return the result of a call that was not run."""
    return ToolOutput(text, data={"refused": True})


async def _call(call: Entry, actions: Actions, request: Request, draft: Draft) -> ToolOutput:
    name = call.data["name"]
    if name not in actions:
        return failed(f"There is no tool {name!r}. The tools are: {', '.join(actions) or 'none'}.")
    tool, action = actions[name]
    try:
        arguments = action.check(call.text)
    except (ValueError, RecursionError) as error:
        problems = schemas.problems(error) if isinstance(error, ValidationError) else error
        return failed(f"The arguments are not valid: {problems}")
    except Exception as error:  # from a validator of the user's
        return failed(_describe(error))
    if action.shows and not await request.approve(tool.name, action.shows(arguments)):
        return refused(REFUSED.format(tool.name))
    draft.say(f"Running {name}")
    seconds = request.limit("tool_timeout")
    try:
        async with asyncio.timeout(seconds if tool.timed else None) as limit:
            value = await action.run(ToolContext(draft, request, call.data["call_id"]), arguments)
            return await in_thread(lambda: _output(value))
    except BudgetError:
        raise
    except (Exception, SystemExit) as error:
        late = f"The call was stopped after {seconds:g} s, the limit set by tool_timeout."
        return failed(late if limit.expired() else _describe(error))


def _describe(error: BaseException) -> str:
    return str(error) if isinstance(error, AxonError) else f"{type(error).__name__}: {error}"


def _output(value: object) -> ToolOutput:
    if isinstance(value, ToolOutput):
        files = [(str(name), str(media_type), bytes(content)) for name, media_type, content in value.files]
        if not isinstance(value.data, dict) or _RESERVED & value.data.keys():
            raise UsageError(f"ToolOutput's data is a dict, without the keys {', '.join(sorted(_RESERVED))}.")
        return ToolOutput(str(value.text), files, json.loads(to_json(value.data, inf_nan_mode="null")))
    if type(value).__module__.partition(".")[0] in _DESCRIBED:  # their own text drops rows without a word
        from axon_nb.prompt import describe

        shown = describe("result", value)
        return ToolOutput(shown.text, [(f.name, f.media_type, f.data) for f in shown.files if f.data])
    if isinstance(value, dict | list | tuple | BaseModel) or dataclasses.is_dataclass(value):
        with contextlib.suppress(ValueError):  # it holds something that JSON cannot
            return ToolOutput(to_json(value, fallback=str).decode())
    return ToolOutput(str(value))


def record(call: Entry, output: ToolOutput, request: Request, draft: Draft) -> None:
    """Add a call's result to the draft, without keys. A file is stored exactly as it is, or not at all."""
    known = keys.known()
    text = _cut(keys.hide(output.text, known), int(request.limit("tool_output")))  # a cut could split a key
    files: list[Json] = []
    room, too_many = MOST_BYTES, 0
    for name, media_type, content in output.files:
        name = keys.hide(name, known)
        if len(files) >= MOST_FILES or len(content) > room:
            too_many += 1
        elif keys.found_in(content, known):
            text += f"\n[{name:.200} was not kept, since it holds a key or password.]"
        else:
            room -= len(content)
            files.append({"name": name, "media_type": media_type, "blob": draft.store(content), "text": None})
    if too_many:
        limits = f"A result holds {MOST_FILES} files and {MOST_BYTES // 10**6} MB."
        text += f"\n[Files not kept: {too_many}. {limits}]"
    data = _without_keys(output.data, known) | {"name": call.data["name"], "call_id": call.data["call_id"]}
    if files:
        data |= {"files": files, "blobs": [file["blob"] for file in files]}
    draft.add(Entry("tool_result", text, call.data["name"], data))


def _without_keys(value: Any, known: list[str]) -> Any:
    if isinstance(value, dict):
        return {_without_keys(name, known): _without_keys(each, known) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_keys(each, known) for each in value]
    return clean(keys.hide(value, known)) if isinstance(value, str) else value


def _cut(text: str, limit: int) -> str:
    """Cut `text` to `limit` characters. Its end is kept too, since that is where errors and totals are."""
    if len(text) <= limit:
        return text
    tail = limit // 4
    return f"{text[: limit - tail]}\n[… cut here to {limit:,} characters …]\n{text[len(text) - tail :]}"
