"""The sockets: HTTP/1.1 with keep-alive, handing each call to whatever is mounted on its first path segment."""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from ..clock import Clock
from .wire import Call, Reply, http_date


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, host: str, port: int, clock: Clock, tls: ssl.SSLContext | None = None) -> None:
        super().__init__((host, port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.clock = clock
        self.mounts: dict[str, Callable[[Call], Reply]] = {}
        self.connections: set[socket.socket] = set()
        self.stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=(0.02,), name="sandbox", daemon=True).start()

    def stop(self) -> None:
        with suppress(OSError):  # On Linux this wakes the accept loop, which would otherwise finish its poll first.
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)
        self.shutdown()
        self.stopping.set()
        # A kept-alive connection would otherwise keep answering.
        for connection in self.connections.copy():
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(ConnectionError, ssl.SSLError):  # clients under test time out and get killed
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *args: Any, **kwargs: Any) -> None:
        """Stay quiet: each account records its calls."""

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        mount = url.path.removeprefix("/").partition("/")[0]
        call = Call(
            method=self.command,
            path=unquote(url.path.removeprefix(f"/{mount}")),
            query=dict(parse_qsl(url.query)),
            headers={name.lower(): value for name, value in self.headers.items()},
            body=self._read_body(),
            target=self.path.removeprefix(f"/{mount}"),
            root_url=f"http://{self.headers['host']}/{mount}",
        )
        handle = self.server.mounts.get(mount)
        self._send(handle(call) if handle else Reply(404, b"No such account or receiver."))

    do_POST = do_PUT = do_DELETE = do_GET  # noqa: N815

    def _read_body(self) -> bytes:
        if self.headers["transfer-encoding"] != "chunked":
            return self._read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            chunks.append(self._read(size + 2)[:-2])
        self._read(2)
        return b"".join(chunks)

    def _read(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionAbortedError("Half a request must not take effect.")
        return data

    def _send(self, reply: Reply) -> None:
        if self.server.stopping.wait(reply.delay) or reply.drop:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        while reply.drip and not self.server.stopping.wait(reply.drip):
            self.send_header("x-drip", "more")
            self.flush_headers()
        usual = {"date": http_date(self.server.clock.now()), "content-length": str(len(reply.body))}
        for name, value in (usual | reply.headers).items():
            if value:
                self.send_header(name, value)
        self.end_headers()
        body = reply.body[: reply.cut]
        size, pause = reply.trickle or (len(body) + 1, 0)
        for start in range(0, len(body), size):
            self.wfile.write(body[start : start + size])
            self.server.stopping.wait(pause)
        if reply.cut is not None:
            self.close_connection = True
