"""A pytest plugin: on Linux, kernels, scripts, `axon` programs and store owners start as forks.

Each is still a new process that runs the real program. It only finds the slow libraries imported already.
"""

import itertools
import os
import socket
import subprocess
import sys
import tempfile

import pytest

from tests.support import fork_server

# Read now, before a test changes it.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="Start every process plainly, with no fork server.")


@pytest.fixture(scope="session")
def fork_servers():
    """A function from a number to the address of that server, which it starts on first use."""
    servers = {}

    def address_of(number):
        address = f"{folder}/{number}"
        if number not in servers:
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
                listener.bind(address)
                listener.listen(128)
                servers[number] = subprocess.Popen(
                    [sys.executable, fork_server.__file__, str(listener.fileno())],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[listener.fileno()],
                    cwd=folder,
                    env=ENVIRONMENT,
                )
        return address

    fork_server.install()
    with tempfile.TemporaryDirectory(prefix="axon-forks-") as folder:
        yield address_of
        for server in servers.values():
            server.communicate()


@pytest.fixture(autouse=True)
def _fork_programs(request):
    if sys.platform != "linux" or request.config.getoption("cold") or request.node.get_closest_marker("cold"):
        yield
        return
    # Forks share their server's hash seed. A test's programs come from two in turn, so that a replay which
    # depends on the order of a set still fails after a restart.
    address_of, turns = request.getfixturevalue("fork_servers"), itertools.cycle((0, 1))
    fork_server.Popen.choose_server = lambda args: address_of(
        0 if fork_server.is_owner(args) else next(turns)
    )
    yield
    fork_server.Popen.choose_server = None
