"""How much a model can read."""

import asyncio
import functools

from axon_nb.core.turns import Entry
from axon_nb.llm import local, names
from axon_nb.llm.request import Request


def size(text: str) -> int:
    """Return the length of `text` in bytes, which follow tokens across scripts better than characters do."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def tokens(size: int) -> int:
    """Return a guess, on the high side, of the tokens in `size` bytes."""
    return size // 3 + 1


def estimate(text: str) -> int:
    """Return a guess, on the high side, of the tokens in `text`."""
    return tokens(size(text))


async def of(model: str) -> int | None:
    """Return a model's context window in tokens, if it is known. No model is called or started."""
    from axon_nb.llm.local import client

    if chosen := client.count_setting("context_window", 0):
        return chosen
    if local.is_local(model):
        return client.count_setting("local_context", client.CONTEXT)
    target = names.remote(Request(Entry("user", ""), (), model))
    return None if not target or target.base_url else await asyncio.to_thread(_listed, model)


@functools.lru_cache(maxsize=64)
def _listed(model: str) -> int | None:
    from axon_nb.llm.providers import listed_profile

    return listed_profile(model).get("context_window")
