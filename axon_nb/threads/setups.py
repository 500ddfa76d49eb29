"""What a call states besides its prompt: model, settings, attachments, tools, schema and agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from axon_nb import settings
from axon_nb.agent import tools
from axon_nb.agent.request import SETTINGS, check_settings
from axon_nb.core.errors import UsageError, suggest
from axon_nb.core.hashing import digest
from axon_nb.core.turns import Json, clean
from axon_nb.store import connect
from axon_nb.store.ops import items as index
from axon_nb.threads import agents
from axon_nb.threads.agents import Agent
from axon_nb.threads.sites import Site

if TYPE_CHECKING:
    from axon_nb.context import File

MAX_SAMPLES = 64
OPTIONS = (
    *("thread", "branch", "after", "model", "system", "n", "fresh", "raw"),
    *("agent", "attach", "tools", "allow", "variables", "schema"),
)
OURS = NOTES, ARTIFACTS, SKILLS = "notes", "artifacts", "skills"
"""The tools that work on the thread and its library."""


@dataclass(frozen=True)
class Scope:
    """Where the names in a call's options are looked up."""

    site: Site
    folder: Path
    names: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Setup:
    """`named` is `system` and the model settings. `tools` are Tools, Agents and names in OURS.

    `model` is the one that the call or its agent names, and `stated_model` that of `%axon config`.
    `instructions` are the project's, and `standing` its approved memories and skills, as index rows.
    """

    scope: Scope | None = None
    model: str | None = None
    stated_model: str | None = None
    named: Json = field(default_factory=dict)
    sample: int = 0
    fresh: bool = False
    files: tuple["File", ...] = ()
    tools: tuple[Any, ...] = ()
    allow: tuple[str, ...] = ()
    variables: Mapping[str, Any] = field(default_factory=dict, repr=False)
    schema: Any = None
    agent: Agent | None = None
    pinned: tuple["File", ...] = ()
    instructions: str = ""
    standing: Sequence[Json] = ()

    @cached_property
    def identity(self) -> Json:
        """Its part of the request hash: what the notebook and project state, and nothing of the machine."""
        stated = {
            "model": self.model or self.stated_model,
            "named": self.named,
            "sample": self.sample,
            "files": [[file.name, file.identity] for file in (*self.pinned, *self.files)],
            "tools": [_identity(tool) for tool in self.tools],
            "allow": self.allow,
            "schema": self.shown.get("schema"),
            "agent": self.agent and [self.agent.name, self.agent.instructions],
            "project": self.instructions,
        }
        if self.scope and SKILLS in self.tools:
            from axon_nb.threads.library import finding

            skills = (
                finding.load(self.scope.site.location, r) for r in self.standing if r["kind"] == "skill"
            )
            stated["skills"] = {
                skill.name: [skill.text, skill.entry.data.get("resources", {})] for skill in skills
            }
        if self.variables and any(
            getattr(tool, "uses_variables", isinstance(tool, Agent)) for tool in self.tools
        ):
            from axon_nb import context

            stated["variables"] = {name: context.digest(value) for name, value in self.variables.items()}
        return {key: value for key, value in stated.items() if value}

    @cached_property
    def shown(self) -> Json:
        """What a turn keeps as its settings."""
        shown = dict(self.named)
        if self.schema is not None:
            from axon_nb.agent import schemas

            shown["schema"] = schemas.identity(self.schema)
        if self.tools:
            shown["tools"] = [getattr(tool, "name", tool) for tool in self.tools]
        if self.agent:
            shown |= {"agent": self.agent.name, "instructions": self.agent.instructions}
        return shown

    @property
    def chosen_model(self) -> str | None:
        """The model that would answer, unless that is only the default."""
        return settings.get("model_override") or self.model or self.stated_model or settings.chosen("model")

    def with_agent(self, agent: object) -> "Setup":
        """The call's own model and settings come before the agent's."""
        assert self.scope is not None
        found = agents.find(agent, self.scope.site.project, self.scope.folder)
        scope = replace(
            self.scope,
            folder=found.folder or self.scope.folder,
            names={} if found.folder else self.scope.names,
        )
        check(found.settings)
        pinned, variables = _attached(found.context, scope)
        own = _tools(found.tools, scope)
        taken = {getattr(tool, "name", tool) for tool in self.tools}
        return replace(
            self,
            agent=found,
            model=self.model or found.model,
            named={name: _plain(value) for name, value in found.settings.items()} | self.named,
            tools=(*(tool for tool in own if getattr(tool, "name", tool) not in taken), *self.tools),
            allow=tuple(sorted({*self.allow, *_listed(found.allow)})),
            variables=variables | dict(self.variables),
            pinned=(*self.pinned, *pinned),
        )


