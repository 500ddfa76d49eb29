"""The forms that a thread can be exported in."""

from axon_nb.core.turns import Turn


def system_text(turn: Turn) -> str:
    """The agent's instructions and the call's own, as one text."""
    return "\n\n".join(filter(None, [turn.settings.get("instructions"), turn.settings.get("system")]))
