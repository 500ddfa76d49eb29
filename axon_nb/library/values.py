"""What a variable, a file or an answer becomes when it is saved."""

import json
from pathlib import Path
from typing import Any

from axon_nb.core import items, tables
from axon_nb.core.errors import UsageError
from axon_nb.core.results import Result
from axon_nb.core.turns import Turn

Content = tuple[str, str | bytes, str | None]
# Values of these types are stored in no fewer characters than `str` gives them.
_MEASURED = ("integer", "float", "float32", "text", "boolean", "date", "datetime")


def content(name: str, value: Any, kind: str | None = None) -> Content:
    """The kind, content and media type. Text may be given any `kind` of text."""
    found, held, media_type = _from_path(value, kind) if isinstance(value, Path) else _from_value(name, value)
    if kind and kind != found and not (isinstance(held, str) and kind in items.TEXT_TYPES):
        raise UsageError(f"This value makes a {found}, and cannot be saved as a {kind}.")
    return kind or found, held, media_type


def _from_path(path: Path, kind: str | None) -> Content:
    try:
        path = path.expanduser()
        items.check_size(path.name, path.stat().st_size)
        data = path.read_bytes()
    except (OSError, RuntimeError) as error:
        raise UsageError(
            f"Cannot read {path}: {getattr(error, 'strerror', error)}. Check the path."
        ) from None
    # A broken map is reported, and not quietly kept as a download.
    kind = kind or ("map" if path.suffix.lower() == ".geojson" else None)
    if kind not in items.TEXT_TYPES:
        return items.from_file(path.name, data)
    try:
        return str(kind), data.decode("utf-8-sig").replace("\r\n", "\n"), None
    except UnicodeDecodeError:
        raise UsageError(f"{path.name} is not UTF-8 text, as a {kind} must be. Save it as UTF-8.") from None


def _from_value(name: str, value: Any) -> Content:
    from axon_nb.prompt import read_value
    from axon_nb.prompt.content import is_a

    if isinstance(value, Result | Turn | str):
        return "document", value if isinstance(value, str) else value.text, None
    if isinstance(value, bytes):
        items.check_size(name, len(value))
        return items.from_file(name, value)
    shape = getattr(value, "__geo_interface__", value)
    if isinstance(shape, dict) and "type" in shape and shape.keys() & {"features", "geometry", "coordinates"}:
        return "map", json.dumps(shape, default=str), None
    if is_a(value, "pandas", "DataFrame", "Series") or is_a(value, "polars", "DataFrame"):
        import pandas as pd

        _check_table_size(name, value)
        if is_a(value, "polars", "DataFrame"):
            value = pd.DataFrame(value.to_dict(as_series=False), dtype=object)
        return "table", tables.from_frame(pd.DataFrame(value)).dumps(), None
    file = read_value(name, value)
    if file.media_type.startswith("image/") and file.data:
        return "image", file.data, file.media_type
    return "document", file.text or "", None


def _check_table_size(name: str, frame: Any) -> None:
    """Refuse it as soon as the least that it could take is too much. Converting it takes far longer."""
    from axon_nb.prompt import frames
    from axon_nb.prompt.frames.base import CHUNK, starts

    table = frames.table(frame)
    assert table
    size = table.rows * (3 * len(table.names) + 2)  # a character for each value, and the punctuation
    items.check_size(name, size)
    for at in (at for at, kind in enumerate(table.types) if kind in _MEASURED):
        for start in starts(table.rows):
            [values] = table.take([at], range(start, min(start + CHUNK, table.rows)))
            size += sum(map(len, map(str, values))) - len(values)
            items.check_size(name, size)
