import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from axon_nb import Agent, axon
from axon_nb.core.errors import UsageError
from tests.support.servers import Reply


def test_a_thread_stays_with_its_agent_and_sees_changes(model, store):
    Path("brief.md").write_text("PINNED")
    Agent("analyst", "Be exact.", model="big", context="brief.md", settings={"seed": 1})
    axon.request_sync("A", thread="t", agent="analyst", system="Be kind.")
    assert model.said()[0] == ("system", "Be exact.\n\nBe kind.") and "PINNED" in model.said()[1][1]
    assert (model.requests[-1].model, model.requests[-1]["seed"]) == ("big", 1)
    Agent("analyst", "Be brief.")
    axon.request_sync("B", thread="t")
    assert model.said()[:2] == [("system", "Be brief."), ("user", "A")]
    with pytest.raises(UsageError, match="belongs to agent 'analyst'"):
        axon.request_sync("C", thread="t", agent=Agent("other"))
    assert len(model.requests) == 2


def test_agents_of_the_project_file(model, monkeypatch):
    Path("helpers.py").write_text("def double(n: int):\n    return 2 * n\n")
    monkeypatch.syspath_prepend(".")
    Path("axon.toml").write_text('[agents.sums]\ninstructions = "Add."\ntools = ["helpers:double"]\n')
    model.script(Reply(tools=[("double", {"n": 21})]))
    assert "42" in [entry.text for entry in axon.request_sync("Go", agent="sums").entries]
    with pytest.raises(UsageError, match="Did you mean 'sums'"):
        axon.request_sync("Go", agent="sum")
    Path("axon.toml").write_text('[agents.sums]\nallow = ["shell"]\n')
    with pytest.raises(UsageError, match="has no 'allow'"):
        axon.request_sync("Go", agent="sums")


def test_an_agent_as_a_tool_has_a_linked_thread_that_erasure_follows(model, store):
    helper = Agent("checker", "Check it.")
    axon.append("private", thread="t")
    model.script(Reply(tools=[("ask_checker", {"task": "Is 7 prime?"})]), "It is.", "Yes.")
    result = axon.request_sync("Go", thread="t", tools=[helper])
    assert model.said(1) == [("system", "Check it."), ("user", "Is 7 prime?")]
    (answer,) = (entry for entry in result.entries if entry.kind == "tool_result")
    assert answer.text == axon.find(answer.data["thread"]).turns[0].text == "It is."
    axon.thread("t").redact(result)
    assert [thread["name"] for thread in axon.threads()] == ["t"]


def test_a_session_is_durable_ordered_and_alone_writes_its_head(model):
    session = axon.session(Agent("support", "Help."), key="ticket 7")

    async def main():
        await asyncio.gather(*(session.send(str(n)) for n in range(3)))
        return [entry.text async for entry in session.stream("3")]

    assert asyncio.run(main()) == ["answer 4 to 3"]
    job = "from axon_nb import *; s = axon.session(Agent('support'), key='ticket 7')"
    job += "; s.send_sync('p')" * 3
    for process in [subprocess.Popen([sys.executable, "-c", job]) for _ in range(2)]:
        assert process.wait() == 0
    model.script(Reply(status=400))
    with pytest.raises(Exception, match="400"):
        session.send_sync("fails")
    assert [entry.text for entry in session.messages[::2]] == [*"0123pppppp"]
    assert axon.session("support", key="other").messages == ()
    thread, asked = axon.thread(session.name), len(model.requests)
    for write in (lambda: thread.request_sync("x"), lambda: thread.append("x"), thread.rewind):
        with pytest.raises(UsageError, match="Only its session"):
            write()
    assert len(model.requests) == asked and thread.fork("what if").request_sync("x").branch == "what if"


def test_a_delegates_tools_count_in_the_hash_and_its_artifacts_join_the_callers_turn(model):
    def rows(tools):
        return axon.map_sync("{{row}}", ["x"], thread="t", tools=[Agent("helper", tools=[*tools, "helper"])])

    written = Reply(tools=[("write_artifact", {"name": "doc", "content": "text"})])
    model.script(Reply(tools=[("ask_helper", {"task": "Write"})]), written, "Written.", "Done.")
    for tools in (["artifacts"], ["artifacts"], ["notes"]):
        rows(tools)
    assert len(model.requests) == 5
    assert "t" in [row["thread"] for row in axon.library.list()]


def test_allow_takes_only_tools(model):
    with pytest.raises(UsageError, match="Did you mean 'python'"):
        axon.request_sync("Go", tools="python", allow="pyton")
