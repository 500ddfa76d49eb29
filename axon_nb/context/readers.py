"""Bytes as a File: its type, its identity and its text."""

import codecs
import csv
import io
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from itertools import repeat
from pathlib import PurePosixPath
from typing import Any

from axon_nb.context.cells import notebook_text, without_inline_data
from axon_nb.context.files import MAX_BYTES, MAX_TEXT, File, explained, fingerprint, joined
from axon_nb.core.errors import UsageError

MAX_UNZIPPED = 100_000_000
MAX_PAGES = 5_000
MAX_PIXELS = 64_000_000

PDF = "application/pdf"
EXCEL = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
NOTEBOOK = "application/x-ipynb+json"
HTML = "text/html"

# Not `mimetypes`, whose answers depend on the machine.
_SUFFIXES = {
    ".csv": "text/csv",
    ".md": "text/markdown",
    ".htm": HTML,
    ".html": HTML,
    ".ipynb": NOTEBOOK,
    ".pdf": PDF,
    ".xlsx": EXCEL,
    ".xlsm": EXCEL,
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".gif", ".webp"), "image"),
}
_SIGNATURES = {
    "image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP",
    PDF: rb"%PDF-",
    EXCEL: rb"PK\x03\x04",
}
_NO_TEXT = "[no text: the page is blank, or a script draws it]"
_TYPES = "Attach text, code, CSV, .xlsx, PDF, HTML, a notebook, or a PNG, JPEG, GIF or WebP image."


def from_bytes(name: str, data: bytes, stated: str | None = None, encoding: str | None = None) -> File:
    """The type comes from the first bytes, else from a server's `stated` type, else from the name."""
    check_size(name, len(data))
    if not data:
        raise UsageError(f"{name} is empty. Save it again, or leave it out.")
    signed = (kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    kind = next(signed, None) or (stated if stated in (HTML, PDF) else None)
    kind = kind or _SUFFIXES.get(PurePosixPath(name).suffix.lower(), "text/plain")
    if kind == "image":
        return File(name, _image_type(name, data), data, None, fingerprint(data))
    if kind == PDF:
        return File(name, kind, data, lambda: _pdf(name, data), fingerprint(data))
    if kind == EXCEL:
        _check_workbook(name, data)
        return File(name, kind, data, lambda: joined(name, _sheets(name, data)), fingerprint(data))
    if kind == HTML:
        lines = b"\n".join(data.removeprefix(codecs.BOM_UTF8).splitlines())
        return File(name, kind, data, lambda: html_text(data, encoding) or _NO_TEXT, fingerprint(lines))
    text = _decoded(name, data, encoding)
    identity = fingerprint(text.encode(errors="surrogatepass"))
    return File(
        name, kind, data, (lambda: _notebook(text)) if kind == NOTEBOOK else joined(name, [text]), identity
    )


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise UsageError(f"{name} is over {MAX_BYTES // 10**6} MB. Attach a part of it.")


def _decoded(name: str, data: bytes, encoding: str | None) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8-sig").read()
    except (UnicodeError, LookupError):
        raise UsageError(f"{name} is not UTF-8. If it is text, save it as UTF-8.\n{_TYPES}") from None
    if "\0" in text:
        raise UsageError(f"{name} holds NUL bytes. If it is text, save it as UTF-8 without them.\n{_TYPES}")
    return text


def _image_type(name: str, data: bytes) -> str:
    """Checked now: a provider would refuse a damaged image in every later turn of the thread."""
    from PIL import Image, UnidentifiedImageError

    with explained(f"{name} is a damaged image", "Save it again as PNG or JPEG"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
        except UnidentifiedImageError:
            raise UsageError(f"{name} is not a PNG, JPEG, GIF or WebP image. Save it as one.") from None
        if image.width * image.height > MAX_PIXELS:
            raise UsageError(f"{name} is over {MAX_PIXELS // 10**6} megapixels. Scale it down.")
        image.load()
    # Pillow calls a camera's JPEG with several pictures MPO.
    return "image/jpeg" if image.format == "MPO" else f"image/{str(image.format).lower()}"


def html_text(page: str | bytes, encoding: str | None = None) -> str:
    import turbohtml

    return without_inline_data(turbohtml.parse(page, encoding=encoding).to_markdown()).strip()


def _notebook(text: str) -> str:
    return notebook_text(json.loads(text)["cells"], MAX_TEXT)


def _pdf(name: str, data: bytes) -> str:
    import logging

    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError

    # pypdf logs each flaw that it repairs, which would otherwise be printed in the cell.
    if not (log := logging.getLogger("pypdf")).handlers:
        log.addHandler(logging.NullHandler())
    pages = PdfReader(io.BytesIO(data)).pages
    try:
        count = len(pages)
    except FileNotDecryptedError:
        raise UsageError(f"{name} needs a password. Save a copy without one.") from None
    if count > MAX_PAGES:
        raise UsageError(f"{name} has over {MAX_PAGES:,} pages. Attach a part of it.")
    texts = (page.extract_text().strip() or "[no text layer: this page is a scan or blank]" for page in pages)
    return joined(name, (f"Page {number}:\n{text}\n\n" for number, text in enumerate(texts, 1))).rstrip()


def _check_workbook(name: str, data: bytes) -> None:
    from zipfile import ZipFile

    with explained(f"{name} is damaged, or has a password", "Save it again as .xlsx"):
        members = ZipFile(io.BytesIO(data)).infolist()
    if not any(re.fullmatch(r"xl/workbook\d*\.xml", member.filename) for member in members):
        raise UsageError(f"{name} is an archive or a document of a type that is not read.\n{_TYPES}")
    # zipfile never yields more than the size that a member declares.
    if sum(member.file_size for member in members) > MAX_UNZIPPED:
        raise UsageError(f"{name} unpacks to over {MAX_UNZIPPED // 10**6} MB. Attach a part of it.")


def _sheets(name: str, data: bytes) -> Iterator[str]:
    from openpyxl import load_workbook
    from openpyxl.cell.read_only import EMPTY_CELL

    with warnings.catch_warnings(action="ignore"):
        # A workbook that a program wrote has formulas without values.
        values, formulas = (
            load_workbook(io.BytesIO(data), read_only=True, data_only=d) for d in (True, False)
        )
        cells = 0
        for sheet, twin in zip(values.worksheets, formulas.worksheets, strict=True):
            yield f"Sheet {sheet.title}{'' if sheet.sheet_state == 'visible' else ' (hidden)'}:\n"
            # The size that a sheet declares is often wrong.
            sheet.reset_dimensions()
            twin.reset_dimensions()
            gap, later = 0, enumerate(twin.values)
            for at, row in enumerate(sheet.iter_rows()):
                if (cells := cells + len(row) + 1) > MAX_TEXT:
                    raise UsageError(f"{name} has over {MAX_TEXT:,} cells. Attach a part of it.")
                written: Iterable[Any] = repeat(None)
                # Reading the twin doubles the time, so it is read only as far as a value is missing.
                if any(cell.value is None and cell is not EMPTY_CELL for cell in row):  # type: ignore[comparison-overlap]
                    written = next(found for number, found in later if number == at)
                fields = list(map(_sheet_cell, row, written))
                while fields and not fields[-1]:
                    fields.pop()
                if fields:
                    yield "\n" * gap + csv_line(fields)
                gap = 0 if fields else gap + 1
            yield "\n"


def _sheet_cell(cell: Any, written: Any) -> str:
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


def csv_line(fields: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(fields)
    return line.getvalue()[:-2] + "\n"
