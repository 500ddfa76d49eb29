"""What a person sees in a notebook: each code cell's text, its outputs as plain text, and its mark."""

import re
from dataclasses import dataclass
from typing import NamedTuple

PYTHON_CALL = re.compile(r"""print\(axon\.request_sync\("(.*?)"(?:, thread="(\w+)")?\)\)""")
REPLY = re.compile(r"reply-\d+")

# Lab takes `fetch` when it loads, so this must run before it.
COUNT_REQUESTS = """
    const send = window.fetch;
    window.axonRequests = 0;
    window.fetch = (request, ...rest) => {
        if (!String(request.url).includes('/axon/api/')) return send(request, ...rest);
        window.axonRequests++;
        return send(request, ...rest)
            .then(async response => { await response.clone().text(); return response })
            .finally(() => window.axonRequests--);
    };
"""
READ_WHEN_SETTLED = """
    const isBusy = () => window.axonRequests || panel.node.querySelector('.axon-mark[aria-busy=true]')
        || panel.content.widgets.some(cell => !cell.editor);
    const deadline = Date.now() + 60000;
    for (let calm = 0; calm < 3; calm = isBusy() ? 0 : calm + 1) {
        if (Date.now() > deadline) throw new Error('The marks did not settle.');
        await new Promise(requestAnimationFrame);
    }
    const plain = output => output.ename ? `${output.ename}: ${output.evalue}`
        : [output.text ?? output.data['text/plain'] ?? ''].flat().join('');
    return panel.content.widgets.flatMap(({ model, node }, index) => {
        if (model.type !== 'code') return [];
        const outputs = model.outputs.toJSON();
        return {
            index,
            // Cut, undo and paste leave two cells with one id.
            id: `${model.id} ${cells.slice(0, index).filter(cell => cell.id === model.id).length}`,
            text: model.sharedModel.source,
            output: outputs.map(plain).join('\\n'),
            error: outputs.find(output => output.ename)?.ename ?? '',
            cleared: !outputs.length && model.executionCount === null,
            marked: !!node.querySelector('.axon-mark[data-mark=stale]'),
        };
    });
"""


class Call(NamedTuple):
    thread: str  # "" is the notebook's own
    prompt: str

    def as_magic(self):
        return f"%%axon{self.thread and f' thread={self.thread}'}\n{self.prompt}"

    def as_python(self):
        thread = self.thread and f', thread="{self.thread}"'
        return f'print(axon.request_sync("{self.prompt}"{thread}))'


def is_magic(text):
    return text.lstrip().startswith("%%axon")


def calls_in(text):
    """The calls that a cell with this text makes. Python stops at a `%%axon` line that was merged into it."""
    if is_magic(text):
        line, _, body = text.strip().partition("\n")
        return [Call(line.partition("thread=")[2], body.strip("\n"))] if body else []
    return [Call(thread, prompt) for prompt, thread in PYTHON_CALL.findall(text.partition("%%axon")[0])]


def is_broken(text):
    """Whether a split or merge has left text that cannot run."""
    return not calls_in(text) if is_magic(text) else "%%axon" in text


@dataclass(frozen=True)
class Cell:
    number: int  # from 1 among the code cells, as outputs count them
    index: int
    id: str
    text: str
    output: str
    error: str
    cleared: bool
    marked: bool

    @property
    def calls(self):
        return calls_in(self.text)

    @property
    def replies(self):
        return REPLY.findall(self.output)

    @property
    def says_stale(self):
        return bool(re.search(r"\bstale\b", self.output, re.IGNORECASE))

    def __str__(self):
        state = " (marked)" * self.marked + " (cleared)" * self.cleared
        return f"cell {self.number}{state}: {self.text!r} -> {self.output!r}"


def read_page(notebook):
    """The code cells, once the extension has drawn its marks."""
    return [Cell(number, **cell) for number, cell in enumerate(notebook.js(READ_WHEN_SETTLED), 1)]
