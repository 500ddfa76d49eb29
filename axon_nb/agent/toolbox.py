"""Running the calls that a model makes. Every call gets a result, whatever happens."""

import asyncio
import contextlib
import dataclasses
import json
import os
from collections.abc import AsyncIterator, Sequence

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from axon_nb.agent import schemas, secrets
from axon_nb.agent.request import Request
from axon_nb.agent.tools.base import Action, Tool, ToolContext, ToolOutput
from axon_nb.core.draft import Draft
from axon_nb.core.errors import AxonError, BudgetError, UsageError
from axon_nb.core.turns import Entry, Json

Actions = dict[str, tuple[Tool, Action]]
MOST_FILES = 20
MOST_BYTES = 20_000_000  # of all the files in one result
REFUSED = "The user did not allow this call, so it was not run. Do not try it again."


@contextlib.asynccontextmanager
async def opened(request: Request) -> AsyncIterator[Actions]:
    """In the order of their names, so that the request's prefix stays the same."""
    actions: Actions = {}
    async with contextlib.AsyncExitStack() as stack:
        for tool in request.tools:
            for action in await stack.enter_async_context(tool.open(request)):
                if action.name in actions:
                    raise UsageError(f"Two tools are named {action.name!r}. Rename one, or leave one out.")
                actions[action.name] = tool, action
        yield dict(sorted(actions.items()))


async def run(calls: Sequence[Entry], actions: Actions, request: Request, draft: Draft) -> None:
    """One at a time, since a call may depend on the one before."""
    pending = list(calls)
    try:
        while pending:
            output = await _call(pending[0], actions, ToolContext(draft, request, pending[0].data["call_id"]))
            record(pending.pop(0), output, request, draft)
    finally:
        for call in pending:
            record(call, failed("The turn stopped before this call finished."), request, draft)


def failed(text: str) -> ToolOutput:
    return ToolOutput(text, data={"error": True})


def refused(text: str) -> ToolOutput:
    return ToolOutput(text, data={"refused": True})


async def _call(call: Entry, actions: Actions, context: ToolContext) -> ToolOutput:
    name, request = call.data["name"], context.request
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
        return refused(REFUSED)
    context.draft.say(f"Running {name}")
    seconds = request.limit("tool_timeout")
    try:
        async with asyncio.timeout(seconds if tool.timed else None) as limit:
            return _output(await action.run(context, arguments))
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
        return ToolOutput(str(value.text), files, json.loads(json.dumps(value.data)))
    if isinstance(value, dict | list | tuple | BaseModel) or dataclasses.is_dataclass(value):
        with contextlib.suppress(ValueError):  # it holds something that JSON cannot
            return ToolOutput(to_json(value, fallback=str).decode())
    return ToolOutput(str(value))


def record(call: Entry, output: ToolOutput, request: Request, draft: Draft) -> None:
    """Add the result, with keys hidden first so that cutting it leaves no part of one."""
    text = _cut(secrets.hide(output.text), int(request.limit("tool_output")))
    files: list[Json] = []
    room = MOST_BYTES
    for name, media_type, content in output.files:
        if len(files) < MOST_FILES and len(content) <= room:
            room -= len(content)
            for secret in secrets.known():
                content = content.replace(os.fsencode(secret), b"***")
            blob = draft.store(content)
            files.append({"name": secrets.hide(name), "media_type": media_type, "blob": blob, "text": None})
    if left := len(output.files) - len(files):
        text += f"\n[Files not kept: {left}. A result holds {MOST_FILES} files and {MOST_BYTES // 10**6} MB.]"
    data = output.data | {"name": call.data["name"], "call_id": call.data["call_id"]}
    if files:
        data |= {"files": files, "blobs": [*data.get("blobs", ()), *(file["blob"] for file in files)]}
    draft.add(Entry("tool_result", text, call.data["name"], data))


def _cut(text: str, limit: int) -> str:
    """The end is kept too, since that is where errors and totals are."""
    if len(text) <= limit:
        return text
    tail = limit // 4
    return f"{text[: limit - tail]}\n[… cut here to {limit:,} characters …]\n{text[len(text) - tail :]}"
