"""What a call asks, and the hash that says when two calls ask the same."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from axon_nb import settings
from axon_nb.agent.request import SETTINGS, check_settings
from axon_nb.core.errors import UsageError, suggest
from axon_nb.core.hashing import digest
from axon_nb.core.turns import Entry, Json, clean

MAX_PROMPT = 10_000_000
MAX_SAMPLES = 64
OPTIONS = ("thread", "branch", "after", "model", "system", "n", "fresh")


@dataclass(frozen=True)
class Question:
    """`model` and `named` are what the call or `%axon config` stated. `blobs` is base64 by hash.

    A question that is `told` is a message that needs no answer.
    """

    prompt: Entry
    model: str | None = None
    named: Json = field(default_factory=dict)
    sample: int = 0
    fresh: bool = False
    told: bool = False
    blobs: dict[str, str] = field(default_factory=dict)

    @cached_property
    def hash(self) -> str:
        """Covers what the notebook states, and nothing that belongs to the machine."""
        said = {"kind": self.prompt.kind, "text": self.prompt.text, "data": self.prompt.data}
        stated = {"prompt": said, "model": self.model, "named": self.named, "sample": self.sample}
        return digest({key: value for key, value in stated.items() if value})

    @property
    def meta(self) -> Json:
        return {"named_model": self.model} if self.model else {}

    @property
    def chosen_model(self) -> str | None:
        """The model that would answer, unless that is only the default."""
        return settings.get("model_override") or self.model or settings.chosen("model")


def asked(prompt: object, options: Mapping[str, Any]) -> list[Question]:
    """One question for each model and sample."""
    defaults = {name: value for name, value in settings.stated.items() if name not in settings.KNOWN}
    named = {name: value for name, value in (defaults | dict(options)).items() if value is not None}
    models = named.pop("model", None) or settings.stated.get("model")
    samples, fresh = named.pop("n", 1), bool(named.pop("fresh", False))
    check(named)
    if isinstance(models, str):
        models = [model.strip() for model in models.split(",")]
    if models is not None and not (
        isinstance(models, list | tuple) and all(m and isinstance(m, str) for m in models)
    ):
        raise UsageError("model takes a name such as openai:gpt-5, or several with commas between them.")
    models = list(dict.fromkeys(models or [None]))
    if type(samples) is not int or not 0 < samples * len(models) <= MAX_SAMPLES:
        raise UsageError(f"n must be a whole number, and one call gives 1 to {MAX_SAMPLES} answers in all.")
    named = {name: _plain(value) for name, value in named.items()}
    entry = Entry("user", _checked(prompt), settings.author())
    return [
        Question(Entry("user", entry.text, entry.author), model, named, sample, fresh)
        for model in models
        for sample in range(samples)
    ]


def told(text: object, author: str | None, kind: str) -> Question:
    if kind not in ("user", "assistant"):
        raise UsageError(f"A message is of the kind 'user' or 'assistant', not {kind!r}.")
    entry = Entry("user" if kind == "user" else "assistant", _checked(text), author or settings.author())
    return Question(replace(entry, data={"participant": clean(author or kind)}), told=True)


def check(named: Mapping[str, Any]) -> None:
    """Refuse a bad `system`, model setting or option name."""
    if not isinstance(named.get("system", ""), str):
        raise UsageError("system takes text.")
    given = {name: value for name, value in named.items() if name != "system"}
    for name in given.keys() - SETTINGS.keys():
        if hint := suggest(name, [*OPTIONS, "into", *SETTINGS]) if "_" not in name else "":
            raise UsageError(f"{name!r} is not an option.{hint}")
    check_settings(given)
    try:
        digest(given)
    except (TypeError, ValueError, RecursionError):
        raise UsageError(
            "Model settings are stored with the turn, so they must be plain JSON values."
        ) from None


def _plain(value: Any) -> Any:
    """One spelling for values that mean the same, so that they hash alike."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return clean(value) if isinstance(value, str) else list(value) if isinstance(value, tuple) else value


def _checked(prompt: object) -> str:
    if not isinstance(prompt, str):
        raise UsageError(f"A prompt is text, not {type(prompt).__name__}. Pass str(value).")
    if not prompt.strip():
        raise UsageError("The prompt is empty. Write what you want to ask.")
    if len(prompt) > MAX_PROMPT:
        raise UsageError(f"The prompt has over {MAX_PROMPT:,} characters. Send a part of it, or use map.")
    return prompt
