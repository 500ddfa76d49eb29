"""A live view in a cell's output, served by the kernel."""

from pathlib import Path
from typing import Any, Self

import anywidget
import traitlets
from IPython.core.getipython import get_ipython

from axon_nb.api.browser import Browser
from axon_nb.core.errors import AxonError
from axon_nb.core.turns import Json, new_id
from axon_nb.runtime import Part, runtime
from axon_nb.views import live, page

MIME = "application/vnd.jupyter.widget-view+json"


class ShownWidgets(Part):
    """For each cell's id: the id of the run that last drew widgets there, and those widgets."""

    def __init__(self) -> None:
        self.by_cell: dict[str, tuple[str, list[Widget]]] = {}

    def after_fork(self) -> Self:
        """Keep them: a widget that is garbage collected closes itself in the front end."""
        return self


def _read_static(*names: str) -> str:
    return "".join((Path(__file__).with_name("static") / name).read_text("utf-8") for name in names)


class Widget(anywidget.AnyWidget):
    """Shows one interactive view, and answers its requests from the kernel.

    `view` is the view's state and `still` its static HTML. Pages travel as messages, so the widget state that
    a notebook may save has only ids and the static form.
    """

    _esm = _read_static("view.js", "widget.js")
    _css = _read_static("view.css")
    key = traitlets.Unicode().tag(sync=True)
    view: "traitlets.Dict[str, Any]" = traitlets.Dict().tag(sync=True)
    still = traitlets.Unicode().tag(sync=True)

    def __init__(self, browser: Browser, **traits: Any) -> None:
        super().__init__(**traits)
        self._context = live.Context(browser)
        self.on_msg(self._answer_message)
        self._replace_earlier()

    def _replace_earlier(self) -> None:
        """Close the widgets of this cell's last run, whose state would otherwise go on being saved."""
        shell: Any = get_ipython()
        request = shell.get_parent()
        cell, run = request["metadata"]["cellId"], request["header"]["msg_id"]
        shown = runtime[ShownWidgets].by_cell
        last, widgets = shown.get(cell, (run, []))
        while last != run and widgets:
            widgets.pop().close()
        shown[cell] = run, [*widgets, self]

    def _answer_message(self, _: object, message: Json, buffers: object) -> None:
        serve = live.act if message["route"] == "action" else live.render
        try:
            self.send({"id": message["id"], "reply": serve(self._context, message["body"])})
        except Exception as error:  # the view waits for an answer
            self.send({"id": message["id"], "error": str(error)})
            if not isinstance(error, AxonError):
                raise


def bundle(browser: Browser, state: Json, still: page.Bundle, in_lab: bool) -> Json:
    """Make the static output `still` interactive, with a widget that shows the view `state`.

    In Lab the widget takes over the HTML, as `static/widget.js` explains.
    """
    if in_lab:
        key = Widget(browser, view=state, key=new_id()).key
        return still | {"text/html": f'<axon-output data-key="{key}">{still["text/html"]}</axon-output>'}
    widget = Widget(browser, view=state, still=still["text/html"])
    return {**still, MIME: {"version_major": 2, "version_minor": 1, "model_id": widget.model_id}}
