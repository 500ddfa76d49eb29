"""Another agent as a tool. Each task runs on a new thread, which is linked to the turn that set it."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from axon_nb import settings, tools
from axon_nb.core.errors import UsageError
from axon_nb.core.results import Result
from axon_nb.core.turns import Entry, new_id
from axon_nb.engine.activity import Activity
from axon_nb.engine.agents import Agent
from axon_nb.engine.destinations import Destination
from axon_nb.engine.planned import PlannedCall
from axon_nb.engine.requests import Request, checked
from axon_nb.library.tools import LineArtifacts
from axon_nb.store.ops import threads

MAX_DEPTH = 3

Delegate = Callable[[Destination, list[Request]], Awaitable[Result]]
"""The pipeline's `ask`, which a tool calls in its turn."""


def as_tool(
    agent: Agent, planned: PlannedCall, request: Request, artifacts: LineArtifacts, ask: Delegate
) -> tools.Tool:
    """Return the tool that gives `agent` a task for the caller of `request`."""

    async def delegate(context: tools.ToolContext, task: str) -> tools.ToolOutput:
        if len(request.setup.callers) >= MAX_DEPTH:
            raise UsageError(f"Agents may call agents {MAX_DEPTH} deep. Do this task yourself.")
        to, mine = planned.to, request.setup
        asked = Request(
            Entry("user", checked(task), mine.agent.name if mine.agent else settings.author()),
            await asyncio.to_thread(mine.delegated, agent),
        )
        name = f"{planned.cache.name[:120]}/{agent.name[:60]}-{new_id()[:6]}"
        link = {"parent": planned.cache.id, "asked_by": request.said.id}
        thread_id = await asyncio.to_thread(
            planned.cache.store.run, threads.open_thread, to.project._asdict(), name, link
        )

        def relay(delta: Entry | None) -> None:
            if delta is None:
                context.draft.say(f"{agent.name}: {activity.status or 'working…'}")

        activity = Activity(relay)
        there = Destination(to.location, to.project, name, activity=activity, thread_id=thread_id)
        result = await ask(there, [asked])
        context.draft.meta.setdefault("delegated", []).extend(
            [result.usage.cost, *result.turn.meta.get("delegated", ())]
        )
        for item in result.artifacts:  # the caller's turn is the one that a notebook records
            content = (
                await asyncio.to_thread(getattr, item, "data") if "blob" in item.entry.data else item.text
            )
            facts = {key: item.entry.data.get(key) for key in ("description", "media_type")}
            await asyncio.to_thread(artifacts.put, context.draft, item.name, item.kind, content, **facts)
        return tools.ToolOutput(result.text, data={"thread": name, "thread_id": thread_id})

    delegate.__name__ = "ask_" + re.sub(r"\W", "_", agent.name, flags=re.ASCII)[:50]
    delegate.__doc__ = (
        f"Give a task to the agent {agent.name}, which sees nothing of this conversation but the task."
        f" {agent.description or agent.instructions[:300]}"
    )
    return replace(tools.resolve(delegate), timed=False)
