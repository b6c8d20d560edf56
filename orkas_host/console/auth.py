"""Who may use the console: a page of its own origin that has this launch's key."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orkas_bridge.tokens import matches_secret, new_secret

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
    "trusted-types 'none'"
)
HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_NO_KEY = "This address has no valid key. Use the one that `orkas console` has printed."


class AuthMiddleware:
    """The key is the first part of every path. A cookie would go to every other port of this machine too."""

    def __init__(self, port: int) -> None:
        self.key = new_secret()
        self.url = f"http://127.0.0.1:{port}/{self.key}/"
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self._ticket: str | None = None

    def new_ticket(self) -> str:
        """Return a one-time address for the browser, whose command line other users can see."""
        self._ticket = new_secret()
        return f"http://{self._hosts[0]}/{self._ticket}"

    def wrap(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            async def send_with_headers(message: Message) -> None:
                if message["type"] == "http.response.start":
                    MutableHeaders(scope=message).update(HEADERS)
                await send(message)

            await (self._intercept(scope) or app)(scope, receive, send_with_headers)

        return guarded

    def _intercept(self, scope: Scope) -> Response | None:
        headers, first = Headers(scope=scope), scope["path"].lstrip("/").partition("/")[0]
        own = f"http://{headers.get('host')}"
        if headers.get("host") not in self._hosts or headers.get("origin", own) != own:
            return PlainTextResponse("The console answers only its own page.", 403)
        if self._ticket and matches_secret(first, self._ticket):
            self._ticket = None
            return RedirectResponse(f"/{self.key}/", 303)
        return None if matches_secret(first, self.key) else PlainTextResponse(_NO_KEY, 403)
