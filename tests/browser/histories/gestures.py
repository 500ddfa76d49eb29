"""What people do to a notebook. Each gesture takes a `History`, and returns False if it cannot be done now.

The first cell loads the extension, and gestures leave it in its place.
"""

import os
from unittest import mock

from axon_nb import axon
from tests.browser.histories.page import Call, is_magic, read_page
from tests.support.kernels import LOAD

MAX_CELLS = 9
MAX_NOTEBOOKS = 3
GESTURES = {}


def gesture(weight):
    def register(function):
        GESTURES[function] = weight
        return function

    return register


def count(history):
    return len(history.notebook.ids())


def any_index(history):
    """The index of a cell of any type, or None if only the first is left."""
    return history.random.choice(range(1, count(history)) or [None])


def any_cell(history, suits=lambda cell: True):
    return history.random.choice([cell for cell in history.writer.page[1:] if suits(cell)] or [None])


def command(history, name, index=None):
    history.notebook.command(f"notebook:{name}", index)
    history.did(name if index is None else f"{name} at index {index}")


def type_over(history, index, text):
    history.notebook.js(
        """
        const cell = panel.content.widgets[panel.content.activeCellIndex = arg];
        await cell.ready;
        panel.content.mode = 'edit';
        cell.editor.focus();
        cell.editor.editor.dispatch({ selection: { anchor: 0, head: cell.model.sharedModel.source.length } });
        """,
        index,
    )
    keyboard = history.lab.page.keyboard
    keyboard.insert_text(text) if text else keyboard.press("Backspace")
    history.did(f"type {text!r} at index {index}")


def run(history, cell, how="run"):
    """Run one cell, or all if `cell` is None, while the model does as its `mode` says."""
    notebook, log = history.notebook, history.log
    notebook.start("notebook:run-cell" if cell else "notebook:run-all-cells", cell and cell.index)
    if log.mode == "stall":
        notebook.js("window.isDone = false; window.started.finally(() => window.isDone = true)")
        while not (log.stalled.wait(0.02) or notebook.js("return window.isDone")):
            pass
        if log.stalled.is_set():
            notebook.js("await panel.sessionContext.session.kernel.interrupt()")
    notebook.finish()
    notebook.wait_for_cells()  # the command ends at the first error, but later cells may still run
    history.did(f"{how} {f'cell {cell.number}' if cell else 'all'}", [cell] if cell else history.writer.page)


def press(history, cell, action):
    """Click a button of a cell's bar, and wait for what it starts."""
    history.notebook.cell(cell.index).locator(f"[data-action={action}]").click()
    read_page(history.notebook)  # the click may wait for the server before it runs anything
    history.notebook.wait_for_cells()


def can_press(history, cell, action):
    return history.notebook.cell(cell.index).locator(f"[data-action={action}][aria-disabled=false]").count()


def edit(history):
    """Reword a cell, move it to the other thread, or replace its text. Gives the cell, if there is one."""
    if not (cell := any_cell(history)):
        return None
    text, roll = history.new_text(), history.random.random()
    if len(cell.calls) == 1 and roll < 0.8:
        (thread, prompt), form = cell.calls[0], Call.as_magic if is_magic(cell.text) else Call.as_python
        text = form(Call("" if thread else "t", prompt) if roll < 0.2 else Call(thread, history.new_prompt()))
    type_over(history, cell.index, text)
    return history.writer.page[cell.number - 1]


def add(history, index):
    """Insert a cell below `index`, and type in it."""
    command(history, "insert-cell-below", index)
    type_over(history, index + 1, history.new_text())
    return next(cell for cell in history.writer.page if cell.index == index + 1)


@gesture(4)
def type_only(history):
    return bool(edit(history))


@gesture(5)
def type_and_run(history):
    return bool(cell := edit(history)) and run(history, cell)


@gesture(10)
def run_one(history):
    return bool(cell := any_cell(history)) and run(history, cell)


@gesture(5)
def run_all(history):
    run(history, None)


@gesture(8)
def add_at_the_end(history):
    return count(history) < MAX_CELLS and run(history, add(history, count(history) - 1))


@gesture(4)
def insert(history):
    if count(history) >= MAX_CELLS:
        return False
    cell = add(history, history.random.randrange(count(history)))
    return history.random.random() < 0.5 or run(history, cell)


@gesture(2)
def empty(history):
    return bool(cell := any_cell(history, lambda cell: cell.text)) and type_over(history, cell.index, "")


@gesture(3)
def move(history):
    if count(history) < 3:
        return False
    index, to = history.random.sample(range(1, count(history)), 2)
    history.notebook.move(index, to)
    return history.did(f"move index {index} to {to}")


@gesture(2)
def delete(history):
    return bool(index := any_index(history)) and command(history, "delete-cell", index)


@gesture(2)
def undo_cell_action(history):
    command(history, "undo-cell-action")


@gesture(3)
def undo_typing(history):
    typed = history.notebook.js("return cells.map(cell => cell.sharedModel.canUndo())")
    if not (cell := any_cell(history, lambda cell: typed[cell.index])):
        return False
    history.notebook.js("panel.content.widgets[arg].editor.undo()", cell.index)
    return history.did(f"undo in cell {cell.number}")


