"""The one process that opens a DuckDB store, and serves it to every kernel and program of the user.

A kernel must not hold the file: a fork or a file copy there can lose committed rows, and a busy kernel
would block the others.
"""

import gc
import hmac
import importlib
import json
import os
import socket
import sys
import tempfile
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any, NoReturn

import filelock

from axon_nb import __version__
from axon_nb.core import errors
from axon_nb.core.errors import AxonError, StoreError
from axon_nb.store import wire
from axon_nb.store.db import OPERATIONS, POLLS

DETACH_AFTER = 2
EXIT_AFTER = 900
EXIT_ALONE_AFTER = 60
"""Idle seconds before the file is let go, and before the owner exits with clients connected or with none."""

SMALL, MAX_POLLS = 10_000, 1_000
"""The bytes of a reply to a poll that is remembered, and how many are."""

TURN = 1
"""Seconds that an owner serves before it makes way for another build."""


class Owner:
    def __init__(self, path: Path) -> None:
        self.path, self.build = path, wire.build()
        self.state = threading.Condition()
        self.clients = self.calls = 0
        self.leaving = False
        self.successor: int | None = None
        self.used = time.monotonic()
        self.token, self.proof = os.urandom(16).hex(), os.urandom(16).hex()

    def listen(self) -> None:
        dead = Path(str(wire.read_card(self.path).get("address")))
        with suppress(OSError):
            if dead.match("axon-*.sock") and dead.is_socket():
                dead.unlink()
        self.listener = Listener(address := _new_address(), backlog=128)
        self._write_card(
            address=address, token=self.token, proof=self.proof, pid=os.getpid(), host=socket.gethostname()
        )
        files = [wire.beside(self.path, "lock"), wire.beside(self.path, "owner")]
        self.marks = {file: file.stat() for file in files + [Path(address)] * (sys.platform != "win32")}

        # Imported only now, so that clients queue on the socket instead of starting more candidates.
        from axon_nb.store.duck import DuckStore

        self.store = DuckStore(self.path)
        self.started = time.monotonic()
        threading.Thread(target=self._accept, daemon=True).start()

    def _write_card(self, **card: Any) -> None:
        wire.beside(self.path, "owner").write_bytes(wire.encode(card))

    def _reachable(self) -> bool:
        try:
            return all(os.path.samestat(file.stat(), mark) for file, mark in self.marks.items())
        except OSError:
            return False

    def watch(self) -> None:
        """Return when it is time to exit and no call is running."""
        while True:
            with self.state:
                self.state.wait(wire.BEAT)
                idle = 0 if self.calls else time.monotonic() - self.used
                if idle > (EXIT_AFTER if self.clients else EXIT_ALONE_AFTER) or not self._reachable():
                    self.leaving = True
                if self.leaving and not self.calls:
                    return
            self.store.tidy(idle > DETACH_AFTER)

    def leave(self) -> NoReturn:
        try:
            self.store.close()
            if self._reachable():
                if self.successor is None:
                    wire.beside(self.path, "owner").unlink()
                else:
                    self._write_card(next=self.successor, until=time.time() + 2 * TURN)
        finally:
            with suppress(OSError):
                self.listener.close()
            os._exit(0)

    def _accept(self) -> None:
        while True:
            try:
                threading.Thread(target=self._serve, args=[self.listener.accept()], daemon=True).start()
            except OSError:  # out of descriptors for now
                time.sleep(wire.BEAT)

    def _serve(self, link: Connection) -> None:
        with link, suppress(OSError, EOFError, ValueError, LookupError, TypeError, RecursionError):
            if not link.poll(10) or not self._welcome(link, json.loads(link.recv_bytes(1024))):
                return
            with self.state:
                self.clients += 1
            try:
                while True:
                    self._answer(link, link.recv_bytes(wire.MAX_MESSAGE))
            finally:
                with self.state:
                    self.clients -= 1

    def _welcome(self, link: Connection, hello: dict[str, Any]) -> bool:
        if not hmac.compare_digest(hello["token"], self.token):
            return False
        accepted = hello["build"] == self.build and not hello["stop"]
        link.send_bytes(wire.encode({"proof": self.proof, "version": __version__, "accepted": accepted}))
        if not accepted:
            self._make_way(link, None if hello["stop"] else hello["build"])
        return accepted

    def _make_way(self, link: Connection, successor: int | None) -> NoReturn:
        if successor is not None:
            time.sleep(max(0, self.started + TURN - time.monotonic()))
            self.successor = successor
        with self.state:
            self.leaving = True
            self.state.notify()
        _beat_until_exit(link)

    def _answer(self, link: Connection, message: bytes) -> None:
        with self.state:
            admitted = not self.leaving
            self.calls += admitted
        if not admitted:
            _beat_until_exit(link)
        reply: list[bytes] = []
        worker = threading.Thread(target=lambda: reply.append(self._perform(message)), daemon=True)
        try:
            if len(message) < SMALL and (known := self.store.polls.get(message)):
                reply.append(known)
            else:
                worker.start()
                worker.join(wire.BEAT)
            while worker.is_alive():
                try:
                    link.send_bytes(b"")
                except OSError:  # the client was interrupted, or died
                    self.store.interrupt(worker)
                worker.join(wire.BEAT)
        finally:
            with self.state:
                self.calls -= 1
                self.used = time.monotonic()
        link.send_bytes(reply[0])

    def _perform(self, message: bytes) -> bytes:
        result: Any = None
        polls: dict[bytes, bytes] = {}
        try:
            match json.loads(message):
                case ["run", str(name), list(args), dict(kwargs)]:
                    op, access = _operation(name)
                    polls = self.store.polls if name in POLLS else {}
                    result = self.store.run(lambda db: op(db, *args, **kwargs), access)
                case ["query", str(sql)]:
                    result = self.store.query(sql)
                case ["backup", str(path)]:
                    self.store.backup(Path(path))
                case _:
                    raise StoreError("The store's owner does not know that request.")
            reply = wire.encode({"result": result})
            if len(reply) < SMALL and len(polls) < MAX_POLLS:
                polls[message] = reply
            return reply
        except AxonError as error:
            known = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
            return wire.encode({"error": known.__name__, "message": str(error)})
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            return wire.encode({"error": "StoreError", "message": f"The store's owner failed: {reason}"})


