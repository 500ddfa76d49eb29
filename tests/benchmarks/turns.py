"""A live turn, streamed and stored, beside the peers' turns."""

from contextlib import ExitStack
from functools import partial

from tests.benchmarks import processes, prose, stores
from tests.benchmarks.timing import Row, interleaved, median

DEPTHS = (10, 100, 1_000)
ROUNDS, RUNS = 3, 5
PEERS = {"langgraph": ("LangGraph", 1), "openai-agents": ("openai-agents",), "jupyter-ai": ("jupyter-ai",)}


def messages(turns):
    pairs = prose.conversation(turns)
    return [{"role": ("user", "assistant")[at], "content": pair[at]} for pair in pairs for at in (0, 1)]


def measure(thread, earlier, side):
    total, result = side("turn", thread, prose.passage())
    text = result.pop("text")
    assert len(text) > 990 and int(text.split()[0]) > 2 * earlier, f"Part of the work was left out: {text}"
    return {"total": total, "own": total - sum(result.values()), **result}


def rows():
    # Each turn deepens its thread, so a round starts a little short of the depth, on a new thread.
    short = 1 + RUNS // 2
    names = {depth: [f"{depth}-{n}" for n in range(ROUNDS)] for depth in DEPTHS}
    for depth in DEPTHS:
        stores.fill(stores.use("turns"), names[depth], depth - short)
    with ExitStack() as stack:
        sides = [stack.enter_context(processes.side(name)) for name in ("ours", *PEERS)]
        for depth in DEPTHS:
            rounds = []
            for thread in names[depth]:
                for peer in sides[1:]:
                    peer("seed", thread, messages(depth - short))
                rounds.append(interleaved(partial(measure, thread, depth - short), sides, RUNS))
            ours, *others = map(median, zip(*rounds, strict=True))
            for other, peer in zip(others, PEERS.values(), strict=True):
                yield Row(f"live turn after {depth:,}", ours["total"], other["total"], *peer)
            whole = f"the whole turn (provider {ours['provider']:.1f}, commit {ours['commit']:.1f})"
            yield Row(f"our own share after {depth:,}", ours["own"], ours["total"], whole, 0.25)
