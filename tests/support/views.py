"""Turns and results for the tests of views and diffs."""

from axon_nb.core.diff import Line, compare
from axon_nb.core.results import Result
from axon_nb.core.turns import Entry, Turn, Usage

HOSTILE = [
    "<script>window.ran = 1</script>",
    '<img src="/probe/img" onerror="window.ran = 1">',
    '"><svg onload="window.ran = 1"><iframe src="/probe/frame"></iframe>',
    "</style><style>@import '/probe/css';</style>",
    "[a](javascript:window.ran=1) [b](JaVa&#115;cript:window.ran=1) <javascript:window.ran=1>",
    "[c](data:text/html,x) [d](/probe/link) [e](//localhost/probe/link)",
    "![f](/probe/image) ![<b onclick=x>](http://localhost/probe/image)",
    '```"><script>window.ran=1</script>\nx\n```',
    "```html\n<script>window.ran = 1</script>\n```",
    r"$\href{javascript:window.ran=1}{x}$ \(\href{/probe/link}{x}\)",
    r"$\style{background:url(/probe/style)}{x}$ $$\bbox[background:url(/probe/box)]{x}$$",
    r"$\text{<img src=/probe/text onerror=window.ran=1>}$ $\text{&lt;script&gt;}$",
    r"$\color{red;background:url(/probe/colour)}{x}$ $\unicode[a;background:url(/probe/font)]{65}$",
    r"\begin{equation}\href{/probe/link}{x}\end{equation} $\require{html}\class{jp-Dialog}{x}$",
    r"$a\) \(\style{background:url(/probe/split)}{x}$",
    "\x1b]52;c;eA==\x07\x1b[2J\x9b31m\r",
]


def turn(prompt="Why?", reply="Because.", *extra, **fields):
    entries = (Entry("user", prompt), *extra, Entry("assistant", reply))
    return Turn(entries, **{"model": "test:small", "usage": Usage(12, 34, 0, 0.00042)} | fields)


def result(of=None, thread="research", branch="main", **fields):
    return Result(of or turn(), thread, "thread-id", branch, **fields)


def diff(left, right):
    return compare(Line("research", "main.1", left), Line("research", "main", right))


def every_view(text):
    """The bundle of each view, with `text` in every place that a user, model or file can fill."""
    from axon_nb.core.draft import Draft
    from axon_nb.views import diff as diff_view
    from axon_nb.views.table import table
    from axon_nb.views.timeline import entries
    from axon_nb.views.turn import Live, answer, calls

    kinds = ("thinking", "tool_call", "tool_result", "artifact", "note", "error")
    extra = [Entry(kind, text, text + "2", {"name": text}) for kind in kinds]
    fields = {"model": text, "author": text, "settings": {text: text}, "id": text}
    full, row = turn(text, text, *extra, **fields), turn(text, text, *extra, batch=text, position=0)
    results = [result(each, text, text, notices=(text,)) for each in (full, row)]
    draft = Draft()
    for entry in full.entries:
        draft.add(entry)
    draft.model = draft.status = text
    changes = compare(Line(text, text, [row, turn()]), Line(text, text, [row, full]))
    return [
        answer(results[0]),
        calls(results),
        Live().bundle([draft]),
        table([text], [[text]]),
        entries([full], text),
        diff_view.bundle(changes),
    ]
