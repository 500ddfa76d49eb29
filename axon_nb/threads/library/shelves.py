"""`axon.library`: reading and changing items."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from axon_nb import settings
from axon_nb.core import items, mentions, tables
from axon_nb.core.errors import UsageError
from axon_nb.core.hashing import digest
from axon_nb.core.items import LIBRARY, Item
from axon_nb.core.results import Result
from axon_nb.core.turns import Entry, Json, Turn
from axon_nb.store import connect
from axon_nb.store.ops import items as index
from axon_nb.threads import asking, loop
from axon_nb.threads.activity import Activity
from axon_nb.threads.agents import Agent
from axon_nb.threads.library import finding, values
from axon_nb.threads.questions import Question
from axon_nb.threads.scopes import listed
from axon_nb.threads.sites import Site

if TYPE_CHECKING:
    from axon_nb.core.diff import Diff

BRIEF = "axon.project"
MAX_CRITERIA = 30
_IN_SQL = re.compile(rf"""'[^']*'|"[^"]*"|--[^\n]*|(?<!\w)@((?:{items.NAME}/)?{items.NAME}(?::[0-9]+)?)""")
_WITH = re.compile(r"(?:\s|--[^\n]*+|/\*.*?\*/)*+WITH\s+(RECURSIVE\s+)?", re.IGNORECASE | re.DOTALL)
Rows = list[Json]
Items = list[Item]


