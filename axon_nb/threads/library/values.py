"""What a variable, a file or an answer becomes when it is saved."""

import json
from pathlib import Path
from typing import Any

from axon_nb.core import items, tables
from axon_nb.core.errors import UsageError
from axon_nb.core.results import Result
from axon_nb.core.turns import Turn

MAX_CELLS = items.MAX_BYTES // 3


def content(name: str, value: Any) -> tuple[str, str | bytes, str | None]:
    """The kind, content and media type."""
    from axon_nb.context import read_value
    from axon_nb.context.files import is_a

    if isinstance(value, Path):
        try:
            items.check_size(value.name, value.stat().st_size)
            return items.from_file(value.name, value.read_bytes())
        except OSError as error:
            raise UsageError(f"Cannot read {value}: {error.strerror}. Check the path.") from None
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

        if len(value) * (value.shape[1:] or (1,))[0] > MAX_CELLS:
            items.check_size(name, items.MAX_BYTES + 1)
        frame = (
            pd.DataFrame(value.to_dict(as_series=False), dtype=object)
            if hasattr(value, "iter_rows")
            else pd.DataFrame(value)
        )
        return "table", tables.from_frame(frame).dumps(), None
    file = read_value(name, value)
    if file.media_type.startswith("image/") and file.data:
        return "image", file.data, file.media_type
    return "document", file.text or "", None
