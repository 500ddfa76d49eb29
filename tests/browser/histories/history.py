"""One history: its folder, its open notebooks, and the record of its steps with the oracle's verdicts."""

import random

from tests.browser.histories.context import SCRIPT
from tests.browser.histories.model_log import ModelLog, Writer
from tests.browser.histories.oracle import Oracle
from tests.browser.histories.page import Call, read_page

CLOSE_ALL = """async () => {
    const app = window.jupyterapp;
    for (const widget of [...app.shell.widgets('main')]) if (widget.context) widget.dispose();
    await app.serviceManager.sessions.shutdownAll();
}"""
END_UNDO_STEPS = "for (const each of [panel.model, ...cells]) each.sharedModel.undoManager?.stopCapturing()"


class History:
    def __init__(self, lab, seed):
        self.lab, self.seed = lab, seed
        self.random = random.Random(seed)
        self.folder = lab.root / f"seed{seed}"
        (self.folder / ".git").mkdir(parents=True)  # which makes it a project, with threads of its own
        self.log = ModelLog()
        self.oracle = Oracle(self.log)
        self.script = Writer([SCRIPT])
        self.writers = []
        self.lines = []
        self.faults = []
        self._names = 0

    @property
    def writer(self):
        """The notebook that the person is working in."""
        return self.log.writer

    @property
    def notebook(self):
        return self.writer.notebook

    def new_name(self, stem):
        self._names += 1
        return f"{stem}{self._names}"

    def new_prompt(self):
        """A prompt is also a line of Python, so that most halves of a split cell can still run."""
        return f"'{self.new_name(f'{self.seed}q')}'"

    def new_text(self, thread=None):
        """The text of a cell that asks something new."""

        def call():
            return Call(self.random.choice(["", "t"]) if thread is None else thread, self.new_prompt())

        kind = self.random.choices(["magic", "two lines", "python", "two calls"], [12, 3, 4, 1])[0]
        if kind in ("magic", "two lines"):
            return call().as_magic() + (f"\n{self.new_prompt()}" if kind == "two lines" else "")
        return "\n".join(call().as_python() for _ in range(1 if kind == "python" else 2))

    def open(self, name, sources=None, shares_kernel=False):
        beside = self.notebook if shares_kernel else None
        notebook = self.lab.open(sources, f"{self.folder.name}/{name}", beside)
        self.writers.append(Writer([name], notebook))
        self.log.writer = self.writers[-1]
        self.did(f"open it{', on the same kernel' * shares_kernel}")

    def turn_to(self, writer):
        if writer is not self.writer:
            self.log.writer = writer
            writer.notebook.js("app.shell.activateById(panel.id)")
            self.did("turn to it")

    def did(self, what, ran=(), asks_again=False):
        """Record a step in the current notebook, which `ran` these cells, and have the oracle judge it."""
        writer = self.writer
        self.lines.append(f"{writer}: {what}")
        before, writer.page = writer.page, read_page(writer.notebook)
        writer.notebook.js(END_UNDO_STEPS)  # or Lab would merge steps that come within half a second
        self.lines += [f"      {cell}" for cell in writer.page[1:] if cell not in before]
        for fault in self.oracle.judge(writer, before, {cell.id for cell in ran}, asks_again):
            self.fail(*fault)

    def fail(self, kind, message):
        if (kind, message) not in self.faults:
            self.faults.append((kind, message))
            self.lines.append(f"  FAULT ({kind}): {message}")

    def close(self):
        self.log.released.set()
        self.lab.page.evaluate(CLOSE_ALL)
