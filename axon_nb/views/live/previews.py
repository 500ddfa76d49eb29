"""Small previews of items, which run nothing."""

import json
import re
from contextlib import suppress
from io import BytesIO

from axon_nb.core.items import Item
from axon_nb.views import maps, words
from axon_nb.views.artifacts import CONTENT_ERRORS, SVG, data_url
from axon_nb.views.page import escape

MAX_TEXT = 300
MAX_ROWS, MAX_ROW = 5, 60

_TAGS = re.compile(r"(?is)<(script|style)\b.*?(?:</\1>|\Z)|<[^>]*>?")


def preview(item: Item) -> str:
    """Render a thumbnail or the first lines of an item. `item` may hold only the start of its text."""
    with suppress(*CONTENT_ERRORS, OSError):
        if item.kind == "map":
            return f'<img alt="" src="{data_url(SVG, maps.svg(item.text).encode())}">'
        if item.kind == "image":
            return f'<img alt="" src="{_thumbnail(item)}">'
        if item.kind == "table":
            return escape(_first_rows(item.text))
    text = item.description if item.kind == "skill" else item.text
    if item.kind == "page":
        text = " ".join(_TAGS.sub(" ", text).split())
    if item.kind == "map" or not text:
        text = words.line(item.description, item.media_type)
    return escape(re.sub(r"\n\s*", "\n", text[:MAX_TEXT]))


def _first_rows(text: str) -> str:
    """Return a stored table's first rows as text. Its JSON has the columns, and then one row a line."""
    head, *lines = text.split("\n", MAX_ROWS + 1)
    rows = [json.loads(head + "]}")["columns"]]
    rows += [json.loads(line.rstrip(",")) for line in lines[:MAX_ROWS] if line.startswith("[")]
    return "\n".join(" | ".join("" if cell is None else str(cell) for cell in row)[:MAX_ROW] for row in rows)


def _thumbnail(item: Item) -> str:
    """Return a small copy of an image as a data URL."""
    data = item.data
    if item.media_type == SVG and len(data) <= 200_000:
        return data_url(SVG, data)
    from PIL import Image

    try:
        with Image.open(BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP", "BMP")) as picture:
            if picture.width * picture.height > 50_000_000:
                raise ValueError(picture.size)
            picture.thumbnail((320, 168))
            picture.convert("RGBA").save(out := BytesIO(), "PNG")
    except (Image.DecompressionBombError, SyntaxError) as error:
        raise ValueError from error
    return data_url("image/png", out.getvalue())
