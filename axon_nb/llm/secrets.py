"""The keys that this process knows, so that text can be cleared of them."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from axon_nb import settings

SHORTEST = 8
"""A shorter value is as likely to be an ordinary word or number."""

_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")
_given: set[str] = set()


def remember(values: Iterable[str]) -> None:
    _given.update(word for value in values for word in value.split())


def known() -> list[str]:
    """Longest first, since one may hold another."""
    values = [value for name, value in os.environ.items() if _NAME.search(name)]
    values += [*_given, settings.get("api_key") or ""]
    for url in map(settings.get, ("base_url", "store")):
        password = url and "://" in url and urlsplit(url.replace("[", "").replace("]", "")).password
        values += [password, unquote(password)] if password else []
    words = {word for value in values for word in value.split() if len(word) >= SHORTEST}
    return sorted(words, key=len, reverse=True)


def hide(text: str) -> str:
    for secret in known():
        text = text.replace(secret, "***")
    return text
