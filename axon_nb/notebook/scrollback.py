"""The code that this kernel has run and what it printed, for `--above` and `%axon fix`."""

import re
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from axon_nb.agent.secrets import hide
from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Json

MAX_DISPLAYS = 20
_OURS = re.compile(r"^[ \t]*%axon\b.*\n?", re.MULTILINE)


class Scrollback:
    """Each cell's latest run. It leaves out axon's own cells and outputs, which change with every run."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._displays: list[Json] = []
        earlier = list(enumerate(shell.history_manager.input_hist_raw))[1:-1]
        self._cells: dict[str, Json] = {f"#{count}": self._cell(code, count) for count, code in earlier}
        self._failed = self._error = ""
        shell.events.register("post_run_cell", self._keep)
        if hasattr(shell.display_pub, "register_hook"):
            shell.display_pub.register_hook(self._see)

    def _see(self, message: Json) -> Json:
        data = message["content"].get("data", {})
        is_ours = str(data.get("text/html", "")).startswith('<div class="ax')
        if (
            message["header"]["msg_type"] == "display_data"
            and not is_ours
            and len(self._displays) < MAX_DISPLAYS
        ):
            self._displays.append(
                {"output_type": "display_data", "data": {"text/plain": data.get("text/plain", "")}}
            )
        return message

    def _keep(self, result: Any) -> None:
        displays, self._displays = self._displays, []
        if result is None or not result.info.store_history:
            return
        key, code = result.info.cell_id or f"#{result.execution_count}", result.info.raw_cell
        self._cells.pop(key, None)
        if not code.lstrip().startswith(("%%axon", "%axon")):
            self._cells[key] = cell = self._cell(code, result.execution_count, displays)
            if error := result.error_before_exec or result.error_in_exec:
                self._failed, self._error = code, _traceback(error)
                cell["outputs"].append({"output_type": "stream", "name": "stderr", "text": self._error})

    def _cell(self, code: str, count: int, displays: Sequence[Json] = ()) -> Json:
        outputs: list[Json] = []
        for kept in self._shell.history_manager.outputs.get(count, ()):
            if kept.output_type == "out_stream" and "%load_ext" not in code:  # "already loaded", at times
                outputs.append({"output_type": "stream", "name": "stdout", "text": kept.bundle["stream"]})
            elif kept.output_type == "execute_result" and '<div class="ax' not in kept.bundle.get(
                "text/html", ""
            ):
                outputs.append(
                    {
                        "output_type": "execute_result",
                        "data": {"text/plain": kept.bundle.get("text/plain", "")},
                    }
                )
        code = _OURS.sub("", code)  # `%axon config` may hold a key
        return {"cell_type": "code", "source": code, "outputs": [*outputs, *displays]}

    def above(self, order: Sequence[str] | None) -> str:
        """`order` is the ids of the cells above, where the front end gives them."""
        from axon_nb.context import notebook_text

        early = (key for key in self._cells if key.startswith("#"))
        keys = list(self._cells) if order is None else [*early, *order]
        return hide(notebook_text(self._cells[key] for key in keys if key in self._cells))

    def failure(self) -> str:
        from axon_nb.context import notebook_text

        if not self._failed:
            raise UsageError("No cell has failed since axon_nb was loaded. Run the failing cell first.")
        output = {"output_type": "stream", "name": "stderr", "text": self._error}
        return hide(
            notebook_text([{"cell_type": "code", "source": _OURS.sub("", self._failed), "outputs": [output]}])
        )


def _traceback(error: BaseException) -> str:
    """Without paths, process ids or libraries' frames, so that it is the same on every machine."""
    if isinstance(error, SyntaxError):
        return f"{(error.text or '').rstrip()}\n{type(error).__name__}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        f for f in frames if "site-packages" not in f.filename and not f.filename.startswith(sys.base_prefix)
    ]
    return "\n".join(
        [*(f"in {frame.name}: {frame.line}" for frame in own[-20:]), f"{type(error).__name__}: {error}"]
    )
