"""What the timeline, search and their actions need of a store. None of it belongs to a cell."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from axon_nb.api import reviews
from axon_nb.api.thread import Thread
from axon_nb.core.errors import UsageError
from axon_nb.core.tree import MAIN, checked_name
from axon_nb.core.turns import Json, Kind, Turn, clean
from axon_nb.engine import agents
from axon_nb.engine.host import current_folder, current_project
from axon_nb.store import connect, projects
from axon_nb.store.ops import browse, search, threads, turns
from axon_nb.store.projects import Project

PAGE = 25
MAX_QUERY = 200
MAX_LIMIT = 1_000
MAX_COMMENT = 2_000
_SETTLED = 2.0
"""The seconds after which a write to the store's files is taken to be visible."""


@dataclass(frozen=True)
class Browser:
    """Every method blocks on the store at `location`."""

    location: str

    def projects(self) -> list[Json]:
        return connect(self.location).run(browse.projects)

    def threads(self, locator: str | None) -> list[Json]:
        return connect(self.location).run(threads.listing, locator)

    def about(self, thread_id: str) -> Json:
        return connect(self.location).run(browse.about, thread_id)

    def thread(self, thread_id: str) -> Thread:
        found = self.about(thread_id)
        return Thread(thread_id, found["name"], self.location, Project(*found["project"]), found["name"])

    def turn(self, thread_id: str, turn_id: str) -> Turn:
        return Turn.from_json(connect(self.location).run(turns.read, thread_id, [turn_id])[0])

    def thread_of(self, turn_id: str) -> str | None:
        return connect(self.location).run(browse.thread_of, turn_id)

    def timeline(self, thread_id: str, asked: Json, limit: int = PAGE) -> Json:
        if (kind := asked.get("kind")) and kind not in get_args(Kind):
            raise UsageError(f"{kind!r:.60} is not a kind of entry. Use one of {', '.join(get_args(Kind))}.")
        asked = asked | {"text": _query(asked.get("text") or "")}
        return connect(self.location).run(browse.timeline, thread_id, asked, _limit(limit))

    def search(self, query: str, limit: int = 50) -> list[Json]:
        if not query.strip():
            raise UsageError("There is nothing to search for. Give some text.")
        query, limit = _query(query), _limit(limit)
        return connect(self.location).run(search.search, query, limit, self._defined(query))

    def _defined(self, query: str) -> list[Json]:
        """The agents in the files of this machine's projects. A file that cannot be read has none."""
        stored = {Project(p["locator"], p["name"], p["folder"]) for p in self.projects() if p["folder"]}
        mine = {project for project in stored if project == projects.at_folder(Path(project.folder or ""))}
        hits = []
        for project in sorted({current_project(), *mine}, key=lambda each: each.locator):
            with suppress(UsageError, OSError):
                hits += [
                    search.hit("agent", project.name, project.locator, None, name=name)
                    for name, agent in agents.known(project, current_folder()).items()
                    if agent.folder and query.lower() in name.lower()
                ]
        return hits

    def memories(self, thread_id: str, turn: Turn) -> list[Json]:
        return connect(self.location).run(browse.memories, thread_id, turn.author, turn.meta)

    def feedback(self, thread_id: str, turn: str) -> reviews.Reviews:
        return self.thread(thread_id).feedback(turn)

    def rate(self, thread_id: str, turn: str, rating: int, comment: str) -> None:
        if len(comment) > MAX_COMMENT:
            raise UsageError(f"The comment is over {MAX_COMMENT:,} characters. Shorten it.")
        self.thread(thread_id).rate(turn, rating, comment)

    def cells(self, turn_id: str) -> list[tuple[Path, str]]:
        """The notebooks and cell ids that have used a turn, latest first."""
        rows = connect(self.location).run(browse.cells_of, turn_id)
        return list(dict.fromkeys((Path(folder or "", path), cell) for folder, path, cell in rows))

    def version(self, thread_ids: list[str]) -> str:
        return connect(self.location).run(browse.version, thread_ids)

    def stamp(self) -> str | None:
        """While this stays the same, so does the store. None means that only the store can tell.

        It lets a view poll without waking the owner, which can then release the file and exit.
        """
        if "://" in self.location:
            return None
        times = []
        for path in (self.location, f"{self.location}.wal"):
            try:
                times.append(Path(path).stat().st_mtime)
            except OSError:
                times.append(0)
        return str(times) if time.time() - max(times) > _SETTLED else None

    def select(self, thread_id: str, branch: str) -> None:
        """Move `main` to a branch's tip. The line that it leaves is kept."""
        tips = self.about(thread_id)["branches"]
        if branch not in tips:
            raise UsageError(f"This thread has no branch {branch!r:.60}. Choose another.")
        connect(self.location).run(threads.move, thread_id, MAIN, tips[branch], None)

    def rename(self, thread_id: str, branch: str, name: str) -> None:
        self.thread(thread_id).rename(branch, name)

    def fork(self, thread_id: str, at: str, name: str) -> None:
        name, cache = checked_name(name, "branch"), self.thread(thread_id).cache
        with cache.lock:
            tree = cache.refresh()
            tip = tree.parent_named(at)
            if tree.branches.get(name, tip) != tip:
                raise UsageError(f"This thread has a branch {name!r} already. Choose another name.")
        cache.store.run(threads.fork, thread_id, name, tip)


def _query(text: str) -> str:
    if len(text) > MAX_QUERY:
        raise UsageError(f"The text to find is over {MAX_QUERY} characters. Give a part of it.")
    return clean(text)


def _limit(limit: int) -> int:
    if not 0 < limit <= MAX_LIMIT:
        raise UsageError(f"The limit must be from 1 to {MAX_LIMIT:,}.")
    return limit
