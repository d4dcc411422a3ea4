"""The user's own OpenAI-compatible server, through the official client."""

import json
import os
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent import futures
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

from memory_node import validation
from memory_node.errors import InvalidInputError, ModelError
from memory_node.validation import Vector

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from openai import AsyncOpenAI

KEY_VARIABLE = 'MEMORY_NODE_API_KEY'
_Result = TypeVar('_Result')
_NO_CLIENT = 'the openai package is missing; install memory_node[llm]'
_HEADERS = ('host', 'accept', 'accept-encoding', 'content-type', 'content-length', 'user-agent')
_REFUSES_ALL = (401, 403, 404, 429, 501, 502, 503, 504)
_MAX_TOKENS = 400


class ServerDownError(ModelError):
    """The server takes no request now, whatever it holds."""


class Server:
    """Makes requests that end at a deadline or at `close`, whatever the server does. Thread safe.

    A blocking client's timeout is for each read, and it cannot be interrupted. So the requests run
    on an event loop, where they can be cancelled. Every failure is a `ModelError`, which quotes
    nothing from the server, since that might repeat the key.
    """

    def __init__(self, url: str, timeout: float) -> None:
        self.url, self.timeout = url, timeout
        self._lock = threading.Lock()
        self._loop: AbstractEventLoop | None = None
        self._client: AsyncOpenAI | None = None
        self._pending: set[futures.Future[Any]] = set()
        self._closed = False

    def chat(
        self,
        model: str,
        messages: Sequence[Any],
        schema: Mapping[str, Any],
        timeout: float | None = None,
    ) -> Any:
        """Return the JSON that a model replies with. The server may have ignored `schema`."""

        async def ask(client: 'AsyncOpenAI') -> Any:
            reply = await client.chat.completions.create(
                model=model,
                messages=messages,
                temperature=0,
                max_tokens=_MAX_TOKENS,
                response_format={
                    'type': 'json_schema',
                    'json_schema': {'name': 'reply', 'strict': True, 'schema': dict(schema)},
                },
            )
            return json.loads(reply.choices[0].message.content or '')

        return self._request(ask, timeout)

    def embed(self, model: str, texts: Sequence[str]) -> list[Vector]:
        """Return a unit vector for each text."""

        async def ask(client: 'AsyncOpenAI') -> list[Vector]:
            reply = await client.embeddings.create(
                model=model, input=list(texts), encoding_format='float'
            )
            by_index = {one.index: one.embedding for one in reply.data}
            return [validation.unit_vector(by_index[at]) for at in range(len(texts))]

        return self._request(ask, None)

    def warnings(self) -> list[str]:
        return [] if self._client or find_spec('openai') else [_NO_CLIENT]

    def close(self) -> None:
        """Cancel the requests that are under way, and take no more."""
        with self._lock:
            loop, self._loop, self._closed = self._loop, None, True
            for request in self._pending:
                request.cancel()
        if loop:
            loop.call_soon_threadsafe(loop.stop)

    def _request(
        self, ask: Callable[['AsyncOpenAI'], Awaitable[_Result]], timeout: float | None
    ) -> _Result:
        import asyncio  # It is slow to import, and most robots have no server.

        seconds = self.timeout if timeout is None else min(timeout, self.timeout)
        with self._lock:
            if self._closed:
                raise ServerDownError('the memory was closed')
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(
                    target=self._run, args=(self._loop,), name='memory-server', daemon=True
                ).start()
            request = asyncio.run_coroutine_threadsafe(self._guarded(ask), self._loop)
            self._pending.add(request)
        try:
            return request.result(seconds)
        except futures.TimeoutError:
            raise ModelError(f'{self.url} did not answer within {seconds:.3g} s') from None
        except futures.CancelledError:
            raise ServerDownError('the memory was closed') from None
        finally:
            with self._lock:
                request.cancel()  # That closes its connection, so the server can stop too.
                self._pending.discard(request)

    def _run(self, loop: 'AbstractEventLoop') -> None:
        import asyncio

        async def finish() -> None:
            cancelled = asyncio.all_tasks() - {asyncio.current_task()}
            await asyncio.gather(*cancelled, return_exceptions=True)
            if self._client:
                await self._client.close()

        loop.run_forever()
        loop.run_until_complete(finish())
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()

    async def _guarded(self, ask: Callable[['AsyncOpenAI'], Awaitable[_Result]]) -> _Result:
        try:
            import openai  # It takes seconds, so it is done here, where a deadline covers it.
        except ImportError:
            raise ServerDownError(_NO_CLIENT) from None
        try:
            self._client = self._client or _connect(self.url)
            return await ask(self._client)
        except InvalidInputError as error:
            raise ModelError(f'{self.url} gave a reply that cannot be used: {error}') from None
        except openai.APIConnectionError:
            raise ServerDownError(f'{self.url} cannot be reached') from None
        except openai.APIStatusError as error:
            kind = ServerDownError if error.status_code in _REFUSES_ALL else ModelError
            raise kind(f'{self.url} replied with HTTP {error.status_code}') from None
        except Exception:  # The client does not check a reply, so it may have any shape.
            raise ModelError(f'{self.url} gave a reply that cannot be read') from None


def _connect(url: str) -> 'AsyncOpenAI':
    """Make a client that talks to `url` alone, and sends nothing that was meant for OpenAI."""
    import openai

    key = os.environ.get(KEY_VARIABLE, '').strip()

    async def set_headers(request: Any) -> None:
        # The client adds headers from OPENAI_* variables, and has no switch against that.
        for name in set(request.headers).difference(_HEADERS):
            del request.headers[name]
        if key:
            request.headers['authorization'] = f'Bearer {key}'

    http = openai.DefaultAsyncHttpxClient(
        trust_env=False, follow_redirects=False, event_hooks={'request': [set_headers]}
    )
    return openai.AsyncOpenAI(
        base_url=url, api_key='unused', max_retries=0, timeout=None, http_client=http
    )


class ChatModel:
    """A model of the server's that fills in a form. What it is given to read is sent as JSON."""

    def __init__(self, server: Server, name: str) -> None:
        self.name = name
        self._server = server

    def fill_in(
        self,
        instructions: str,
        examples: Sequence[tuple[Any, Any]],
        data: Any,
        schema: Mapping[str, Any],
        timeout: float | None = None,
    ) -> Any:
        """Return the model's reply to `data`, unchecked. An example is such data and its reply."""
        turns = [*(turn for example in examples for turn in example), data]
        messages = [{'role': 'system', 'content': instructions}] + [
            # With '<' escaped, a text cannot hold a chat template's marker for the end of a turn.
            {'role': ('user', 'assistant')[at % 2], 'content': _json(turn).replace('<', '\\u003c')}
            for at, turn in enumerate(turns)
        ]
        return self._server.chat(self.name, messages, schema, timeout)


def form(**fields: Any) -> dict[str, Any]:
    """Return the JSON schema of an object that has these fields and no others."""
    return {
        'type': 'object',
        'properties': fields,
        'required': list(fields),
        'additionalProperties': False,
    }


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
