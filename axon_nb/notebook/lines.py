"""The words after `%%axon` and `%axon`. Backslashes, `$` and an apostrophe inside a word are plain text."""

import ast
import re
from collections.abc import Collection
from typing import Any

from axon_nb.core.errors import UsageError, suggest

MAX_LINE = 100_000
FLAGS = ("fresh", "raw", "quiet", "above", "notes")
TEXT = (
    "thread",
    "branch",
    "after",
    "model",
    "system",
    "into",
    "format",
    "agent",
    "attach",
    "tools",
    "allow",
    "variables",
    "schema",
)

# No quoted text holds its own opening quote, so a search for one that never closes ends at the next.
_QUOTED = r""""(?:[^"\\]|\\"(?=[^"]*")|\\)*+"|'[^']*'|“[^“”]*”"""
_VALUE = rf"(?:{_QUOTED})(?=\s|$)|[^\s\"'“]\S*(?:(?<=,)\s+[^\s=]+(?=\s|$))*"
_NO_VALUE = r"=(?=\s+(?:--|[\w-]+\s*=)|\s*$)"  # the next option or the end of the line follows
_NAMED = rf"(?:--)?(?P<name>[\w-]+)(?:{_NO_VALUE}|\s*=\s*(?P<value>{_VALUE})?)"
_OPTION = re.compile(rf"\s*(?:#.*|{_NAMED}|--(?P<flag>[\w-]+))", re.DOTALL)
_NEXT = re.compile(rf"\s+(?!--)({_VALUE})")
_WORD = re.compile(rf"(?P<name>[\w-]+=)?(?P<quoted>{_QUOTED})(?=\s|$)|\S+")
_CONSTANTS = {"true": True, "false": False}


def options(line: str, flags: Collection[str] = ()) -> dict[str, Any]:
    """Read the options on a magic's line.

    `name=value`, `name = value` and `--name value` give text, and each of `flags` gives True.
    """
    if len(line) > MAX_LINE:
        raise UsageError(
            f"The first line has over {MAX_LINE:,} characters. Put long text in the cell's body."
        )
    found: dict[str, Any] = {}
    line, at = line.rstrip(), 0
    while at < len(line):
        if not (match := _OPTION.match(line, at)):
            word = line[at:].split()[0]
            if word[0] in "\"'“":
                raise UsageError(f"The quote in {word!r:.40} does not close at the end of a value. Close it.")
            hint = f" Did you mean --{word}?" if word in flags else ""
            raise UsageError(
                f"{word!r:.40} is not an option.{hint} Write name=value; the prompt goes on the next line."
            )
        at, name, value = match.end(), match["name"] or match["flag"], match["value"] or ""
        if name is None:
            continue
        name = name.replace("-", "_")
        if match["flag"] and name not in flags:
            if not (following := _NEXT.match(line, at)):
                raise UsageError(f"--{name} is not a flag.{suggest(name, flags) or f' Write {name}=VALUE.'}")
            at, value = following.end(), following[1]
        if name in found:
            raise UsageError(f"{name} is given twice. Keep one.")
        if name in flags and not match["flag"]:
            raise UsageError(f"{name} is a flag. Write --{name}.")
        found[name] = True if name in flags else _unquoted(value)
    return found


def typed(options: dict[str, Any]) -> dict[str, Any]:
    """Cell options as the Python API takes them."""
    for name, value in options.items():
        if value == "" and name != "system":
            raise UsageError(f"{name}= has no value. Give one, or leave it out.")
    return {name: v if name in TEXT or name in FLAGS else literal(v) for name, v in options.items()}


def is_single(options: dict[str, Any]) -> bool:
    """Whether typed options ask for one answer, and not for several samples or models."""
    return bool(options.get("n", 1) == 1 and "," not in options.get("model", ""))


def words(line: str) -> list[str]:
    return [
        (match["name"] or "") + _unquoted(match["quoted"]) if match["quoted"] else match[0]
        for match in _WORD.finditer(line)
    ]


def literal(text: str) -> Any:
    """A number, truth value, list or dict if the text spells one, else the text."""
    try:
        return _CONSTANTS[text] if text in _CONSTANTS else ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text


def _unquoted(value: str) -> str:
    if value[:1] == '"':
        return value[1:-1].replace('\\"', '"')
    return value[1:-1] if value[:1] in ("'", "“") else value
