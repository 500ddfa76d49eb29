"""Makes a File from bytes, by finding their type, identity and text."""

import codecs
import io
import json
import re
import warnings
from pathlib import PurePosixPath

from axon_nb.core.errors import UsageError
from axon_nb.prompt import workbooks
from axon_nb.prompt.cells import notebook_text
from axon_nb.prompt.content import MAX_BYTES, MAX_TEXT, File, explained, fingerprint, joined
from axon_nb.prompt.webpages import html_text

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
    """Return bytes as a File. Its type comes from its first bytes, else from `stated`, else its name."""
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
        if not workbooks.is_workbook(name, data):
            raise UsageError(f"{name} is an archive or a document of a type that is not read.\n{_TYPES}")
        return File(name, kind, data, lambda: joined(name, workbooks.lines(name, data)), fingerprint(data))
    if kind == HTML:
        lines = b"\n".join(data.removeprefix(codecs.BOM_UTF8).splitlines())
        return File(name, kind, data, lambda: html_text(data, encoding) or _NO_TEXT, fingerprint(lines))
    text = _decoded(name, data, encoding)
    identity = fingerprint(text.encode(errors="surrogatepass"))
    if kind == NOTEBOOK:
        return File(name, kind, data, lambda: _notebook(text), identity)
    return File(name, kind, data, joined(name, [text]), identity)


def check_size(name: str, size: int) -> None:
    """Raise a UsageError if a file of `size` bytes is too large to attach."""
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
    """Check an image and return its type. A provider would refuse a damaged one in every later turn."""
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
