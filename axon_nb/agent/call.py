"""A call to a model: within the budget, streamed into the draft, and retried where that is safe."""

import asyncio
import itertools
import math
from dataclasses import replace
from typing import cast

from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import ModelConnectionError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from axon_nb.agent import budget, failures, prices
from axon_nb.agent.history import Context
from axon_nb.agent.names import Target
from axon_nb.agent.transcript import Transcript
from axon_nb.core.draft import Draft
from axon_nb.core.errors import AxonError, ModelError
from axon_nb.core.turns import Json, Usage

RETRIES = 4
ASSUMED_OUTPUT_TOKENS = 4096
QUIET_SECONDS = 15.0


class Caller:
    """Makes the calls of one turn. The draft's usage is their sum."""

    def __init__(self, target: Target, model: Model, settings: Json, draft: Draft) -> None:
        self._target = target
        self._model = model
        self._draft = draft
        self._retries: int = settings.get("max_retries", RETRIES)
        self._settings = cast(ModelSettings, {**settings, "max_retries": 0})  # the SDK would retry unseen
        self._usage = Usage()

    async def call(self, context: Context, parameters: ModelRequestParameters) -> ModelResponse:
        instructions = sum(len(part.content) for part in parameters.instruction_parts or ())
        read = prices.tokens(context.characters + instructions)
        estimate = self._estimate(read, self._settings.get("max_tokens", ASSUMED_OUTPUT_TOKENS))
        attempts = itertools.count(1)
        while True:
            transcript = Transcript(self._draft, self._target.name)
            try:
                async with budget.hold(estimate, self._draft.say):
                    response = await self._stream(context, parameters, transcript, read)
                return self._checked(response)
            except AxonError:
                raise
            except Exception as error:  # garbage from a server surfaces as any kind of error
                failure = error
            await self._recover(failure, next(attempts), shown=transcript.characters > 0)

    async def _stream(
        self, context: Context, parameters: ModelRequestParameters, transcript: Transcript, read: int
    ) -> ModelResponse:
        waiting = f"Waiting for {self._target.name}"
        quiet = asyncio.get_running_loop().call_later(QUIET_SECONDS, self._draft.say, waiting)
        request = model_request_stream(
            self._model, context.messages, model_settings=self._settings, model_request_parameters=parameters
        )
        stream = None
        try:
            async with request as stream:
                async for event in stream:
                    transcript.add(event)
                    if transcript.characters:
                        quiet.cancel()
        finally:
            quiet.cancel()
            if stream is not None:
                response = stream.get()
                self._account(response, read, prices.tokens(transcript.characters))
        if _ended_early(response):
            raise ModelConnectionError(self._target.name, "", phase="read")
        transcript.finish(response)
        return response

    def _checked(self, response: ModelResponse) -> ModelResponse:
        details = response.provider_details or {}
        if response.finish_reason in ("content_filter", "error"):
            reason = details.get("refusal") or details.get("finish_reason") or response.finish_reason
            raise ModelError(
                f"{self._target.name} stopped without finishing: {failures.scrub(str(reason), self._target)}\n"
                "Reword the prompt, or choose another model."
            )
        return response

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
        return 0.0 if self._target.embedded else prices.estimate(self._model, read, written)

    def _account(self, response: ModelResponse, read: int, written: int) -> None:
        usage = prices.usage_of(response)
        if self._target.embedded:
            usage = replace(usage, cost=0.0)
        assumed = self._estimate(usage.input_tokens or read, written) if usage.cost is None else None
        budget.record(usage, assumed or 0.0)
        self._draft.usage = self._usage = self._usage + usage


def _ended_early(response: ModelResponse) -> bool:
    reason = response.finish_reason or (response.provider_details or {}).get("finish_reason")
    return response.state != "complete" or not reason
