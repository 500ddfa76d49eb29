import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.support.stores import free_port, wait_until

BASE = "/user/a%40b.c/"
# A request names the actions that it is to be denied.
CONFIG = """
from jupyter_server.auth import Authorizer

class ByHeader(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return f"{action}:{resource}" != handler.request.headers.get("Deny")

c.ServerApp.authorizer_class = ByHeader
c.ServerApp.jpserver_extensions = dict.fromkeys(["jupyterlab", "notebook", "jupyter_lsp"], False)
c.ServerApp.ip = "127.0.0.1"
c.ServerApp.allow_root = True
"""


class Api:
    """A real jupyter-server in the current folder, under a base URL. It starts with the first request."""

    def __init__(self, folder):
        self.folder, self.token, self.server = folder, secrets.token_hex(16), None
        self.client = httpx2.Client(timeout=60, trust_env=False)

    def start(self):
        (self.folder / "jupyter_server_config.py").write_text(f"{CONFIG}c.ServerApp.port = {free_port()}")
        env = {f"JUPYTER_{name}_DIR": str(self.folder) for name in ("CONFIG", "DATA", "RUNTIME")}
        with (self.folder / "log").open("w") as log:
            self.server = subprocess.Popen(
                [sys.executable, "-m", "jupyter_server", f"--ServerApp.base_url={BASE}"],
                env=os.environ | env | {"JUPYTER_TOKEN": self.token},
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        wait_until(self._listening, 60)

    def _listening(self):
        assert self.server.poll() is None, (self.folder / "log").read_text()
        try:
            self.url = json.loads(next(self.folder.glob("jpserver-*.json")).read_text())["url"]
            return self.client.get(f"{self.url}api")
        except (StopIteration, ValueError, httpx2.ConnectError):
            return None

    def send(self, method, route, given=None, headers=None):
        if not self.server:
            self.start()
        self.client.cookies.clear()
        headers = {"Authorization": f"token {self.token}"} | (headers or {})
        how = {"params" if method == "GET" else "json": given}
        return self.client.request(method, f"{self.url}axon/api/{route}", headers=headers, **how)

    def get(self, route, /, **given):
        return self.send("GET", route, given).raise_for_status().json()

    def post(self, route, /, **given):
        return self.send("POST", route, given).raise_for_status().json()


@pytest.fixture
def api(home, tmp_path_factory):
    api = Api(Path(tmp_path_factory.mktemp("jupyter")))
    yield api
    api.client.close()
    if api.server:
        api.server.terminate()
        api.server.wait(30)
        print((api.folder / "log").read_text())  # pytest shows this for a test that fails.
