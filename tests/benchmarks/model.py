"""The model server's process. It prints its address, and serves until its input is closed.

A reply is 1 KB in 20 chunks, at once. It starts with the number of messages in the request, which shows
that each side sent its whole history. The prompts `wait SECONDS` and `chunks COUNT` change it.
"""

import sys

from tests.benchmarks.prose import passage
from tests.support.servers import ModelServer, Reply


def reply(request):
    count, size, wait = 20, 50, 0
    match str(request.turns[-1]["content"]).split():
        case ["wait", seconds]:
            wait = float(seconds)
        case ["chunks", number, *_]:
            count, size = int(number), 4
    text = f"{len(request.turns)} messages. {passage(count * size)}"
    return Reply([text[at : at + size] for at in range(0, count * size, size)], wait=wait)


if __name__ == "__main__":
    with ModelServer(reply, record=False) as server:
        print(server.url, flush=True)
        sys.stdin.read()
