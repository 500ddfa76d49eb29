"""What one turn asks of a model."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from axon_nb.core.errors import UsageError, suggest
from axon_nb.core.turns import Entry, Json, Turn


@dataclass(frozen=True)
class Request:
    """`model` is as the user spelled it. `named` says that the call gave it, and not a setting."""

    prompt: Entry
    history: Sequence[Turn]
    model: str
    system: str | None = None
    settings: Json = field(default_factory=dict)
    may_download: bool = True
    named: bool = False


def _number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


_LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")
_NUMBER = ("a number", _number)
_COUNT = ("a whole number above 0", lambda value: type(value) is int and value > 0)
_TABLE = ("a dict", lambda value: isinstance(value, dict))

# `extra_headers` is left out: settings are stored with the turn, and headers carry keys.
SETTINGS = {
    "temperature": _NUMBER,
    "max_tokens": _COUNT,
    "top_p": _NUMBER,
    "top_k": _COUNT,
    "seed": ("a whole number", lambda value: type(value) is int),
    "presence_penalty": _NUMBER,
    "frequency_penalty": _NUMBER,
    "stop_sequences": (
        "a list of strings",
        lambda value: isinstance(value, list | tuple) and all(isinstance(item, str) for item in value),
    ),
    "thinking": (
        f"True, False or one of {', '.join(_LEVELS)}",
        lambda v: isinstance(v, bool) or v in _LEVELS,
    ),
    "service_tier": ("a name", lambda value: isinstance(value, str)),
    "logit_bias": _TABLE,
    "extra_body": _TABLE,
    "timeout": ("a number of seconds above 0", lambda value: _number(value) and value > 0),
    "max_retries": ("a whole number", lambda value: type(value) is int and value >= 0),
}
_PROVIDER_SETTING = re.compile(
    r"(openai|anthropic|google|bedrock|groq|mistral|openrouter|xai|cerebras|zai)_(?!.*(key$|headers))\w+"
)


def check_settings(settings: Json) -> None:
    """Refuse a name or value that a provider would ignore, or reject obscurely."""
    for name, value in settings.items():
        if name in SETTINGS:
            expected, accepts = SETTINGS[name]
            if not accepts(value):
                raise UsageError(f"{name} must be {expected}, not {value!r:.60}.")
        elif not _PROVIDER_SETTING.fullmatch(name):
            remedy = suggest(name, SETTINGS) or f" Use one of {', '.join(SETTINGS)}."
            raise UsageError(f"{name!r} is not a model setting.{remedy}")
