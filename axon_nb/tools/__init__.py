"""What a model may call. Making and hashing a tool imports nothing heavy and runs nothing."""

import contextlib
import importlib
from collections.abc import AsyncIterator

from axon_nb.core.errors import UsageError, suggest
from axon_nb.tools.base import IMAGE, Action, Tool, ToolContext, ToolOutput, TurnRequest, in_thread
from axon_nb.tools.functions import from_function
from axon_nb.tools.mcp_servers import MCP

__all__ = ["BUILT_IN", "MCP", "Tool", "ToolContext", "ToolOutput", "resolve"]

_MODULES = {"sql": "sql", "python": "workspace", "shell": "workspace", "search": "web", "fetch": "web"}
BUILT_IN = (*_MODULES, IMAGE)


def resolve(spec: object) -> Tool:
    """Return the Tool for a function, an MCP server or a built-in tool's name."""
    if isinstance(spec, Tool):
        return spec
    if isinstance(spec, MCP):
        return Tool(spec.name, spec.identity, spec.open)
    if isinstance(spec, str) and spec == IMAGE:
        return Tool(IMAGE, {"name": IMAGE}, lambda request: contextlib.nullcontext(()), native=True)
    if isinstance(spec, str) and spec in BUILT_IN:
        return _built_in(spec)
    if callable(spec):
        return from_function(spec)
    what = repr(spec) if isinstance(spec, str) else f"A {type(spec).__name__}"
    hint = suggest(spec, BUILT_IN) if isinstance(spec, str) else ""
    raise UsageError(
        f"{what:.60} is not a tool.{hint}\nGive a function, an MCP server, or one of {', '.join(BUILT_IN)}."
    )


def _built_in(name: str) -> Tool:
    def build(request: TurnRequest) -> Action:
        module = importlib.import_module(f"{__name__}.{_MODULES[name]}")
        built: Action = getattr(module, f"{name}_action")(request)
        return built

    @contextlib.asynccontextmanager
    async def open(request: TurnRequest) -> AsyncIterator[list[Action]]:
        yield [await in_thread(lambda: build(request))]

    return Tool(name, {"name": name}, open, uses_variables=_MODULES[name] != "web")
