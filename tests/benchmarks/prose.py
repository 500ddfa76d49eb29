"""Real text: passages of Python's own manual."""

import random
import re
from pydoc_data.topics import topics

# Braces and @ mean something in a prompt, and the rules under headings would compress too well.
TEXT = " ".join(re.sub(r"[{}@]|[-=*~+]{4,}", " ", " ".join(topics.values())).split())
_RANDOM = random.Random(0)


def passage(length=1_000):
    start = _RANDOM.randrange(len(TEXT) - length)
    return TEXT[start : start + length]


def conversation(turns):
    """(prompt, reply) pairs."""
    return [(passage(), passage()) for _ in range(turns)]
