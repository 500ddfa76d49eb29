"""Redacting and deleting: asking first, and saying where the text may live on."""

from collections.abc import Sequence
from dataclasses import dataclass

from axon_nb import settings
from axon_nb.core.errors import ErasedError, UsageError
from axon_nb.core.turns import Turn
from axon_nb.engine.books import host
from axon_nb.store.mirror import ThreadCache
from axon_nb.store.ops import erase


@dataclass(frozen=True, repr=False)
class Erasure:
    """What was erased, and what may hold its text: `replies` came after it, `repeats` asked the same."""

    what: str
    notebooks: Sequence[str] = ()
    replies: Sequence[str] = ()
    repeats: Sequence[str] = ()
    copies: Sequence[str] = ()

    def __repr__(self) -> str:
        lists = {
            "Notebooks that may still hold the text (in cells, outputs or side files)": self.notebooks,
            "Later turns that may quote it": [turn[:8] for turn in self.replies],
            "Other turns with the same prompt": [turn[:8] for turn in self.repeats],
            "Threads of other projects that hold copies of its turns": self.copies,
        }
        return "\n".join(
            [self.what, *(f"{title}: {_some(found)}" for title, found in lists.items() if found)]
        )


def _some(items: Sequence[str], most: int = 30) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if items[most:] else "")


def _confirm(question: str) -> None:
    if host.interactive():
        try:
            agreed = input(f"{question} This cannot be undone. [y/N] ").strip().lower() in ("y", "yes")
        except EOFError:
            agreed = False
        if not agreed:
            raise UsageError("Nothing was erased.")


def redact(mirror: ThreadCache, turn: Turn, confirm: bool) -> Erasure:
    name = f"turn {turn.public_id[:8]} of thread {mirror.name!r}"
    if confirm and turn.status != "redacted":
        _confirm(f"Redact {name}?")
    found = mirror.store.run(erase.redact, mirror.id, turn.id, settings.author())
    mirror.refresh()
    return Erasure(f"Redacted {name}.", **found)


def delete(mirror: ThreadCache, confirm: bool) -> Erasure:
    try:
        turns = len(mirror.refresh().nodes)
    except ErasedError:
        return Erasure(f"Thread {mirror.name!r} was deleted already.")
    if confirm:
        _confirm(f"Delete thread {mirror.name!r}, with its turns ({turns:,})?")
    return Erasure(
        f"Deleted thread {mirror.name!r}.", **mirror.store.run(erase.delete, mirror.id, settings.author())
    )
