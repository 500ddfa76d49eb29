"""Where a call is sent."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from axon_nb.core.placement import Target
from axon_nb.engine.activity import Activity
from axon_nb.engine.notebooks import CellRun
from axon_nb.store.projects import Project

T = TypeVar("T")


@dataclass(frozen=True)
class Destination:
    """The store, thread and cell of a call. They are fixed when it is made, before it waits its turn.

    `name` is the thread's, or empty for the notebook's or script's own. A handle also gives its `thread_id`.
    `is_own` says that the name is that of the notebook's own thread. `run` is None outside a cell.
    """

    location: str
    project: Project
    name: str = ""
    target: Target = field(default_factory=Target)
    mode: str = "auto"
    run: CellRun | None = None
    activity: Activity = field(default_factory=Activity)
    thread_id: str | None = None
    session: bool = False
    is_own: bool = False

    @property
    def label(self) -> str:
        """The thread as the notebook's calls record it."""
        return "" if self.is_own else self.name

    @property
    def branch(self) -> str:
        return self.target.branch

    def read(self, key: Hashable, read: Callable[[], T]) -> T:
        """Return what `read` gets from the store, or what it has just got for a replayed cell above."""
        return self.run.reads.get((self.location, self.project.locator, key), read) if self.run else read()

    def stop_sharing_reads(self) -> None:
        if self.run:
            self.run.reads.close()

    def aimed(self, **changes: str | bool | None) -> Self:
        """Return this destination with some fields of its target changed."""
        return replace(self, target=replace(self.target, **changes))  # type: ignore[arg-type]
