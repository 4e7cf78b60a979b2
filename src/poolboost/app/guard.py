"""Who may talk to the server, and what its pages may load."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
_SHINY_SPINNER_SCRIPT = "sha256-erP5hScmId9gRru9k52QQl/lSJmUl8NfFAiLNMbPtcg="
_REFUSAL = "Open the address that poolboost printed when it started."


class Guard:
    """Refuses whatever lacks the token, or comes by way of another host name or another site.

    The token is the first part of every path. A cookie would go to every local server, whatever
    its port.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self.app, self.token = app, token
        self.hosts = [f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")]
        sockets = " ".join(f"ws://{host}" for host in self.hosts)
        self.response_headers = {
            "Content-Security-Policy": (
                f"default-src 'self'; connect-src 'self' {sockets}; img-src 'self' data:; "
                "style-src 'self' 'unsafe-inline'; frame-ancestors 'self'; form-action 'none'; "
                f"base-uri 'none'; script-src 'self' '{_SHINY_SPINNER_SCRIPT}'"
            ),
            "Cache-Control": "no-store",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in self.response_headers.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        if self._admits(scope):
            await self.app(scope, receive, with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await PlainTextResponse(_REFUSAL, 403)(scope, receive, with_headers)

    def _admits(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host, token = headers.get("host"), scope["path"].removeprefix("/").partition("/")[0]
        return (
            secrets.compare_digest(token.encode(errors="replace"), self.token.encode())
            and host in self.hosts
            and all(origin == f"http://{host}" for origin in headers.getlist("origin"))
            # Shiny's own upload route, which takes POST, would know nothing of our limits.
            and scope.get("method", "GET") in ("GET", "HEAD", "PUT")
        )
