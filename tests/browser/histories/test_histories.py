"""Seeded random histories of what people do in JupyterLab, judged by the page and the model's log alone.

HISTORY_SEED is the first seed, HISTORY_COUNT the number of histories, and HISTORY_STEPS the length of each.
"""

import os
import time
import traceback

import pytest

from tests.browser.histories.gestures import GESTURES, run, save, type_over
from tests.browser.histories.history import History
from tests.browser.histories.page import COUNT_REQUESTS, is_broken
from tests.support.kernels import LOAD, cli

FIRST = int(os.environ.get("HISTORY_SEED", "1"))
COUNT = int(os.environ.get("HISTORY_COUNT", "4"))
STEPS = int(os.environ.get("HISTORY_STEPS", "20"))


def play(history):
    history.open("first.ipynb", [LOAD, *(history.new_text() for _ in range(4))])
    run(history, None)
    save(history)
    for _ in range(STEPS):
        while history.random.choices(list(GESTURES), GESTURES.values())[0](history) is False:
            pass
    check_run_all(history)


def check_run_all(history):
    """After Run All, nothing is stale, a second one asks nothing, and the saved file replays elsewhere."""
    for cell in history.writer.page:
        if is_broken(cell.text):
            type_over(history, cell.index, history.new_text())
    run(history, None)
    if unsettled := [cell.number for cell in history.writer.page if cell.marked or cell.error]:
        history.fail("replay", f"Run All left cells {unsettled} marked or failed")
    asked = len(history.log.requests)
    run(history, None)
    save(history)
    check = cli("run", history.notebook.path, "--check", check=False)
    if check.returncode:
        history.fail("replay", f"axon run --check failed: {check.stdout}{check.stderr}")
    if len(history.log.requests) > asked:
        history.fail("replay", "the second Run All, or the check, asked the model")


@pytest.mark.timeout(120 + 10 * STEPS * COUNT)
def test_random_histories(model, lab):
    # The switcher loads only for cells in view.
    lab.page.set_viewport_size({"width": 900, "height": 3000})
    lab.page.add_init_script(COUNT_REQUESTS)
    lab.start()
    reports = []
    for seed in range(FIRST, FIRST + COUNT):
        history, started = History(lab, seed), time.monotonic()
        model.default = history.log
        try:
            play(history)
        except Exception:
            history.fail("error", traceback.format_exc())
        history.close()
        seconds, asked = time.monotonic() - started, len(history.log.requests)
        print(f"Seed {seed}: {len(history.faults)} faults, {asked} requests, {seconds:.0f} s", flush=True)
        if history.faults:
            again = f"HISTORY_SEED={seed} HISTORY_COUNT=1 HISTORY_STEPS={STEPS}"
            reports.append("\n".join([f"Seed {seed} failed. Repeat it with {again}", *history.lines]))
    if reports:
        pytest.fail("\n\n".join(reports), pytrace=False)
