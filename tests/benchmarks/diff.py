"""A diff of two 200-turn branches, against difflib on the same words.

`compare` starts from turns: it aligns them, splits their words and builds spans. difflib is handed the
words already split, and is timed on each branch as one sequence and on turns that are already paired.
"""

import random
import time
from difflib import SequenceMatcher
from functools import partial
from itertools import chain

from axon_nb.core.diff import Line, _split, compare
from tests.benchmarks import prose, stores
from tests.benchmarks.timing import Row, interleaved, timed

RANDOM = random.Random(0)


def reword(text, share):
    """Replace about this share of the words, a phrase at a time."""
    words = text.split()
    phrases = (" ".join(words[start : start + 5]) for start in range(0, len(words), 5))
    return " ".join(prose.passage(RANDOM.randint(10, 50)) if RANDOM.random() < share else p for p in phrases)


def against_difflib(share):
    old = [(prose.passage(120), prose.passage(1_500)) for _ in range(200)]
    new = [(reword(prompt, 0.05), reword(reply, share)) for prompt, reply in old]
    lines = [Line("benchmark", "branch", [stores.turn(*pair) for pair in side]) for side in (old, new)]
    words = [[_split(text)[1::2] for pair in side for text in pair] for side in (old, new)]
    works = (
        partial(compare, *lines),
        lambda: [SequenceMatcher(None, a, b).get_opcodes() for a, b in zip(*words, strict=True)],
    )
    cpu = partial(timed, clock=time.process_time)
    ours, paired = interleaved(cpu, works, 5)
    whole = cpu(lambda: SequenceMatcher(None, *(list(chain(*side)) for side in words)).get_opcodes())
    work = f"diff of 200 turns, {share:.0%} reworded"
    yield Row(work, ours, whole, "difflib", 0.5)
    yield Row(work, ours, paired, "difflib, given the pairs of turns")


def rows():
    for share in (0.1, 0.5):
        yield from against_difflib(share)
