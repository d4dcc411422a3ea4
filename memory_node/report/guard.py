"""Who may use the live page: its own origin, and beyond this computer only with the token."""

import hashlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

SIGN_IN = '/api/session'
_HEADERS = {
    'cache-control': 'no-store',  # What is erased from the store must not live on in a browser.
    'content-security-policy': "frame-ancestors 'none'",
    'cross-origin-opener-policy': 'same-origin',
    'cross-origin-resource-policy': 'same-origin',
    'referrer-policy': 'same-origin',
    'x-content-type-options': 'nosniff',
}


def is_loopback(host: str) -> bool:
    """Tell whether a name or an address can only mean this computer. No name is looked up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == 'localhost'


def refusal(status: int, reason: str) -> Response:
    """Return the reply to a request that failed."""
    return JSONResponse({'error': reason.encode(errors='replace').decode()}, status)


class Token:
    """A secret, which a script sends as a bearer token and a browser exchanges for a cookie."""

    def __init__(self, secret: str) -> None:
        self._secret = secret
        self._proof = hmac.new(secret.encode(), b'memory_node page', hashlib.sha256).hexdigest()

    def is_in(self, request: Request) -> bool:
        """Tell whether a request has it."""
        scheme, _, bearer = request.headers.get('authorization', '').partition(' ')
        is_borne = scheme.lower() == 'bearer' and _same(bearer, self._secret)
        return is_borne or _same(request.cookies.get(_cookie_name(request), ''), self._proof)

    def sign_in(self, request: Request, given: str) -> Response:
        """Set the cookie, if the secret was given."""
        if not _same(given, self._secret):
            return refusal(401, 'that is not the token')
        response = JSONResponse({})
        is_secure = request.headers.get('origin', '').startswith('https:')
        response.set_cookie(
            _cookie_name(request), self._proof, httponly=True, samesite='strict', secure=is_secure
        )
        return response


class Guard:
    """Middleware that refuses all other requests before they are read."""

    def __init__(self, app: ASGIApp, token: Token | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message['type'] == 'http.response.start':
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refused = self._refused(Request(scope)) if scope['type'] == 'http' else None
        await (refused or self._app)(scope, receive, with_headers)

    def _refused(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope['path']
        host = headers.get('host', '').lower()
        # Another site can point its own name at 127.0.0.1. It cannot get the token that way.
        if not self._token and not is_loopback(_split(f'//{host}')[0]):
            return refusal(403, 'without a token, the page is served only as localhost')
        if request.method == 'GET' and path == '/':
            return None  # It holds nothing of the memory, and any site may link to it.
        is_foreign = 'origin' in headers and _split(headers['origin'])[1] != host
        if is_foreign or headers.get('sec-fetch-site', 'none') not in ('none', 'same-origin'):
            return refusal(403, 'requests from other sites are refused')
        if self._token and path != SIGN_IN and not self._token.is_in(request):
            return refusal(401, 'this page needs its token')
        is_json = headers.get('content-type', '').partition(';')[0].strip() == 'application/json'
        if request.method == 'POST' and not is_json:  # No other site's form can send this type.
            return refusal(415, 'send application/json')
        return None


def _split(url: str) -> tuple[str, str | None]:
    """Return the host's name, and the same with the port."""
    try:
        parts = urlsplit(url.lower())
        return parts.hostname or '', parts.netloc or None
    except ValueError:
        return '', None


def _cookie_name(request: Request) -> str:
    """A host's ports share their cookies, and each may serve another store."""
    return f'memory_node_{(request.scope.get("server") or ("", 0))[1]}'


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors='replace'), secret.encode())