@gesture(4)
def cut_or_copy_and_paste(history):
    if count(history) >= MAX_CELLS or not (index := any_index(history)):
        return False
    command(history, history.random.choice(["cut-cell", "copy-cell"]), index)
    if history.random.random() < 0.2:
        undo_cell_action(history)
    history.turn_to(history.random.choice([history.writer, *history.writers]))
    return command(history, "paste-cell-below", history.random.randrange(count(history)))


@gesture(2)
def split(history):
    if not (cell := any_cell(history, lambda cell: "\n" in cell.text)):
        return False
    place = {"index": cell.index, "line": cell.text.count("\n"), "column": 0}
    history.notebook.js("panel.content.widgets[arg.index].editor.setCursorPosition(arg)", place)
    return command(history, "split-cell-at-cursor", cell.index)


@gesture(2)
def merge(history):
    last = count(history) - 1
    return last > 1 and command(history, "merge-cell-below", history.random.randrange(1, last))


@gesture(2)
def change_type(history):
    code = {cell.index for cell in history.writer.page}
    others = sorted(set(range(count(history))) - code)
    index = history.random.choice(others) if others else any_index(history)
    return bool(index) and command(history, f"change-cell-to-{'code' if others else 'markdown'}", index)


@gesture(4)
def clear_outputs(history):
    if history.random.random() < 0.25:
        return command(history, "clear-all-cell-outputs")
    cell = any_cell(history, lambda cell: cell.output)
    return bool(cell) and command(history, "clear-cell-output", cell.index)


@gesture(3)
def ask_again(history):
    if not (cell := any_cell(history, lambda cell: can_press(history, cell, "ask-again"))):
        return False
    press(history, cell, "ask-again")
    return history.did(f"ask again in cell {cell.number}", [cell], asks_again=True)


@gesture(8)
def switch_answer(history):
    page = history.writer.page
    choices = [(cell, way) for cell in page for way in ("previous", "next") if can_press(history, cell, way)]
    if not choices:
        return False
    cell, way = history.random.choice(choices)
    press(history, cell, way)
    return history.did(f"show the {way} answer of cell {cell.number}")


@gesture(15)
def run_stale_cells(history):
    page = history.writer.page
    if not (cell := any_cell(history, lambda cell: cell.error == "StaleContext")):
        return False
    above = page[: cell.number - 1]
    if any(each.marked for each in above):
        above = [each for each in above if each.marked or each.error == "StaleContext"]
    press(history, cell, "run-stale")
    return history.did(f"click the button of cell {cell.number}", [*above, cell])


@gesture(5)
def interrupt_or_fail(history):
    if not (cell := edit(history) if history.random.random() < 0.7 else any_cell(history)):
        return False
    log = history.log
    log.stalled.clear()
    log.released.clear()
    log.mode, how = history.random.choice(
        [("stall", "run and interrupt"), ("fail", "meet a failing server in")]
    )
    run(history, history.random.choice([cell, cell, None]), how)
    log.mode = "answer"
    return log.released.set()


@gesture(3)
def save(history):
    history.notebook.save()
    history.did("save")


@gesture(3)
def revert(history):
    history.notebook.js("await panel.context.revert()")
    history.did("reload from disk")


@gesture(2)
def rename(history):
    name = f"{history.new_name('renamed')}.ipynb"
    history.notebook.rename(f"{history.folder.name}/{name}")
    history.writer.names.append(name)
    history.did(f"renamed from {history.writer.names[-2]}")


@gesture(2)
def restart(history):
    if history.random.random() < 0.5:
        history.notebook.restart_and_run_all()
        return history.did("restart and run all", history.writer.page)
    history.notebook.restart()
    return run(history, history.writer.page[0], "restart and run")


def open_another(history, name, sources=None):
    history.open(name, sources, shares_kernel=history.random.random() < 0.6)
    run(history, history.writer.page[0])


@gesture(2)
def duplicate(history):
    if len(history.writers) >= MAX_NOTEBOOKS:
        return False
    save(history)
    copy = "return (await app.serviceManager.contents.copy(panel.context.path, arg)).name"
    return open_another(history, history.notebook.js(copy, history.folder.name))


@gesture(2)
def second_notebook(history):
    if len(history.writers) >= MAX_NOTEBOOKS:
        return False
    open_another(history, f"{history.new_name('second')}.ipynb", [LOAD, history.new_text("t")])
    return run(history, history.writer.page[1])


@gesture(7)
def turn_to_another(history):
    others = [writer for writer in history.writers if writer is not history.writer]
    return bool(others) and history.turn_to(history.random.choice(others))


@gesture(3)
def script(history):
    """The test's own process is a script: it has no kernel."""
    log, writer, prompt = history.log, history.writer, history.new_prompt()
    log.writer = history.script
    with mock.patch.dict(os.environ, AXON_PROJECT=str(history.folder)):
        reply = axon.request_sync(prompt, thread="t").text
    log.writer = writer
    history.oracle.skip_requests()
    history.lines.append(f"a script asks {prompt} on thread t after {log.requests[-1].history}: {reply}")
