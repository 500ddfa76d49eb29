"""The `axon` object."""

from typing import TYPE_CHECKING

from axon_nb import settings
from axon_nb.api.frames import Entries
from axon_nb.api.sender import Sender
from axon_nb.core.errors import UsageError
from axon_nb.core.tree import checked_name
from axon_nb.core.turns import Json
from axon_nb.engine import agents
from axon_nb.engine.activity import Activity
from axon_nb.engine.agents import Agent
from axon_nb.engine.host import current_folder, current_project
from axon_nb.engine.open_threads import open_thread
from axon_nb.llm import budget
from axon_nb.store import connect
from axon_nb.store.ops import threads

if TYPE_CHECKING:
    from axon_nb.api.library import Library
    from axon_nb.api.session import Session
    from axon_nb.api.thread import Thread


class Axon(Sender):
    """The object `axon`. A call with no `thread=` goes to the notebook's or script's own thread."""

    def thread(self, name: str | None = None, *, branch: str | None = None) -> "Thread":
        """Return a handle on the thread of this name, making it if it is new, or on the notebook's own."""
        from axon_nb.api.thread import Thread

        to = self.destination({"thread": name, "branch": branch}, Activity())
        opened = open_thread(to).cache
        return Thread(opened.id, opened.name, to.location, to.project, to.label, to.branch)

    def find(self, name: str | None = None) -> "Thread":
        """A handle on a thread that exists, by name or id. With no name, it is the project's latest."""
        from axon_nb.api.thread import Thread

        location, project = settings.store(), current_project()
        thread_id, name = connect(location).run(threads.find, project.locator, name)
        return Thread(thread_id, name, location, project, name)

    def session(self, agent: Agent | str, *, key: str) -> "Session":
        """Create or reopen an agent's durable conversation for a key."""
        from axon_nb.api.session import Session
        from axon_nb.api.thread import Thread

        location, project = settings.store(), current_project()
        found = agents.find(agent, project, current_folder())
        name = checked_name(f"{found.name}/{checked_name(key, 'session')}", "thread")
        meta = {"agent": found.name, "session": key}
        thread_id = connect(location).run(threads.open_thread, project._asdict(), name, meta)
        thread = Thread(thread_id, name, location, project, name)
        thread.cache.refresh()
        if not meta.items() <= thread.cache.meta.items():
            raise UsageError(f"Thread {name!r} exists and is not this session's. Use another key.")
        return Session(thread, agent, key)

    def threads(self) -> list[Json]:
        """The project's threads, latest first."""
        return connect(settings.store()).run(threads.listing, current_project().locator)

    @property
    def entries(self) -> Entries:
        """The entries of the notebook's own thread."""
        return self.thread().entries

    @property
    def library(self) -> "Library":
        """The project's artifacts, memories, skills and rubrics."""
        from axon_nb.api.library import Library

        return Library(self.destination)

    @property
    def spent(self) -> budget.Spent:
        """Tokens and dollars used by this kernel or run."""
        return budget.spent()

    def __repr__(self) -> str:
        return "<axon: request, request_sync, stream, map, append, thread, threads, session, library>"


axon = Axon()
