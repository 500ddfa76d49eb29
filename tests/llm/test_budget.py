import asyncio

import pytest

from axon_nb.core.errors import BudgetError
from axon_nb.llm import budget
from tests.support.servers import MODELS, Reply


@pytest.fixture(autouse=True)
def priced(chat):
    chat.model = MODELS["chat"]  # $2 for a million tokens in, and $8 out


def many(chat, count, **settings):
    async def gather():
        return await asyncio.gather(*(chat.send(**settings) for _ in range(count)), return_exceptions=True)

    return [type(result) for result in chat.run(gather())]


def test_the_budget_stops_calls_until_it_is_raised(chat, model, monkeypatch):
    model.script(Reply(usage=(2_000_000, 125_000)))
    chat.ask()
    assert budget.spent().cost == 5
    assert "$5.0000 of the $5 budget" in chat.fail(kind=BudgetError)
    assert "AXON_BUDGET" in chat.fail(model="test-model", kind=BudgetError)
    assert len(model.requests) == 1
    monkeypatch.setenv("AXON_BUDGET", "6")
    assert chat.ask() == "answer 2 to hi"


def test_a_prompt_that_costs_too_much_is_not_sent(chat, model, monkeypatch):
    monkeypatch.setenv("AXON_BUDGET", "0.1")
    assert "may cost" in chat.fail("word " * 100_000, kind=BudgetError)
    assert model.requests == []


def test_calls_in_flight_count(chat, model, monkeypatch):
    monkeypatch.setenv("AXON_BUDGET", "0.03")
    model.default = Reply(usage=(1, 1000), wait=0.02)
    assert many(chat, 10, max_tokens=1000).count(BudgetError) == 7
    assert len(model.requests) == 3
    assert budget.spent().cost <= 0.03


def test_calls_wait_for_room_rather_than_fail(chat, monkeypatch):
    monkeypatch.setenv("AXON_BUDGET", "0.1")
    assert many(chat, 20) == [str] * 20
    assert any("within the budget" in status for status in chat.statuses)


def test_a_long_reply_stops_at_the_budget(chat, model, monkeypatch):
    monkeypatch.setenv("AXON_BUDGET", "0.1")
    model.script(["word " * 100] * 1000)
    chat.fail(kind=BudgetError)
    assert 20_000 < len(chat.draft.entries[0].text) < 40_000
    assert 0.08 < budget.spent().assumed <= 0.1


def test_calls_with_no_usage_still_use_up_the_budget(chat, model, monkeypatch):
    monkeypatch.setenv("AXON_BUDGET", "0.05")
    model.script(Reply("word " * 2000, usage=None))
    chat.ask()
    assert (budget.spent().cost, budget.spent().unpriced) == (0, 1)
    chat.fail(kind=BudgetError)
