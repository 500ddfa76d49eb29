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
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any, NoReturn

import filelock

from axon_nb.core import errors
from axon_nb.core.errors import AxonError, StoreError
from axon_nb.core.version import __version__
from axon_nb.store.db import OPERATIONS
from axon_nb.store.duckdb import wire

EXIT_AFTER = 900
EXIT_ALONE_AFTER = 60
"""Idle seconds before the owner exits, with clients connected or with none."""

MIN_SERVING_SECONDS = 1
"""How long an owner serves before it hands over to another build, so that each gets work done."""

_BAD_MESSAGE = (ValueError, LookupError, TypeError, RecursionError)


class Owner:
    """The server for one store file. It serves each client's connection in a thread of its own."""

    def __init__(self, path: Path) -> None:
        self.path, self.build = path, wire.build_id()
        self.state = threading.Condition()
        self.clients = self.calls = 0
        self.exiting = False
        self.successor: int | None = None
        self.last_used = time.monotonic()
        self.token, self.proof = os.urandom(16).hex(), os.urandom(16).hex()

    def listen(self) -> None:
        """Open a socket, publish its address in the owner file, and start accepting clients."""
        old_address = Path(str(wire.read_owner_file(self.path).get("address")))
        with suppress(OSError):
            if old_address.match("axon-*.sock") and old_address.is_socket():
                old_address.unlink()
        self.listener = Listener(address := _new_address(), backlog=128)
        self._write_owner_file(
            address=address, token=self.token, proof=self.proof, pid=os.getpid(), host=socket.gethostname()
        )
        files = [wire.beside(self.path, "lock"), wire.beside(self.path, "owner")]
        self.own_files = {file: file.stat() for file in files + [Path(address)] * (sys.platform != "win32")}

        # Imported only now, so that clients queue on the socket instead of starting more candidates.
        from axon_nb.store.duckdb.database import DuckStore

        self.store = DuckStore(self.path)
        self.started = time.monotonic()
        threading.Thread(target=self._accept, daemon=True).start()

    def _write_owner_file(self, **fields: Any) -> None:
        wire.beside(self.path, "owner").write_bytes(wire.encode(fields))

    def _is_reachable(self) -> bool:
        """Whether the lock, the owner file and the socket are still the files that this process made."""
        try:
            return all(os.path.samestat(file.stat(), original) for file, original in self.own_files.items())
        except OSError:
            return False

    def run_until_done(self) -> None:
        """Do the store's housekeeping, and return when it is time to exit and no call is running."""
        while True:
            with self.state:
                self.state.wait(wire.HEARTBEAT_SECONDS)
                idle = 0 if self.calls else time.monotonic() - self.last_used
                if idle > (EXIT_AFTER if self.clients else EXIT_ALONE_AFTER) or not self._is_reachable():
                    self.exiting = True
                if self.exiting and not self.calls:
                    return
            self.store.tidy(idle)

    def exit_process(self) -> NoReturn:
        """Close the store, remove the owner file or reserve it for the next build, and exit."""
        try:
            self.store.close()
            if self._is_reachable():
                if self.successor is None:
                    wire.beside(self.path, "owner").unlink()
                else:
                    self._write_owner_file(next=self.successor, until=time.time() + 2 * MIN_SERVING_SECONDS)
        finally:
            with suppress(OSError):
                self.listener.close()
            os._exit(0)

    def _accept(self) -> None:
        while True:
            try:
                threading.Thread(target=self._serve, args=[self.listener.accept()], daemon=True).start()
            except OSError:  # out of descriptors for now
                time.sleep(wire.HEARTBEAT_SECONDS)

    def _serve(self, link: Connection) -> None:
        """Check a new client's greeting. Then serve it, or exit if it is another build or asks for that."""
        heartbeat = _Heartbeat(link, partial(self.store.interrupt, threading.current_thread()))
        with link, closing(heartbeat), suppress(OSError, EOFError, *_BAD_MESSAGE):
            if not link.poll(10):
                return
            hello = json.loads(link.recv_bytes(1024))
            if not hmac.compare_digest(hello["token"], self.token):
                return
            accepted = hello["build"] == self.build and not hello["stop"]
            link.send_bytes(wire.encode({"proof": self.proof, "version": __version__, "accepted": accepted}))
            if accepted:
                self._serve_requests(link, heartbeat)
            else:
                with heartbeat.beating():
                    self._hand_over(None if hello["stop"] else hello["build"])

    def _serve_requests(self, link: Connection, heartbeat: "_Heartbeat") -> None:
        """Answer one client's requests until it disconnects."""
        with self.state:
            self.clients += 1
        try:
            while True:
                message = link.recv_bytes(wire.MAX_MESSAGE)
                with heartbeat.beating(), self._counted_call():
                    reply = self._answer(message)
                link.send_bytes(reply)
        finally:
            with self.state:
                self.clients -= 1

    def _hand_over(self, successor: int | None) -> None:
        """Have the owner exit, in favour of the build `successor` if there is one. Never returns."""
        if successor is not None:
            time.sleep(max(0, self.started + MIN_SERVING_SECONDS - time.monotonic()))
            self.successor = successor
        with self.state:
            self.exiting = True
            self.state.notify()
        _hold_until_exit()

    @contextmanager
    def _counted_call(self) -> Iterator[None]:
        """Count a call as running, which delays the exit. Once exiting, block new calls instead."""
        with self.state:
            if admitted := not self.exiting:
                self.calls += 1
        if not admitted:
            _hold_until_exit()
        try:
            yield
        finally:
            with self.state:
                self.calls -= 1
                self.last_used = time.monotonic()

    def _answer(self, message: bytes) -> bytes:
        """Carry out one request, and return the encoded result or error."""
        try:
            match json.loads(message):
                case ["run", str(name), list(args), dict(kwargs)]:
                    op, access = _find_operation(name)
                    return self.store.run(lambda db: _result(op(db, *args, **kwargs)), access, message)
                case ["query", str(sql)]:
                    return _result(self.store.query(sql))
                case ["backup", str(path)]:
                    self.store.backup(Path(path))
                    return _result(None)
            raise StoreError("The store's owner does not know that request.")
        except AxonError as error:
            known = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
            return wire.encode({"error": known.__name__, "message": str(error)})
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            return wire.encode({"error": "StoreError", "message": f"The store's owner failed: {reason}"})


