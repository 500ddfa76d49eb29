"""`@name`, `@name:3` and `@thread/name` in a prompt. Addresses, decorators and code are not mentions."""

import re
from typing import NamedTuple

from axon_nb.core.errors import UsageError
from axon_nb.core.items import NAME
from axon_nb.core.templates import spans

MAX_MENTIONS = 100

_REF = (
    rf'(?:"(?P<quoted>[^"\n]{{1,200}})"|(?P<first>{NAME}))'
    rf"(?:/(?P<second>{NAME}))?(?::(?P<version>[0-9]{{1,9}}))?"
)
_MENTION = re.compile(rf"(?<![\w@.+/\\=-])@{_REF}(?![\w@(])")
_DECORATORS = re.compile(
    r"(?:^[ \t]*@\w[^\n]{0,500}\n){1,20}(?=[ \t]*(?:async def|def|class) \w)", re.MULTILINE
)


class Ref(NamedTuple):
    """A reference to an item: its name, and perhaps its thread and version."""

    name: str
    thread: str | None = None
    version: int | None = None

    def __str__(self) -> str:
        name = f"{self.thread}/{self.name}" if self.thread else self.name
        return f"{name}:{self.version}" if self.version else name


def _ref_from_match(match: re.Match[str]) -> Ref:
    first, version = match["quoted"] or match["first"], int(match["version"]) if match["version"] else None
    return Ref(match["second"], first, version) if match["second"] else Ref(first, None, version)


def ref(text: str) -> Ref:
    """Parse a reference as a command or function takes it, where a thread's name needs no quotes."""
    thread, _, name = str(text).removeprefix("@").rpartition("/")
    if not (match := re.fullmatch(_REF, name)):
        raise UsageError(f"{text!r:.60} does not name an item. Write NAME, NAME:VERSION or THREAD/NAME.")
    return _ref_from_match(match)._replace(thread=thread.strip('"') or None)


def find(text: str) -> list[Ref]:
    """Return the distinct references that a prompt mentions, in order."""
    if "@" not in text:
        return []
    prose = (_DECORATORS.sub("", piece) for piece, is_code in spans(text) if not is_code)
    found = list(
        dict.fromkeys(_ref_from_match(match) for piece in prose for match in _MENTION.finditer(piece))
    )
    if len(found) > MAX_MENTIONS:
        raise UsageError(f"The prompt has over {MAX_MENTIONS} @names. Use --raw, or leave out mentions=True.")
    return found
