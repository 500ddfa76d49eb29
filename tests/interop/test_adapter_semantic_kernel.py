import json
from asyncio import run

import pytest

from axon_nb import axon
from tests.support.adapters import PNG, Kernel, calling, needs_kernel

pytestmark = needs_kernel


@pytest.fixture
def new():
    from axon_nb.interop.adapters.semantic_kernel import AxonAgentThread

    return AxonAgentThread


def messages(thread):
    async def read():
        return [message async for message in thread.get_messages()]

    return run(read())


def test_create_returns_the_id_which_resumes_the_thread(new):
    thread = new()
    assert thread.id is None
    thread_id = run(thread.create())
    assert thread_id == thread.id == run(thread.create()) == axon.find(thread_id).id
    run(thread.on_new_message("Hi"))
    assert [message.content for message in messages(new(thread_id))] == ["Hi"]


def test_a_message_creates_the_thread_and_is_stored_at_once(new):
    thread = new("t")
    run(thread.on_new_message("Hi"))
    assert thread.id == axon.find("t").id
    assert [entry.text for entry in axon.find("t").entries] == ["Hi"]
    assert len(thread) == 1


def test_delete_erases_once_and_the_thread_cannot_come_back(new):
    thread = new("t")
    run(thread.on_new_message("Hi"))
    run(thread.delete())
    run(thread.delete())
    assert (axon.threads(), len(thread)) == ([], 0)
    with pytest.raises(RuntimeError):
        run(thread.create())
    with pytest.raises(RuntimeError):
        _ = thread.id


def test_deleting_a_thread_that_was_never_created_does_nothing(new):
    axon.thread("t").append("Keep me")
    run(new("t").delete())
    assert len(axon.find("t").turns) == 1


def test_an_image_outlives_its_file(new, tmp_path):
    from semantic_kernel.contents import ChatMessageContent, ImageContent

    (path := tmp_path / "sky.png").write_bytes(PNG)
    run(new("t").on_new_message(ChatMessageContent("user", items=[ImageContent.from_image_file(str(path))])))
    path.unlink()
    assert messages(new("t"))[0].items[0].data == PNG


def test_the_kernels_arguments_are_not_stored(model):
    model.script(calling(Kernel.tool, "Oslo"), "Wet")
    agent = Kernel(model, "t")
    run(agent.agent.get_response("Weather?", thread=agent.memory, password="hunter2"))
    stored = json.dumps([turn.to_json() for turn in axon.thread("t").turns])
    assert "Rain in Oslo" in stored
    assert "hunter2" not in stored


def test_a_call_is_stored_at_once_and_if_abandoned_is_not_sent(new, model):
    from semantic_kernel.contents import ChatMessageContent, FunctionCallContent

    call = FunctionCallContent(id="c", name=Kernel.tool, arguments="{}")
    run(new("t").on_new_message("Weather?"))
    run(new("t").on_new_message(ChatMessageContent("assistant", items=[call])))
    assert axon.thread("t").entries[-1].text == "Waiting for sky-weather({})"
    assert messages(new("t"))[-1].items[0].id == "c"
    run(Kernel(model, "t").ask("Well?"))
    assert model.said() == [("user", "Weather?"), ("user", "Well?")]


@pytest.mark.parametrize(("redacted", "pairs"), [(1, 2), (2, 1)], ids=["the calls", "a result"])
def test_calls_stay_paired_whichever_turn_is_redacted(model, redacted, pairs):
    model.script(calling(Kernel.tool, "Oslo", "Lima"), "Wet")
    run(Kernel(model, "t").ask("Weather?"))
    thread = axon.thread("t")
    thread.redact(thread.turns[redacted], confirm=False)
    run(Kernel(model, "t").ask("Thanks"))
    assert len(model.requests[-1].exchanges) == pairs
