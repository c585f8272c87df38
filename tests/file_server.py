"""A web server on loopback for a folder's files, which is also the HTTPS proxy of every host."""

import contextlib
import json
import re
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import trustme

HOSTS = ["huggingface.co", "cdn.example", "huggingface.co.example"]


@dataclass
class Request:
    host: str
    path: str
    authorization: str | None
    sent: int = 0


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # the client hangs up once it has enough
            super().handle()

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as secured:
            Handler(secured, self.client_address, self.server)

    def do_GET(self):
        self.record = Request(self.headers["Host"], self.path, self.headers["Authorization"])
        self.server.requests.append(self.record)
        self.server.answer(self)

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.record.sent = len(body)
        self.wfile.write(body)

    def file(self):
        return self.server.folder / unquote(urlsplit(self.path).path.rpartition("/")[2])

    def send_range(self, most=None):
        if not self.file().exists():
            return self.reply(404, b"<html>")
        size = self.file().stat().st_size
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        if first >= size:
            return self.reply(416, Content_Range=f"bytes */{size}")
        with self.file().open("rb") as file:
            file.seek(first)
            body = file.read(min(last + 1 - first, most or size))
        return self.reply(206, body, Content_Range=f"bytes {first}-{first + len(body) - 1}/{size}")

    def send_whole(self, **headers):
        self.reply(200, self.file().read_bytes(), **headers)


class FileServer(ThreadingHTTPServer):
    """`answer` gets each request's handler, and may be replaced."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.requests, self.answer = folder, [], Handler.send_range
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.certificates = folder / "authority.pem"
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority = trustme.CA()
        authority.issue_cert(*HOSTS).configure_cert(self.tls)
        authority.cert_pem.write_to_path(self.certificates)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


def serve_repository(server, paths, page=100):
    """Each path gets the small model, unless its file exists."""

    def answer(handler):
        if "/api/models/" not in handler.path:
            if not handler.file().exists():
                handler.file().symlink_to("model.gguf")
            return handler.send_range()
        first = int(handler.path.partition("cursor=")[2] or 0)
        entries = [{"type": "file", "path": path} for path in paths[first : first + page]]
        entries.append({"type": "directory", "path": "Q4_K_M.gguf"})
        link = f"https://huggingface.co{handler.path.partition('&')[0]}&cursor={first + page}"
        more = f'<{link}>; rel="next"' if first + page < len(paths) else None
        return handler.reply(200, json.dumps(entries).encode(), Link=more)

    server.answer = answer
