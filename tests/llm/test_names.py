import contextlib
import subprocess
import sys

import pytest

from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Usage
from axon_nb.llm import local, names
from tests.support.servers import MODELS


@pytest.fixture
def embedded(model, monkeypatch):
    @contextlib.asynccontextmanager
    async def serve(name, **options):
        yield local.Endpoint(model.url, "local-key", "small", 8192, takes_tools=False)

    monkeypatch.setattr(local, "serve", serve)


@pytest.mark.parametrize("name", ["llama3:8b", "mistral:7b", "org/model", "test"])
def test_a_servers_model_keeps_its_name(chat, model, name):
    chat.ask(model=name)
    assert model.requests[-1].model == chat.draft.model == names.canonical(name) == name


def test_the_model_set_beside_a_server_never_goes_elsewhere(chat, model, monkeypatch):
    monkeypatch.setenv("AXON_MODEL", MODELS["anthropic"])
    chat.ask(model=MODELS["anthropic"])
    assert (model.requests[-1].format, model.requests[-1].model) == ("chat", MODELS["anthropic"])


def test_a_local_model_without_tools_is_not_asked(chat, embedded, model):
    assert "cannot use tools" in chat.fail(model="local:any/model", tools=["sql"], kind=UsageError)
    assert model.count == 0


def test_a_server_with_no_model(chat, embedded, monkeypatch):
    monkeypatch.delenv("AXON_MODEL")
    assert "Set AXON_MODEL" in chat.fail(model="local", kind=UsageError)
    assert chat.ask(model="local", named=True) == "answer 1 to hi"


def test_a_local_model_is_free_and_has_default_instructions(chat, model, embedded, monkeypatch):
    monkeypatch.setenv("AXON_BUDGET", "0")
    chat.ask(model="local")
    assert chat.draft.model == names.canonical("local") == local.STARTER
    assert chat.draft.usage == Usage(10, 5, 0, 0.0)
    assert model.said()[0] == ("system", local.INSTRUCTIONS)
    chat.ask(model="local", system="Mine.")
    assert model.said()[0] == ("system", "Mine.")


@pytest.mark.parametrize("url", ["localhost:11434", "ftp://127.0.0.1", "http://127.0.0.1:port", "http://["])
def test_a_bad_address(chat, monkeypatch, url):
    monkeypatch.setenv("AXON_BASE_URL", url)
    assert "not a web address" in chat.fail(kind=UsageError)


def test_a_key_that_cannot_be_a_header(chat, monkeypatch):
    monkeypatch.setenv("AXON_API_KEY", "secret\nkey")
    assert "secret" not in chat.fail(kind=UsageError)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("antropic:claude", "Did you mean 'anthropic'?"),
        ("gpt-6.1-sol", "Did you mean 'openai:gpt-6.1-sol'?"),
        ("llama3:8b", "AXON_BASE_URL"),
        ("test", "provider:model"),
        ("openai:", "provider:model"),
        (" ", "empty"),
    ],
)
def test_an_unknown_name(chat, monkeypatch, name, remedy):
    monkeypatch.delenv("AXON_BASE_URL")
    assert remedy in chat.fail(model=name, kind=UsageError)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google"])
def test_a_missing_key_and_then_a_new_one(chat, model, monkeypatch, provider):
    name, variable = MODELS.get(provider, MODELS["responses"]), f"{provider.upper()}_API_KEY"
    monkeypatch.delenv(variable)
    with monkeypatch.context() as patch:
        if provider == "openai":  # at another address, a key is optional
            patch.setattr("pydantic_ai.providers.openai.os", type("os", (), {"environ": {}}))
        assert variable in chat.fail(model=name, kind=UsageError)
    for key in ("first-key", "second-key"):
        monkeypatch.setenv(variable, key)
        chat.ask(model=name)
        assert key in str(model.requests[-1].headers)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"temprature": 1}, "Did you mean 'temperature'?"),
        ({"temperature": "hot"}, "must be a number"),
        ({"max_tokens": 0}, "above 0"),
        ({"extra_headers": {}}, "not a model setting"),
    ],
)
def test_a_bad_setting_makes_no_call(chat, model, settings, remedy):
    assert remedy in chat.fail(kind=UsageError, **settings)
    assert model.requests == []


def test_a_new_process(providers):
    """Light imports, an interrupt during the heavy ones, a missing extra, and nothing printed."""
    code = """
import asyncio, sys, threading
from axon_nb.llm import budget, names
from axon_nb.llm.ask import ask
from axon_nb.llm.request import Request
from axon_nb.core.draft import Draft
from axon_nb.core.turns import Entry

names.canonical("local"), budget.spent()
assert not {"pydantic", "pydantic_ai", "openai", "genai_prices"} & sys.modules.keys()
importing, released = threading.Event(), threading.Event()

class Stall:
    def find_spec(self, name, *args):
        if name == "pydantic_ai":
            importing.set()
            assert released.wait(30)

def call(model):
    return ask(Request(Entry("user", "hi"), [], model), Draft())

async def main():
    sys.meta_path.insert(0, Stall())
    task = asyncio.create_task(call("test-model"))
    await asyncio.to_thread(importing.wait)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    released.set()
    await call("test-model")
    assert not {"anthropic", "google.genai"} & sys.modules.keys()
    sys.modules["anthropic"] = None
    print(*await asyncio.gather(call("anthropic:claude-sonnet-4-6"), return_exceptions=True))

asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr == ""
    assert done.stdout == (
        "anthropic:claude-sonnet-4-6 needs a package that is not installed. "
        'Run `pip install "axon-nb[anthropic]"`.\n'
    )


def test_a_server_is_named_by_its_address_alone(monkeypatch):
    def server(url, name="llama3:8b"):
        monkeypatch.setenv("AXON_BASE_URL", url)
        return names.server(name)

    default, own = names.server("openai:gpt-4.1"), server("http://box/v1")
    assert len(own) == 8 and own == server("http://me:password@BOX:80/v1/?key=1")
    assert len({default, own, server("http://box:81/v1"), server("http://box/v2"), server("http://[")}) == 5
    assert server("http://box/v1", "local") == server("http://box/v1", "openai:gpt-4.1") == default
    monkeypatch.setenv("OPENAI_BASE_URL", "http://box/v1")
    assert names.server("openai-chat:gpt-4.1") == own and names.server("anthropic:claude") == default


def test_naming_a_server_survives_a_broken_config_file(home):
    (home / "config").mkdir(parents=True)
    (home / "config" / "config.toml").write_text("not toml")
    assert names.server("llama3:8b") == names.DEFAULT_SERVER
