"""Each framework's real agent, with one tool, behind one interface. Frameworks are imported on use."""

import base64
import json
from importlib.util import find_spec

import pytest

from tests.support.servers import Reply

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
PNG_URL = "data:image/png;base64," + base64.b64encode(PNG).decode()


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}"


def calling(name, *cities):
    """A scripted reply that calls a tool for each city, whether or not the request streams."""

    def reply(request):
        if request.get("stream"):
            return Reply(tools=[(name, {"city": city}) for city in cities])
        functions = [{"name": name, "arguments": json.dumps({"city": city})} for city in cities]
        calls = [
            {"id": f"call_{name}_{i}", "type": "function", "function": f} for i, f in enumerate(functions)
        ]
        choice = {
            "index": 0,
            "message": {"role": "assistant", "tool_calls": calls},
            "finish_reason": "tool_calls",
        }
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        body = {"id": "1", "object": "chat.completion", "created": 1, "model": request.model}
        raw = json.dumps(body | {"choices": [choice], "usage": usage}).encode()
        return Reply(raw=raw, headers={"Content-Type": "application/json"})

    return reply


def client(server):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=server.url, api_key="none", max_retries=0)


class Kernel:
    tool = "sky-weather"

    def __init__(self, server, thread):
        from semantic_kernel.agents import ChatCompletionAgent
        from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
        from semantic_kernel.functions import KernelPlugin, kernel_function

        from axon_nb.interop.adapters.semantic_kernel import AxonAgentThread

        self.memory = AxonAgentThread(thread)
        self.agent = ChatCompletionAgent(
            service=OpenAIChatCompletion(ai_model_id="test-model", async_client=client(server)),
            name="forecaster",
            plugins=[KernelPlugin(name="sky", functions=[kernel_function(weather)])],
        )

    async def ask(self, prompt, image=False):
        from semantic_kernel.contents import ChatMessageContent, ImageContent, TextContent

        if image:
            prompt = ChatMessageContent(
                "user", items=[TextContent(text=prompt), ImageContent(data_uri=PNG_URL)]
            )
        return str(await self.agent.get_response(prompt, thread=self.memory))

    async def stream(self, prompt):
        return [
            text async for part in self.agent.invoke_stream(prompt, thread=self.memory) if (text := str(part))
        ]


class Agents:
    tool = "weather"

    def __init__(self, server, thread, **tool_options):
        import agents

        from axon_nb.interop.adapters.openai_agents import AxonSession

        agents.set_tracing_disabled(True)
        self.runner = agents.Runner
        self.memory = AxonSession(thread)
        self.agent = agents.Agent(
            "forecaster",
            model=agents.OpenAIChatCompletionsModel("test-model", client(server)),
            model_settings=agents.ModelSettings(include_usage=True),
            tools=[agents.function_tool(weather, **tool_options)],
        )

    async def ask(self, prompt, image=False):
        if image:
            parts = [{"type": "input_text", "text": prompt}, {"type": "input_image", "image_url": PNG_URL}]
            prompt = [{"role": "user", "content": parts}]
        return (await self.runner.run(self.agent, prompt, session=self.memory)).final_output

    async def stream(self, prompt):
        events = self.runner.run_streamed(self.agent, prompt, session=self.memory).stream_events()
        raw = [event.data async for event in events if event.type == "raw_response_event"]
        return [event.delta for event in raw if event.type == "response.output_text.delta" and event.delta]


class Pydantic:
    tool = "weather"

    def __init__(self, server, thread):
        import pydantic_ai
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        from axon_nb.interop.adapters.pydantic_ai import AxonHistory

        pydantic_ai.BANNER_ENABLED = False
        self.memory = AxonHistory(thread)
        model = OpenAIChatModel("test-model", provider=OpenAIProvider(openai_client=client(server)))
        self.agent = pydantic_ai.Agent(model, tools=[weather])

    async def ask(self, prompt, image=False):
        from pydantic_ai import BinaryContent

        prompt = [prompt, BinaryContent(PNG, media_type="image/png")] if image else prompt
        result = await self.agent.run(prompt, message_history=await self.memory.load())
        await self.memory.save(result)
        return result.output

    async def stream(self, prompt):
        async with self.agent.run_stream(prompt, message_history=await self.memory.load()) as result:
            chunks = [text async for text in result.stream_text(delta=True, debounce_by=None) if text]
        await self.memory.save(result)
        return chunks


# Semantic Kernel pins older libraries than the others use, so its tests run in an environment of their own.
needs_kernel = pytest.mark.skipif(not find_spec("semantic_kernel"), reason="semantic-kernel is not installed")
KERNEL = pytest.param(Kernel, marks=needs_kernel)
FRAMEWORKS = [KERNEL, Agents, Pydantic]
