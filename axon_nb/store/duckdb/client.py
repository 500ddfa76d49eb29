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

SILENCE_SECONDS = 10
"""How long the owner may send no reply or heartbeat before it counts as stopped."""

RETRY_SECONDS = 30
"""How long to keep trying to connect while one owner exits and another starts."""

MAX_LINKS = 8
"""The most connections that one process uses."""

# Loads this very copy of the package, without putting its neighbours on the path.
_OWNER_SCRIPT = """import sys, importlib.machinery, importlib.util
spec = importlib.machinery.PathFinder.find_spec("axon_nb", [sys.argv[1]])
sys.modules["axon_nb"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
import axon_nb.store.duckdb.owner
axon_nb.store.duckdb.owner.main(sys.argv[2])"""


class Client(Store):
    """The Store for a DuckDB file. It sends each operation to the owner, and starts one if need be."""

    def __init__(self, location: str) -> None:
        self.path = Path(location).absolute()

    @property
    def _pool(self) -> Pool[Link]:
        return runtime[Pools].of(self, MAX_LINKS)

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
            link, _ = self._greet(wire.read_owner_file(self.path), stop=True)
            with link:
                _receive(link)  # the link closes when the process ends

    def _call(self, message: bytes) -> Any:
        """Send a request and return its result, or raise the error that the owner reports."""
        if len(message) > wire.MAX_MESSAGE:
            raise UsageError("The store takes at most 1 GB in one call. Send less at a time.")
        reply = self._send_with_retries(message)
        if "error" in reply:
            raise getattr(errors, reply["error"], StoreError)(reply["message"])
        return reply["result"]

    def _send_with_retries(self, message: bytes) -> Any:
        """Send a request and return the reply, reconnecting if the owner exits or is replaced."""
        first_failure = None
        while True:
            try:
                with self._pool.slots:
                    return self._exchange(message)
            except (TimeoutError, BlockingIOError):
                pid = wire.read_owner_file(self.path).get("pid")
                raise StoreError(
                    f"The store's owner (process {pid}) has not answered for {SILENCE_SECONDS} s."
                    " If it is stopped, resume or end it; no saved turn will be lost."
                ) from None
            except (OSError, EOFError):
                first_failure = first_failure or time.monotonic()
            if (waited := time.monotonic() - first_failure) > RETRY_SECONDS:
                owner_file = wire.read_owner_file(self.path)
                raise StoreError(
                    f"Cannot reach the owner of {self.path} (process {owner_file.get('pid')} on"
                    f" {owner_file.get('host')}). End it; to share a store between machines, use PostgreSQL."
                )
            time.sleep(0.01 + waited / 20)

    def _exchange(self, message: bytes) -> Any:
        """Send a request once, on an idle link or a new one, and return the reply.

        A link is reused only after a whole exchange, so an interrupt cannot leave a reply unread.
        """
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
        """Return a new link to an owner of this build, starting one if none is listening."""
        owner_file = wire.read_owner_file(self.path)
        try:
            link, welcome = self._greet(owner_file)
        except (FileNotFoundError, ConnectionRefusedError):
            with self._pool.starting:
                reserved = (
                    owner_file.get("until", 0) > time.time() and owner_file.get("next") != wire.build_id()
                )
                if not reserved and owner_file == wire.read_owner_file(self.path):
                    _start_owner(self.path)
            link, welcome = self._greet(wire.read_owner_file(self.path))
        if not welcome["accepted"]:
            with link:
                _receive(link)  # raises EOFError when another build's owner has made way
        if welcome["version"] != __version__:
            link.close()
            raise StoreError(f"axon_nb was changed to {welcome['version']} while in use. Restart the kernel.")
        return link

    def _greet(self, owner_file: dict[str, Any], stop: bool = False) -> tuple[Link, Any]:
        """Connect to the address in the owner file, and return the link and the owner's answer.

        With `stop`, the greeting asks the owner to exit.
        """
        if "address" not in owner_file:
            raise ConnectionRefusedError
        link = connection.Client(owner_file["address"])
        if sys.platform != "win32":
            # A stopped owner would otherwise block a large message for ever.
            with socket.socket(fileno=os.dup(link.fileno())) as same:
                same.setblocking(True)
                for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                    same.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", SILENCE_SECONDS, 0))
        link.send_bytes(wire.encode({"token": owner_file["token"], "build": wire.build_id(), "stop": stop}))
        welcome = _receive(link)
        if welcome.get("proof") != owner_file["proof"]:
            raise ConnectionRefusedError("Something else has taken a dead owner's address.")
        return link, welcome


def _receive(link: Link) -> Any:
    """Return the owner's next message, skipping heartbeats. Raises OSError if it goes silent."""
    while sys.platform != "win32" or link.poll(SILENCE_SECONDS):  # a socket has its own timeout
        if message := link.recv_bytes():
            return json.loads(message)
    raise TimeoutError


def _start_owner(path: Path) -> None:
    """Start an owner process, and wait until it listens or finds that another holds the lock."""
    import subprocess

    env = processes.environment(wire.UNCOMPRESSED)
    folders = env.pop("PYTHONPATH", "").split(os.pathsep)
    env["PYTHONPATH"] = os.pathsep.join(f for f in folders if os.path.realpath(f) != os.path.realpath("."))
    candidate = processes.detached_python(
        "-c",
        _OWNER_SCRIPT,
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
