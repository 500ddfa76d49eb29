"""Runs a workspace's code in a separate kernel, with a scratch folder and no keys."""

import asyncio
import atexit
import base64
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

from axon_nb import processes
from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Json
from axon_nb.tools.base import ToolOutput

IN_WORKSPACE = "__import__('importlib').import_module('axon_nb.tools.in_workspace')"
# Ends a process group and removes a folder, on a line of input or when its parent's end of the pipe closes.
# A thread in the kernel could not while the model's code holds the GIL. On Windows, ipykernel watches.
_WATCH = 'read line; kill -s KILL -- "-$0"; rm -rf -- "$1"'
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class _Manager(AsyncKernelManager):
    @property
    def kernel_spec(self) -> KernelSpec:
        """Start this very Python, whatever kernels are installed."""
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        if os.name != "nt":  # see _WATCH
            argv.append("--IPKernelApp.parent_handle=0")
        return KernelSpec(argv=argv)


class Kernel:
    """One IPython kernel and its scratch `folder`. It is closed when this process ends, at the latest."""

    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="axon-"))
        self.folder = self.root / "work"
        self.folder.mkdir()
        self.closed = False
        self._client: Any = None
        self._process: Any = None
        self._watcher: subprocess.Popen[bytes] | None = None
        atexit.register(self.close)

    async def start(self) -> None:
        where = {} if os.name == "nt" else {"transport": "ipc", "ip": str(self.root / "k")}
        self._manager = _Manager(connection_file=str(self.root / "kernel.json"), **where)
        # The user's own IPython startup files may load keys.
        env = processes.environment() | {"IPYTHONDIR": str(self.root)}
        quiet = subprocess.DEVNULL
        await self._manager.start_kernel(cwd=str(self.folder), env=env, stdout=quiet, stderr=quiet)
        assert isinstance(self._manager.provisioner, LocalProvisioner)
        self._process = self._manager.provisioner.process
        if os.name != "nt":
            command = ["/bin/sh", "-c", _WATCH, str(self._process.pid), str(self.root)]
            self._watcher = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=env, start_new_session=True
            )
        self._client = self._manager.client()
        self._client.start_channels(stdin=False, hb=False, control=False)
        await self._client.wait_for_ready()

    async def run(self, code: str, keep: int = 10_000) -> ToolOutput:
        """Run code, and return its plots and the first and last `keep` characters of its output."""
        text = ""
        plots: list[tuple[str, str, bytes]] = []

        def collect(message: Json) -> None:
            nonlocal text
            content = message["content"]
            shown = content.get("data", {})
            if kind := next((kind for kind in ("png", "jpeg") if f"image/{kind}" in shown), None):
                image = base64.b64decode(shown[f"image/{kind}"])
                plots.append((f"plot-{len(plots) + 1}.{kind}", f"image/{kind}", image))
            elif "text/plain" in shown:
                text += f"{shown['text/plain']}\n"
            elif message["msg_type"] == "error":
                text += _COLOUR.sub("", f"{content['ename']}: {content['evalue']}\n")
            text += content.get("text", "")
            text = text if len(text) <= 2 * keep else text[:keep] + text[-keep:]

        task = asyncio.create_task(
            self._client.execute_interactive(
                code, output_hook=collect, allow_stdin=False, stop_on_error=False, store_history=False
            )
        )
        try:
            while True:
                await asyncio.wait([task], timeout=0.2)
                if task.done():
                    break
                if self._process.poll() is not None:
                    raise UsageError("The workspace's process ended. The next call gets an empty one.")
        except BaseException:  # code that was stopped halfway leaves a state that no turn describes
            task.cancel()
            self.close()
            raise
        return ToolOutput(text, plots, {} if task.result()["content"]["status"] == "ok" else {"error": True})

    def close(self) -> None:
        """End the kernel and the commands that it started, and remove its folder."""
        self.closed = True
        atexit.unregister(self.close)
        if watcher := self._watcher:
            self._watcher = None
            watcher.communicate(b"\n")
        if self._process:
            self._process.kill()
            self._process.wait()
        if client := self._client:
            self._client = None
            client.shell_channel.stop()
            client.iopub_channel.stop()
        shutil.rmtree(self.root, ignore_errors=True)
