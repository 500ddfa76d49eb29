"""The hashes that decide whether two calls are the same."""

import hashlib
import json
import re
from typing import Any

MARK = 3
"""How many digits of a hash outlive an erasure: enough to notice an edit, too few to confirm a guess."""

_FRESH = re.compile(r"\s--fresh(?=\s|$)")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def without_fresh(line: str) -> str:
    return _FRESH.sub("", line)


def source_hash(code: str) -> str:
    """Identifies a cell's text before variables are filled in. `--fresh` is not an edit."""
    line, _, body = code.replace("\r\n", "\n").strip().partition("\n")
    return digest([without_fresh(line).split(), body])
