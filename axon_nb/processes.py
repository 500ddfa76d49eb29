"""What child processes inherit."""

import os

_INHERITED = (
    *("PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYTHONUTF8"),
    *("SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE", "APPDATA", "TEMP", "TMP"),
)


def environment(*more: str) -> dict[str, str]:
    """What Python needs and these variables, so no key of any provider."""
    return {name: os.environ[name] for name in (*_INHERITED, *more) if name in os.environ}
