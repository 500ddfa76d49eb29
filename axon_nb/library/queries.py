"""The library's tables in SQL."""

import re
from collections.abc import Callable

from axon_nb.core import tables
from axon_nb.core.errors import UsageError
from axon_nb.core.items import NAME, Item

# Quoted text and comments match too, so that a mention inside one is passed over.
_MENTION = re.compile(rf"""'[^']*'|"[^"]*"|--[^\n]*|(?<!\w)@((?:{NAME}/)?{NAME}(?::[0-9]+)?)""")
_WITH = re.compile(r"(?:\s|--[^\n]*+|/\*.*?\*/)*+WITH\s+(RECURSIVE\s+)?", re.IGNORECASE | re.DOTALL)


def with_tables(query: str, get: Callable[[str], Item]) -> str:
    used: dict[str, str] = {}

    def table(match: re.Match[str]) -> str:
        if not (name := match[1]):
            return match[0]
        if (item := get(name)).kind != "table":
            raise UsageError(f"{name} is a {item.kind}, not a table.")
        used[tables.quoted(name)] = tables.parse(item.text).to_sql()
        return tables.quoted(name)

    query = _MENTION.sub(table, query)
    if not used:
        return query
    defined = ", ".join(f"{name} AS ({select})" for name, select in used.items())
    own = _WITH.match(query)
    return f"{own[0]}{defined}, {query[own.end() :]}" if own else f"WITH {defined} {query}"
