"""A model's web page, in a frame that reaches neither Jupyter nor the network.

- `sandbox` gives it an origin of its own, and no pop-ups, downloads or hold on the top window.
- The policy stops every load, request and form.
- No policy stops a frame from navigating itself, but its parent's does. So there are two frames.
- None stops WebRTC or `<link rel=preconnect>`. `sandbox.js` runs first and takes those away.
"""

import html
import re
from functools import cache
from pathlib import Path

POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline';"
    " img-src data: blob:; media-src data: blob:; font-src data:; worker-src 'none'; frame-src 'none';"
    " form-action 'none'; base-uri 'none'; webrtc 'block'"
)
_TYPES = "require-trusted-types-for 'script'; trusted-types default"
# Forms are allowed so that their submit handlers run. The policy stops them from being sent.
_FRAME = '<iframe sandbox="allow-scripts allow-forms" title="{}" style="{}" srcdoc="{}"></iframe>'
_BARRED = re.compile(r"<(?=(?:link|i?frame)(?:[\s/>]|\Z))", re.IGNORECASE)


@cache
def _guard() -> str:
    lines = Path(__file__).with_suffix(".js").read_text("utf-8").splitlines()
    return "".join(line.strip() for line in lines if not line.lstrip().startswith("//"))


def _head(policy: str) -> str:
    return (
        f'<!doctype html><meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta http-equiv="x-dns-prefetch-control" content="off">'
    )


def frame(source: str, title: str) -> str:
    title = html.escape(title)
    inner = f"{_head(_TYPES)}<script>{_guard()}</script>{_BARRED.sub('<x-', source)}"
    fill = "position:fixed;inset:0;width:100%;height:100%;border:0"
    outer = _head(POLICY) + _FRAME.format(title, fill, html.escape(inner))
    box = "display:block;width:100%;height:100%;border:0;background:#fff;color-scheme:light"
    return (
        '<div style="height:360px;margin-bottom:4px;resize:vertical;overflow:hidden">'
        f"{_FRAME.format(title, box, html.escape(outer))}</div>"
    )
