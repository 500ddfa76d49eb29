"""Ask a model for one turn."""

import asyncio
import contextlib
import importlib
from collections.abc import AsyncIterator

from axon_nb.agent import local, names
from axon_nb.agent.request import Request, check_settings
from axon_nb.core.draft import Draft

_imported = False


async def ask(request: Request, draft: Draft) -> None:
    """Stream the reply into `draft`, or raise an AxonError. What was written before a failure stays."""
    draft.model = names.canonical(request.model)
    check_settings(request.settings)
    async with _reach(request, draft) as (target, instructions):
        await _import()
        from axon_nb.agent import turn

        await turn.run(request, target, instructions if request.system is None else request.system, draft)


@contextlib.asynccontextmanager
async def _reach(request: Request, draft: Draft) -> AsyncIterator[tuple[names.Target, str | None]]:
    """The model's address and default instructions. A local model runs for as long as this is held."""
    if target := names.remote(request):
        yield target, None
        return
    async with local.serve(request.model, may_download=request.may_download, say=draft.say) as endpoint:
        name = names.canonical(request.model)
        target = names.Target(name, endpoint.base_url, endpoint.api_key, endpoint.name, embedded=True)
        yield target, endpoint.instructions


async def _import() -> None:
    """Pydantic AI takes a second to import. On a thread, that holds up no interrupt and no other call."""
    global _imported
    if not _imported:
        await asyncio.to_thread(importlib.import_module, "axon_nb.agent.turn")
        _imported = True
