"""Turns figures and images into files that a model can see."""

import base64
import io
from typing import Any

from axon_nb.prompt.content import File, Shown
from axon_nb.prompt.digests import image_identity
from axon_nb.prompt.figures import figure_of
from axon_nb.prompt.file_types import from_bytes

MAX_SIDE = 2_000


def picture(name: str, value: Any) -> Shown | None:
    """Return a figure or image as a placeholder and its file, and None for any other value."""
    if known := image_identity(value):
        data = _drawn(figure) if (figure := figure_of(value)) else _encoded(value)
        file = File(f"{name}.png", "image/png", data, None, known)
    elif own := _own_image(value):
        file = from_bytes(name, own)
    else:
        return None
    return Shown(f"[image: {name}]", [file])


def _drawn(figure: Any) -> bytes:
    out = io.BytesIO()
    dpi = min(150, MAX_SIDE / max(figure.get_size_inches()))
    figure.savefig(out, format="png", dpi=dpi, bbox_inches="tight", transparent=False)
    return out.getvalue()


def _encoded(image: Any) -> bytes:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode not in ("1", "L", "I;16", "RGB", "RGBA"):
        image = image.convert("RGBA")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    out = io.BytesIO()
    image.save(out, format="PNG")
    return out.getvalue()


def _own_image(value: Any) -> bytes | None:
    for method in ("_repr_png_", "_repr_jpeg_"):
        if hasattr(type(value), method) and (data := getattr(value, method)()):
            data = data[0] if isinstance(data, tuple) else data
            return base64.b64decode(data) if isinstance(data, str) else bytes(data)
    return None
