"""Where a call is sent."""

from dataclasses import dataclass, field, replace
from typing import Self

from axon_nb.core.placement import Target
from axon_nb.engine.activity import Activity
from axon_nb.engine.notebooks import CellRun
from axon_nb.store.projects import Project


@dataclass(frozen=True)
class Destination:
    """The store, thread and cell of a call. They are taken when it is made, since they may change while it waits.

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

    def aimed(self, **changes: str | bool | None) -> Self:
        """Return this destination with some fields of its target changed."""
        return replace(self, target=replace(self.target, **changes))  # type: ignore[arg-type]
