import asyncio

import pytest

from axon_nb.core.errors import UsageError
from axon_nb.llm import window
from tests.support.servers import MODELS


def of(name):
    return asyncio.run(window.of(name))


def test_listed_windows_need_no_key():
    assert all(of(name) >= 200_000 for name in MODELS.values())
    assert [of(name) for name in ("openai:unheard-of", "nobody:model", "bare", "groq:absent")] == [None] * 4


def test_a_servers_window_is_unknown_until_it_is_set(model, monkeypatch):
    assert of("test-model") is None and of("local") == 8192
    monkeypatch.setenv("AXON_LOCAL_CONTEXT", "2048")
    assert of("local:any/model") == 2048
    monkeypatch.setenv("AXON_CONTEXT_WINDOW", "4096")
    assert of("test-model") == 4096 and model.count == 0
    monkeypatch.setenv("AXON_CONTEXT_WINDOW", "4k")
    with pytest.raises(UsageError, match="whole number"):
        of("test-model")


def test_estimates_allow_for_other_scripts():
    assert window.estimate("日本語" * 100) > 300 > window.estimate("abc" * 100) > 300 / 4
    assert window.estimate("\ud800")
