"""What runs inside a workspace's kernel, beside the model's code."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any


def watch(parent: int, root: str) -> None:
    """When the parent dies, end with every command that was started. On Windows, ipykernel watches."""

    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.3)
        shutil.rmtree(root, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)

    if sys.platform != "win32":
        threading.Thread(target=wait, daemon=True).start()


def receive(names: dict[str, Any], name: str, path: str, as_file: bool) -> None:
    value = pickle.loads(Path(path).read_bytes())
    if not as_file:
        names[name] = value
    elif hasattr(value, "to_csv"):
        value.to_csv(f"{name}.csv", index=any(value.index.names))
    elif hasattr(value, "write_csv"):
        value.write_csv(f"{name}.csv")
    else:
        Path(f"{name}.txt").write_text(str(value), "utf-8", "replace")


def shell(command: str) -> None:
    pipes: dict[str, Any] = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    with subprocess.Popen(command, shell=True, text=True, errors="replace", **pipes) as process:
        assert process.stdout
        while line := process.stdout.readline(65536):
            print(line, end="")
    if process.returncode:
        raise ChildProcessError(f"exit code {process.returncode}")
