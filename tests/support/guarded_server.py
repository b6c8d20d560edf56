"""A remote MCP server with an OAuth server of its own, where a refresh token used twice ends the login."""

import json
import secrets
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from support.servers import in_thread


class Guarded(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.access = self.refresh = self.session = None
        self.issued, self.calls, self.revoked = [], [], []
        self.refreshes = 0
        self.may_refresh = threading.Event()
        self.may_refresh.set()
        self.lock = threading.Lock()

    def issue(self):
        self.access, self.refresh = (f"{kind}-{secrets.token_hex(8)}" for kind in ("access", "refresh"))
        self.issued += [self.access, self.refresh]
        return {"access_token": self.access, "refresh_token": self.refresh, "token_type": "Bearer"}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, fields=None, **headers):
        body = json.dumps(fields).encode() if fields is not None else b""
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **headers,
        }.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_DELETE(self):
        self.reply(200)

    def do_GET(self):
        origin, url = self.server.origin, urlsplit(self.path)
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            self.reply(200, {"resource": self.server.url, "authorization_servers": [origin]})
        elif url.path == "/.well-known/oauth-authorization-server":
            kinds = ("authorization", "token", "registration", "revocation")
            endpoints = {f"{kind}_endpoint": f"{origin}/{kind}" for kind in kinds}
            self.reply(200, {"issuer": origin, "code_challenge_methods_supported": ["S256"], **endpoints})
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            self.reply(
                302, Location=f"{query['redirect_uri']}?{urlencode({'code': 'c', 'state': query['state']})}"
            )
        else:
            self.reply(405)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with self.server.lock:
            if self.path == "/registration":
                self.reply(201, json.loads(body) | {"client_id": "registered"})
            elif self.path == "/token":
                self.token(dict(parse_qsl(body)))
            elif self.path == "/revocation":
                self.server.revoked.append(dict(parse_qsl(body))["token"])
                self.reply(200)
            elif self.headers["Authorization"] != f"Bearer {self.server.access}":
                self.reply(401, WWW_Authenticate="Bearer")
            else:
                self.mcp(json.loads(body))

    def token(self, form):
        if form["grant_type"] == "refresh_token":
            self.server.refreshes += 1
            self.server.may_refresh.wait(30)
            if form["refresh_token"] != self.server.refresh:
                self.server.access = self.server.refresh = None
                return self.reply(400, {"error": "invalid_grant"})
        return self.reply(200, self.server.issue())

    def mcp(self, message):
        server = self.server
        if message["method"] == "initialize":
            server.session = server.session or secrets.token_hex(4)
            info = {"name": "guarded", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        elif self.headers["Mcp-Session-Id"] != server.session:
            return self.reply(404)
        elif "id" not in message:
            return self.reply(202)
        elif message["method"] == "ping":
            result = {}
        elif message["method"] == "tools/list":
            result = {
                "tools": [
                    {"name": name, "inputSchema": {"type": "object"}} for name in ("who", "drop", "missing")
                ]
            }
        else:
            server.calls.append(message["params"]["name"])
            if message["params"]["name"] == "drop":
                return None
            if message["params"]["name"] == "missing":
                return self.reply(
                    404, {"jsonrpc": "2.0", "id": message["id"], "error": {"code": 1, "message": "No page"}}
                )
            result = {"content": [{"type": "text", "text": f"{self.path} {self.headers}"}]}
        fields = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return self.reply(200, fields, Mcp_Session_Id=server.session)


@contextmanager
def serving():
    with in_thread(Guarded()) as server:
        yield server
