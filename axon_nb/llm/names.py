"""What a model's name means, and where its requests go."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from axon_nb import settings
from axon_nb.core.errors import UsageError
from axon_nb.llm import local
from axon_nb.llm.request import Request

# Other providers' names are also the names of models that servers hold, as in Ollama's `mistral:7b`.
_NEVER_SERVED = ("openai:", "openai-chat:", "openai-responses:", "anthropic:", "google:", "google-cloud:")


@dataclass(frozen=True)
class Target:
    """A model at a hosted provider, or at the compatible server `base_url`. `name` is what users see."""

    name: str
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    served_as: str = ""
    embedded: bool = False
    takes_tools: bool = True


def canonical(model: str) -> str:
    """The name that a turn made by this model carries."""
    return local.canonical(model) if local.is_local(model) else model


def remote(request: Request) -> Target | None:
    """Where the request goes, or None for a local model."""
    name, base_url = request.model, settings.get("base_url")
    if not name.strip():
        raise UsageError(
            "The model's name is empty. Give provider:model, such as openai:gpt-6.1-sol, or local."
        )
    if local.is_local(name):
        if base_url and name == "local" and not (request.named or settings.chosen("model")):
            raise UsageError(
                "AXON_BASE_URL is set, but no model is. Set AXON_MODEL to the name of a model on that "
                "server, or to local."
            )
        return None
    if not base_url or (name.startswith(_NEVER_SERVED) and name != settings.get("model")):
        return Target(name)
    api_key = settings.get("api_key")
    _check_server(base_url, api_key or "")
    return Target(name, base_url, api_key, served_as=name)


def _check_server(base_url: str, api_key: str) -> None:
    try:
        parts = urlsplit(base_url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("AXON_BASE_URL is not a web address. Give one such as http://localhost:11434/v1.")
    if not (api_key.isascii() and api_key.isprintable()):
        raise UsageError("AXON_API_KEY holds a character that no key has. Copy the key again.")
