"""The Context Document and summaries. Both are stored as `note` entries, so each branch has its own.

A `document` note replaces the Context Document, and an `addition` extends it. A summary is a turn on no
branch, whose parent is the last turn that it covers. It holds a `summary` note, and the notes that are in
force at that turn.
"""

from collections.abc import Iterable
from typing import Literal

from axon_nb.core.turns import Entry, Turn

SUMMARY = "summary"
"""What a summary turn has in place of a request hash."""
TOOL = "add_note"
MAX_NOTE = 200_000

NoteType = Literal["document", "addition", "summary"]


def note(kind: NoteType, text: str, author: str, users: bool = False) -> Entry:
    """Make a note entry. `users` says that a user wrote it, so it counts as a participant's message.

    A note that a model wrote counts as derived from the thread.
    """
    return Entry("note", text, author, {"type": kind, **({"participant": "user"} if users else {})})


def edits(turns: Iterable[Turn]) -> list[Entry]:
    """Return the notes in these turns that replace or extend the Context Document, in order."""
    kept = (entry for turn in turns if turn.status == "complete" for entry in turn.entries)
    return [
        entry for entry in kept if entry.kind == "note" and entry.data.get("type") in ("document", "addition")
    ]


def by_user(entry: Entry) -> bool:
    return "participant" in entry.data


def standing(changes: Iterable[Entry]) -> list[Entry]:
    """Return the edits that are still in force.

    A new document replaces what its author could see, but not facts that a model drew from earlier turns
    after it was written.
    """
    kept: list[Entry] = []
    for change in changes:
        if change.data["type"] == "document":
            kept = [old for old in kept if old.time > change.time and not by_user(old)]
        kept.append(change)
    return kept


def document(changes: Iterable[Entry]) -> str:
    """Return the text of the Context Document after these edits."""
    return "\n".join(filter(None, (change.text.strip() for change in standing(changes))))


def summary(turn: Turn | None) -> str:
    """Return the text of a summary turn, or "" for None."""
    return (
        "".join(entry.text for entry in turn.entries if entry.data.get("type") == "summary") if turn else ""
    )
