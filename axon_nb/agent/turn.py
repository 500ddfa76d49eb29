"""One turn: what the model is sent, and what counts as its answer."""

from pydantic_ai.messages import InstructionPart, ModelResponse
from pydantic_ai.models import ModelRequestParameters

from axon_nb.agent import history, providers
from axon_nb.agent.call import Caller
from axon_nb.agent.names import Target
from axon_nb.agent.request import Request
from axon_nb.core.draft import Draft
from axon_nb.core.errors import ModelError
from axon_nb.core.turns import clean


async def run(request: Request, target: Target, system: str | None, draft: Draft) -> None:
    model = await providers.connect(target)
    caller = Caller(target, model, request.settings, draft)
    instructions = [InstructionPart(clean(system))] if system else None
    parameters = ModelRequestParameters(instruction_parts=instructions)
    response = await caller.call(history.context(request, model.system), parameters)
    if response.finish_reason == "length":
        draft.meta["cut"] = True
    if not (response.text or "").strip():
        raise ModelError(_why_empty(response, target))


def _why_empty(response: ModelResponse, target: Target) -> str:
    if response.finish_reason == "length":
        return f"{target.name} reached the token limit before it began its answer. Raise max_tokens."
    return f"{target.name} gave an empty reply. Try again, or reword the prompt."
