"""The web, on loopback: a site with and without TLS, and a proxy that leads every name to it."""

import base64
import hashlib
import json
import select
import socket
import ssl
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler
from types import SimpleNamespace
from urllib.parse import parse_qs, quote, urlsplit

import trustme
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from websockets.sync.server import serve

from support.servers import in_thread

NAMES = ("localhost", "127.0.0.1", "*.example.invalid", "example.invalid", "other.invalid")
TRUST = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")


class _Site(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        web, url = self.server.web, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        seen = {"path": self.path, "headers": {k.lower(): v for k, v in self.headers.items()}, "body": body}
        web.seen.append(seen)
        match url.path:
            case "/hello":
                self._reply(200, b"hello")
            case "/echo":
                self._reply(200, json.dumps(seen).encode(), ("X-Echo", self.headers.get("Authorization", "")))
            case "/redirect" | "/redirect.zip":
                self._reply(307, b"", ("Location", parse_qs(url.query)["to"][0]))
            case "/login":
                self._reply(
                    302, b"", ("Location", f"https://other.invalid/hello?next={quote(self.path, '')}")
                )
            case "/stream":
                self._stream(web.release)
            case "/release":
                web.release.set()
                self._reply(200, b"")
            case _:
                super().do_GET()

    do_POST = do_GET  # noqa: N815

    def _reply(self, status, body, *headers):
        self.send_response(status)
        for header in (("Content-Length", len(body)), ("Content-Type", "text/html"), *headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, release):
        """The second line comes only once the client has acted on the first."""
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"4\r\none\n\r\n")
        release.wait(30)
        self.wfile.write(b"4\r\ntwo\n\r\n0\r\n\r\n" if release.is_set() else b"")

    def log_message(self, *_):
        pass


def _tunnel(client, port):
    with socket.create_connection(("127.0.0.1", port)) as site, suppress(OSError):
        other = {site: client, client: site}
        while data := (source := select.select([*other], [], [])[0][0]).recv(1 << 16):
            other[source].sendall(data)


class _Socks(StreamRequestHandler):
    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        self.server.web.proxied.append((self.rfile.read(self.rfile.read(5)[4] + 2)[:-2].decode(), None))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        _tunnel(self.connection, self.server.web.https)


class _Proxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        web = self._note()
        self.send_response(200)
        self.end_headers()
        _tunnel(self.connection, web.https)

    def do_GET(self):
        self._note().seen.append(
            {"path": self.path, "headers": {k.lower(): v for k, v in self.headers.items()}}
        )
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")

    def _note(self):
        self.server.web.proxied.append((self.path, self.headers.get("Proxy-Authorization")))
        return self.server.web

    def log_message(self, *_):
        pass


class _Database(StreamRequestHandler):
    """It speaks first, as MySQL does, and answers only once the client has shut its side."""

    def handle(self):
        self.wfile.write(b"ready\n")
        self.server.web.uploads.append(data := self.rfile.read())
        with suppress(OSError):
            self.wfile.write(data[:20].upper())


class _QuietServer(ThreadingHTTPServer):
    request_queue_size = 128
    context = None

    def finish_request(self, request, address):
        with suppress(OSError), ExitStack() as stack:
            if self.context:
                request = stack.enter_context(self.context.wrap_socket(request, server_side=True))
            super().finish_request(request, address)


def _echo_messages(connection):
    connection.send(
        f"{connection.recv()} {connection.request.headers.get('X-Key') == 'real-value-0123456789'}"
    )


def _key_digest(certificate):
    key = x509.load_pem_x509_certificate(certificate.cert_chain_pems[0].bytes()).public_key()
    encoded = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return base64.b64encode(hashlib.sha256(encoded).digest()).decode()


@contextmanager
def serving_web(machine):
    """The machine trusts the site, and its proxy variables lead every public name there."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (certificate := authority.issue_cert(*NAMES)).configure_cert(context)
    (root := machine.root / "site").mkdir()
    authority.cert_pem.write_to_path(trusted := machine.root / "authority.pem")
    web = SimpleNamespace(seen=[], proxied=[], uploads=[], release=threading.Event(), root=root)
    web.key_digest = _key_digest(certificate)
    site = partial(_Site, directory=root)
    with ExitStack() as stack:
        handlers = {"http": site, "https": site, "proxy": _Proxy, "socks": _Socks, "database": _Database}
        for name, handler in handlers.items():
            server = _QuietServer(("127.0.0.1", 0), handler)
            server.web, server.context, server.daemon_threads = (
                web,
                context if name == "https" else None,
                True,
            )
            setattr(web, name, stack.enter_context(in_thread(server)).server_address[1])
        sockets = stack.enter_context(serve(_echo_messages, "127.0.0.1", 0, ssl=context))
        threading.Thread(target=sockets.serve_forever, daemon=True).start()
        web.wss = sockets.socket.getsockname()[1]
        stack.callback(web.release.set)
        proxy = f"http://me:proxy-password@127.0.0.1:{web.proxy}"
        machine.env |= dict.fromkeys(TRUST, str(trusted)) | {"https_proxy": proxy, "http_proxy": proxy}
        yield web
