"""The jupyter-server extension. Loading it imports none of the rest, and opens no store."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

from axon_nb.core.errors import AxonError, ErasedError, StoreError

_STATUS = {ErasedError: 410, StoreError: 503}
# Its own threads, so that a store that hangs cannot use up those that the server reads files with.
_workers = ThreadPoolExecutor(4, "axon")


class Handler(APIHandler):
    auth_resource = "axon"

    @web.authenticated
    @authorized
    async def get(self, route: str) -> None:
        query = {name: self.get_argument(name, strip=False) for name in self.request.arguments}
        await self._serve(route, query, writes=False)

    @web.authenticated
    @authorized
    async def post(self, route: str) -> None:
        await self._serve(route, self._body(), writes=True)

    def _body(self) -> dict[str, Any]:
        if not isinstance(body := self.get_json_body(), dict):
            raise web.HTTPError(400, "The body must be a JSON object.")
        return body

    async def _serve(self, route: str, given: dict[str, Any], writes: bool) -> None:
        def work() -> bytes:
            from axon_nb.server import routes

            if not (serve := (routes.WRITES if writes else routes.READS).get(route)):
                raise web.HTTPError(404, f"There is no such route for {self.request.method}.")
            found = serve(routes.Server(self.settings["server_root_dir"]), given)
            return json.dumps(found, ensure_ascii=False).encode(errors="replace")

        try:
            reply = await asyncio.get_running_loop().run_in_executor(_workers, work)
        except AxonError as error:
            self.set_status(_STATUS.get(type(error), 400))
            reply = json.dumps({"message": str(error)}).encode()
        self.set_header("Cache-Control", "no-store")
        await self.finish(reply)


class ViewHandler(Handler):
    """A POST that only reads, so that what the user types stays out of the server's log."""

    _track_activity = False  # or polling would keep an idle server from being culled

    @web.authenticated
    @authorized("read")  # type: ignore[untyped-decorator]
    async def post(self, route: str) -> None:
        await self._serve(route, self._body(), writes=False)


def _load_jupyter_server_extension(app: ServerApp) -> None:
    base = re.escape(url_path_join(app.base_url, "axon/api"))
    routes = [(f"{base}/(view|marks)", ViewHandler), (f"{base}/([a-z]+)", Handler)]
    app.web_app.add_handlers(".*$", routes)  # type: ignore[no-untyped-call]
