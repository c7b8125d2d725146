"""The review's web server. It answers only on this machine, to its own page, and under an address that is a secret."""

import asyncio
import hmac
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from aiohttp import web

from densedet.errors import DensedetError, PhotoError
from densedet.formats.retail.corrections import Action, CorrectionRow
from densedet.pipeline.run import REPORT
from densedet.report.audit.workbook import WORKBOOK
from densedet.report.templating import source_of
from densedet.review.crops import Crops
from densedet.review.refresher import Refresher
from densedet.review.workbench import Workbench
from densedet.storage.folders import REPORT_FILES

HOST = "127.0.0.1"
_SCRIPTS = ("session", "fields", "queue", "editor", "start")
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_BETWEEN_SHEETS_S = 3
"""After a sheet the audit waits so long for the next, since it would slow the queue. The share named does not wait."""
_POLL_S, _MOST_WAIT_S = 0.03, 20
Text = Annotated[str, msgspec.Meta(max_length=2000, pattern="^[^\x00]*$")]
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class _Said(msgspec.Struct):
    image: Text
    action: Action
    box: tuple[float, float, float, float] | None = None
    value: Text = ""


class _Request(msgspec.Struct):
    """It does one of these."""

    rows: list[_Said] = []
    undo: str | None = None
    rename: tuple[Text, Text] | None = None
    skip: list[str] = []
    is_sheet: bool = False


class Server:
    def __init__(self, workbench: Workbench, refresher: Refresher, token: str, port: int) -> None:
        self._workbench, self._refresher, self._token, self._crops = workbench, refresher, token, Crops()
        self._folder, self._hosts = Path(str(workbench.decisions.file.parent)), {f"{HOST}:{port}", f"localhost:{port}"}

    def serve(self, listening: socket.socket) -> None:
        """Until it is interrupted."""
        app = web.Application(middlewares=[self._guard])
        pages = {
            "": self._page,
            "review.js": self._script,
            "state": self._state,
            "status": self._status,
            "photo": self._photo,
            "crop": self._crop,
        }
        app.add_routes(web.get(f"/{{token}}/{name}", handler) for name, handler in pages.items())
        app.router.add_get(f"/{{token}}/{{file:{WORKBOOK}|{REPORT_FILES}/.+}}", self._file)
        app.router.add_post("/{token}/decide", self._decide)
        web.run_app(app, sock=listening, handle_signals=False, print=None, access_log=None, shutdown_timeout=0.2)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """A page elsewhere can send a request here, and a host name elsewhere can be made to lead here."""
        host, token = request.headers.get("Host"), request.path.partition("/")[2].partition("/")[0]
        is_own = host in self._hosts and request.headers.get("Origin", f"http://{host}") == f"http://{host}"
        if not (is_own and hmac.compare_digest(token.encode(errors="replace"), self._token.encode())):
            return web.Response(status=403, text="Open the address that `densedet review` printed.", headers=_HEADERS)
        try:
            response = await handler(request)
        except (DensedetError, msgspec.DecodeError) as error:
            response = _json({"error": str(error)}, 400)
        except OSError as error:
            response = _json({"error": f"{error.filename}: {error.strerror}."}, 500)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    async def _page(self, _: web.Request) -> web.Response:
        page = await asyncio.to_thread((self._folder / REPORT).read_bytes)
        editing = f'<style>{source_of("review/style.css")}</style><script src="review.js"></script></head>'
        return web.Response(
            body=page.replace(b"</head>", editing.encode(), 1), content_type="text/html", charset="utf-8"
        )

    async def _script(self, _: web.Request) -> web.Response:
        code = "\n".join(source_of(f"review/{name}.js") for name in _SCRIPTS)
        report = msgspec.json.encode(self._refresher.status()["report"]).decode()
        return web.Response(
            text=f'"use strict";\n{{\nconst loadedReport = {report};\n{code}}}', content_type="text/javascript"
        )

    async def _file(self, request: web.Request) -> web.StreamResponse:
        """Only the report's own files: no link in their folder leads out of it."""
        name, folder = request.match_info["file"], self._folder.resolve()
        file = folder if "\0" in name else (folder / name).resolve()
        if not (file == folder / WORKBOOK or file.is_relative_to(folder / REPORT_FILES)) or not file.is_file():
            raise web.HTTPNotFound
        return web.FileResponse(file, headers={"Cache-Control": "no-cache"})

    async def _state(self, _: web.Request) -> web.Response:
        status = self._refresher.status()
        return _json(await asyncio.to_thread(self._workbench.state) | {"status": status})

    async def _status(self, request: web.Request) -> web.Response:
        """It waits until that is another than the page knows."""
        for _ in range(round(_MOST_WAIT_S / _POLL_S)):
            if msgspec.json.encode(status := self._refresher.status()).decode() != request.query.get("known"):
                break
            await asyncio.sleep(_POLL_S)
        return _json(status)

    async def _photo(self, request: web.Request) -> web.Response:
        return _json(await asyncio.to_thread(self._workbench.photo, request.query.get("image", "")))

    async def _crop(self, request: web.Request) -> web.Response:
        snapshot, image = self._workbench.snapshot, request.query.get("image", "")
        try:
            whole = f"0_0_{snapshot.sizes[image].width}_{snapshot.sizes[image].height}"
            box = np.asarray_chkfinite(request.query.get("box", whole).split("_"), float).reshape(1, 4)
            jpeg = await asyncio.to_thread(self._crops.jpeg, snapshot, image, box, max(int(request.query["side"]), 1))
        except (KeyError, ValueError, PhotoError):
            raise web.HTTPNotFound from None
        return web.Response(body=jpeg, content_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})

    async def _decide(self, request: web.Request) -> web.Response:
        asked = msgspec.json.decode(await request.read(), type=_Request)
        await asyncio.to_thread(self._do, asked)
        self._refresher.wake(_BETWEEN_SHEETS_S * asked.is_sheet)
        return await self._state(request)

    def _do(self, asked: _Request) -> None:
        if asked.undo:
            self._workbench.decisions.undo(asked.undo)
        elif asked.rename:
            self._workbench.rename(*asked.rename)
        elif asked.rows:
            self._workbench.decide(
                [CorrectionRow(each.image, each.action, each.box, each.value) for each in asked.rows]
            )
        self._workbench.skip(asked.skip)


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
