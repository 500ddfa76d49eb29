"""Showing a store's location, which is a file's path or a PostgreSQL URL."""

import re


def shown(location: str) -> str:
    """Return the location with its password hidden, even one whose `@`, `/` or `&` is not escaped."""
    location = re.sub(r"(?is)(password\s*=).*", r"\1***", location)
    return re.sub(r"(?s)(://[^:/]*:).*@", r"\1***@", location)
