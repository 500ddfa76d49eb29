"""Calls a model within the budget, streams its reply into the draft, and retries where that is safe."""

import asyncio
import contextlib
import itertools
import math
from dataclasses import replace
from typing import cast

from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import ModelConnectionError, ModelTimeoutError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from axon_nb.core.draft import Draft
from axon_nb.core.errors import AxonError, ModelError
from axon_nb.core.turns import Usage
from axon_nb.llm import budget, failures, images, prices, window
from axon_nb.llm.history import Context
from axon_nb.llm.names import Target
from axon_nb.llm.request import LIMITS, Request
from axon_nb.llm.stream import StreamWriter

RETRIES = 4
ASSUMED_OUTPUT_TOKENS = 4096
QUIET_SECONDS = 15.0
_OUR_SETTINGS = (*LIMITS, "vision", "max_retries")


def _model_settings(request: Request, target: Target) -> ModelSettings:
    settings = {name: value for name, value in request.settings.items() if name not in _OUR_SETTINGS}
    # Writing to a cache costs extra, and a lone question may never be followed up.
    settings.setdefault("cache", True if request.history or request.tools else {"messages": False})
    settings["framing_announcement"] = "when_needed"  # or Pydantic AI adds to some models' instructions
    # The SDK would retry unseen. A server's client is built not to, which saves a copy of it for each call.
    if not target.base_url:
        settings["max_retries"] = 0
    return cast(ModelSettings, settings)


class ModelCaller:
    """Makes the calls of one turn. The draft's usage is their sum."""

    def __init__(self, target: Target, model: Model, request: Request, draft: Draft) -> None:
        self._target = target
        self._model = model
        self._request = request
        self._draft = draft
        self._hold_text = request.schema is not None
        self._retries: int = request.settings.get("max_retries", RETRIES)
        self._settings = _model_settings(request, target)
        self._usage = Usage()

    async def call(self, context: Context, parameters: ModelRequestParameters) -> ModelResponse:
        """Send the messages and return the whole response, retrying failures that may pass."""
        attempts = itertools.count(1)
        while True:
            writer = StreamWriter(self._draft, self._target.name, self._hold_text)
            try:
                response = await self._stream(context, parameters, writer)
                self._check_ending(response)
            except AxonError:
                raise
            except Exception as error:  # garbage from a server surfaces as any kind of error
                failure = failures.classify(error)
            else:
                writer.finish(response)
                images.record(response, self._request, self._draft)
                if parameters.function_tools:
                    writer.add_calls(response)
                return response
            if parameters.output_mode == "native" and failures.rejects_schema(failure):
                # The instructions hold the schema too, and the answer is checked here in any case.
                parameters = replace(parameters, output_mode="text", output_object=None)
            else:
                await self._recover(failure, next(attempts), writer.shown)

    async def _stream(
        self, context: Context, parameters: ModelRequestParameters, writer: StreamWriter
    ) -> ModelResponse:
        instructions = sum(window.size(part.content) for part in parameters.instruction_parts or ())
        tools = "".join(f"{t.description}{t.parameters_json_schema}" for t in parameters.function_tools)
        read = window.tokens(context.size + instructions + window.size(tools))
        allowed = self._settings.get("max_tokens", ASSUMED_OUTPUT_TOKENS)
        estimate = self._estimate(read, allowed)
        if parameters.native_tools:
            estimate = (estimate or 0.0) + prices.IMAGE_DOLLARS
        may_grow = estimate and "max_tokens" not in self._settings
        async with (
            budget.reserve(estimate, self._draft.say) as reserved,
            contextlib.AsyncExitStack() as stack,
        ):
            waiting = f"Waiting for {self._target.name}"
            quiet = asyncio.get_running_loop().call_later(QUIET_SECONDS, self._draft.say, waiting)
            stack.callback(quiet.cancel)
            request = model_request_stream(
                self._model,
                context.messages,
                model_settings=self._settings,
                model_request_parameters=parameters,
            )
            try:
                stream = await stack.enter_async_context(request)
            except (asyncio.CancelledError, ModelTimeoutError):  # the provider may bill what it has read
                self._account(ModelResponse([]), read, 0)
                raise
            stack.callback(lambda: self._account(stream.get(), read, window.tokens(writer.size)))
            async for event in stream:
                writer.add(event)
                if writer.size:
                    quiet.cancel()
                if may_grow and (written := window.tokens(writer.size)) > allowed:
                    allowed = written + ASSUMED_OUTPUT_TOKENS // 4
                    reserved.grow(self._estimate(read, allowed) or 0.0)
            return stream.get()

    def _check_ending(self, response: ModelResponse) -> None:
        details = response.provider_details or {}
        reason = details.get("refusal") or details.get("finish_reason") or response.finish_reason
        if response.finish_reason in ("content_filter", "error"):
            raise ModelError(
                f"{self._target.name} stopped its reply: {failures.scrub(str(reason), self._target)}\n"
                "Reword the prompt, or choose another model."
            )
        if response.state != "complete" or not reason:
            raise ModelConnectionError(self._target.name, "", phase="read")

    async def _recover(self, error: Exception, attempt: int, shown: bool) -> None:
        """Wait for the next attempt, or raise. Text that was shown is never asked for again."""
        delay = None if shown or attempt > self._retries else failures.retry_delay(error, attempt)
        if delay is None:
            provider = self._model.provider
            variables = provider.credential_env_vars if provider else ()
            raise failures.explain(error, self._target, variables) from None
        cause = failures.cause(error, self._target)
        self._draft.say(f"{cause}. Retry {attempt} of {self._retries} in {math.ceil(delay)} s")
        await asyncio.sleep(delay)

    def _estimate(self, read: int, written: int) -> float | None:
        return 0.0 if self._target.is_local else prices.estimate(self._model, read, written)

    def _account(self, response: ModelResponse, read: int, written: int) -> None:
        usage = prices.usage_of(response)
        if self._target.is_local:
            usage = replace(usage, cost=0.0)
        assumed = self._estimate(usage.input_tokens or read, written) if usage.cost is None else None
        budget.record(usage, (assumed or 0.0) + prices.unpriced_images(response) * prices.IMAGE_DOLLARS)
        self._draft.usage = self._usage = self._usage + usage
