"""Preparing a query: parsing its text, and a vector for each space that can speak to it."""

import threading
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from memory_node import signals
from memory_node.config import Config
from memory_node.encoders.encoders import Encoders
from memory_node.encoders.image import ImageEncoder, ImageVectors
from memory_node.encoders.spaces import cells_space, holds_cells
from memory_node.encoders.tagger import ZeroShotTagger
from memory_node.errors import ModelError, TimedOutError
from memory_node.objects import naming
from memory_node.prepared_query import (
    ParsedQuery,
    PreparedQuery,
    QueryEmbedding,
    QueryEmbeddings,
    Word,
)
from memory_node.query import EVERYTHING, Query, Trait
from memory_node.reader import Reader, Snapshot, require, resolve
from memory_node.validation import Vector

_Result = TypeVar('_Result')
_OWN_MATCH_COSINE = 0.8
_LOGITS_WIDE = 20
_NO_TEXT, _NO_EMBEDDINGS = ParsedQuery('', []), QueryEmbeddings()


class _Stored(NamedTuple):
    """What embedding a query needs to know of the memory, so that no snapshot waits for a model.

    Attributes:
        unknown: The words of the query that no episode has.
        unread: Of 'text' and 'image', what is stored though no model here can search it by words.
        clips: The sound and the sensor window of the episode that the query is `like`.
        vectors: That episode's vectors, if there is one.
    """

    spaces: dict[str, int]
    unknown: list[Word]
    unread: list[Trait]
    clips: dict[str, bytes]
    vectors: dict[str, Vector] | None


class QueryEncoder:
    """Prepares queries. A model is loaded only if the store has vectors to compare with."""

    def __init__(self, encoders: Encoders, tagger: ZeroShotTagger | None, config: Config) -> None:
        self.encoders = encoders
        self._tagger = tagger
        self._lacking: list[Trait] = []
        if encoders.text is None and config.text_model.lower() not in ('none', ''):
            self._lacking.append('text')
        if tagger is None or not tagger.model.reads_words:
            self._lacking.append('image')

    def is_slow(self, reader: Reader, text: str, *, regions: bool = False) -> bool:
        """Tell whether a query of some words must wait for the image model, or for `regions`."""
        if self._tagger is None or 'image' in self._lacking:
            return False
        with reader.snapshot() as snapshot:
            thing = ParsedQuery.of(text.strip(), snapshot.places).thing
            frames = snapshot.spaces().get(self._tagger.model.space)
        if regions and thing and frames and (model := self.encoders.regions):
            name = naming.sought_in(thing)[0]
            if any(model.cached_words(one) is None for one in (name, naming.without_colour(name))):
                return True
        return bool(thing and frames) and self._tagger.known(thing) is None

    def prepare(self, reader: Reader, query: Query) -> PreparedQuery:
        """Resolve, parse and embed a query. A model is waited for at most until its deadline.

        Raises:
            ModelError: The query is an image and nothing else, and there is no image model.
        """
        with reader.snapshot() as snapshot:
            query.filters = resolve(
                snapshot, query.filters, default_radius=query.order != 'nearest'
            )
            parsed = ParsedQuery.of(query.text, snapshot.places, query.filters.namespaces)
            unread = [
                one
                for one in self._lacking
                if parsed.thing and snapshot.count(EVERYTHING.where(has=(one,)))
            ]
            clips, vectors = _example(snapshot, query.like) if query.like else ({}, None)
            unknown = parsed.unknown(snapshot.has_word)
            stored = _Stored(snapshot.spaces(), unknown, unread, clips, vectors)
            timeout = snapshot.config.model_timeout if query.deadline is None else query.deadline
        embeddings = self._embed(query, parsed, stored, time.monotonic() + timeout)
        return PreparedQuery(query, parsed, embeddings)

    def _embed(
        self, query: Query, parsed: ParsedQuery, stored: _Stored, until: float
    ) -> QueryEmbeddings:
        found = QueryEmbeddings()
        if query.embedding is not None:
            found.meaning = QueryEmbedding(
                query.space, query.embedding, _OWN_MATCH_COSINE, is_callers=True
            )
        elif parsed.thing:
            limit = None if query.deadline is None else until
            _attempt('vector', found, partial(self._meaning, found, parsed, stored, limit))
            if query.text_in_images:
                _attempt('visual', found, partial(self._described, parsed.thing, stored, until))
        if query.image:
            if self._tagger is None and not query.text and query.embedding is None:
                raise ModelError('recall by image needs an image model; run memctl models')
            _attempt('visual', found, partial(self._shown, query.image, stored, until))
        for name, data in (
            stored.clips | ({signals.AUDIO: query.audio} if query.audio else {})
        ).items():
            signal = 'sound' if name == signals.AUDIO else 'vibration'
            _attempt(signal, found, partial(self._heard, signal, data))
        if stored.vectors is not None and not stored.clips:
            self._add_stored(found, stored.vectors)
        return found

    def _meaning(
        self, found: QueryEmbeddings, parsed: ParsedQuery, stored: _Stored, until: float | None
    ) -> None:
        model = self.encoders.text
        if 'text' in stored.unread:
            raise ModelError('no text model is installed')
        if model is None or not stored.spaces.get(model.space):
            return

        def encoded(text: str) -> Vector:
            vector = model.cached_query(text)
            return _within(until, partial(model.embed_query, text)) if vector is None else vector

        found.meaning = QueryEmbedding(model.space, encoded(parsed.thing), model.match_cosine)
        if stored.unknown:
            alone = len(stored.unknown) == len(parsed.needed)
            words = ' '.join(word.token.word for word in stored.unknown)
            found.unknown_words = found.meaning.vector if alone else encoded(words)

    def _described(self, text: str, stored: _Stored, until: float) -> QueryEmbedding | None:
        tagger = self._tagger
        if 'image' in stored.unread:
            raise ModelError('the image model reads no words' if tagger else 'no image model')
        if tagger is None or 'image' in self._lacking:
            return None
        model = tagger.model
        if not (frames := stored.spaces.get(model.space)):
            return None
        vector = tagger.known(text)
        if vector is None:
            vector = model.embed_words(text, timeout=_left(until))
        width = _LOGITS_WIDE / model.logit_scale
        return QueryEmbedding(model.space, vector, tagger.threshold(frames), width)

    def _shown(self, image: bytes, stored: _Stored, until: float) -> QueryEmbedding | None:
        model = self.encoders.image
        if model is None:
            raise ModelError('no image model')
        if not stored.spaces.get(model.space):
            return None
        return _of_image(model, model.embed_with_cells(image, query=True, timeout=_left(until)))

    def _heard(self, signal: str, data: bytes) -> QueryEmbedding:
        model = self.encoders.sound if signal == 'sound' else self.encoders.vibration
        return QueryEmbedding.of_likeness(model.space, model.embed(data), model.match_cosine)

    def _add_stored(self, embeddings: QueryEmbeddings, vectors: dict[str, Vector]) -> None:
        image, text = self.encoders.image, self.encoders.text
        for space, vector in vectors.items():
            if image and space == image.space:
                embedding = _of_image(image, ImageVectors(vector, vectors.get(cells_space(space))))
                embeddings.alike.setdefault('visual', []).append(embedding)
            elif holds_cells(space):
                continue
            elif embeddings.meaning is None or (text and space == text.space):
                embeddings.meaning = QueryEmbedding(space, vector, _OWN_MATCH_COSINE)
        if not vectors:
            embeddings.skipped.append('vector: the episode to be like is not embedded yet')


