"""Turning a prompt that has `{{names}}` into questions."""

from collections.abc import Mapping
from typing import Any

from axon_nb.core.templates import Template
from axon_nb.threads import questions
from axon_nb.threads.questions import Question


def resolved(prompt: str | Template, names: Mapping[str, Any], options: Mapping[str, Any]) -> list[Question]:
    """A plain string is sent as it is."""
    if isinstance(prompt, Template):
        prompt = prompt.fill(names, lambda expression, value: str(value))
    return questions.asked(prompt, options)
