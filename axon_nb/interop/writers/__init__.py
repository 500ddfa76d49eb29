"""The forms that a thread can be exported in."""

from axon_nb.core.turns import Entry, Turn


def speaker(entry: Entry) -> str | None:
    """The name under which a message was appended, if it was given one."""
    name: str = entry.data.get("participant", entry.kind)
    return None if name == entry.kind else name


def system_text(turn: Turn) -> str:
    """The agent's instructions and the call's own, as one text."""
    return "\n\n".join(filter(None, [turn.settings.get("instructions"), turn.settings.get("system")]))