def _operation(name: str) -> Any:
    module = name.partition(".")[0]
    if (
        name not in OPERATIONS
        and module.isidentifier()
        and (wire.PACKAGE / f"store/ops/{module}.py").exists()
    ):
        importlib.import_module(f"axon_nb.store.ops.{module}")
    if name not in OPERATIONS:
        raise StoreError(f"The store has no operation {name!r}.")
    return OPERATIONS[name]


def _beat_until_exit(link: Connection) -> NoReturn:
    """Hold a client until this process is gone, so that its next try finds the lock free."""
    while True:
        time.sleep(wire.BEAT)
        link.send_bytes(b"")


def _new_address() -> str:
    name = f"axon-{os.urandom(8).hex()}.sock"
    if sys.platform == "win32":
        return rf"\\.\pipe\{name}"
    folder = tempfile.gettempdir()
    return f"{folder if len(os.fsencode(folder)) < 70 else '/tmp'}/{name}"  # macOS allows 104 bytes


def main(location: str) -> None:
    """Print `ok` once there is an owner, this process or another; else print why there cannot be."""
    gc.set_threshold(50_000)  # a large message is very many lists, with no cycles
    if sys.platform != "win32" and os.fork():
        os._exit(0)  # no longer the kernel's child, so ending the kernel's tree spares it
    os.umask(0o077)
    path, owner = Path(location), None
    try:
        if path.is_dir():
            sys.exit("it is a folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(wire.beside(path, "lock"), mode=0o600)
        with suppress(filelock.Timeout):
            lock.acquire(blocking=False)
            owner = Owner(path)
            owner.listen()
    except OSError as error:
        sys.exit(error.strerror or str(error))
    with suppress(OSError):
        os.write(1, b"ok\n")
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    if owner:
        owner.watch()
        owner.leave()
