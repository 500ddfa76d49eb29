import json
import socket
import wave
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from axon_nb import axon
from axon_nb.views import sandbox
from tests.support.kernels import LOAD, ask, cli
from tests.support.servers import Reply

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


def reached(page, sources, framed, run=False):
    """For each source whose own port heard anything, what came: `connection`, `request` or `packet`."""
    ports, frames = [], ""
    for source in sources:
        tcp, udp = socket.create_server(("127.0.0.1", 0)), socket.socket(type=socket.SOCK_DGRAM)
        udp.bind(tcp.getsockname())
        ports.append((source, tcp, udp))
        frames += framed(source.replace("HOST", "{}:{}".format(*tcp.getsockname())))
    Path("frames.html").write_text(frames)
    page.goto(Path("frames.html").resolve().as_uri())
    for frame in page.main_frame.child_frames if run else ():
        frame.evaluate("document.querySelector('button')?.click()")
    page.wait_for_timeout(2000)
    heard = {}
    for source, tcp, udp in ports:
        with udp, suppress(BlockingIOError):
            udp.setblocking(False)
            heard[source] = udp.recv(2000) and "packet"
        with tcp, suppress(BlockingIOError):
            tcp.setblocking(False)
            with tcp.accept()[0] as connection:
                heard[source] = "connection"
                connection.setblocking(False)
                heard[source] = "request" if connection.recv(1) else "connection"
    return heard


def test_a_page_runs_when_asked_and_sends_nothing(browser):
    framed = partial(sandbox.frame, title="page")
    with browser.new_page() as page:
        plain = [f"<script>{script}</script>" for script in (SCRIPTS[0], RTC)]
        assert list(reached(page, plain, str).values()) == ["request", "packet"]
        assert reached(page, ESCAPES, framed) == {}
        heard = reached(page, [APP, *ESCAPES], framed, run=True)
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


def test_every_kind_draws(lab, tmp_path):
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
    expect(book.cell(0).locator(".ax-card")).to_have_count(9, timeout=30_000)
    with lab.page.expect_download() as saved:
        book.cell(1).get_by_role("link", name="CSV").click()
    assert '"Oslo",3' in saved.value.path().read_text()
    shown = book.cell(2)
    for theme in ("dark", "light"):
        lab.theme(theme)
        lab.screenshot(tmp_path / f"{theme}.png")
    assert shown.locator("img").evaluate_all("all => all.map(img => img.naturalWidth)") == [640, 60, 200]
    assert shown.locator("audio").evaluate("sound => sound.duration") == 1
    assert lab.page.evaluate("window.ran") is None
    shown.locator(".ax-deck").click()
    lab.page.keyboard.press("ArrowRight")
    expect(shown.get_by_text("2 / 2")).to_be_in_viewport(ratio=0.9)
    # Chromium reports the page whose scripts wait for a click.
    lab.errors[:] = [error for error in lab.errors if "Blocked script execution" not in error]