def without_content(snapshot: Snapshot, query: Query) -> PreparedQuery:
    """Prepare a query that has only filters."""
    query.filters = resolve(snapshot, query.filters, default_radius=query.order != 'nearest')
    return PreparedQuery(query, _NO_TEXT, _NO_EMBEDDINGS)


def _of_image(model: ImageEncoder, vectors: ImageVectors) -> QueryEmbedding:
    embedding = QueryEmbedding.of_likeness(model.space, vectors.whole, model.match_cosine)
    if vectors.cells is None:
        return embedding
    return replace(embedding, cells=(cells_space(model.space), vectors.cells))


def _example(snapshot: Snapshot, episode_id: str) -> tuple[dict[str, bytes], dict[str, Vector]]:
    row, clips = require(snapshot, episode_id), {}
    itself = EVERYTHING.where(handles=[row.handle])
    name = signals.sound_among(snapshot.get(episode_id).attachments)
    if name and snapshot.count(itself.where(has=('sound',))):  # Not if it proved unreadable
        clips[signals.AUDIO] = snapshot.attachment(episode_id, name)
    if snapshot.count(itself.where(has=('motion',))):
        clips[signals.WINDOW] = snapshot.attachment(episode_id, signals.WINDOW)
    return clips, snapshot.vectors(row)


def _attempt(
    signal: str, embeddings: QueryEmbeddings, encode: Callable[[], QueryEmbedding | None]
) -> None:
    try:
        if embedding := encode():
            embeddings.alike.setdefault(signal, []).append(embedding)
    except (TimedOutError, ModelError) as error:
        late = isinstance(error, TimedOutError)
        skipped = f'{signal}: {"the model did not answer in time" if late else error}'
        embeddings.skipped += [] if skipped in embeddings.skipped else [skipped]


def _left(until: float) -> float:
    return max(0.0, until - time.monotonic())


def _within(until: float | None, work: Callable[[], _Result]) -> _Result:
    """Wait for `work` no longer than `until`. It runs on, so that its result is cached."""
    if until is None:
        return work()
    result: futures.Future[_Result] = futures.Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name='memory-query').start()
    try:
        return result.result(_left(until))
    except futures.TimeoutError:
        raise TimedOutError('the deadline passed') from None
