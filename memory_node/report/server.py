"""The live page's web application. Only this module and `guard` need Starlette."""

import json
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from importlib import import_module
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from memory_node import errors, validation
from memory_node.errors import InvalidInputError, LimitError, MemoryNodeError, UnavailableError
from memory_node.geometry import Geo, Pose
from memory_node.images import IMAGE
from memory_node.memory import Memory
from memory_node.query import Filters
from memory_node.report import contents, replies
from memory_node.report.document import render_live
from memory_node.report.guard import SIGN_IN, Guard, Token, refusal
from memory_node.report.media import encode_thumbnail, thumbnail

_MAX_BODY = 64 * 1024
_MAX_IDS = 100
_HITS = 6
_SMALL, _LARGE = 240, 1280
_STATUSES = {
    errors.LimitError: 413,
    errors.InvalidInputError: 400,
    errors.NotFoundError: 404,
    errors.TimedOutError: 504,
}

_Body = dict[str, Any]


@dataclass(frozen=True)
class Source:
    """How the server reaches a memory.

    Attributes:
        reading: Gives it, read-only.
        changing: Gives it or its node's client, for one change. None makes the page read-only.
        may_forget: The server's own `allow_forget`. A node that has the store obeys its own too.
        here: Gives the position that a question is taken to mean by 'here', if it needs one.
    """

    reading: Callable[[], AbstractContextManager[Memory]]
    changing: Callable[[], AbstractContextManager[Any]] | None
    may_forget: bool
    here: Callable[[Memory, str, list[str] | None], Pose | Geo | None]


def application(source: Source, token: str = '') -> Starlette:
    """Return the page and its API. With a `token`, all of the API needs it."""
    import_module('cv2')  # Its first import fails if two threads make it at once.
    api, secret, page = _Api(source), Token(token) if token else None, render_live()

    async def sign_in(request: Request) -> Response:
        given = validation.text('token', (await _body(request)).get('token'))
        return secret.sign_in(request, given) if secret else JSONResponse({})

    async def read_only(request: Request) -> Response:
        return refusal(403, 'this page is read-only')

    questions = (api.revision, api.window, api.episode, api.episodes, api.image)
    routes = [
        Route('/', lambda request: HTMLResponse(page)),
        Route(SIGN_IN, sign_in, methods=['POST']),
        Route('/api/ask', _post(api.ask), methods=['POST']),
        *(Route(f'/api/{one.__name__}', _get(one)) for one in questions),
        *(
            Route(
                f'/api/{one.__name__}',
                _post(one) if source.changing else read_only,
                methods=['POST'],
            )
            for one in (api.place, api.approve, api.forget)
        ),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(Guard, secret), Middleware(GZipMiddleware, compresslevel=3)],
        exception_handlers={MemoryNodeError: _failure},
    )


class _Api:
    """A method for each path under /api. They block, and are run on worker threads."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def revision(self, query: QueryParams) -> _Body:
        with self._source.reading() as memory:
            return {'revision': replies.revision(memory)}

    def window(self, query: QueryParams) -> _Body:
        filters = Filters(
            since=_seconds(query, 'since'),
            until=_seconds(query, 'until'),
            kinds=query.get('kind') or None,
            namespaces=query.get('ns') or None,
            robots=_robots(query.get('robot', '')),
            words=validation.text('q', query.get('q', ''), validation.MAX_QUESTION_BYTES).strip(),
        )
        with self._source.reading() as memory:
            revision = replies.revision(memory)  # First, so that no later change is missed
            found = contents.window(memory, filters)
        rights = {'read_only': not self._source.changing, 'may_forget': self._source.may_forget}
        return found | rights | {'revision': revision}

    def episode(self, query: QueryParams) -> _Body:
        with self._source.reading() as memory:
            return replies.detail(memory, query.get('id', ''))

    def episodes(self, query: QueryParams) -> _Body:
        if len(ids := query.getlist('id')) > _MAX_IDS:
            raise LimitError(f'ask for at most {_MAX_IDS} episodes at once')
        with self._source.reading() as memory:
            return replies.episodes(memory, ids)

    def image(self, query: QueryParams) -> Response:
        """An attachment may be anything, so only what decodes as an image is sent, as a JPEG."""
        with self._source.reading() as memory:
            data = memory.attachment(query.get('id', ''), query.get('name', IMAGE))
        small = thumbnail(data, _LARGE if 'large' in query else _SMALL)
        return Response(encode_thumbnail(small), media_type='image/jpeg')

    def ask(self, body: _Body) -> _Body:
        question = validation.text('question', body.get('question'), validation.MAX_QUESTION_BYTES)
        robots, ns = _robots(body.get('robot', '')), body.get('ns') or None
        with self._source.reading() as memory:
            here = self._source.here(memory, question, robots) if question.strip() else None
            answer = memory.ask(
                question, here=here, namespaces=ns, robots=robots, k=_HITS, reinforce=False
            )
            return replies.answer(memory, answer, question, here)

    def place(self, body: _Body) -> _Body:
        with self._source.reading() as memory:
            fields, replaces = replies.place_fields(memory, body)
        with self._changing() as writer:
            return {'id': replies.store_place(writer, fields, replaces)}

    def approve(self, body: _Body) -> _Body:
        id, level = (validation.word(name, body.get(name)) for name in ('id', 'level'))
        with self._changing() as writer:
            return asdict(writer.approve(id, level, bounds=body.get('bounds')))

    def forget(self, body: _Body) -> _Body:
        id = validation.word('id', body.get('id'))
        if not self._source.may_forget:
            raise UnavailableError('forgetting is switched off: allow_forget is false')
        with self._changing() as writer:
            writer.forget(id)
        return {}

    def _changing(self) -> AbstractContextManager[Any]:
        assert self._source.changing
        return self._source.changing()


def _get(method: Callable[[QueryParams], _Body | Response]) -> Callable[[Request], Response]:
    def endpoint(request: Request) -> Response:
        reply = method(request.query_params)
        return reply if isinstance(reply, Response) else JSONResponse(reply)

    return endpoint


def _post(method: Callable[[_Body], _Body]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        return JSONResponse(await run_in_threadpool(method, await _body(request)))

    return endpoint


async def _body(request: Request) -> _Body:
    data = b''
    async for chunk in request.stream():
        if len(data := data + chunk) > _MAX_BODY:
            raise LimitError(f'a request may have at most {_MAX_BODY} bytes')
    try:
        given = json.loads(data)
    except (ValueError, RecursionError):
        raise InvalidInputError('the request is not JSON') from None
    return validation.as_map('the request', given)


def _robots(name: Any) -> list[str] | None:
    return [name] if validation.word('robot', name) else None


def _seconds(query: QueryParams, name: str) -> float | None:
    try:
        return float(query[name]) if query.get(name) else None
    except ValueError:
        raise InvalidInputError(f'{name} must be a number of seconds') from None


def _failure(request: Request, error: Exception) -> Response:
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    return refusal(status, str(error))
