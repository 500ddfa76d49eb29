"""Make the README's images from the demo notebooks, in real JupyterLab: python -m scripts.screenshots"""

import contextlib
import io
import os
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from axon_nb.store import connect
from tests.support.lab import Lab

ROOT = Path(__file__).resolve().parents[1]
IMAGES = ROOT / "docs" / "images"
MAX_BYTES = 200_000


def save(name, target):
    path = IMAGES / f"{name}.png"
    image = Image.open(io.BytesIO(target.screenshot(animations="disabled")))
    image.convert("RGB").quantize(256, dither=Image.Dither.NONE).save(path, optimize=True)
    assert path.stat().st_size < MAX_BYTES, f"{path.name} is too large."
    print(path.relative_to(ROOT))


def shoot(lab):
    page = lab.page
    page.set_viewport_size({"width": 1400, "height": 800})
    book = lab.open(path="quickstart.ipynb")
    book.run_all()
    cells = {name: book.cell(at) for at, name in enumerate(book.ids())}
    page.locator(".lm-TabBar-tab[data-id=axon-panel]").click()
    panel = page.locator("#axon-panel")
    panel.locator(".ax-item", has_text="trip").click()
    expect(panel.locator(".ax-row")).to_have_count(4)
    edge = page.locator("#jp-main-split-panel > .lm-SplitPanel-handle").first.bounding_box()
    page.mouse.move(edge["x"], 400)
    page.mouse.down()
    page.mouse.move(edge["x"] + 130, 400)
    page.mouse.up()
    cells["ask-text"].evaluate("cell => cell.scrollIntoView()")
    page.mouse.move(0, 0)
    save("notebook", page)

    lab.command("application:toggle-left-area")
    page.set_viewport_size({"width": 1100, "height": 800})
    for name in ("timeline", "diff"):
        save(name, cells[name].locator(".axon-view"))
    assert not lab.errors, lab.errors


def main():
    for name in [name for name in os.environ if name.startswith("AXON_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        folder = Path(temporary).resolve()
        store = str(folder / "store.duckdb")
        os.environ.update(AXON_HOME=str(folder / "home"), AXON_STORE=store, AXON_AUTHOR="demo")
        os.environ["AXON_MODE"] = "replay"
        browser = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium")
        )
        with contextlib.chdir(shutil.copytree(ROOT / "notebooks", folder / "axon-demo")):
            lab = Lab(browser, folder / "jupyter")
            try:
                shoot(lab)
            finally:
                with contextlib.redirect_stdout(io.StringIO()):  # the server's log
                    lab.stop()
                connect(store).close()


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    main()
