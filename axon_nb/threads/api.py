"""The `axon` object."""

from axon_nb import settings
from axon_nb.agent import budget
from axon_nb.core.turns import Json
from axon_nb.store import connect
from axon_nb.store.ops import threads
from axon_nb.threads import seats
from axon_nb.threads.activity import Activity
from axon_nb.threads.books import current_project
from axon_nb.threads.frames import Entries
from axon_nb.threads.handles import Thread
from axon_nb.threads.senders import Sender


class Axon(Sender):
    """A call with no `thread=` goes to the execution thread: one a notebook, one a run of a script."""

    def thread(self, name: str | None = None, *, branch: str | None = None) -> Thread:
        """A handle on the thread of this name, which is made if it is new, or on the execution thread."""
        site = self.site({"thread": name, "branch": branch}, Activity())
        mirror = seats.take(site, {}).mirror
        return Thread(mirror.id, mirror.name, site.location, site.project, site.label, site.branch)

    def find(self, name: str | None = None) -> Thread:
        """A handle on a thread that exists, by name or id. With no name, it is the project's latest."""
        location, project = settings.store(), current_project()
        thread_id, name = connect(location).run(threads.find, project.locator, name)
        return Thread(thread_id, name, location, project, name)

    def threads(self) -> list[Json]:
        """The project's threads, latest first."""
        return connect(settings.store()).run(threads.listing, current_project().locator)

    @property
    def entries(self) -> Entries:
        """The execution thread's entries."""
        return self.thread().entries

    @property
    def spent(self) -> budget.Spent:
        """Tokens and dollars used by this kernel or run."""
        return budget.spent()

    def __repr__(self) -> str:
        return "<axon: request, request_sync, stream, map, append, thread, threads>"


axon = Axon()
