"""What the owner process and its clients agree on.

Every release must keep the card and the greeting as they are, since releases use them to take turns.
A message is one JSON value. An empty message from the owner means that it is still working.
"""

import json
import zlib
from pathlib import Path
from typing import Any

BEAT = 0.25
"""Seconds between the owner's signs of life during a call."""

MAX_MESSAGE = 1 << 30

UNCOMPRESSED = "AXON_STORE_UNCOMPRESSED"
"""If this variable is set when the owner starts, text is written as it is, so a search can audit erasure."""

PACKAGE = Path(__file__).parents[2]


def beside(store: Path, suffix: str) -> Path:
    return store.with_name(f"{store.name}.{suffix}")


def read_card(store: Path) -> dict[str, Any]:
    """How to reach the owner: `address`, `token`, `proof`, `pid` and `host`. It may be stale, or empty.

    An owner that leaves for another build writes `next` and `until` instead, to reserve its turn.
    """
    try:
        return dict(json.loads(beside(store, "owner").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def build() -> int:
    """Identifies the installed code that an owner would run. Only equal builds share an owner."""
    patterns = ("__init__.py", "runtime.py", "core/*.py", "store/**/*.py")
    files = [file for pattern in patterns for file in PACKAGE.glob(pattern)]
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(files)))


def encode(message: Any) -> bytes:
    return json.dumps(message, separators=(",", ":"), check_circular=False).encode()
