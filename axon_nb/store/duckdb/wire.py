"""The protocol between a DuckDB store's owner process and its clients.

The owner writes its address to the owner file, `<store>.owner`. A client connects there and sends a greeting,
{token, build, stop}, which the owner answers with {proof, version, accepted}. Every release must keep the
owner file and the greeting as they are, since releases use them to hand the store over.

A message is one JSON value. An empty message from the owner is a heartbeat: it is still working.
"""

import json
import zlib
from pathlib import Path
from typing import Any

HEARTBEAT_SECONDS = 0.25
"""How often the owner sends a heartbeat during a call."""

MAX_MESSAGE = 1 << 30

UNCOMPRESSED = "AXON_STORE_UNCOMPRESSED"
"""If this variable is set when the owner starts, text is written as it is, so a search can audit erasure."""

PACKAGE = Path(__file__).parents[2]


def beside(store: Path, suffix: str) -> Path:
    """Return the path of one of the store's companion files, such as `axon.duckdb.lock`."""
    return store.with_name(f"{store.name}.{suffix}")


def read_owner_file(store: Path) -> dict[str, Any]:
    """Return how to reach the owner: `address`, `token`, `proof`, `pid` and `host`.

    It may be stale, or empty. An owner that hands over to another build writes `next` (that build's id) and
    `until` (a time) instead, which reserves the store for that build.
    """
    try:
        return dict(json.loads(beside(store, "owner").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def build_id() -> int:
    """Return a checksum of the installed code that an owner would run. Only equal builds share an owner."""
    patterns = ("__init__.py", "runtime.py", "core/*.py", "store/**/*.py")
    files = [file for pattern in patterns for file in PACKAGE.glob(pattern)]
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(files)))


def encode(message: Any) -> bytes:
    return json.dumps(message, separators=(",", ":"), check_circular=False).encode()
