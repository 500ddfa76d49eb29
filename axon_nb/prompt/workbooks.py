"""Reads an Excel workbook as CSV."""

import functools
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from itertools import repeat
from typing import Any

from axon_nb.core.errors import UsageError
from axon_nb.prompt.content import MAX_TEXT, csv_line, explained

MAX_UNZIPPED = 100_000_000
MAX_VALUES = 1_000_000

Row = tuple[Any, ...]


def is_workbook(name: str, data: bytes) -> bool:
    """Return whether a zip file is a workbook. Raise if it is damaged or unpacks to too much."""
    from zipfile import ZipFile

    with explained(f"{name} is damaged, or has a password", "Save it again as .xlsx"):
        members = ZipFile(io.BytesIO(data)).infolist()
    if not any(re.fullmatch(r"xl/workbook\d*\.xml", member.filename) for member in members):
        return False
    # zipfile never yields more than the size that a member declares.
    if sum(member.file_size for member in members) > MAX_UNZIPPED:
        raise UsageError(f"{name} unpacks to over {MAX_UNZIPPED // 10**6} MB. Attach a part of it.")
    return True


def lines(name: str, data: bytes) -> Iterator[str]:
    """Yield every sheet's title and rows as lines of text."""
    from openpyxl import load_workbook

    filled, has_formulas = _survey(data)
    if filled > MAX_VALUES:
        raise UsageError(f"{name} has over {MAX_VALUES:,} values. Attach a part of it.")

    @functools.cache
    def sheets(data_only: bool) -> list[Any]:
        found = load_workbook(io.BytesIO(data), read_only=True, data_only=data_only).worksheets
        for sheet in found:
            sheet.reset_dimensions()  # the size that a sheet declares is often wrong
        return found

    def formulas(at: int) -> Iterator[Row]:
        yield from sheets(data_only=False)[at].values

    cells = 0
    with warnings.catch_warnings(action="ignore"):
        for at, sheet in enumerate(sheets(data_only=True)):
            yield f"Sheet {sheet.title}{'' if sheet.sheet_state == 'visible' else ' (hidden)'}:\n"
            gap = 0
            for fields in _rows(sheet, formulas(at) if has_formulas else None):
                if (cells := cells + len(fields) + 1) > MAX_TEXT:
                    raise UsageError(f"{name} has over {MAX_TEXT:,} cells. Attach a part of it.")
                while fields and not fields[-1]:
                    fields.pop()
                if fields:
                    yield "\n" * gap + csv_line(fields)
                gap = 0 if fields else gap + 1
            yield "\n"


def _survey(data: bytes) -> tuple[int, bool]:
    """Return how many cells are filled and whether any has a formula, by counting end tags."""
    from zipfile import ZipFile

    filled, has_formulas = 0, False
    with ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            if member.filename.startswith("xl/worksheets/"):
                xml = archive.read(member)
                filled += xml.count(b"</c>") + xml.count(b":c>")  # the second is for a namespace's prefix
                has_formulas = has_formulas or b"</f>" in xml or b":f>" in xml
    return filled, has_formulas


def _rows(sheet: Any, formulas: Iterator[Row] | None) -> Iterator[list[str]]:
    """Yield a sheet's rows as text, with the formula wherever a program saved one without its value.

    Reading `formulas` doubles the time, so they are read only as far as a value is missing.
    """
    from openpyxl.cell.read_only import ReadOnlyCell

    numbered = enumerate(formulas or ())
    for at, row in enumerate(sheet.iter_rows()):
        written: Iterable[Any] = repeat(None)
        if formulas and any(cell.value is None and isinstance(cell, ReadOnlyCell) for cell in row):
            written = next(found for number, found in numbered if number == at)
        yield list(map(_cell, row, written))


def _cell(cell: Any, written: Any) -> str:
    value = cell.value
    if value is None:
        return "" if written is None or cell.data_type == "str" else str(getattr(written, "text", written))
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if type(value) in (int, float) and abs(value) < 1e15:
        if re.search(r"[0#] ?%", cell.number_format):
            return f"{value * 100:.15g}%"
        if re.fullmatch("00+", cell.number_format):
            return f"{value:0{len(cell.number_format)}.15g}"
    # Excel keeps 15 digits.
    return f"{value:.15g}" if isinstance(value, float) else str(value)
