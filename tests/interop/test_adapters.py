"""What holds for every adapter."""

import asyncio
import hashlib
import json
import subprocess
import sys
from asyncio import run
from pathlib import Path

import pytest

from axon_nb import AxonError, axon
from axon_nb.core.turns import UNKNOWN_USAGE, Entry, Turn
from axon_nb.views import parts
from tests.support.adapters import FRAMEWORKS, KERNEL, PNG, PNG_URL, Agents, calling
from tests.support.servers import Reply

every = pytest.mark.parametrize("framework", FRAMEWORKS)
sessions = pytest.mark.parametrize("framework", [KERNEL, Agents])


def texts(branch="main"):
    return [entry.text for entry in axon.thread("t", branch=branch).entries]


def forecast(framework):
    return calling(framework.tool, "Oslo", "Lima"), ["Wet ", "in both"]


def tools_sent(request):
    """The arguments of each call in a request, with the result that has its id."""
    messages = request["messages"]
    results = {m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    assert len(calls) == len(results)
    return [(json.loads(call["function"]["arguments"])["city"], results[call["id"]]) for call in calls]


@every
def test_a_reply_has_its_model_and_usage_and_a_new_object_resumes(framework, model, location):
    model.script(Reply("Hello", usage=(12, 3)), "Ada")
    assert run(framework(model, "t").ask("I am Ada")) == "Hello"
    assert run(framework(model, "t").ask("Who am I?")) == "Ada"
    assert model.said() == [("user", "I am Ada"), ("assistant", "Hello"), ("user", "Who am I?")]
    assert texts() == ["I am Ada", "Hello", "Who am I?", "Ada"]
    thread = axon.thread("t")
    reply = next(turn for turn in thread.turns if turn.text)
    usage = reply.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cost) == (12, 3, None)
    assert "test-model" in reply.model
    assert list(thread.branches) == ["main"]


@every
@pytest.mark.parametrize("how", ["ask", "stream"])
def test_tool_calls_are_paired_and_go_back_as_they_came(framework, how, model):
    model.script(*forecast(framework))
    reply = run(getattr(framework(model, "t"), how)("Weather?"))
    assert reply == (["Wet ", "in both"] if how == "stream" else "Wet in both")
    turns = axon.thread("t").turns
    assert (turns[0].prompt, turns[-1].text) == ("Weather?", "Wet in both")
    entries = axon.thread("t").entries
    tools = [(e.kind, e.data["name"], e.data["call_id"]) for e in entries if "tool" in e.kind]
    for kinds in ([entry.kind for entry in turn.entries] for turn in turns):
        assert kinds.count("tool_call") == kinds.count("tool_result")
    ids = [message["tool_call_id"] for message in model.requests[1]["messages"][2:]]
    expected = [(kind, framework.tool, id) for kind in ("tool_call", "tool_result") for id in sorted(ids)]
    assert sorted(tools) == expected
    assert f"[Tool call: {framework.tool}]" in parts.text(entries)
    run(framework(model, "t").ask("Thanks"))
    # Semantic Kernel puts its agent's name on a message only after the run.
    before, after = ([m | {"name": None} for m in request["messages"][:4]] for request in model.requests[1:])
    assert after == before
    assert model.said()[4:] == [("assistant", "Wet in both"), ("user", "Thanks")]


@pytest.mark.parametrize("reader", FRAMEWORKS)
@pytest.mark.parametrize("writer", FRAMEWORKS)
def test_one_framework_continues_the_tools_and_images_of_another(writer, reader, model):
    model.script(*forecast(writer))
    run(writer(model, "t").ask("Weather here?", image=True))
    run(reader(model, "t").ask("Thanks"))
    assert sorted(tools_sent(model.requests[-1])) == [("Lima", "Rain in Lima"), ("Oslo", "Rain in Oslo")]
    assert json.dumps(model.requests[-1]).count(PNG_URL) == 1
    assert "Weather here?" in model.said()[0][1]
    assert model.said()[model.said().index(("user", "Thanks")) - 1] == ("assistant", "Wet in both")
    turn = axon.thread("t").turns[0]
    (file,) = [file for entry in turn.entries for file in entry.data.get("files", ())]
    assert (file["media_type"], file["blob"]) == ("image/png", hashlib.sha256(PNG).hexdigest())
    assert PNG_URL[-80:-40] not in json.dumps(turn.to_json())


@every
def test_axon_and_the_framework_take_turns(framework, model):
    model.script("1", *forecast(framework), "3")
    axon.request_sync("one", thread="t")
    axon.thread("t").append("Noted", author="Ada", kind="assistant")
    run(framework(model, "t").ask("two"))
    said = model.said(1)
    assert (said[0], said[-1]) == (("user", "one"), ("user", "two"))
    assert "".join(text for _, text in said[1:-1]).replace("\n", "") == "1Ada: Noted"
    axon.request_sync("three", thread="t")
    assert ("user", "two") in model.said()
    assert "Rain in Lima" in json.dumps(model.requests[-1])
    assert model.said()[-2:] == [("assistant", "Wet in both"), ("user", "three")]


