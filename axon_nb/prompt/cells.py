"""Writes a notebook's cells and text outputs as a model reads them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from axon_nb.prompt.content import clipped
from axon_nb.prompt.webpages import html_text, without_inline_data

OUTPUT_LIMIT = 4_000
LIMIT = 200_000

_ANSI = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_TEXT_TYPES = ("text/markdown", "text/latex", "text/plain")


def notebook_text(cells: Iterable[Mapping[str, Any]], limit: int = LIMIT) -> str:
    """Return cells as text. Past `limit` characters the earliest are left out, and the text says how many."""
    blocks = [block for number, cell in enumerate(cells, 1) if (block := _cell(number, cell))]
    kept: list[str] = []
    room = limit
    for block in reversed(blocks):
        if kept and len(block) > room:
            kept.append(f"[{len(blocks) - len(kept):,} earlier cells left out]")
            break
        kept.append(clipped(block, limit))
        room -= len(block) + 2
    return "\n\n".join(reversed(kept))


def _cell(number: int, cell: Mapping[str, Any]) -> str:
    source = _text(cell.get("source") or "")
    kind = cell.get("cell_type", "code")
    parts = [_fenced(source) if kind == "code" else source] if source.strip() else []
    if output := "\n".join(filter(None, map(_output, _merged(cell.get("outputs") or ())))):
        parts += ["Output:", _fenced(clipped(output, OUTPUT_LIMIT))]
    return "\n".join([f"Cell {number} ({kind}):", *parts]) if parts else ""


def _merged(outputs: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Join neighbouring stream outputs, since where a kernel splits a stream depends on timing."""
    merged: list[Any] = []
    for output in outputs:
        if "text" not in output:
            merged.append(output)
        elif merged and "text" in merged[-1]:
            merged[-1]["text"].append("".join(output["text"]))
        else:
            merged.append({"text": ["".join(output["text"])]})
    return merged


def _output(output: Mapping[str, Any]) -> str:
    if "text" in output:
        # A progress bar redraws its line after each carriage return.
        lines = _text(output["text"]).split("\n")
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
    if "ename" in output:
        return _text("\n".join(output.get("traceback") or [f"{output['ename']}: {output.get('evalue')}"]))
    data = output.get("data") or {}
    if any(kind.startswith("image/") for kind in data):
        return "[image left out]"
    if "application/vnd.jupyter.widget-view+json" in data:
        return "[widget left out]"
    text = next((_text(data[kind]) for kind in _TEXT_TYPES if kind in data), "")
    if "text/html" in data and (not text or text.startswith("<IPython.")):
        return html_text("".join(data["text/html"]))
    return text


def _text(value: str | list[str]) -> str:
    return without_inline_data(_ANSI.sub("", "".join(value))).replace("\r\n", "\n").rstrip()


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text}\n{fence}"
