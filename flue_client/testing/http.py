"""The small loopback HTTP server that the fakes are built on."""

import contextlib
import json
import selectors
import socket
import threading
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import parse_qsl


@dataclass(frozen=True)
class Request:
    """A request that a fake has received."""

    method: str
    path: str
    """As sent, still percent-encoded, without the query."""
    query: dict[str, str]
    headers: Message
    """Looked up without regard to case."""
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Response:
    """A fake's answer to a request."""

    status: int = 200
    body: bytes | Iterable[bytes] = b""
    """An iterable is sent in chunks; by raising ConnectionAbortedError it cuts the connection."""
    headers: Mapping[str, str] = field(default_factory=dict)


def json_response(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    content_type = {"Content-Type": "application/json; charset=utf-8"}
    return Response(status, json.dumps(value).encode(), {**content_type, **(headers or {})})


class FakeServer:
    """Serves `handle` at `url` inside a `with` block, with a thread for each connection."""

    url: str

    def handle(self, request: Request) -> Response:
        raise NotImplementedError

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._connections: set[socket.socket] = set()
        self._stop, stopped = socket.socketpair()
        self._acceptor = threading.Thread(
            target=self._accept, args=(listener, stopped), daemon=True
        )
        self._acceptor.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stop.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._stop.close()
        for connection in self._connections.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket, stopped: socket.socket) -> None:
        with listener, stopped, selectors.DefaultSelector() as selector:
            selector.register(listener, selectors.EVENT_READ)
            selector.register(stopped, selectors.EVENT_READ)
            while all(key.fileobj is listener for key, _ in selector.select()):
                connection, address = listener.accept()
                self._connections.add(connection)
                threading.Thread(
                    target=self._converse, args=(connection, address), daemon=True
                ).start()

    def _converse(self, connection: socket.socket, address: tuple[str, int]) -> None:
        with connection, contextlib.suppress(OSError):
            _ConnectionHandler(connection, address, self)
        self._connections.discard(connection)


class _ConnectionHandler(BaseHTTPRequestHandler):
    """Serves one connection, by passing its requests to the fake."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, connection: socket.socket, address: tuple[str, int], fake: FakeServer):
        self.fake = fake
        super().__init__(connection, address, fake)  # type: ignore[arg-type]

    def exchange(self) -> None:
        path, _, query = self.path.partition("?")
        parameters = dict(parse_qsl(query, keep_blank_values=True))
        request = Request(self.command, path, parameters, self.headers, self.read_body())
        try:
            response = self.fake.handle(request)
        except ConnectionAbortedError:
            raise
        except Exception:
            traceback.print_exc()
            response = Response(500, traceback.format_exc().encode())
        self.write(response)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = exchange

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while line := self.rfile.readline():
            size = int(line.partition(b";")[0], 16)
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
            if not size:
                return b"".join(chunks)
        raise ConnectionAbortedError

    def write(self, response: Response) -> None:
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        if isinstance(response.body, bytes):
            self.send_header("Content-Length", str(len(response.body)))
        else:
            self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if self.command == "HEAD":
            return
        if isinstance(response.body, bytes):
            self.wfile.write(response.body)
            return
        for chunk in filter(None, response.body):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: object) -> None:
        pass
