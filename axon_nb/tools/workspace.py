"""The `python` and `shell` tools. A workspace holds only the effects of calls on its branch's line."""

import asyncio
import atexit
import contextlib
import hashlib
import mimetypes
import weakref
from pathlib import Path
from typing import Self

import cloudpickle

from axon_nb.core.errors import UsageError
from axon_nb.prompt.content import is_a
from axon_nb.runtime import Part, runtime
from axon_nb.tools.base import MOST_BYTES, MOST_FILES, Action, ToolContext, ToolOutput, TurnRequest, in_thread
from axon_nb.tools.functions import action
from axon_nb.tools.kernel import IN_WORKSPACE, Kernel

MOST_KERNELS = 4
NEW = "[This workspace is new: variables and files from earlier calls are gone.]\n"


class _Workspace:
    def __init__(self) -> None:
        self.kernel = Kernel()
        self.last_call = ""
        self.copied: dict[tuple[str, bool], bytes] = {}


class Workspaces(Part):
    """The workspaces that are open and idle, least recently used first, and a lock for each in use."""

    def __init__(self) -> None:
        self.idle: dict[str, _Workspace] = {}
        self.locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    def keep(self, key: str, space: _Workspace) -> None:
        """Keep a workspace for its next call, and close the oldest if there are too many."""
        self.idle[key] = space
        while len(self.idle) > MOST_KERNELS:
            self.idle.pop(next(iter(self.idle))).kernel.close()

    def after_fork(self) -> Self:
        """Start with none, and leave the parent's kernels running when the child exits."""
        for space in self.idle.values():
            atexit.unregister(space.kernel.close)
        return type(self)()


def python_action(request: TurnRequest) -> Action:
    """Return the `python` tool, which runs code in the branch's workspace."""

    async def python(context: ToolContext, code: str) -> ToolOutput:
        """Run Python in a workspace that keeps its variables and files. You get the output and any plots."""
        return await _run(context, code, as_files=False)

    about = f"Variables given: {', '.join(sorted(_given(request))) or 'none'}."
    return action(python, about, lambda arguments: arguments["code"])


def shell_action(request: TurnRequest) -> Action:
    """Return the `shell` tool, which runs commands in the workspace's folder."""

    async def shell(context: ToolContext, command: str) -> ToolOutput:
        """Run a shell command in a scratch folder that keeps its files."""
        return await _run(context, f"{IN_WORKSPACE}.shell({command!r})", as_files=True)

    about = f"Given as NAME.csv or NAME.txt: {', '.join(sorted(_given(request))) or 'nothing'}."
    return action(shell, about, lambda arguments: arguments["command"])


def _given(request: TurnRequest) -> list[str]:
    """Return the names of the variables to copy in. A DuckDB connection cannot be copied."""
    variables = request.variables.items()
    return [name for name, value in variables if not is_a(value, "duckdb", "DuckDBPyConnection")]


async def _run(context: ToolContext, code: str, as_files: bool) -> ToolOutput:
    request = context.request
    entries = [entry for turn in (*request.summarised, *request.history) for entry in turn.entries]
    entries += context.draft.entries
    call = next(entry for entry in reversed(entries) if entry.data.get("call_id") == context.call_id)
    workspaces = runtime[Workspaces]
    async with workspaces.locks.setdefault(request.workspace, asyncio.Lock()):
        space, note = workspaces.idle.pop(request.workspace, None), ""
        if space and not any(entry.id == space.last_call for entry in entries):
            space.kernel.close()
        try:
            if not space or space.kernel.closed:
                used = (entry.data.get("name") for entry in entries if entry.kind == "tool_result")
                note = NEW if {"python", "shell"} & set(used) else ""
                space = _Workspace()
                await space.kernel.start()
            space.last_call, folder = call.id, space.kernel.folder
            await _copy_in(space, request, as_files)
            before = await in_thread(lambda: _listing(folder))
            output = await space.kernel.run(code, int(request.limit("tool_output")) + 10_000)
            files, left = await in_thread(lambda: _changed(folder, before))
        except BaseException:
            if space:
                space.kernel.close()
            raise
        workspaces.keep(request.workspace, space)
    written = f"\n[Wrote {', '.join(name for name, _, _ in files)}]" if files else ""
    written += f"\n[Files too many or too large to keep: {left}]" if left else ""
    return ToolOutput(note + output.text + written, [*output.files, *files], output.data)


async def _copy_in(space: _Workspace, request: TurnRequest, as_files: bool) -> None:
    """Copy in only the variables that changed in the notebook, so that the model's own changes last."""
    path = space.kernel.root / "value"

    def write(name: str) -> bytes:
        value = request.variables[name]
        try:
            content = cloudpickle.dumps(value.df() if is_a(value, "duckdb", "DuckDBPyRelation") else value)
        except Exception as error:  # an object's own pickling can raise anything
            raise UsageError(f"{name} cannot be copied into the workspace: {error}") from None
        path.write_bytes(content)
        return hashlib.sha256(content).digest()

    for name in _given(request):
        mark = await asyncio.to_thread(write, name)
        if space.copied.get((name, as_files)) != mark:
            output = await space.kernel.run(
                f"{IN_WORKSPACE}.receive(globals(), {name!r}, {str(path)!r}, {as_files})"
            )
            if output.data:
                raise UsageError(f"{name} cannot be copied into the workspace: {output.text}")
            space.copied[name, as_files] = mark


def _listing(folder: Path) -> dict[Path, tuple[int, int]]:
    paths = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    found = {}
    for path in paths:
        if not any(part.startswith((".", "__pycache__")) for part in path.relative_to(folder).parts):
            with contextlib.suppress(FileNotFoundError):  # a command may still be running
                stat = path.stat()
                found[path] = stat.st_size, stat.st_mtime_ns
    return found


def _changed(folder: Path, before: dict[Path, tuple[int, int]]) -> tuple[list[tuple[str, str, bytes]], int]:
    changed = sorted((path, size) for path, (size, _) in _listing(folder).items() - before.items())
    files: list[tuple[str, str, bytes]] = []
    room = MOST_BYTES
    for path, size in changed:
        if len(files) < MOST_FILES and size <= room:
            room -= size
            media_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
            files.append((path.relative_to(folder).as_posix(), media_type, path.read_bytes()))
    return files, len(changed) - len(files)
