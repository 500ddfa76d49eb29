"""A model on any server that speaks OpenAI's chat completions."""

import zlib
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import httpx2
from openai import AsyncOpenAI, AsyncStream, NotGiven, Omit, RequestOptions
from openai.resources.chat import AsyncChat, AsyncCompletions
from openai.types.chat.chat_completion_chunk import ChatCompletionChunk, ChoiceDelta
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_core import to_json

from axon_nb.llm.names import Target


class _Completions(AsyncCompletions):
    def __init__(self, client: AsyncOpenAI) -> None:
        super().__init__(client)
        self._sdk = client

    async def create(self, **fields: Any) -> Any:
        """Post the body as it is. The SDK's own copying and encoding take half of a long thread's turn."""
        body = {name: value for name, value in fields.items() if not isinstance(value, Omit | NotGiven)}
        options: RequestOptions = {
            "headers": body.pop("extra_headers", {}),
            "security": {"bearer_auth": True},
        }
        if "timeout" in body:
            options["timeout"] = body.pop("timeout")
        extra = body.pop("extra_body", None) or {}
        return await self._sdk.post(
            "/chat/completions",
            content=to_json(body | extra, inf_nan_mode="null"),
            options=options,
            cast_to=ChatCompletionChunk,
            stream=True,
            stream_cls=AsyncStream[ChatCompletionChunk],
        )


class _Chat(AsyncChat):
    def __init__(self, client: AsyncOpenAI) -> None:
        super().__init__(client)
        self._sdk = client

    @cached_property
    def completions(self) -> AsyncCompletions:
        return _Completions(self._sdk)


class _Client(AsyncOpenAI):
    @cached_property
    def chat(self) -> AsyncChat:
        return _Chat(self)

    @property
    def default_headers(self) -> dict[str, str | Omit]:
        """Send only these, since the SDK would add OPENAI_ORG_ID, OPENAI_PROJECT_ID and custom headers."""
        return {"Accept": "application/json", "Content-Type": "application/json"}


class _Stream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        """Give each choice a delta. Pydantic AI skips one without, which may say that the reply was cut."""
        async for chunk in super().validate_chunks():
            for choice in chunk.choices or ():
                choice.delta = choice.delta or ChoiceDelta()
            yield chunk


class _Model(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _Stream


def server_model(target: Target, base_url: str) -> OpenAIChatModel:
    """Return a Pydantic AI model that talks to the server at `base_url`."""
    url = urlsplit(base_url)
    host = url.hostname or ""
    http = httpx2.AsyncClient(
        timeout=httpx2.Timeout(600, connect=5),
        limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
        trust_env=host not in ("localhost", "127.0.0.1", "::1"),  # no proxy sees a server on this machine
    )
    key = target.api_key or "none"
    client = _Client(base_url=base_url, api_key=key, admin_api_key="", http_client=http, max_retries=0)
    profile = OpenAIModelProfile(
        supports_json_schema_output=True,
        openai_chat_streaming_requires_finish_reason=True,
        openai_chat_streaming_repeats_usage_totals=True,
        # Most servers know only `max_tokens`, which OpenAI's reasoning models refuse.
        openai_chat_supports_max_completion_tokens=host.endswith((".openai.com", ".azure.com")),
    )
    # Each server is its own provider, so that one's thinking is never sent to another.
    address = target.name if target.is_local else f"{host}:{url.port}{url.path}"
    name = f"server-{zlib.crc32(address.encode()):08x}"
    provider = OpenAICompatibleProvider(name, openai_client=client, profile=profile)
    return _Model(target.served_as, provider=provider)
