"""Who may use the API. Every request passes here first."""

import secrets
from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from ddms_server.api.responses import error_response
from ddms_server.model.errors import DdmsError, Forbidden, Unauthorized


class Guard:
    def __init__(self, app: ASGIApp, token: str, host_names: Iterable[str]) -> None:
        self._app = app
        self._token = token.encode()
        self._host_names = {"localhost", *(name.lower() for name in host_names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        refusal = self._refusal(Headers(scope=scope))
        await (error_response(refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> DdmsError | None:
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return Forbidden(f"host {host!r} is not served here; see `ddms serve --api-host`")
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return Forbidden(f"pages from {origin!r} may not use this API")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(token.encode(), self._token):
            return Unauthorized(
                "the token is missing or wrong; take it from the daemon's daemon.json, and give "
                "it as DDMS_TOKEN or as `Authorization: Bearer TOKEN`"
            )
        return None

    def _is_ours(self, host: str) -> bool:
        """A page can point a name of its own at this machine, but not an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._host_names or bool(ip_address(name))
        except ValueError:
            return False
