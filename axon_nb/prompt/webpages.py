"""Turns HTML into the text that a model reads."""

import re

_INLINE_DATA = re.compile(r"(data:[\w/+.-]{1,80});base64,[A-Za-z0-9+/=]+")


def html_text(page: str | bytes, encoding: str | None = None) -> str:
    """Return a page as Markdown, without scripts, styles or embedded files."""
    import turbohtml

    return without_inline_data(turbohtml.parse(page, encoding=encoding).to_markdown()).strip()


def without_inline_data(text: str) -> str:
    """Return `text` with each `data:` URL cut down to its type."""
    return _INLINE_DATA.sub(r"\1", text)
