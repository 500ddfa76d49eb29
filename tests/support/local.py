"""Real local models. Tests share the user's own model cache, and servers of their own for the whole run."""

import asyncio
import time

import platformdirs
import pytest

from axon_nb.llm import local
from axon_nb.llm.local.process import is_held

TINY = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
# Read now, before a test changes HOME.
MODELS = platformdirs.user_cache_path("axon_nb", appauthor=False) / "models"


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def stop_servers(servers):
    def stopped(folder):
        (folder / "state.json").unlink(missing_ok=True)
        return not is_held(folder / "running")

    until(lambda: all([stopped(folder) for folder in servers.glob("*")]))  # noqa: C419 (tell them all at once)


def endpoint_of(name, may_download=True, say=lambda text: None):
    async def start():
        async with local.serve(name, may_download=may_download, say=say) as endpoint:
            return endpoint

    return asyncio.run(start())


@pytest.fixture(scope="session")
def model_servers(tmp_path_factory):
    servers = tmp_path_factory.mktemp("servers")
    yield servers
    stop_servers(servers)


@pytest.fixture
def use_model(home, model_servers, monkeypatch):
    """A function that fetches and starts a model, makes it the default, and returns its name."""
    MODELS.mkdir(parents=True, exist_ok=True)
    (home / "cache").mkdir(parents=True, exist_ok=True)
    (home / "cache" / "models").symlink_to(MODELS, target_is_directory=True)
    (home / "cache" / "servers").symlink_to(model_servers, target_is_directory=True)

    def use(name):
        endpoint_of(name)
        monkeypatch.setenv("AXON_MODEL", name)
        return name

    return use


@pytest.fixture
def tiny_model(use_model):
    return use_model(TINY)


@pytest.fixture
def small_model(use_model):
    return use_model(SMALL)


@pytest.fixture
def starter_model(use_model):
    return use_model(local.STARTER)
