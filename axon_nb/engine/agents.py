"""Agents: a name, instructions, a model, tools and pinned context, from Python or the project's axon.toml."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from axon_nb.core.errors import UsageError, suggest
from axon_nb.core.tree import checked_name
from axon_nb.runtime import Part, runtime
from axon_nb.store.projects import Project

FILE = "axon.toml"


class DefinedAgents(Part):
    """The agents that were made in Python, by name."""

    def __init__(self) -> None:
        self.by_name: dict[str, Agent] = {}

    def after_fork(self) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class Agent:
    """Making one defines its name for this process, so threads that it began find it, as it is now.

    `context` is what `attach=` takes, and goes before every request. `allow` names the tools that may run
    without asking. `settings` are model settings.
    """

    name: str
    instructions: str = ""
    model: str | None = None
    tools: Sequence[Any] = ()
    context: Any = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    allow: Sequence[str] = ()
    description: str = ""
    folder: Path | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", checked_name(self.name, "agent"))
        if not (
            isinstance(self.instructions, str)
            and isinstance(self.model, str | None)
            and isinstance(self.settings, Mapping)
        ):
            raise UsageError(f"Agent {self.name!r}: instructions and model take text, and settings a table.")
        if self.folder is None:
            runtime[DefinedAgents].by_name[self.name] = self


def known(project: Project, folder: Path) -> dict[str, Agent]:
    """Return the agents by name. Those made in Python come before those of the file."""
    root, tables = _tables(project, folder)
    return {
        name: _from_table(name, table, root) for name, table in tables.get("agents", {}).items()
    } | runtime[DefinedAgents].by_name


def find(agent: object, project: Project, folder: Path) -> Agent:
    if isinstance(agent, Agent):
        return agent
    if isinstance(agent, str) and (defined := runtime[DefinedAgents].by_name.get(agent)):
        return defined
    if not isinstance(agent, str) or agent not in (agents := known(project, folder)):
        hint = suggest(str(agent), known(project, folder))
        raise UsageError(f"No agent {agent!r:.60} is defined.{hint} Make it with Agent(...), or in {FILE}.")
    return agents[agent]


def tool_named(name: str, project: Project, folder: Path) -> Any:
    """An agent, an MCP server of the project's file, or `module:function`. Else the name itself."""
    if ":" in name:
        module, _, function = name.partition(":")
        try:
            return getattr(importlib.import_module(module), function)
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise UsageError(f"The tool {name} cannot be imported: {error}. Write module:function.") from None
    if server := _tables(project, folder)[1].get("mcp", {}).get(name):
        from axon_nb.tools import MCP

        given = dict(server)
        try:
            return MCP(given.pop("url", None) or given.pop("command", ""), name=name, **given)
        except TypeError:
            raise UsageError(
                f"[mcp.{name}] in {FILE} takes command or url, and only, env or headers."
            ) from None
    return known(project, folder).get(name, name)


def _tables(project: Project, folder: Path) -> tuple[Path, dict[str, Any]]:
    root = Path(project.folder or folder)
    if not (root / FILE).is_file():
        return root, {}
    import tomllib

    try:
        tables = tomllib.loads((root / FILE).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {root / FILE}: {error}. Correct it.") from None
    for kind, named in tables.items():
        if (
            kind not in ("agents", "mcp")
            or not isinstance(named, dict)
            or not all(isinstance(t, dict) for t in named.values())
        ):
            raise UsageError(f"{FILE} has {kind!r} where [agents.NAME] or [mcp.NAME] tables are expected.")
    return root, tables


def _from_table(name: str, table: dict[str, Any], root: Path) -> Agent:
    """Read an agent from the file. It cannot `allow` code to run, since the file came with the project."""
    keys = ("instructions", "model", "tools", "context", "settings", "description")
    for key in table.keys() - set(keys):
        raise UsageError(
            f"[agents.{name}] in {FILE} has no {key!r}.{suggest(key, keys)} It takes {', '.join(keys)}."
        )
    return Agent(name, **table, folder=root)
