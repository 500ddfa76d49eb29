import json
import select
import socket
import wave
from contextlib import ExitStack
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from axon_nb import axon
from axon_nb.views import sandbox
from tests.support.kernels import LOAD, ask, cli
from tests.support.lab import TIMEOUT
from tests.support.servers import Reply
from tests.support.stores import wait_until

TABLE = {"name": "sales", "columns": {"city": "text", "n": "integer"}, "rows": [["Oslo", 3], ["Bergen", 5]]}
APP = "<button onclick='this.textContent = ++n'>0</button><script>let n = 0</script>"
PLACE = {
    "type": "Feature",
    "properties": {"name": "Oslo"},
    "geometry": {"type": "Point", "coordinates": [10, 60]},
}

# Each tries to reach the test's own listener, at HOST.
LINK = "'<li' + 'nk rel=preconnect href=http://HOST>'"
RTC = (
    "const c = new RTCPeerConnection({iceServers: [{urls: `stun:HOST`}]});"
    " c.createDataChannel(`x`); c.setLocalDescription()"
)
SCRIPTS = [
    "fetch('http://HOST')",
    "new WebSocket('ws://HOST')",
    "navigator.sendBeacon('http://HOST')",
    "location = 'http://HOST'",
    "parent.location = 'http://HOST'",
    "top.location = 'http://HOST'",
    "open('http://HOST')",
    RTC,
    f"document.body.innerHTML = '<ifr' + 'ame srcdoc=\"<script>{RTC}</scr' + 'ipt>\">'",
    f"document.body.innerHTML = {LINK}",
    "document.write('<li'); document.write('nk rel=preconnect href=http://HOST>')",
    f'location = "javascript:{LINK}"',
    "document.head.append(Object.assign(document.createElement('link'), {rel: 'preconnect', href: 'http://HOST'}))",
]
ESCAPES = [
    *(f"<body><script>{script}</script>" for script in SCRIPTS),
    "<img src=http://HOST><script src=http://HOST></script><object data=http://HOST></object>",
    "<link rel=preconnect href=http://HOST><link rel=prefetch href=http://HOST>",
    "<meta http-equiv=refresh content='0;url=http://HOST'>",
    "<form action=http://HOST></form><script>document.forms[0].submit()</script>",
    "<a href=http://HOST>x</a><script>document.links[0].click()</script>",
    f'<iframe srcdoc="<script>{RTC}</script>"></iframe><iframe src=http://HOST></iframe>',
]
RUN = """() => new Promise(loaded => {
    const button = document.querySelector('button');
    document.querySelector('iframe').onload = () => loaded();
    button ? button.click() : loaded();
})"""
# The same from outside a sandbox, which must be heard.
CONTROLS = {SCRIPTS[0]: "request", RTC: "packet"}


class Listener:
    """A TCP port and a UDP port on loopback, for one source to try."""

    def __init__(self, source, stack):
        self.tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self.udp.bind(("127.0.0.1", 0))
        self.stack, self.connections = stack, []
        source = source.replace("stun:HOST", "stun:{}:{}".format(*self.udp.getsockname()))
        self.source = source.replace("HOST", "{}:{}".format(*self.tcp.getsockname()))

    def heard(self):
        """`packet`, `request`, `connection` or None."""
        while is_readable(self.tcp):
            connection, _ = self.tcp.accept()
            self.connections.append(self.stack.enter_context(connection))
        if is_readable(self.udp):
            return "packet"
        if any(is_readable(each) and each.recv(1, socket.MSG_PEEK) for each in self.connections):
            return "request"
        return "connection" if self.connections else None


def is_readable(port):
    readable, _, _ = select.select([port], [], [], 0)
    return bool(readable)


def reached(page, sources, run=False):
    """What came from each sandboxed source that was heard, by the time that the later controls were."""
    with ExitStack() as stack:
        listeners = {source: Listener(source, stack) for source in sources}
        frames = (sandbox.frame(listener.source, "page") for listener in listeners.values())
        Path("frames.html").write_text("".join(frames))
        page.goto(Path("frames.html").resolve().as_uri())
        for frame in page.main_frame.child_frames if run else ():
            frame.evaluate(RUN)
        for script, how in CONTROLS.items():
            control = Listener(script, stack)
            page.evaluate(f"() => {{ {control.source} }}")
            wait_until(lambda control=control, how=how: control.heard() == how, TIMEOUT)
        return {source: how for source, listener in listeners.items() if (how := listener.heard())}


