"""Time a diff of two 200-turn branches against difflib on the same words. The target is a ratio of 0.5.

Run: python -m tests.benchmarks.diff

`compare` starts from turns: it aligns them, splits their words and builds spans. difflib is handed the
words already split, and is timed both on each branch as one sequence and on turns already paired.
"""

import random
import time
from difflib import SequenceMatcher
from itertools import accumulate

from axon_nb.core.diff import Line, compare
from axon_nb.core.turns import Entry, Turn

RANDOM = random.Random(0)
WORDS = ["".join(RANDOM.choices("etaoinshrdlu", k=min(9, 2 + rank // 20))) for rank in range(5_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(length):
    return RANDOM.choices(WORDS, cum_weights=ZIPF, k=length)


def reword(words, share):
    """Replace about this share of the words, a phrase at a time."""
    phrases = [words[start : start + 5] for start in range(0, len(words), 5)]
    return [w for p in phrases for w in (prose(RANDOM.randint(2, 8)) if RANDOM.random() < share else p)]


def branches(turns, length, share):
    old = [(prose(20), prose(length)) for _ in range(turns)]
    return old, [(reword(prompt, 0.05), reword(reply, share)) for prompt, reply in old]


def line(words):
    entries = [(Entry("user", " ".join(p)), Entry("assistant", " ".join(r))) for p, r in words]
    return Line("benchmark", "branch", [Turn(pair) for pair in entries])


def best(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def ours(old, new):
    left, right = line(old), line(new)
    return best(lambda: compare(left, right))


def against_difflib(share):
    old, new = branches(200, 250, share)
    pairs = [pair for a, b in zip(old, new, strict=True) for pair in zip(a, b, strict=True)]
    whole = [[word for pair in pairs for word in pair[side]] for side in (0, 1)]
    mine = ours(old, new)
    at_once = best(lambda: SequenceMatcher(None, *whole).get_opcodes(), repeats=1)
    paired = best(lambda: [SequenceMatcher(None, a, b).get_opcodes() for a, b in pairs])
    print(
        f"200 turns, {share:.0%} reworded: {mine * 1000:.0f} ms; ratio to difflib "
        f"{mine / at_once:.3f} on whole branches, {mine / paired:.2f} on paired turns"
    )


if __name__ == "__main__":
    for share in (0.1, 0.5, 1.0):
        against_difflib(share)
    print(f"2,000 turns of 250 words: {ours(*branches(2_000, 250, 0.3)):.2f} s")
    print(f"one turn of 500,000 words: {ours(*branches(1, 500_000, 0.05)):.2f} s")
