"""Single values, the same whichever library they came from."""

import struct
from datetime import datetime, time
from typing import Any

from axon_nb.prompt.content import is_a


def plain(value: Any) -> Any:
    """Return a numpy or Arrow scalar as Python's own, whose text does not change between versions."""
    if is_a(value, "pyarrow", "Scalar"):
        return value.as_py()
    if not (is_a(value, "numpy", "generic") or (is_a(value, "numpy", "ndarray") and not value.shape)):
        return value
    kind = value.dtype.kind
    if type(value).__name__ == "MaskedConstant":
        return None
    if kind == "f":
        return shortest_float32(float(value)) if value.dtype.itemsize == 4 else float(value)
    if kind in "mM" and value.dtype.name.endswith("[ns]"):
        coarse = value.astype(f"{kind}8[us]")
        return str(value) if coarse < value else coarse.item()
    return value.item()


def shortest_float32(number: float) -> float:
    """Return the shortest decimal that is the same 32-bit float: 0.1, not 0.10000000149011612."""
    near = (float(f"{number:.{digits}g}") for digits in range(6, 10))
    same = (n for n in near if abs(n) < 3.4e38 and struct.pack("f", n) == struct.pack("f", number))
    return next(same, number)


def is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, NA or NaT. Versions of pandas differ in which they use."""
    if isinstance(value, float):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def datetime_text(value: datetime) -> str:
    """Return a datetime as text, and as just its date if it is midnight with no zone."""
    naive_midnight = value.tzinfo is None and value.time() == time() and not getattr(value, "nanosecond", 0)
    return str(value.date() if naive_midnight else value)