def test_a_page_runs_when_asked_and_sends_nothing(browser):
    with browser.new_page() as page:
        assert reached(page, ESCAPES) == {}
        heard = reached(page, [APP, *ESCAPES], run=True)
        # Chromium connects before it refuses a navigation.
        moves = ("<script>location = 'http", "<form", "<a href")
        assert all(
            how == "connection" and any(m in source for m in moves) for source, how in heard.items()
        ), heard
        app = page.frame_locator("iframe").first.frame_locator("iframe").locator("button")
        app.click()
        expect(app).to_have_text("1")
        with pytest.raises(Exception, match="SecurityError"):
            app.evaluate("() => top.document.title")


def made(*tools):
    return Reply(tools=list(tools)), "Done."


def write(name, content, kind="document"):
    return "write_artifact", {"name": name, "content": content, "kind": kind}


def test_versions_mentions_and_memories_by_clicking(model, lab):
    memories = json.dumps({"memories": ["Reports go to Tromsø.", "Reports are secret."]})
    model.script(
        *made(("write_table", TABLE), write("plan", "Open in spring.")),
        *made(write("plan", "Open in summer.")),
        *made(write("plan", "Open in winter.")),
        memories,
    )
    asks = [ask(prompt, "thread=t tools=artifacts") for prompt in ("Build", "Revise", "Again")]
    book = lab.open([LOAD, *asks, "%axon learn t", "%axon library"])
    book.run_all()
    expect(book.cell(1).locator(".ax-made table")).to_contain_text("Bergen")
    view = book.cell(5).locator(".axon-view")
    view.locator(".ax-card", has_text="Tromsø").get_by_role("button", name="Approve", exact=True).click()
    view.locator(".ax-card", has_text="approved").wait_for()
    view.locator(".ax-item", has_text="plan").click()
    view.get_by_label("Compare with").select_option(label="Version 1")
    expect(view.locator("del")).to_have_text("spring")
    expect(view.locator("ins")).to_have_text("winter")
    view.get_by_label("Version", exact=True).select_option(label="Version 1")
    view.get_by_role("button", name="Roll back").click()
    view.locator(".ax-title", has_text="version 4").wait_for()
    book.insert(6, ask("Reports on @plan and @sales", "thread=other"))
    book.run(6)
    sent = str(model.said())
    words = ("spring", "Bergen,5", "Tromsø", "winter", "secret")
    assert [word in sent for word in words] == [True, True, True, False, False]

    # A click is not a cell, so an empty store has no rollback until a cell states it.
    book.save()
    assert cli("run", book.path, "--check", check=False).returncode != 0
    book.insert(6, "%axon library rollback plan 1")
    asked = len(model.requests)
    book.run_all()
    book.save()
    assert "0 asked" in cli("run", book.path, "--check").stdout and len(model.requests) == asked


def test_every_kind_draws(lab):
    library = axon.library
    Image.linear_gradient("L").resize((200, 60)).save("plot.png")
    Path("logo.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="60" height="40" onload="top.ran=1">'
        '<circle r="40"/></svg>'
    )
    with wave.open("tone.wav", "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    Path("data.bin").write_bytes(b"\0\1")
    for name in ("plot.png", "logo.svg", "tone.wav", "data.bin"):
        library.save(name, Path(name))
    library.save("app", APP, kind="page", thread="t")
    library.save("place", PLACE)
    library.save("sales", json.dumps(TABLE), kind="table")
    library.save("deck", "# One\n---\n# Two\n- a point", kind="slides")
    library.propose("memory", "Budgets are in euros.")
    show = "for row in axon.library.list(): display(shown(axon.library[row['name']]), raw=True)"
    imports = "from axon_nb.views.artifacts import shown\n"
    book = lab.open([f"{LOAD}\n%axon library", "axon.library['sales']", imports + show])
    lab.page.set_viewport_size({"width": 1200, "height": 3000})
    book.run_all()
    expect(book.cell(0).locator(".ax-card")).to_have_count(9)
    with lab.page.expect_download() as saved:
        book.cell(1).get_by_role("link", name="CSV").click()
    assert '"Oslo",3' in saved.value.path().read_text()
    shown = book.cell(2)
    for name, width in {"place": 640, "logo.svg": 60, "plot.png": 200}.items():
        expect(shown.get_by_alt_text(name)).to_have_js_property("naturalWidth", width)
    expect(shown.locator("audio")).to_have_js_property("duration", 1)
    assert lab.page.evaluate("window.ran") is None
    shown.locator(".ax-deck").click()
    lab.page.keyboard.press("ArrowRight")
    expect(shown.get_by_text("2 / 2")).to_be_in_viewport(ratio=0.9)
