from asyncio import run

import pydantic_ai
import pytest
from pydantic_ai import Agent, BinaryContent, DeferredToolRequests, DeferredToolResults, ModelRetry, Tool

from axon_nb import AxonError, axon
from axon_nb.interop.adapters.pydantic_ai import AxonHistory
from tests.support.adapters import PNG, Pydantic, calling, weather
from tests.support.servers import MODELS, Reply

pydantic_ai.BANNER_ENABLED = False
OSLO = calling("weather", "Oslo")


def test_a_whole_history_comes_back_equal_with_a_turn_for_each_prompt(providers):
    def fussy(city: str) -> str:
        raise ModelRetry("Try weather")

    async def talk():
        agent = Agent(
            MODELS["chat"], system_prompt="Be brief", instructions="In English", tools=[weather, fussy]
        )
        first = await agent.run(["Here?", BinaryContent(PNG, media_type="image/png")])
        return (await agent.run("Thanks", message_history=first.all_messages())).all_messages()

    providers.script(calling("fussy", "Oslo"), OSLO, "Wet", "Welcome")
    messages = run(talk())
    AxonHistory("t").save_sync(messages)
    dump = pydantic_ai.ModelMessagesTypeAdapter.dump_python
    assert dump(AxonHistory("t").load_sync(), mode="json") == dump(messages, mode="json")
    turns = axon.thread("t").turns
    assert [(turn.prompt, turn.text) for turn in turns] == [("Here?", "Wet"), ("Thanks", "Welcome")]
    assert [entry.data["name"] for entry in turns[0].entries if entry.kind == "tool_result"] == [
        "fussy",
        "weather",
    ]
    assert turns[0].usage.input_tokens == 30
    assert turns[0].usage.cost > 0


def test_axon_sends_signed_thinking_back_to_its_provider(providers):
    async def talk():
        async with Agent(MODELS["anthropic"]).run_stream("Sum?") as result:
            with pytest.raises(AxonError, match="still streaming"):
                await AxonHistory("t").save(result)
            await result.get_output()
        await AxonHistory("t").save(result)

    providers.script(Reply("4", thinking="Two and two", signature="c2VhbGVk"))
    run(talk())
    axon.request_sync("Sure?", thread="t", model=MODELS["anthropic"])
    assert providers.requests[-1]["messages"][1]["content"][0]["signature"] == "c2VhbGVk"


def test_a_call_that_waits_for_approval_resumes_in_a_new_object(model):
    async def talk():
        tools = [Tool(weather, requires_approval=True)]
        agent = Agent(Pydantic(model, "t").agent.model, tools=tools, output_type=[str, DeferredToolRequests])
        await AxonHistory("t").save(await agent.run("Weather?"))
        history, approved = AxonHistory("t"), DeferredToolResults(approvals={"call_weather_0": True})
        await history.save(
            await agent.run(message_history=await history.load(), deferred_tool_results=approved)
        )

    model.script(OSLO, "Wet")
    run(talk())
    kinds = [[entry.kind for entry in turn.entries] for turn in axon.thread("t").turns]
    assert kinds == [["user", "note"], ["tool_call", "tool_result", "assistant"]]


@pytest.mark.parametrize("wrong", ["text", None, [{"role": "user"}]])
def test_save_refuses_what_is_not_messages(wrong):
    with pytest.raises(AxonError, match="save takes"):
        AxonHistory("t").save_sync(wrong)