def stated(options: Mapping[str, Any], scope: Scope | None) -> list[Setup]:
    """One setup for each model and sample."""
    defaults = {name: value for name, value in settings.stated.items() if name not in settings.KNOWN}
    named = defaults | {name: value for name, value in options.items() if value is not None}
    given = {name: named.pop(name) for name in OPTIONS if name in named and name != "system"}
    check(named)
    models, samples = _listed(given.get("model", ())) or [None], given.get("n", 1)
    if "model" in given and not all(model and isinstance(model, str) for model in models):
        raise UsageError(
            "model takes a name such as anthropic:claude-sonnet-5-6, or several with commas between."
        )
    models = list(dict.fromkeys(models))
    if type(samples) is not int or not 0 < samples * len(models) <= MAX_SAMPLES:
        raise UsageError(f"n must be a whole number, and one call gives 1 to {MAX_SAMPLES} answers in all.")
    plain = {name: _plain(value) for name, value in named.items()}
    setup = Setup(scope, None, settings.stated.get("model"), plain, fresh=bool(given.get("fresh")))
    if scope:
        files, variables = _attached(given.get("attach", ()), scope)
        setup = replace(
            setup,
            files=files,
            tools=_tools(given.get("tools", ()), scope),
            allow=tuple(sorted(map(str, _listed(given.get("allow", ()))))),
            variables=variables | _variables(given.get("variables", {}), scope),
            schema=_schema(given.get("schema"), scope),
        )
        setup = _with_project(setup, scope.site)
    if "agent" in given:
        setup = setup.with_agent(given["agent"])
    return [replace(setup, model=model or setup.model, sample=n) for model in models for n in range(samples)]


def _with_project(setup: Setup, site: Site) -> Setup:
    standing = connect(site.location).run(index.standing, site.project.locator, settings.author())
    if brief := next((row for row in standing if row["kind"] == "project"), None):
        from axon_nb.threads.library import bringing

        instructions, pinned = bringing.brief(site, brief)
        setup = replace(setup, instructions=instructions, pinned=tuple(pinned))
    return replace(setup, standing=standing)


def check(named: Mapping[str, Any]) -> None:
    """Refuse a bad `system`, model setting or option name."""
    if not isinstance(named.get("system", ""), str):
        raise UsageError("system takes text.")
    given = {name: value for name, value in named.items() if name != "system"}
    for name in given.keys() - SETTINGS.keys():
        if name in OPTIONS:
            raise UsageError(f"{name} is an option of one call. Give it there.")
        if hint := suggest(name, [*OPTIONS, "into", "format", *SETTINGS]) if "_" not in name else "":
            raise UsageError(f"{name!r} is not an option here.{hint * (repr(name) not in hint)}")
    check_settings(given)
    try:
        digest(given)
    except (TypeError, ValueError, RecursionError):
        raise UsageError(
            "Model settings are stored with the turn, so they must be plain JSON values."
        ) from None


def _plain(value: Any) -> Any:
    """One spelling for values that mean the same, so that they hash alike."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return clean(value) if isinstance(value, str) else list(value) if isinstance(value, tuple) else value


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _identity(tool: Any) -> Any:
    if isinstance(tool, Agent):
        return [tool.name, tool.instructions, tool.model, tool.description]
    return getattr(tool, "identity", tool)


def _tools(specs: Any, scope: Scope) -> tuple[Any, ...]:
    found = []
    for spec in _listed(specs):
        if isinstance(spec, str) and spec not in (*tools.BUILT_IN, *OURS):
            spec = (
                scope.names[spec]
                if spec in scope.names
                else agents.tool_named(spec, scope.site.project, scope.folder)
            )
        if isinstance(spec, list | tuple):
            found += [each if isinstance(each, Agent) else tools.resolve(each) for each in spec]
        else:
            is_ours = isinstance(spec, Agent) or (isinstance(spec, str) and spec in OURS)
            found.append(spec if is_ours else tools.resolve(spec))
    return tuple(found)


def _attached(items: Any, scope: Scope) -> tuple[tuple["File", ...], dict[str, Any]]:
    """The files, and the variables among them. Text is a URL, else a file, else a variable's name."""
    if isinstance(items, list | tuple) and not items:
        return (), {}
    from axon_nb import context

    def is_source(item: Any) -> bool:
        if isinstance(item, str):
            return item.lower().startswith(("http://", "https://")) or _exists(scope.folder, item)
        return isinstance(item, PurePath)

    files, variables = [], {}
    named = (
        items.items()
        if isinstance(items, Mapping)
        else ((None, item) for item in ([items] if is_source(items) else _listed(items)))
    )
    for at, (name, item) in enumerate(named, 1):
        if name is None and isinstance(item, str) and item in scope.names and not is_source(item):
            name, item = item, scope.names[item]
        if is_source(item) or (name is None and isinstance(item, str)):
            files.append(context.read(item, scope.folder))
        else:
            variables[name := str(name or f"data{at}")] = item
            files.append(context.read_value(name, item))
    return tuple(files), variables


def _exists(folder: Path, name: str) -> bool:
    try:
        return bool(name) and (folder / Path(name).expanduser()).exists()
    except (OSError, ValueError, RuntimeError):  # text that could not be a path
        return False


def _variables(given: Any, scope: Scope) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    if not all(isinstance(name, str) for name in _listed(given)):
        raise UsageError('variables takes names, or a dict such as {"df": df}.')
    return {name: _variable(name, "variables", scope) for name in _listed(given)}


def _schema(given: Any, scope: Scope) -> Any:
    if not isinstance(given, str):
        return given
    if given.startswith("list[") and given.endswith("]"):
        return list[_variable(given[5:-1], "schema", scope)]  # type: ignore[misc]
    return _variable(given, "schema", scope)


def _variable(name: str, option: str, scope: Scope) -> Any:
    first, *rest = name.split(".")
    try:
        value = scope.names[first]
        for attribute in rest:
            value = getattr(value, attribute)
    except (KeyError, AttributeError):
        raise UsageError(
            f"{option}={name}: it is not defined.{suggest(first, scope.names)} Run the cell that makes it."
        ) from None
    return value
