"""What a call used and cost, from the prices that ship with genai-prices."""

import contextlib

from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from axon_nb.core.turns import UNKNOWN_USAGE, Usage

IMAGE_DOLLARS = 0.25
"""What the budget assumes for an image whose price is not known."""


def estimate(model: Model, input_tokens: int, output_tokens: int) -> float | None:
    """Return the dollars that so many tokens would cost, or None if the model has no listed price."""
    response = ModelResponse(
        [],
        usage=RequestUsage(input_tokens=input_tokens, output_tokens=output_tokens),
        model_name=model.model_name,
        provider_name=model.system,
        provider_url=model.base_url,
    )
    return _cost(response)


def usage_of(response: ModelResponse) -> Usage:
    """Return a response's tokens and cost. Zero input tokens means that the provider did not say."""
    usage = response.usage
    if not usage.input_tokens:
        return UNKNOWN_USAGE
    if response.state != "complete":  # the count of output tokens comes last
        return Usage(usage.input_tokens, None, usage.cache_read_tokens, None)
    cost = _cost(response) if usage.cost is None else float(usage.cost)
    cost = None if unpriced_images(response) else cost
    return Usage(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, cost)


def unpriced_images(response: ModelResponse) -> int:
    """Return how many of a response's images its usage leaves out, as OpenAI's always does."""
    count = max(len(response.images), sum(part.part_kind == "builtin-tool-call" for part in response.parts))
    if count and getattr(response.usage, "output_image_tokens", 0):
        with contextlib.suppress(LookupError, ValueError):
            return 0 if getattr(response.cost().model_price, "output_image_mtok", None) else count
    return count


def _cost(response: ModelResponse) -> float | None:
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return None
