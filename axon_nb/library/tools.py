"""The tools that make artifacts and load skills, and the collecting of a workspace's files."""

import asyncio
import re
from pathlib import PurePosixPath
from typing import Any, Literal

from axon_nb import tools
from axon_nb.core import items, tables
from axon_nb.core.draft import Draft
from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Entry, Json, Turn
from axon_nb.library import finding
from axon_nb.library.finding import SeenLine


class LineArtifacts:
    """The artifacts of one line, and of the turn that is being written on it."""

    def __init__(self, line: SeenLine) -> None:
        self._line = line
        self._stored: dict[str, Entry] | None = None

    def all(self, draft: Draft) -> dict[str, Entry]:
        if self._stored is None:
            self._stored = {item.name: item.entry for item in finding.on_line(self._line)}
        return self._stored | items.latest([Turn(draft.entries)])

    def put(self, draft: Draft, name: str, kind: str, content: str | bytes, **more: Any) -> str:
        before = self.all(draft).get(name)
        if before is None and self._line.thread.meta.keys() & {"session", "parent"}:
            more["scope"] = "thread"  # a session's are its user's, and a delegate's are copied to its caller
        entry, blobs = items.written(name, kind, content, draft.model or "", before, **more)
        if before and (before.text, before.data.get("blob")) == (entry.text, entry.data.get("blob")):
            return f"{name} is unchanged."
        draft.blobs.update(blobs)
        draft.add(entry)
        return f"Saved {name} as version {entry.data['version']}."

    def collect(self, draft: Draft) -> None:
        """The files that tools made, such as the plots and outputs of the workspace."""
        made = (
            file
            for entry in draft.entries
            if entry.kind == "tool_result"
            for file in entry.data.get("files", ())
        )
        for file in made:
            if (data := draft.blobs.get(file["blob"])) is not None and len(data) <= items.MAX_BYTES:
                name = _item_name(file["name"])
                kind, content, media_type = items.from_file(name, data)
                self.put(draft, name, kind, content, media_type=media_type)

    def tools(self) -> list[tools.Tool]:
        async def existing(draft: Draft, name: str) -> Entry:
            known = await asyncio.to_thread(self.all, draft)
            if name not in known:
                raise UsageError(f"There is no artifact {name!r}. There are: {', '.join(known) or 'none'}.")
            return known[name]

        async def put(draft: Draft, name: str, kind: str, content: str, description: str = "") -> str:
            await asyncio.to_thread(self.all, draft)
            return self.put(draft, name, kind, content, description=description or None)

        async def write_artifact(
            context: tools.ToolContext,
            name: str,
            content: str,
            kind: Literal["document", "page", "map", "slides"] = "document",
            description: str = "",
        ) -> str:
            """Create an artifact that the user keeps, or replace its content with a new version.

            Args:
                name: A short name with no spaces.
                content: Markdown for a document; one self-contained HTML file, with no network use, for a
                    page or small app; GeoJSON for a map; Markdown with a line of --- between slides.
            """
            return await put(context.draft, name, kind, content, description)

        async def write_table(
            context: tools.ToolContext,
            name: str,
            columns: dict[str, Literal["text", "integer", "number", "boolean", "date", "datetime"]],
            rows: list[list[str | int | float | bool | None]],
            description: str = "",
        ) -> str:
            """Create a table that the user keeps, or replace it with a new version.

            Args:
                name: A short name with no spaces.
                columns: Each column's name and type, in order.
                rows: Each row's values, in the columns' order.
            """
            return await put(context.draft, name, "table", tables.make(columns, rows).dumps(), description)

        async def edit_artifact(context: tools.ToolContext, name: str, old: str, new: str) -> str:
            """Replace the one place in an artifact where the text `old` stands with `new`."""
            entry = await existing(context.draft, name)
            if not old or (count := entry.text.count(old)) != 1:
                raise UsageError(f"`old` must stand exactly once in {name}, not {count if old else 0} times.")
            return await put(context.draft, name, entry.data["type"], entry.text.replace(old, new))

        async def read_artifact(context: tools.ToolContext, name: str) -> str:
            """Read an artifact as it is now. The user may have changed it."""
            return (await existing(context.draft, name)).text or f"{name} is not text."

        return [tools.resolve(each) for each in (write_artifact, write_table, edit_artifact, read_artifact)]


def _item_name(path: str) -> str:
    return re.sub(r"[^\w.-]+", "-", PurePosixPath(path).as_posix())[-100:].strip(".-") or "file"


def skills_tool(location: str, skills: list[Json]) -> tools.Tool:
    """The model sees only the descriptions until it loads one."""
    by_name = {row["name"]: row for row in reversed(skills)}

    def load_skill(name: str, file: str = "") -> str:
        if name not in by_name:
            raise UsageError(f"There is no skill {name!r}. There are: {', '.join(by_name) or 'none'}.")
        skill = finding.load(location, by_name[name])
        resources = skill.entry.data.get("resources", {})
        if file and file not in resources:
            raise UsageError(f"{name} has no file {file!r}. It has: {', '.join(resources) or 'none'}.")
        if file:
            return skill.load(resources[file]).decode("utf-8-sig", errors="replace")
        return skill.text + (f"\n\nIts files: {', '.join(resources)}" if resources else "")

    listed = "".join(f"\n- {name}: {row['description']}" for name, row in sorted(by_name.items()))
    load_skill.__doc__ = (
        f"Load a skill's method before a task that it suits, or one of its files. The skills:{listed}"
    )
    return tools.resolve(load_skill)
