"""What a call is doing, for whoever shows it."""

import sys
import time
from collections.abc import Callable

from axon_nb.core.draft import Draft
from axon_nb.core.recordings import Recording
from axon_nb.core.results import Result
from axon_nb.core.turns import Entry


class Activity:
    """The drafts, results and recordings of one call, as they come.

    `listeners` get each delta of the first draft, and None for any other change, on any thread.
    """

    def __init__(self, *listeners: Callable[[Entry | None], None]) -> None:
        self.listeners = list(listeners)
        self.drafts: list[Draft] = []
        self.results: list[Result] = []
        self.recordings: list[Recording] = []
        self.progress = ""
        self.done = False

    def changed(self, delta: Entry | None = None) -> None:
        for listener in self.listeners:
            listener(delta)

    def draft(self, first: bool = False) -> Draft:
        self.drafts.append(draft := Draft(lambda delta: self.changed(delta if first else None)))
        return draft

    @property
    def status(self) -> str:
        """One line on what is being waited for."""
        waits = (draft.status for draft in list(self.drafts) if draft.status)
        return "" if self.done else "  ".join(filter(None, (self.progress, next(waits, ""))))


def on_stderr() -> Activity:
    """Shows retries, downloads and progress in a terminal, and sparingly in a log."""
    shown, shown_at = "", 0.0

    def show(delta: Entry | None) -> None:
        nonlocal shown, shown_at
        status, is_terminal = activity.status, sys.stderr.isatty()
        ticking = status[:8] == shown[:8] and time.monotonic() - shown_at < (0.1 if is_terminal else 5)
        if status == shown or ticking:
            return
        if is_terminal:
            from shutil import get_terminal_size

            width = get_terminal_size().columns - 1
            print(f"\r{status:{width}.{width}}\r", end="", file=sys.stderr, flush=True)
        elif status:
            print(status, file=sys.stderr, flush=True)
        shown, shown_at = status, time.monotonic()

    activity = Activity(show)
    return activity