class Library:
    """The project's items, and your global ones. A name is `name`, `name:version` or `thread/name`."""

    def __init__(self, site: Callable[[dict[str, Any], Activity | None], Site]) -> None:
        self._site = site

    def _here(self, **where: Any) -> Site:
        return self._site(where, Activity())

    def list(self, query: str = "", *, kind: str | None = None, limit: int = 50, offset: int = 0) -> Rows:
        """The latest version of each item, newest first."""
        if kind not in (None, *items.KINDS):
            raise UsageError(f"{kind!r} is not a kind. Use one of {', '.join(items.KINDS)}.")
        site, kinds = self._here(), [kind] if kind else [each for each in items.KINDS if each != "project"]
        return connect(site.location).run(
            index.page, site.project.locator, settings.author(), kinds, query, limit, offset
        )

    def get(self, name: str) -> Item:
        return finding.pick(self.versions(name), mentions.ref(name))

    __getitem__ = get

    def versions(self, name: str) -> Items:
        """Oldest first."""
        return finding.required(self._here(), mentions.ref(name))

    def pair(self, name: str, a: int | None = None, b: int | None = None) -> tuple[Item, Item]:
        """Two versions: by default, the last two."""
        found, ref = self.versions(name), mentions.ref(name)
        new = finding.pick(found, ref._replace(version=b or ref.version))
        before = found[max(0, found.index(new) - 1)]
        return finding.pick(found, ref._replace(version=a)) if a else before, new

    def diff(self, name: str, a: int | None = None, b: int | None = None) -> "Diff":
        """Compare two versions: by default, the last two."""
        from axon_nb.core.diff import Line, compare

        old, new = self.pair(name, a, b)
        sides = (
            (f"{i.name}:{i.version}", i.text or f"{i.media_type} {i.entry.data.get('blob')}")
            for i in (old, new)
        )
        return compare(
            *(Line(new.thread, label, [Turn((Entry("artifact", text),))]) for label, text in sides)
        )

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
        for unknown in where.keys() - {"thread", "branch"}:
            raise UsageError(f"save takes kind, description, scope, thread and branch, and not {unknown}.")
        found, content, media_type = values.content(name, value)
        if kind and kind != found and not (isinstance(content, str) and kind in items.TEXT_TYPES):
            raise UsageError(f"This value makes a {found}, and cannot be saved as a {kind}.")
        origin = value.turn.id if isinstance(value, Result) else value.id if isinstance(value, Turn) else None
        facts = {"description": description, "scope": scope, "media_type": media_type}
        if where:  # a turn's id differs between stores, so it stays out of what a notebook replays
            return self._put(self._here(**where), name, kind or found, content, facts, origin=origin)
        return self._put(self._shelf(), name, kind or found, content, facts | {"origin": origin})

    def edit(self, name: str, text: str) -> Item:
        """A new version with this text."""
        item = self.get(name)
        facts = {"description": _described(item.kind, item.name, _text(text))}
        return self._change(item, text, facts)

    def rollback(self, name: str, version: int) -> Item:
        """A new version with an old one's content."""
        old = finding.pick(self.versions(name), mentions.ref(name)._replace(version=version))
        return self._change(
            old, None, {key: old.entry.data.get(key) for key in ("description", "media_type", "resources")}
        )

    def set_scope(self, name: str, scope: str) -> Item:
        """Who may mention it: its `thread`, the `project`, or all your projects (`global`)."""
        return self._change(self.get(name), None, {"scope": scope})

    def approve(self, name: str, *, important: bool = False) -> Item:
        """Let a memory or skill be used. An important memory goes into every request of its agent."""
        return self._change(self.get(name), None, {"state": "important" if important else "approved"})

    def archive(self, name: str) -> Item:
        """Keep an item, but out of other threads' requests. `approve` brings it back."""
        return self._change(self.get(name), None, {"state": "archived"})

    def remember(self, text: str, *, agent: str | Agent = "", important: bool = False) -> Item:
        """A memory of your own, approved already. With no agent, it is for the threads that have none."""
        item = self.propose(
            "memory", _text(text), agent=agent.name if isinstance(agent, Agent) else _text(agent)
        )
        is_archived = item.entry.data["state"] == "archived"  # a cell that runs again must not undo that
        return item if is_archived else self.approve(f"{LIBRARY}/{item.name}", important=important)

    def propose(self, kind: str, text: str, again: bool = False, **facts: Any) -> Item:
        """A memory or skill that nothing uses until it is approved. A repeat changes nothing.

        `again` replaces a skill that a model drafted before.
        """
        if kind == "memory":
            name = f"memory-{digest([facts.get('agent', ''), text])[:6]}"
        else:
            from axon_nb.threads.library import skills

            name = skills.about(text)[0]
        site = self._shelf()
        before = finding.on_line(*finding.standing_at(site), name)
        if before and kind == "skill" and "origin" not in before[-1].entry.data:
            raise UsageError(f"The library has an item {name!r} already. Give the skill another name.")
        facts |= {"state": "proposed", "description": _described(kind, name, text)}
        return before[-1] if before and not again else self._put(site, name, kind, text, facts)

    def add_skill(self, path: str | Path) -> Item:
        """Add or update a skill from its folder, or from a lone SKILL.md."""
        from axon_nb.threads.library import skills

        text, resources, blobs = skills.read(Path(path))
        name, description = skills.about(text)
        facts = {"state": "approved", "description": description, "resources": resources}
        return self._put(self._shelf(), name, "skill", text, facts, blobs)

    def rubric(self, name: str, criteria: Mapping[str, str]) -> Item:
        """Name some criteria, each with what a good answer does."""
        if not isinstance(criteria, Mapping):
            raise UsageError('A rubric takes a dict such as {"brief": "Says it in a line"}.')
        text = "\n".join(f"{key}: {' '.join(str(value).split())}" for key, value in criteria.items())
        return self._put(
            self._shelf(), name, "rubric", text, {"description": _described("rubric", name, text)}
        )

    def project(
        self, instructions: str | None = None, pin: Sequence[str] = (), unpin: Sequence[str] = ()
    ) -> Json:
        """Show or change what goes into every request of the project: {instructions, pinned}."""
        site = self._shelf()
        before = finding.on_line(*finding.standing_at(site), BRIEF)[-1:]
        data = before[0].entry.data if before else {}
        text = _text(instructions) if instructions is not None else before[0].text if before else ""
        # A pin keeps to the thread that has the item now, though another may take its name later.
        homes = {name: data.get("homes", {}).get(name) for name in data.get("pinned", ())}
        for name in listed(pin):
            if (item := self.get(name)).scope == "thread":
                raise UsageError(f"{name} is private to its thread. Give it the scope project first.")
            homes[name] = item.thread
        homes = {name: home for name, home in homes.items() if name not in listed(unpin)}
        if instructions is not None or pin or unpin:
            self._put(site, BRIEF, "project", text, {"pinned": list(homes), "homes": homes})
        return {"instructions": text, "pinned": list(homes)}

    def with_tables(self, query: str) -> str:
        """SQL in which each `@name` is that table of the library."""
        used: dict[str, str] = {}

        def table(match: re.Match[str]) -> str:
            if not (name := match[1]):
                return match[0]
            if (item := self.get(name)).kind != "table":
                raise UsageError(f"{name} is a {item.kind}, not a table.")
            used[tables.quoted(name)] = tables.parse(item.text).to_sql()
            return tables.quoted(name)

        query = _IN_SQL.sub(table, query)
        if not used:
            return query
        defined = ", ".join(f"{name} AS ({select})" for name, select in used.items())
        own = _WITH.match(query)
        return f"{own[0]}{defined}, {query[own.end() :]}" if own else f"WITH {defined} {query}"

    def _shelf(self) -> Site:
        return replace(self._here(thread=LIBRARY), cell=None)

    def _change(self, item: Item, text: str | None, facts: Json) -> Item:
        content = text if text is not None else item.data if "blob" in item.entry.data else item.text
        site = self._here()
        if not any(
            row["near"] and row["thread_id"] == item.thread_id
            for row in finding.candidates(site, [item.name])["items"]
        ):
            site = replace(site, cell=None)  # a global item of another project
        site = finding.site_on(site, item.thread_id, item.thread)
        thread, tip = finding.standing_at(site)
        with thread.lock:
            tree = thread.tree
            holders = (name for name, at in tree.branches.items() if tree.holds(at, item.turn_id))
            branch = site.branch if tree.holds(tip, item.turn_id) else next(holders, site.branch)
        return self._put(replace(site, branch=branch), item.name, item.kind, content, facts)

    def _put(
        self,
        site: Site,
        name: str,
        kind: str,
        content: str | bytes,
        facts: Json,
        blobs: Mapping[str, bytes] = {},
        origin: str | None = None,
    ) -> Item:
        """A version that changes nothing is not added, so a cell that saves can run again."""
        thread, tip = finding.standing_at(site)
        before = next(reversed(finding.on_line(thread, tip, name)), None)
        if before and before.kind != kind and not {before.kind, kind} <= set(items.ARTIFACTS):
            raise UsageError(f"{name} is a {before.kind} already. Give the {kind} another name.")
        if facts.get("scope") == "thread" and thread.name == LIBRARY:
            raise UsageError(
                f"{name} belongs to no thread. Save it with thread=NAME to keep it private to one."
            )
        entry, own = items.written(
            name,
            kind,
            content,
            settings.author(),
            before.entry if before else None,
            **facts,
            participant="user",
        )
        same = ("version", "participant")
        if before and (before.text, before.entry.data | dict.fromkeys(same)) == (
            entry.text,
            entry.data | dict.fromkeys(same),
        ):
            return before
        if site.cell:
            site = replace(site, activity=site.cell.watch())
        question = Question(
            entry, told=True, blobs={**own, **blobs}, about={"origin": origin} if origin else {}
        )
        turn = loop.run(asking.ask(site, [question])).turn
        return Item(turn.entries[0], turn.id, thread.name, thread.id, thread.blob)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise UsageError(f"Text is expected here, not {type(value).__name__}.")
    return value


def criteria_of(text: str) -> dict[str, str]:
    pairs = [line.partition(":") for line in text.splitlines() if line.strip()]
    criteria = {name.strip(): meaning.strip() for name, _, meaning in pairs}
    if not 0 < len(criteria) == len(pairs) <= MAX_CRITERIA or not all((*criteria, *criteria.values())):
        raise UsageError(
            f"A rubric has 1 to {MAX_CRITERIA} criteria, each as `name: what a good answer does`."
        )
    return criteria


def _described(kind: str, name: str, text: str) -> str | None:
    """Checks the text, and gives the description that follows from it, for the kinds that have one."""
    if kind == "memory":
        if not 0 < len(text.strip()) <= items.MAX_DESCRIPTION:
            raise UsageError(
                f"A memory has 1 to {items.MAX_DESCRIPTION:,} characters. Save more as a document."
            )
        return text
    if kind == "skill":
        from axon_nb.threads.library import skills

        own, description = skills.about(text)
        if own != name:
            raise UsageError(f"This skill's name is {name}. Add one of another name as a new skill.")
        return description
    return ", ".join(criteria_of(text)) if kind == "rubric" else None
