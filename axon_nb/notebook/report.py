"""A notebook that has run, as one HTML page which loads nothing from the network."""

import re
from pathlib import Path
from typing import Any

from jinja2 import pass_context
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode

from axon_nb.views import markdown, maths, page

# The browser enforces it, so it also holds for what the notebook's own outputs and Markdown would load.
POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"

_TEMPLATE = """{% extends 'lab/index.html.j2' %}
{% block html_head_js %}<meta http-equiv="Content-Security-Policy" content="POLICY">{% endblock %}
{% block html_head_js_mathjax %}{% endblock %}
{% block html_head_js_mermaidjs %}{% endblock %}
{% block html_head_css %}<style>math[display=block]{margin:.8em 0}</style>{% endblock %}
{% block data_latex scoped %}
<div class="jp-RenderedHTMLCommon jp-OutputArea-output">{{ output.data['text/latex'] | latex2html }}</div>
{% endblock %}
""".replace("POLICY", POLICY)
_MAY_LOAD = re.compile(r"""<script|<[a-z]+\s[^<>]*\bsrc="(?:https?:)?//|<pre class=.mermaid""")


def html(notebook: NotebookNode, folder: Path, title: str, *, no_input: bool, online: bool) -> str:
    """Images in `folder` are embedded. An `online` page is nbconvert's own, with its remote scripts."""
    options = dict.fromkeys(("exclude_input", "exclude_input_prompt", "exclude_output_prompt"), no_input)
    exporter = HTMLExporter(embed_images=True, **options)
    if not online:
        exporter.raw_template = _TEMPLATE
        exporter.register_filter("markdown2html", _markdown_to_html)
        exporter.register_filter("latex2html", _latex_to_html)
        # Without their state, widgets are shown in their static form.
        metadata = {key: value for key, value in notebook.metadata.items() if key != "widgets"}
        notebook = NotebookNode(notebook, metadata=NotebookNode(metadata))
    text, _ = exporter.from_notebook_node(notebook, {"metadata": {"name": title, "path": str(folder)}})
    return str(text)


def may_need_network(text: str) -> bool:
    """Whether a page has a script, a remote image or a diagram, any of which may come out blank."""
    return bool(_MAY_LOAD.search(text))


class _Renderer(IPythonRenderer):
    """Formulas become MathML, where nbconvert leaves them for MathJax."""

    def inline_math(self, body: str) -> str:
        return maths.mathml(body, display=False) or super().inline_math(body)

    def block_math(self, body: str) -> str:
        return maths.mathml(body, display=True) or super().block_math(body)

    def latex_environment(self, name: str, body: str) -> str:
        tex = rf"\begin{{{name}}}{body}\end{{{name}}}"
        return maths.mathml(tex, display=True) or super().latex_environment(name, body)


@pass_context
def _markdown_to_html(context: Any, source: str) -> str:
    renderer = _Renderer(
        escape=False,
        attachments=context.get("cell", {}).get("attachments"),
        embed_images=True,
        path=context["resources"]["metadata"]["path"],
    )
    return MarkdownWithMath(renderer).render(source)


def _latex_to_html(source: str) -> str:
    """Such an output is text with formulas in it, or one bare environment."""
    is_bare = source.lstrip().startswith(r"\begin")
    return page.page(markdown.render(f"$${source.strip()}$$" if is_bare else source))
