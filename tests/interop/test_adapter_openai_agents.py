from asyncio import run

import agents

from axon_nb import axon
from axon_nb.interop.adapters.openai_agents import AxonSession
from tests.support.adapters import PNG_URL, Agents, calling, client
from tests.support.servers import Reply

CALL = {"type": "function_call", "call_id": "c", "name": "weather", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "c", "output": "Rain"}
ITEMS = [
    {"role": "developer", "content": "Be brief"},
    {"role": "user", "content": "NUL \x00 and é"},
    {"role": "user", "content": [{"type": "input_image", "image_url": PNG_URL}]},
    {"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,?"}]},
    {"type": "web_search_call", "id": "ws_1", "status": "completed"},
    CALL,
    RESULT,
    {"type": "function_call_output", "call_id": "stray", "output": "Snow"},
    {"role": "assistant", "content": "Wet"},
]


def assert_paired(thread):
    for turn in thread.cache.turns(list(thread.cache.refresh().nodes)):
        calls, results = (
            [e.data["call_id"] for e in turn.entries if e.kind == k] for k in ("tool_call", "tool_result")
        )
        assert calls == results


def test_it_behaves_as_the_sdks_own_session(location):
    async def exercise(session):
        seen = [await session.pop_item(), await session.clear_session(), await session.add_items([])]
        await session.add_items(ITEMS)
        for item in ITEMS:
            await session.add_items([item])
        seen += [await session.get_items(limit) for limit in (None, 0, 2, 100)]
        for _ in range(len(ITEMS) + 4):
            seen += [await session.pop_item(), await session.get_items()]
        await session.clear_session()
        return [*seen, await session.get_items()]

    assert isinstance(AxonSession("t"), agents.Session)
    assert run(exercise(AxonSession("t"))) == run(exercise(agents.SQLiteSession("t")))
    assert_paired(axon.thread("t"))


def test_pop_and_clear_keep_the_line_as_a_branch(model):
    model.script("Hello")
    axon.request_sync("Hi", thread="t")
    session, thread = AxonSession("t"), axon.thread("t")
    assert run(session.pop_item()) == {"role": "assistant", "content": "Hello"}
    run(session.clear_session())
    lines = {name: [entry.text for entry in thread.on(name).entries] for name in thread.branches}
    assert lines == {"main": [], "main.1": ["Hi", "Hello"], "main.2": ["Hi"]}


def test_the_settings_limit_is_the_default():
    session = AxonSession("t", agents.SessionSettings(limit=1))
    run(session.add_items(ITEMS))
    assert run(session.get_items()) == ITEMS[-1:]


def test_changing_an_item_does_not_change_the_thread():
    session, item = AxonSession("t"), {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]}
    run(session.add_items([item]))
    item["content"].clear()
    run(session.get_items())[0]["content"].clear()
    assert run(session.get_items())[0]["content"] == [{"type": "input_text", "text": "Hi"}]


def test_a_call_that_waits_for_approval_resumes_in_a_new_session(model):
    async def talk():
        first = Agents(model, "t", needs_approval=True)
        paused = await agents.Runner.run(first.agent, "Weather?", session=first.memory)
        assert [entry.kind for entry in axon.thread("t").entries] == ["user", "note"]
        state = await agents.RunState.from_string(first.agent, paused.to_state().to_string())
        state.approve(state.get_interruptions()[0])
        await agents.Runner.run(first.agent, state, session=AxonSession("t"))
        return await AxonSession("t").get_items()

    model.script(calling("weather", "Oslo"), "Wet")
    kinds = [item.get("type") for item in run(talk())]
    assert kinds == [None, "function_call", "function_call_output", "message"]
    thread = axon.thread("t")
    assert [entry.text for entry in thread.turns[2].entries] == ['{"city": "Oslo"}', "Rain in Oslo"]
    assert_paired(thread)


def test_a_result_keeps_its_call_when_the_turn_that_waited_is_redacted():
    session, thread = AxonSession("t"), axon.thread("t")
    run(session.add_items([CALL]))
    run(session.add_items([RESULT]))
    thread.redact(thread.turns[0], confirm=False)
    assert run(session.get_items()) == [CALL, RESULT]


def test_reasoning_goes_back_to_the_responses_api_unchanged(model):
    def ask(prompt):
        agent = Agents(model, "t")
        agent.agent.model = agents.OpenAIResponsesModel("test-model", client(model))
        run(agent.stream(prompt))

    model.script(Reply("4", thinking="Two and two", signature="c2VhbGVk"))
    ask("Sum?")
    ask("Sure?")
    reasoning = model.requests[-1]["input"][1]
    assert (reasoning["id"], reasoning["encrypted_content"]) == ("rs_1", "c2VhbGVk")
    assert [(e.kind, e.text) for e in axon.thread("t").entries][1] == ("thinking", "Two and two")


def test_in_a_notebook_it_appends_at_the_head_and_cells_follow_it(model, notebook):
    model.script("1", "2", "2 again", "3")
    book = notebook(
        "%%axon thread=t\none",
        "from axon_nb.interop.adapters.openai_agents import AxonSession\n"
        "import agents, openai\n"
        "agents.set_tracing_disabled(True)\n"
        f"client = openai.AsyncOpenAI(base_url={model.url!r}, api_key='none')\n"
        "agent = agents.Agent('a', model=agents.OpenAIChatCompletionsModel('test-model', client))\n"
        "_ = await agents.Runner.run(agent, 'two', session=AxonSession('t'))",
    )
    for cell in (1, 2, 2, 1):
        book.run(cell)
    book.add("%%axon thread=t\nthree")
    assert [turn.text for turn in axon.thread("t").turns if turn.text] == ["1", "2", "2 again", "3"]
    assert "2 again" in book.add("%axon timeline t")
