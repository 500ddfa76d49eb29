"""Another agent as a tool. Each task runs on a new thread, which is linked to the turn that set it."""

import asyncio
import re
from dataclasses import replace

from axon_nb import settings, tools
from axon_nb.core.errors import UsageError
from axon_nb.core.tree import MAIN
from axon_nb.core.turns import Entry, new_id
from axon_nb.engine import pipeline
from axon_nb.engine.activity import Activity
from axon_nb.engine.agents import Agent
from axon_nb.engine.questions import Question, checked
from axon_nb.engine.seats import Seat
from axon_nb.engine.sites import Destination
from axon_nb.library.tools import LineArtifacts
from axon_nb.store.ops import threads

MAX_DEPTH = 3


def as_tool(agent: Agent, seat: Seat, question: Question, shelf: LineArtifacts) -> tools.Tool:
    async def delegate(context: tools.ToolContext, task: str) -> tools.ToolOutput:
        if len(question.setup.callers) >= MAX_DEPTH:
            raise UsageError(f"Agents may call agents {MAX_DEPTH} deep. Do this task yourself.")
        site, mine = seat.site, question.setup
        asked = Question(
            Entry("user", checked(task), mine.agent.name if mine.agent else settings.author()),
            await asyncio.to_thread(mine.delegated, agent),
        )
        name = f"{seat.mirror.name[:120]}/{agent.name[:60]}-{new_id()[:6]}"
        link = {"parent": seat.mirror.id, "asked_by": question.said.id}
        thread_id = await asyncio.to_thread(
            seat.mirror.store.run, threads.open_thread, site.project._asdict(), name, link
        )

        def relay(delta: Entry | None) -> None:
            if delta is None:
                context.draft.say(f"{agent.name}: {activity.status or 'working…'}")

        activity = Activity(relay)
        there = Destination(site.location, site.project, name, MAIN, "auto", None, activity, thread_id)
        result = await pipeline.ask(there, [asked])
        context.draft.meta.setdefault("delegated", []).extend(
            [result.usage.cost, *result.turn.meta.get("delegated", ())]
        )
        for item in result.artifacts:  # the caller's turn is the one that a notebook records
            content = (
                await asyncio.to_thread(getattr, item, "data") if "blob" in item.entry.data else item.text
            )
            facts = {key: item.entry.data.get(key) for key in ("description", "media_type")}
            await asyncio.to_thread(shelf.put, context.draft, item.name, item.kind, content, **facts)
        return tools.ToolOutput(result.text, data={"thread": name, "thread_id": thread_id})

    delegate.__name__ = "ask_" + re.sub(r"\W", "_", agent.name, flags=re.ASCII)[:50]
    delegate.__doc__ = (
        f"Give a task to the agent {agent.name}, which sees nothing of this conversation but the task."
        f" {agent.description or agent.instructions[:300]}"
    )
    return replace(tools.resolve(delegate), timed=False)
