"""Ties calls to the running cell: where they stand, and where their output goes."""

import os
import threading
from collections import Counter, deque
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from axon_nb.core.errors import AxonError
from axon_nb.core.turns import Json
from axon_nb.engine.books import Cell, host
from axon_nb.notebook.frontends.positions import Reader
from axon_nb.notebook.scrollback import Scrollback

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from axon_nb.notebook.outputs import CallsLine

REMEMBERED = 100
"""How many past executions a background task can still make calls for."""


class _Execution(NamedTuple):
    cell: Cell
    line: "CallsLine"


class Kernel:
    def __init__(self, shell: Any) -> None:
        self._shell, self._pid = shell, os.getpid()
        self._reader = Reader(Path(shell.starting_dir), shell.user_ns)
        self._lock = threading.RLock()
        self._running: dict[str, _Execution] = {}
        self._ended: deque[str] = deque(maxlen=REMEMBERED)
        shell.display_pub.register_hook(self._see)
        if request := self._request():
            self._reader.preload(request)

    def _request(self) -> Json | None:
        """The execute request being served. A widget's callback and a forked child have none."""
        request: Json = self._shell.get_parent() or {}
        return request if os.getpid() == self._pid and request.get("msg_type") == "execute_request" else None

    def cell(self) -> Cell | None:
        if not (request := self._request()):
            return None
        with self._lock:
            if request["msg_id"] not in self._running:
                from axon_nb.notebook.outputs import CallsLine

                cell = self._reader.cell(request)
                cell.book.finished.pop(cell.id, None)
                line = CallsLine(live=not cell.headless)
                cell.watch = line.watch
                if request["msg_id"] in self._ended:  # a task that starts after its cell
                    line.show(ended=True)
                self._running[request["msg_id"]] = _Execution(cell, line)
                if len(self._running) > REMEMBERED:
                    del self._running[next(iter(self._running))]
            return self._running[request["msg_id"]].cell

    def _see(self, message: Json) -> Json:
        running = self._running.get(message["parent_header"].get("msg_id"))
        if running and message["header"]["msg_type"] == "clear_output":
            running.line.cleared()
        return message

    def folder(self) -> Path | None:
        """The notebook's folder, whatever the working directory is by now."""
        cell = self.cell()
        return cell.book.folder if cell else self._reader.folder

    def interactive(self) -> bool:
        request = self._request()
        return bool(request and request["content"].get("allow_stdin"))

    def finish(self, result: Any) -> None:
        """Runs after every cell, and after each piece of code that a cell runs through the shell."""
        request = self._request()
        if not request or (result and result.info.raw_cell != request["content"]["code"]):
            return
        running = self._running.get(request["msg_id"])
        self._ended.append(request["msg_id"])
        for each in list(self._running.values()):
            each.line.show(ended=each is running)
        if not (result and result.success):
            return
        if cell := running.cell if running else self._without_calls(request):
            from axon_nb.engine import ledger

            try:
                ledger.finish(cell)
            except AxonError as error:  # the cell's own work is done and saved
                self._shell.showtraceback((type(error), error, None))

    def _without_calls(self, request: Json) -> Cell | None:
        """Note that a cell made no call, and return it if it made some before."""
        if not (cell_id := self._reader.saved_id(request)):
            return None
        for book in self._reader.books:
            book.finished[cell_id] = Counter()
        ledgers = (ledger for book in self._reader.books for ledger in book.ledgers.values())
        return self.cell() if any(ledger.has_calls(cell_id) for ledger in ledgers) else None


@cache
def scrollback(shell: "InteractiveShell") -> Scrollback:
    return Scrollback(shell)


@cache
def install(shell: "InteractiveShell") -> None:
    """In a terminal there are no cells, and calls go at the head."""
    scrollback(shell)
    host.names = lambda: shell.user_ns
    if hasattr(shell, "kernel"):
        kernel = Kernel(shell)
        host.cell, host.interactive, host.folder = kernel.cell, kernel.interactive, kernel.folder
        shell.events.register("post_run_cell", kernel.finish)
    from axon_nb.notebook import formatters

    formatters.register(shell)
