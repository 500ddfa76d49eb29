"""A model's web page, in a frame that cannot reach Jupyter or make a request.

- `sandbox` gives it an origin of its own, and no pop-ups, downloads or hold on the top window.
- The policy stops every load, request and form.
- No policy stops a frame from navigating itself, but its parent's does. So there are two frames.
- None stops WebRTC or `<link rel=preconnect>`. `sandbox.js` runs first and takes those away.
- Chromium looks up a host and connects to it before it refuses a navigation there, and a script can put
  data in the host's name. Nothing stops that, so a page's scripts wait for the reader's click.
"""

import html
import re
from functools import cache
from pathlib import Path

POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline';"
    " img-src data: blob:; media-src data: blob:; font-src data:; worker-src 'none'; frame-src 'none';"
    " form-action 'none'; base-uri 'none'"
)
_TRUSTED_TYPES = "require-trusted-types-for 'script'; trusted-types default"
# Forms are allowed so that their submit handlers run. The policy stops them from being sent.
_SCRIPT_PERMISSIONS = "allow-scripts allow-forms"
_FRAME = '<iframe sandbox="{}" title="{}" style="{}" srcdoc="{}"></iframe>'
_SCRIPTED = re.compile(r"<script|\bon[a-z]{1,30}\s{0,9}=", re.IGNORECASE)
_RUN_BUTTON = (
    '<div style="padding:4px 8px;background:#eee;font:12px sans-serif"><button onclick="'
    f"const page = document.querySelector('iframe'); page.sandbox = '{_SCRIPT_PERMISSIONS}';"
    ' page.srcdoc = page.srcdoc; this.parentNode.remove()">Run scripts</button>'
    " They can send no request, but could signal a host by its name.</div>"
)
_BARRED_TAGS = re.compile(r"<(?=(?:link|i?frame)(?:[\s/>]|\Z))", re.IGNORECASE)


@cache
def _guard_script() -> str:
    lines = Path(__file__).with_suffix(".js").read_text("utf-8").splitlines()
    return "".join(line.strip() for line in lines if not line.lstrip().startswith("//"))


def _head(policy: str) -> str:
    return (
        f'<!doctype html><meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta http-equiv="x-dns-prefetch-control" content="off">'
    )


def frame(source: str, title: str) -> str:
    """Return HTML that shows the page `source` in the sandbox, with a button to run any scripts."""
    title = html.escape(title)
    scripted = _SCRIPTED.search(source)
    guard = f"<script>{_guard_script()}</script>" if scripted else ""
    inner = _head(_TRUSTED_TYPES) + guard + _BARRED_TAGS.sub("<x-", source)
    outer = (
        f'{_head(POLICY)}<body style="display:flex;flex-direction:column;height:100vh;margin:0">'
        + (_RUN_BUTTON if scripted else "")
        + _FRAME.format("", title, "flex:1;min-height:0;border:0", html.escape(inner))
    )
    box = "display:block;width:100%;height:100%;border:0;background:#fff;color-scheme:light"
    return (
        '<div style="height:360px;margin-bottom:4px;resize:vertical;overflow:hidden">'
        f"{_FRAME.format(_SCRIPT_PERMISSIONS, title, box, html.escape(outer))}</div>"
    )
