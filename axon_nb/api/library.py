"""`axon.library`: reading and changing items."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from axon_nb import settings
from axon_nb.api.item_changes import Version, amend, content_of, put
from axon_nb.core import items, mentions
from axon_nb.core.errors import UsageError
from axon_nb.core.hashing import digest
from axon_nb.core.items import LIBRARY, Item
from axon_nb.core.results import Result
from axon_nb.core.turns import Entry, Json, Turn
from axon_nb.engine.activity import Activity
from axon_nb.engine.agents import Agent
from axon_nb.engine.destinations import Destination
from axon_nb.engine.scopes import listed
from axon_nb.engine.viewpoint import CallViewpoint
from axon_nb.library import finding, queries, texts, values
from axon_nb.store import connect
from axon_nb.store.ops import items as index

if TYPE_CHECKING:
    from axon_nb.core.diff import Diff

BRIEF = "axon.project"
Rows = list[Json]
Items = list[Item]


class Library:
    """The project's items, and your global ones. A name is `name`, `name:version` or `thread/name`."""

    def __init__(self, destination: Callable[[dict[str, Any], Activity | None], Destination]) -> None:
        self._destination = destination

    def _here(self, **where: Any) -> Destination:
        return self._destination(where, Activity())

    def list(self, query: str = "", *, kind: str | None = None, limit: int = 50, offset: int = 0) -> Rows:
        """The latest version of each item, newest first."""
        if kind not in (None, *items.KINDS):
            raise UsageError(f"{kind!r} is not a kind. Use one of {', '.join(items.KINDS)}.")
        to, kinds = self._here(), [kind] if kind else [each for each in items.KINDS if each != "project"]
        return connect(to.location).run(
            index.page, to.project.locator, settings.author(), kinds, query, limit, offset
        )

    def get(self, name: str) -> Item:
        return finding.pick(self.versions(name), mentions.ref(name))

    __getitem__ = get

    def versions(self, name: str) -> Items:
        """Oldest first."""
        return finding.required(CallViewpoint(self._here()), mentions.ref(name))

    def pair(self, name: str, a: int | None = None, b: int | None = None) -> tuple[Item, Item]:
        """Two versions: by default, the last two."""
        found, ref = self.versions(name), mentions.ref(name)
        new = finding.pick(found, ref._replace(version=b or ref.version))
        before = found[max(0, found.index(new) - 1)]
        return finding.pick(found, ref._replace(version=a)) if a else before, new

    def diff(self, name: str, a: int | None = None, b: int | None = None) -> "Diff":
        """Compare two versions: by default, the last two."""
        from axon_nb.core.diff import Line, compare

        def line(item: Item) -> Line:
            text = item.text or f"{item.media_type} {item.entry.data.get('blob')}"
            return Line(item.thread, f"{item.name}:{item.version}", [Turn((Entry("artifact", text),))])

        old, new = self.pair(name, a, b)
        return compare(line(old), line(new))

    def save(
        self,
        name: str,
        value: Any,
        *,
        kind: str | None = None,
        description: str | None = None,
        scope: str | None = None,
        **where: Any,
    ) -> Item:
        """Keep an answer, a variable or a Path. With `thread=`, it is a version on that thread's branch."""
        if unknown := ", ".join(sorted(where.keys() - {"thread", "branch"})):
            raise UsageError(f"save takes kind, description, scope, thread and branch, and not {unknown}.")
        saved_as, content, media_type = values.content(name, value, kind)
        turn = value.turn if isinstance(value, Result) else value
        origin = turn.id if isinstance(turn, Turn) else None
        facts = {"description": description, "scope": scope, "media_type": media_type}
        if where:  # a turn's id differs between stores, so it stays out of what a notebook replays
            return put(self._here(**where), name, lambda _: Version(saved_as, content, facts), origin)
        return self._put(name, Version(saved_as, content, facts | {"origin": origin}))

    def edit(self, name: str, text: str) -> Item:
        """Add a version with this text."""
        item = self.get(name)
        facts = {"description": texts.described(item.kind, item.name, texts.checked(text))}
        return self._change(item, facts, text)

    def rollback(self, name: str, version: int) -> Item:
        """Add a version with an old one's content."""
        old = finding.pick(self.versions(name), mentions.ref(name)._replace(version=version))
        facts = {key: old.entry.data.get(key) for key in ("description", "media_type", "resources")}
        return self._change(old, facts, content_of(old))

    def set_scope(self, name: str, scope: str) -> Item:
        """Who may mention it: its `thread`, the `project`, or all your projects (`global`)."""
        return self._change(self.get(name), {"scope": scope})

    def approve(self, name: str, *, important: bool = False) -> Item:
        """Let a memory or skill be used. An important memory goes into every request of its agent."""
        return self._change(self.get(name), {"state": "important" if important else "approved"})

    def archive(self, name: str) -> Item:
        """Keep an item, but out of other threads' requests. `approve` brings it back."""
        return self._change(self.get(name), {"state": "archived"})

    def remember(self, text: str, *, agent: str | Agent = "", important: bool = False) -> Item:
        """Add a memory, approved already. With no agent, it is for the threads that have none."""
        owner = agent.name if isinstance(agent, Agent) else texts.checked(agent)
        description, name = texts.described("memory", "", texts.checked(text)), _memory_name(owner, text)

        def change(before: Item | None) -> Version:
            is_archived = (
                before and before.entry.data.get("state") == "archived"
            )  # a script must not undo that
            state = "archived" if is_archived else "important" if important else "approved"
            kept = {"description": before.description if before else description, "agent": owner}
            return Version("memory", before.text if before else text, kept | {"state": state})

        return put(self._shared(), name, change)

    def propose(self, kind: str, text: str, again: bool = False, **facts: Any) -> Item:
        """Add a memory or skill that nothing uses until it is approved. A repeat changes nothing.

        `again` replaces a skill that a model drafted before.
        """
        if kind == "memory":
            name = _memory_name(facts.get("agent", ""), text)
        else:
            from axon_nb.library import skills

            name, _ = skills.about(text)
        facts |= {"state": "proposed", "description": texts.described(kind, name, text)}

        def change(before: Item | None) -> Version:
            if before and kind == "skill" and "origin" not in before.entry.data:
                raise UsageError(f"The library has an item {name!r} already. Give the skill another name.")
            return (
                Version(before.kind, before.text, {}) if before and not again else Version(kind, text, facts)
            )

        return put(self._shared(), name, change)

    def add_skill(self, path: str | Path) -> Item:
        """Add or update a skill from its folder, or from a lone SKILL.md."""
        from axon_nb.library import skills

        text, resources, blobs = skills.read(Path(path).expanduser())
        name, description = skills.about(text)
        facts = {"state": "approved", "description": description, "resources": resources}
        return self._put(name, Version("skill", text, facts, blobs))

    def rubric(self, name: str, criteria: Mapping[str, str]) -> Item:
        """Name some criteria, each with what a good answer does."""
        if not isinstance(criteria, Mapping):
            raise UsageError('A rubric takes a dict such as {"brief": "Says it in a line"}.')
        text = "\n".join(f"{key}: {' '.join(str(value).split())}" for key, value in criteria.items())
        facts = {"description": texts.described("rubric", name, text)}
        return self._put(name, Version("rubric", text, facts))

    def project(
        self, instructions: str | None = None, pin: Sequence[str] = (), unpin: Sequence[str] = ()
    ) -> Json:
        """Show or change what goes into every request of the project: {instructions, pinned}."""
        pinned = {name: self.get(name) for name in listed(pin)}
        for name in (name for name, item in pinned.items() if item.scope == "thread"):
            raise UsageError(f"{name} is private to its thread. Give it the scope project first.")

        def change(before: Item | None) -> Version:
            text, data = (before.text, before.entry.data) if before else ("", {})
            # A pin keeps to the thread that has the item now, though another may take its name later.
            homes = {name: data.get("homes", {}).get(name) for name in data.get("pinned", ())}
            homes |= {name: item.thread for name, item in pinned.items()}
            homes = {name: home for name, home in homes.items() if name not in listed(unpin)}
            text = text if instructions is None else texts.checked(instructions)
            return Version("project", text, {"pinned": list(homes), "homes": homes})

        if instructions is not None or pin or unpin:
            put(self._shared(), BRIEF, change)
        seen = finding.on_line(CallViewpoint(self._shared()).own(), BRIEF)
        text, data = (seen[-1].text, seen[-1].entry.data) if seen else ("", {})
        return {"instructions": text, "pinned": data.get("pinned", [])}

    def with_tables(self, query: str) -> str:
        """SQL in which each `@name` is that table of the library."""
        return queries.with_tables(query, self.get)

    def _shared(self) -> Destination:
        """The thread of the items that belong to no conversation."""
        return self._here(thread=LIBRARY)

    def _put(self, name: str, version: Version) -> Item:
        return put(self._shared(), name, lambda _: version)

    def _change(self, item: Item, facts: Json, content: str | bytes | None = None) -> Item:
        return amend(self._here(), item, facts, content)


def _memory_name(agent: str, text: str) -> str:
    return f"memory-{digest([agent, text])[:6]}"
