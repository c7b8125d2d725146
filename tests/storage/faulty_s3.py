"""moto's S3 on loopback, behind a layer that injects faults."""

import io
import re
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import boto3
import pytest
from moto.server import create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server

from densedet.storage.location import Location

BUCKET = "shelves"


@dataclass
class Fault:
    """For requests whose `METHOD /bucket/key?query` matches: an S3 error such as `503 SlowDown`, or `cut`."""

    pattern: str
    answer: str
    times: float = float("inf")


class Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class FaultyS3:
    def __init__(self):
        self.faults, self.requests = [], []
        self.root = Location(f"s3://{BUCKET}")
        self._app, self._lock = create_backend_app("s3"), threading.Lock()
        self._app.url_map.merge_slashes = False

    def fail(self, *fault, **options):
        self.faults.append(added := Fault(*fault, **options))
        return added

    def __call__(self, environ, respond):
        request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}?{environ['QUERY_STRING']}"
        with self._lock:
            self.requests.append(request)
            fault = next((each for each in self.faults if each.times and re.search(each.pattern, request)), None)
            if fault:
                fault.times -= 1
        if not fault:
            return self._app(environ, respond)
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        if fault.answer != "cut":
            error = f"<Error><Code>{fault.answer.split()[1]}</Code></Error>".encode()
            respond(fault.answer, [("Content-Length", str(len(error)))])
            return [] if request.startswith("HEAD") else [error]
        if body:  # S3 stores nothing of an upload that breaks off
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionResetError
        whole = b"".join(self._app(environ | {"wsgi.input": io.BytesIO()}, respond))
        return [whole[: len(whole) // 2]]


@contextmanager
def faulty_s3():
    s3 = FaultyS3()
    server = make_server("127.0.0.1", 0, s3, threaded=True, request_handler=Quiet)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
        s3.client = boto3.client("s3")
        s3.client.create_bucket(Bucket=BUCKET)
        try:
            yield s3
        finally:
            server.shutdown()
