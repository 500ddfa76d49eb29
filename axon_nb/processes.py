"""Starting child processes, and what they inherit."""

import os
import sys
import threading
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from subprocess import Popen

_INHERITED = (
    *("PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYTHONUTF8"),
    *("SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE", "APPDATA", "TEMP", "TMP"),
)


def environment(*more: str) -> dict[str, str]:
    """Return a child's environment: what Python needs and the variables `more`, so no provider's key."""
    return {name: os.environ[name] for name in (*_INHERITED, *more) if name in os.environ}


def detached_python(*arguments: object, **options: Any) -> "Popen[bytes]":
    """Start this Python out of reach of a kernel's Interrupt and Restart. `options` are Popen's."""
    import subprocess

    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        options["start_new_session"] = True
    # -P: a file beside the notebook must not shadow a library.
    command = [sys.executable, "-P", *map(str, arguments)]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)
    threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie
    return process
