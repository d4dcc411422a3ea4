"""A text encoder whose model runs on the user's server."""

import hashlib
import threading
import time
from contextlib import suppress

import numpy as np

from memory_node.encoders.cache import QueryCache
from memory_node.encoders.server import Server
from memory_node.errors import ModelError
from memory_node.validation import Vector

_MAX_CHARACTERS = 1000  # A server refuses a text that is too long for its model.
_PAUSE_AFTER_FAILURE = 5.0
_MATCH = 0.6  # Of the way from the cosine of unrelated texts to 1
_UNRELATED = (
    'a wooden pallet',
    'the battery is low',
    'someone left the gate open',
    'rain on the roof',
    'fire extinguisher',
    'docking failed twice',
    'a red coffee mug',
    'the lift is out of order',
)


class ServerTextEncoder:
    """Has the interface of `TextEncoder`, but may wait for as long as the server's timeout.

    Attributes:
        dimension: 0 until the server or the store has told it.
        match_cosine: Measured at the first reply, since unrelated texts have a cosine of 0.1 in
            one model and of 0.8 in another. Until then, nothing matches.
    """

    provider = 'server'

    def __init__(self, server: Server, model: str) -> None:
        # Some servers ignore the name, so only the address tells their models apart.
        digest = hashlib.sha256(f'{server.url}\0{model}'.encode()).hexdigest()
        self.space = f'server-{model[:40]}-{digest[:12]}'
        self.dimension = 0
        self.match_cosine = 1.0
        self._server, self._model = server, model
        self._queries = QueryCache()
        self._is_calibrated = False
        self._failure, self._retry_at = '', 0.0

    def load(self) -> None:
        """Make the first request in the background, so that the first query need not."""

        def first_request() -> None:
            with suppress(ModelError):
                self.embed(_UNRELATED[0])

        threading.Thread(target=first_request, name='memory-server-load', daemon=True).start()

    def embed(self, text: str) -> Vector:
        """Embed a text that is to be stored."""
        probes = () if self._is_calibrated else _UNRELATED
        try:
            vector, *others = self._server.embed(self._model, [text[:_MAX_CHARACTERS], *probes])
            expected = self.dimension or len(vector)
            if odd := {len(one) for one in (vector, *others)} - {expected}:
                raise ModelError(
                    f'{self._model} on {self._server.url} gave {min(odd)} dimensions, not '
                    f'{expected}; if it is another model now, give it another name'
                )
        except ModelError as error:
            self._failure, self._retry_at = str(error), time.monotonic() + _PAUSE_AFTER_FAILURE
            raise
        if others:
            self._calibrate(np.array(others))
        self.dimension, self._failure = expected, ''
        return vector

    def embed_query(self, text: str) -> Vector:
        """Embed a query. Just after a failure it fails at once, so that queries do not all wait."""
        vector = self._queries.get(text)
        if vector is None:
            if (failure := self._failure) and time.monotonic() < self._retry_at:
                raise ModelError(failure)
            vector = self.embed(text)
            self._queries.put(text, vector)
        return vector

    def cached_query(self, text: str) -> Vector | None:
        """Return a query's vector if that needs no request."""
        return self._queries.get(text)

    def warnings(self) -> list[str]:
        return [self._failure] if self._failure else []

    def close(self) -> None:
        """Do nothing: the server's owner closes it."""

    def _calibrate(self, unrelated: Vector) -> None:
        cosines = (unrelated @ unrelated.T)[np.triu_indices(len(unrelated), 1)]
        usual = float(cosines.mean())
        if usual > 0.99:
            raise ModelError(f'{self._model} on {self._server.url} embeds all texts alike')
        self.match_cosine = max(usual + _MATCH * (1 - usual), float(cosines.max()))
        self._is_calibrated = True
