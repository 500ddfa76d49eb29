"""The limits, errors and result format of a user's SQL query, the same on DuckDB and PostgreSQL."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from axon_nb.core.errors import UsageError
from axon_nb.store.views import VIEWS

MAX_ROWS = 100_000
MAX_CHARACTERS = 200_000_000
MAX_SECONDS = 120

READ_ONLY = "Only one SELECT over the store's own tables and views is allowed; it cannot write or use files."
TOO_SLOW = (
    f"The query was stopped: it ran for {MAX_SECONDS} s, or held up an erasure. Narrow it or try again."
)


def failed(reason: str) -> UsageError:
    """Return the error for a query that the engine rejected, with a list of the views."""
    return UsageError(f"The query failed: {reason}\nThe views are {', '.join(VIEWS)}.")


def collect(rows: Iterable[Sequence[Any]]) -> list[list[Any]]:
    """Return the rows as JSON values.

    A result that is too large raises UsageError, since a truncated one would look complete.
    """
    kept, size = [], 0
    for row in rows:
        kept.append(values := [_as_json(value) for value in row])
        size += sum(len(str(value)) for value in values)
        if len(kept) > MAX_ROWS or size > MAX_CHARACTERS:
            raise UsageError(
                f"The result is over {MAX_ROWS:,} rows or {MAX_CHARACTERS:,} characters. Add WHERE or LIMIT."
            )
    return kept


def _as_json(value: Any) -> Any:
    match value:
        case None | int() | str():
            return value
        case float() | Decimal() if math.isfinite(value):
            return int(value) if isinstance(value, Decimal) and value == int(value) else float(value)
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).replace(tzinfo=None).isoformat()
        case bytes():
            return value.hex()
        case list() | tuple():
            return [_as_json(item) for item in value]
        case dict():
            return {str(key): _as_json(item) for key, item in value.items()}
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
