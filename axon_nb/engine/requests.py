"""Putting together what the model is sent for one question."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from axon_nb import tools
from axon_nb.core import notes
from axon_nb.core.turns import Entry, Json, Turn
from axon_nb.engine import compaction, recall
from axon_nb.engine.agents import Agent
from axon_nb.engine.questions import Question
from axon_nb.engine.recall import Memory
from axon_nb.engine.scopes import ARTIFACTS, NOTES, SKILLS
from axon_nb.engine.seats import Seat
from axon_nb.library import for_request
from axon_nb.library.tools import LineArtifacts, skills_tool
from axon_nb.llm import local, window
from axon_nb.llm.request import Request
from axon_nb.tools import approvals

TOOL_TOKENS = 300
"""A guess at the size of a tool's definition."""

_compacting: dict[tuple[int, str], asyncio.Lock] = defaultdict(asyncio.Lock)


@dataclass(frozen=True)
class Prepared:
    """`beside` is a guess at the tokens of all but the thread's own part of the request."""

    request: Request
    memory: Memory
    beside: int
    limit: int | None
    shelf: LineArtifacts
    memories: list[str]

    @property
    def is_full(self) -> bool:
        return self.limit is not None and compaction.is_full(self.memory, self.beside, self.limit)


async def prepare(seat: Seat, parent: str | None, question: Question, limit: int | None = None) -> Prepared:
    limit = limit or await window.of(question.setup.chosen_model or "local")
    return await asyncio.to_thread(_prepare, seat, parent, question, limit)


async def fitted(
    seat: Seat, parent: str | None, question: Question, say: Callable[[str], None], limit: int | None = None
) -> tuple[Prepared, int]:
    """A request that fits the model, and how many turns were summarised for that."""
    prepared = await prepare(seat, parent, question, limit)
    if not prepared.is_full:
        return prepared, 0
    async with _compacting[id(asyncio.get_running_loop()), seat.mirror.id]:
        prepared = await prepare(seat, parent, question, limit)  # a sibling may have done it meanwhile
        if not prepared.is_full or prepared.limit is None or prepared.beside > prepared.limit:
            return prepared, 0
        count = await compaction.compact(
            seat.mirror, prepared.memory, prepared.request, prepared.beside, prepared.limit, say
        )
    return await prepare(seat, parent, question, limit), count


def _prepare(seat: Seat, parent: str | None, question: Question, limit: int | None) -> Prepared:
    setup, site, mirror = question.setup, seat.site, seat.mirror
    recalled, shelf = recall.recall(mirror, parent, limit), LineArtifacts(mirror, parent)
    always, relevant = _memories(question)
    prompt, own_blobs = question.packed
    if relevant:  # they differ from turn to turn, so they go last, where they spoil no cache
        prompt = replace(prompt, text=f"{_remembered(relevant)}\n\n{prompt.text}")
    pinned, pinned_blobs = setup.packed_pins
    standing = (*pinned, *_said(_remembered(always)))
    opening = (*standing, *_said(recalled.opening))
    blobs, chosen = pinned_blobs | own_blobs, setup.chosen_model
    offered = _tools(seat, question, shelf, chosen or "local")
    keeps_variables = any(tool.uses_variables for tool in offered)
    request = Request(
        prompt,
        [Turn(opening), *recalled.history] if opening else recalled.history,
        chosen or "local",
        setup.system,
        {name: value for name, value in setup.named.items() if name != "system"},
        may_download=bool(chosen) or not (site.cell and site.cell.headless),
        named=bool(chosen),
        tools=offered,
        variables=setup.variables,
        schema=setup.schema,
        load=lambda key: blobs[key] if key in blobs else mirror.blob(key),
        approve=approvals.policy(setup.allow),
        workspace=f"{mirror.id}/{site.branch}",
        summarised=mirror.line(recalled.summary.parent_id) if recalled.summary and keeps_variables else (),
    )
    sent = (
        recall.tokens((prompt, *standing)) + window.estimate(setup.system or "") + TOOL_TOKENS * len(offered)
    )
    reply = min(setup.named.get("max_tokens", 0), (limit or 0) // 2)
    used = [f"{row['name']}:{row['version']}" for row in (*always, *relevant)]
    return Prepared(request, recalled, sent + reply, limit, shelf, used)


def _said(text: str) -> tuple[Entry, ...]:
    return (Entry("user", text),) if text else ()


def _memories(question: Question) -> tuple[list[Json], list[Json]]:
    setup = question.setup
    if not setup.standing:
        return [], []
    return for_request.memories(
        list(setup.standing), setup.agent.name if setup.agent else "", question.said.text
    )


def _remembered(rows: list[Json]) -> str:
    lines = "".join(f"\n- {row['description']}" for row in rows)
    return lines and f"Remembered from earlier conversations:{lines}"


def _tools(seat: Seat, question: Question, shelf: LineArtifacts, model: str) -> list[tools.Tool]:
    """A model that has tools also keeps notes, unless it is a small local one, which they would distract."""
    named = question.setup.tools
    if (
        any(not getattr(tool, "native", False) for tool in named)
        and NOTES not in named
        and not local.is_local(model)
    ):
        named = (*named, NOTES)
    offered = []
    for tool in named:
        if isinstance(tool, Agent):
            from axon_nb.engine.delegation import as_tool

            tool = as_tool(tool, seat, question, shelf)
        if tool == ARTIFACTS:
            offered += shelf.tools()
        elif tool == SKILLS:
            if skills := [row for row in question.setup.standing if row["kind"] == "skill"]:
                offered.append(skills_tool(seat.site.location, skills))
        else:
            offered.append(tools.resolve(add_note) if tool == NOTES else tool)
    return offered


async def add_note(context: tools.ToolContext, text: str) -> str:
    """Add a line to the Context Document, which outlasts the summarising of older turns.

    Use it for each exact fact, correction, decision and change of plan that later turns will need.

    Args:
        text: One line, with its numbers and names exactly as given.
    """
    context.draft.add(notes.note("addition", f"- {' '.join(text.split())}", context.draft.model or ""))
    return "Noted."