class _Heartbeat:
    """Sends a client an empty message now and then during its calls.

    If sending fails, the client has been interrupted or has died, and `on_loss` is called.
    """

    def __init__(self, link: Connection, on_loss: Callable[[], None]) -> None:
        self._closed = threading.Event()
        self._sending = threading.Lock()
        self._busy = False
        threading.Thread(target=self._beat, args=[link, on_loss], daemon=True).start()

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Send heartbeats while the block runs, and none after it."""
        self._busy = True
        try:
            yield
        finally:
            with self._sending:
                self._busy = False

    def close(self) -> None:
        self._closed.set()

    def _beat(self, link: Connection, on_loss: Callable[[], None]) -> None:
        while not self._closed.wait(wire.HEARTBEAT_SECONDS):
            try:
                with self._sending:
                    if self._busy:
                        link.send_bytes(b"")
            except OSError:
                on_loss()


def _result(value: Any) -> bytes:
    return wire.encode({"result": value})


def _find_operation(name: str) -> Any:
    """Return the function and access kind of an operation, importing its module if need be."""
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


def _hold_until_exit() -> None:
    """Hold a client until this process is gone, so that its next try finds the lock free."""
    threading.Event().wait()


def _new_address() -> str:
    """Return an unused socket path, or a pipe's name on Windows."""
    name = f"axon-{os.urandom(8).hex()}.sock"
    if sys.platform == "win32":
        return rf"\\.\pipe\{name}"
    folder = tempfile.gettempdir()
    return f"{folder if len(os.fsencode(folder)) < 70 else '/tmp'}/{name}"  # macOS allows 104 bytes


def main(location: str) -> None:
    """Become the owner of the store at `location`, unless another process is, and serve it until done.

    Prints `ok` once there is an owner, this process or another, or else why there cannot be.
    """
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
        owner.run_until_done()
        owner.exit_process()
