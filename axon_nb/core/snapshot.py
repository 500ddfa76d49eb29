"""What the planner may read of a thread and its store. Nothing here can write."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from axon_nb.core.calls import Call, History
from axon_nb.core.recordings import Recording, Recordings
from axon_nb.core.tree import Tree
from axon_nb.core.turns import Turn


class Elsewhere(NamedTuple):
    """What the rest of the store knows of some turns that a thread lacks, by public id."""

    turns: dict[str, Turn]  # whole, in another thread
    recordings: dict[str, Recording]  # kept from a notebook that was opened
    erased: set[str]


class ErasedRow(NamedTuple):
    """A redacted row of `map`: the start of its request hash, and the hashes of the rows asked with it."""

    mark: str
    position: int
    others: Collection[str]
    in_thread: bool


class Snapshot(Protocol):
    """One thread at one moment, as one notebook or script knows it."""

    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Collection[str]:
        """What the notebook calls this thread. They include "" if it is the notebook's own."""

    @property
    def notebook(self) -> str:
        """The notebook's id in the store, or "" for a script."""

    @property
    def tree(self) -> Tree: ...

    @property
    def history(self) -> History: ...

    @property
    def recordings(self) -> Recordings:
        """Those that the notebook's files hold, or held when they were read."""

    def turns(self, ids: Sequence[str]) -> list[Turn]:
        """Return stored turns of this thread."""

    def elsewhere(self, public_ids: Sequence[str]) -> Elsewhere:
        """Look outside this thread for turns that it lacks."""

    def answers_of_copies(self, parent: str | None, requests: Sequence[str], source: str) -> list[Turn]:
        """Return what other notebooks' own threads answered to these requests, oldest first."""

    def erased_calls(self, source: str) -> list[tuple[str, bool, Call]]:
        """Return the user's erased calls that this text may have made: (cell id, is in this project, call)."""

    def erased_rows(self) -> list[ErasedRow]:
        """Return the user's redacted rows, from every project."""

    def paths(self, notebook_ids: Collection[str]) -> list[str]:
        """Return the paths of notebooks, for those that have one."""
