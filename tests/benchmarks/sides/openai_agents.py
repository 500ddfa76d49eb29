"""An agent on chat completions with a SQLite session, and no tracing."""

from functools import cache
from pathlib import Path

from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, set_tracing_disabled
from agents.extensions.memory import AdvancedSQLiteSession
from openai import AsyncOpenAI

from tests.benchmarks.timing import serve

set_tracing_disabled(True)
agent = Agent("assistant", model=OpenAIChatCompletionsModel("test-model", AsyncOpenAI()))


@cache
def session(thread):
    if thread == "forked":
        return AdvancedSQLiteSession(session_id=thread, db_path="forked.sqlite", create_tables=True)
    return SQLiteSession(thread, "agents.sqlite")


async def seed(thread, messages):
    await session(thread).add_items(messages)


async def turn(thread, prompt):
    result = Runner.run_streamed(agent, prompt, session=session(thread))
    events = [event.data async for event in result.stream_events() if event.type == "raw_response_event"]
    return {"text": "".join(event.delta for event in events if event.type == "response.output_text.delta")}


async def fork(thread, depth):
    await session(thread).create_branch_from_turn(depth)


async def back_to_main(thread):
    await session(thread).switch_to_branch("main")


async def disk(threads):
    """The bytes for these threads of (prompt, reply), with items in the form that a real turn leaves."""
    await turn("sample", "Hello")
    asked, answered = await session("sample").get_items()
    for name, pairs in threads.items():
        items = []
        for prompt, reply in pairs:
            items.append(asked | {"content": prompt})
            items.append(answered | {"content": [answered["content"][0] | {"text": reply}]})
        stored = SQLiteSession(name, "disk.sqlite")
        await stored.add_items(items)
        stored.close()
    return sum(file.stat().st_size for file in Path().glob("disk.sqlite*"))


serve(seed, turn, fork, back_to_main, disk)