@every
def test_another_writers_reply_and_attached_text_follow_the_frameworks_own_turn(framework, model):
    model.script("1")
    run(framework(model, "t").ask("one"))
    thread, digest = axon.thread("t"), hashlib.sha256(b"a,b").hexdigest()
    file = {"name": "x.csv", "media_type": "text/csv", "blob": digest, "text": digest}
    entries = Entry("assistant", "Aside"), Entry("user", "See", data={"files": [file], "blobs": [digest]})
    thread.cache.add(Turn(entries, thread.find()), "main", blobs={digest: "YSxi"})
    run(framework(model, "t").ask("two"))
    assert [text for role, text in model.said() if role == "user"][1].count("a,b") == 1
    assert "".join(text for role, text in model.said() if role == "assistant").replace("\n", "") == "1Aside"


@every
def test_usage_that_the_provider_does_not_give_is_unknown(framework, model):
    model.script(Reply("Hello", usage=None))
    run(framework(model, "t").stream("Hi"))
    assert axon.thread("t").turns[-1].usage == UNKNOWN_USAGE


@every
def test_a_handle_names_the_branch(framework, model):
    axon.request_sync("one", thread="t")
    run(framework(model, axon.thread("t").fork("side")).ask("two"))
    assert [turn.prompt for turn in axon.thread("t", branch="side").turns][:2] == ["one", "two"]
    assert len(texts()) == 2


@every
def test_redacted_text_is_not_sent_again(framework, model):
    model.script("Noted")
    agent = framework(model, "t")
    run(agent.ask("The code is 4711"))
    thread = axon.thread("t")
    for turn in thread.turns:
        thread.redact(turn, confirm=False)
    agent.agent = framework(model, "t").agent  # a client belongs to one event loop
    run(agent.ask("Hi"))
    assert model.said() == [("user", "Hi")]


@every
def test_a_run_is_not_put_after_turns_that_its_model_never_saw(framework, model):
    def overtaken(request):
        thread.cache.add(Turn((Entry("user", "Meanwhile"),), thread.find()), "main")
        return forecast(framework)[0](request)

    thread = axon.thread("t")
    model.script(overtaken, "Wet")
    with pytest.warns(UserWarning, match="kept as main.1"):
        run(framework(model, "t").ask("Weather?"))
    assert texts()[-1] == "Meanwhile" and "Meanwhile" not in texts("main.1")
    assert (texts("main.1")[0], texts("main.1")[-1], len(thread.branches)) == ("Weather?", "Wet", 2)


@sessions
@pytest.mark.parametrize("same_object", [True, False])
def test_the_prompt_of_a_failed_run_is_kept_for_the_next(framework, same_object, model):
    async def talk():
        agent = framework(model, "t")
        with pytest.raises(Exception, match="scripted failure"):
            await agent.ask("one")
        await (agent if same_object else framework(model, "t")).ask("two")

    model.script(Reply(status=500), "2")
    run(talk())
    assert model.said() == [("user", "one"), ("user", "two")]
    assert [entry.text for entry in axon.thread("t").entries] == ["one", "two", "2"]


@sessions
def test_the_prompt_is_stored_before_the_model_is_called(framework, model):
    model.script(lambda request: f"Stored: {texts()}")
    assert run(framework(model, "t").ask("Slow")) == "Stored: ['Slow']"


@sessions
def test_tools_that_ran_are_stored_when_the_next_call_fails(framework, model):
    model.script(forecast(framework)[0], Reply(status=500))
    with pytest.raises(Exception, match="scripted failure"):
        run(framework(model, "t").stream("Weather?"))
    results = [entry.text for entry in axon.thread("t").entries if entry.kind == "tool_result"]
    assert sorted(results) == ["Rain in Lima", "Rain in Oslo"]


def python(code):
    root = str(Path(__file__).parents[2])
    code = f"import sys; sys.path.append({root!r})\n{code}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_a_process_that_ends_with_no_warning_leaves_its_prompt(model):
    model.script(calling("weather", "Oslo"))
    done = python(
        "import asyncio, os, types; from tests.support import adapters\n"
        "def weather(city: str): os._exit(9)\n"
        "adapters.weather = weather\n"
        f"asyncio.run(adapters.Agents(types.SimpleNamespace(url={model.url!r}), 't').ask('Last words'))"
    )
    assert (done.returncode, texts()) == (9, ["Last words"])


@every
def test_the_store_is_never_used_on_the_callers_loop(framework, model, store, monkeypatch):
    loops, real = [], type(store).run
    monkeypatch.setattr(
        type(store), "run", lambda *args: loops.append(asyncio._get_running_loop()) or real(*args)
    )
    run(framework(model, "t").ask("Hi"))
    assert set(loops) == {None}


@every
def test_a_bad_name_is_refused(framework, model):
    with pytest.raises(AxonError, match="cannot name a thread"):
        framework(model, "two\nlines")


@pytest.mark.parametrize(
    ("adapter", "module", "extra"),
    [("semantic_kernel", "semantic_kernel", "semantic-kernel"), ("openai_agents", "agents", "openai-agents")],
)
def test_a_missing_framework_names_its_extra(adapter, module, extra):
    done = python(f"sys.modules[{module!r}] = None; import axon_nb.interop.adapters.{adapter}")
    assert f'pip install "axon-nb[{extra}]"' in done.stderr.splitlines()[-1]
