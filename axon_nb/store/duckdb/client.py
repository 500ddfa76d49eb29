"""A DuckDB store, reached through its owner process."""

import json
import os
import socket
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing import connection
from pathlib import Path
from typing import Any, Concatenate, TypeAlias

from axon_nb import processes
from axon_nb.core import errors
from axon_nb.core.errors import StoreError, UsageError
from axon_nb.core.version import __version__
from axon_nb.runtime import runtime
from axon_nb.store.db import Db, P, R, Store, name_of
from axon_nb.store.duckdb import wire
from axon_nb.store.pools import Pool, Pools

if sys.platform == "win32":
    Link: TypeAlias = "connection.Connection | connection.PipeConnection"
else:
    Link: TypeAlias = connection.Connection

SILENCE = 10
"""Seconds without a sign of life, after which the owner counts as stopped."""

PATIENCE = 30
"""Seconds to keep trying while owners come and go."""

LINKS = 8
"""The most connections that one process uses."""

# Loads this very copy of the package, without putting its neighbours on the path.
_BOOT = """import sys, importlib.machinery, importlib.util
spec = importlib.machinery.PathFinder.find_spec("axon_nb", [sys.argv[1]])
sys.modules["axon_nb"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
import axon_nb.store.duckdb.owner
axon_nb.store.duckdb.owner.main(sys.argv[2])"""


class Client(Store):
    def __init__(self, location: str) -> None:
        self.path = Path(location).absolute()

    @property
    def _pool(self) -> Pool[Link]:
        return runtime[Pools].of(self, LINKS)

    def prepare(
        self, op: Callable[Concatenate[Db, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], R]:
        return partial(self._call, wire.encode(["run", name_of(op), args, kwargs]))

    def query(self, sql: str) -> tuple[list[str], list[list[Any]]]:
        columns, rows = self._call(wire.encode(["query", sql]))
        return columns, rows

    def backup(self, path: str) -> None:
        self._call(wire.encode(["backup", str(Path(path).expanduser().absolute())]))

    def close(self) -> None:
        self._pool.idle = []
        with suppress(OSError, EOFError):
            link, _ = self._greet(wire.read_card(self.path), stop=True)
            with link:
                _receive(link)  # the link closes when the process ends

    def _call(self, message: bytes) -> Any:
        if len(message) > wire.MAX_MESSAGE:
            raise UsageError("The store takes at most 1 GB in one call. Send less at a time.")
        reply = self._deliver(message)
        if "error" in reply:
            raise getattr(errors, reply["error"], StoreError)(reply["message"])
        return reply["result"]

    def _deliver(self, message: bytes) -> Any:
        lost = None
        while True:
            try:
                with self._pool.slots:
                    return self._exchange(message)
            except (TimeoutError, BlockingIOError):
                raise StoreError(
                    f"The store's owner (process {wire.read_card(self.path).get('pid')}) has not answered"
                    f" for {SILENCE} s. If it is stopped, resume or end it; no saved turn will be lost."
                ) from None
            except (OSError, EOFError):
                lost = lost or time.monotonic()
            if (waited := time.monotonic() - lost) > PATIENCE:
                card = wire.read_card(self.path)
                raise StoreError(
                    f"Cannot reach the owner of {self.path} (process {card.get('pid')} on"
                    f" {card.get('host')}). End it; to share a store between machines, use PostgreSQL."
                )
            time.sleep(0.01 + waited / 20)

    def _exchange(self, message: bytes) -> Any:
        """A link is reused only after a whole exchange, so an interrupt cannot leave a reply unread."""
        try:
            link = self._pool.idle.pop()
        except IndexError:
            link = self._connect()
        try:
            link.send_bytes(message)
            reply = _receive(link)
        except BaseException:
            link.close()
            raise
        self._pool.idle.append(link)
        return reply

    def _connect(self) -> Link:
        card = wire.read_card(self.path)
        try:
            link, welcome = self._greet(card)
        except (FileNotFoundError, ConnectionRefusedError):
            with self._pool.starting:
                reserved = card.get("until", 0) > time.time() and card.get("next") != wire.build()
                if not reserved and card == wire.read_card(self.path):
                    _start_owner(self.path)
            link, welcome = self._greet(wire.read_card(self.path))
        if not welcome["accepted"]:
            with link:
                _receive(link)  # raises EOFError when another build's owner has made way
        if welcome["version"] != __version__:
            link.close()
            raise StoreError(f"axon_nb was changed to {welcome['version']} while in use. Restart the kernel.")
        return link

    def _greet(self, card: dict[str, Any], stop: bool = False) -> tuple[Link, Any]:
        if "address" not in card:
            raise ConnectionRefusedError
        link = connection.Client(card["address"])
        if sys.platform != "win32":
            # A stopped owner would otherwise block a large message for ever.
            with socket.socket(fileno=os.dup(link.fileno())) as same:
                same.setblocking(True)
                for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                    same.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", SILENCE, 0))
        link.send_bytes(wire.encode({"token": card["token"], "build": wire.build(), "stop": stop}))
        welcome = _receive(link)
        if welcome.get("proof") != card["proof"]:
            raise ConnectionRefusedError("Something else has taken a dead owner's address.")
        return link, welcome


def _receive(link: Link) -> Any:
    while link.poll(SILENCE):
        if message := link.recv_bytes():
            return json.loads(message)
    raise TimeoutError


def _start_owner(path: Path) -> None:
    """Start a candidate, and wait until it listens or has lost the election."""
    import subprocess

    env = processes.environment(wire.UNCOMPRESSED)
    folders = env.pop("PYTHONPATH", "").split(os.pathsep)
    env["PYTHONPATH"] = os.pathsep.join(f for f in folders if os.path.realpath(f) != os.path.realpath("."))
    candidate = processes.detached_python(
        "-c",
        _BOOT,
        wire.PACKAGE.parent,
        path,
        cwd=wire.PACKAGE.anchor,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert candidate.stdout
    line = b""
    with candidate.stdout as output:
        for line in output:
            if line.strip() == b"ok":
                return
    if line:
        raise StoreError(
            f"Cannot open the store {path}: {line.decode(errors='replace').strip()}."
            " Correct that, or set AXON_STORE to a file in a folder that you can write to."
        )
