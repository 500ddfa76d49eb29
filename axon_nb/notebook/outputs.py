"""A cell's output in a kernel: updated while calls run, and saved with their recordings."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from IPython.display import DisplayHandle

from axon_nb.agent import budget
from axon_nb.core import recordings
from axon_nb.core.recordings import Recording
from axon_nb.core.turns import Entry, Json
from axon_nb.threads.activity import Activity
from axon_nb.views import page, turn, words

PACE = 0.1
"""The least time between updates, in seconds. A large output gets fewer, at `BYTES_A_SECOND`."""
BYTES_A_SECOND = 200_000


class Output:
    """One output area that is drawn again and again."""

    def __init__(self) -> None:
        self._handle: Any = None
        self._next = 0.0

    @property
    def wait(self) -> float:
        """The seconds until the next update is due."""
        return self._next - time.monotonic()

    def show(self, bundle: Json, metadata: Json | None = None) -> None:
        if self._handle:
            self._handle.update(bundle, raw=True, metadata=metadata)
        else:
            self._handle = DisplayHandle()
            self._handle.display(bundle, raw=True, metadata=metadata)
        self._next = time.monotonic() + max(PACE, len(bundle["text/html"]) / BYTES_A_SECOND)

    def show_finished(self, bundle: Json, activities: Sequence[Activity]) -> None:
        """Add the calls' recordings, and what happened in this run for `axon run` and JupyterLab to read."""
        kept = [_as_shown(recording) for activity in activities for recording in activity.recordings]
        results = [each for activity in activities for result in activity.results for each in result.samples]
        costs = [result.usage.cost for result in results if result.model and not result.replayed]
        run = {
            "asked": len(costs),
            "replayed": sum(result.replayed for result in results),
            "stale": sum(result.stale for result in results),
            "cost": sum(filter(None, costs)),
            "unpriced": costs.count(None),
        }
        self.show(bundle | ({recordings.MIME: recordings.pack(kept)} if kept else {}), {"axon": run})


def total() -> float | None:
    """The kernel's running total, once there is one."""
    return budget.spent().cost or None


def _as_shown(recording: Recording) -> Recording:
    """A notebook holds a tool's text only as far as its reader can see it."""

    def shown(entry: Entry) -> Entry:
        is_clipped = entry.kind in ("tool_call", "tool_result")
        return replace(entry, text=words.clip(entry.text, turn.TOOL_TEXT_LIMIT)) if is_clipped else entry

    if recording.turn is None:
        return recording
    return replace(recording, turn=replace(recording.turn, entries=tuple(map(shown, recording.turn.entries))))


class CallsLine:
    """The one line that a cell's Python calls share. Only a `live` one is drawn before the cell ends."""

    def __init__(self, live: bool) -> None:
        self._live, self._closed = live, False
        self._output = Output()
        self._activities: list[Activity] = []
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None

    def watch(self) -> Activity:
        with self._lock:
            if not self._activities:  # made on the caller's thread, so that it lands in this cell
                self._output.show(_quiet("axon: working…"))
            self._activities.append(activity := Activity(self._changed))
            return activity

    def _changed(self, delta: Entry | None) -> None:
        if delta is None and (self._live or self._closed):
            with self._lock:
                if self._timer is None:
                    self._timer = threading.Timer(max(self._output.wait, 0), self._draw)
                    self._timer.daemon = True
                    self._timer.start()

    def close(self) -> None:
        """The cell has ended. A task that it left running still updates the line."""
        with self._lock:
            self._closed = True
            if self._timer:
                self._timer.cancel()
            if self._activities:
                self._draw()

    def _draw(self) -> None:
        with self._lock:
            self._timer = None
            activities = list(self._activities)
            results = [result for activity in activities for result in activity.results]
            status = next(filter(None, (activity.status for activity in activities)), "")
            if not self._closed:  # a loop may make thousands of calls, so only the count is drawn meanwhile
                done = sum(activity.done for activity in activities)
                self._output.show(
                    _quiet(status or f"axon: {done:,} of {words.count(len(activities), 'call')} done")
                )
            else:
                bundle = (
                    turn.calls(results, total=total()) if results else _quiet(status or "axon: no answers")
                )
                self._output.show_finished(bundle, activities)


def _quiet(text: str) -> Json:
    return dict(page.bundle(text, f"<div>{page.small(text)}</div>"))
