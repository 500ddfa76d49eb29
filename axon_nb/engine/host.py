"""The link to the program around us. A kernel or a terminal replaces a script's defaults."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from axon_nb.engine.activity import Activity, on_stderr
from axon_nb.engine.notebooks import CellRun
from axon_nb.runtime import Part, runtime
from axon_nb.store import projects


def _has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


@dataclass
class Host(Part):
    """Each field asks the host: for the running cell, the notebook's folder, a way to show a call, the
    user's variables, and whether someone is there to answer a question.
    """

    cell_run: Callable[[], CellRun | None] = lambda: None
    folder: Callable[[], Path | None] = lambda: None
    watch: Callable[[], Activity] = on_stderr
    names: Callable[[], Mapping[str, Any]] = dict
    interactive: Callable[[], bool] = _has_terminal

    def after_fork(self) -> Self:
        """A forked child is in no cell, so its calls go at the head."""
        return replace(self, cell_run=lambda: None, interactive=lambda: False)


def host() -> Host:
    return runtime[Host]


def current_folder() -> Path:
    """Return the folder of the notebook or script, else the working directory."""
    run, script = host().cell_run(), projects.script()
    return run.notebook.folder if run else host().folder() or (script.parent if script else Path.cwd())


def current_project() -> projects.Project:
    return projects.containing(current_folder())
