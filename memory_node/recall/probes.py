"""A query's vectors: one for each space that can say something about it."""

import threading
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from memory_node import signals
from memory_node.config import Config
from memory_node.encoders import Encoders
from memory_node.errors import ModelError, TimedOutError
from memory_node.index.views import Views
from memory_node.query import Query
from memory_node.recall.sight import Sight
from memory_node.recall.sought import Sought
from memory_node.validation import Vector

_Result = TypeVar('_Result')
_OWN_MATCH_COSINE = 0.8
_LOGITS_WIDE = 20


@dataclass(frozen=True)
class Probe:
    """A vector to compare a space with, and how to read the cosines.

    An episode matches from the cosine `threshold` up. `width` is the change in cosine that takes
    a poor match to a good one.
    """

    space: str
    vector: Vector
    threshold: float
    width: float = 1.0
    is_callers: bool = False

    @classmethod
    def of_likeness(cls, space: str, vector: Vector, threshold: float) -> 'Probe':
        """Make the probe of one thing against others of its kind."""
        return cls(space, vector, threshold, max(2 * (1 - threshold), 0.02))


@dataclass
class Probes:
    """The probes of one query, and the signals that it had to do without."""

    meaning: Probe | None = None  # Against the vectors of text, or the caller's own
    unknown_words: Vector | None = None  # Those that no episode has, in the same space
    alike: dict[str, list[Probe]] = field(default_factory=dict)  # By signal
    skipped: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Example:
    """What the episode of a query's `like` has to offer."""

    slot: int
    attachments: dict[str, bytes]
    vectors: dict[str, Vector]


class Prober:
    """Encodes queries. A model is loaded only if the store has vectors to compare with."""

    def __init__(self, encoders: Encoders, config: Config) -> None:
        self.encoders = encoders
        self.sight = Sight(encoders.image, config) if encoders.image else None
        self._wants_text = config.text_model.lower() not in ('none', '')

    def is_slow(self, text: str, views: Views) -> bool:
        """Tell whether words must wait for the image model."""
        sight = self.sight
        if not (text and sight and sight.model.reads_words):
            return False
        return bool(views.vectors.get(sight.model.space)) and sight.known(text) is None

    def probes(
        self, query: Query, sought: Sought, example: Example | None, views: Views, timeout: float
    ) -> Probes:
        """Encode a query, waiting for a model at most its deadline or else `timeout` seconds.

        Raises:
            ModelError: The query is a picture and nothing else, and there is no image model.
        """
        probes = Probes()
        until = time.monotonic() + (timeout if query.deadline is None else query.deadline)
        if query.embedding is not None:
            probes.meaning = Probe(query.space, query.embedding, _OWN_MATCH_COSINE, is_callers=True)
        elif sought.thing:
            limit = None if query.deadline is None else until
            _attempt('vector', probes, partial(self._meaning, probes, sought, views, limit))
            if query.text_in_pictures:
                _attempt('visual', probes, partial(self._described, sought.thing, views, until))
        if query.picture:
            if self.sight is None and not query.text and query.embedding is None:
                raise ModelError('recall by picture needs an image model; run memctl models')
            _attempt('visual', probes, partial(self._pictured, query.picture, views, until))
        clips = {signals.AUDIO: query.audio} if query.audio else {}
        for name, data in ((example.attachments if example else {}) | clips).items():
            signal = 'sound' if name == signals.AUDIO else 'vibration'
            _attempt(signal, probes, partial(self._heard, signal, data))
        if example and not example.attachments:
            self._add_stored(probes, example)
        return probes

    def _meaning(self, probes: Probes, sought: Sought, views: Views, until: float | None) -> None:
        model = self.encoders.text
        if model is None and self._wants_text and views.columns['wants_text'].any():
            raise ModelError('no text model is installed')
        if model is None or not views.vectors.get(model.space):
            return

        def encoded(text: str) -> Vector:
            vector = model.cached_query(text)
            return _within(until, partial(model.embed_query, text)) if vector is None else vector

        probes.meaning = Probe(model.space, encoded(sought.thing), model.match_cosine)
        if unknown := sought.unknown(views.words):
            alone = len(unknown) == len(sought.needed)
            words = ' '.join(word.token.word for word in unknown)
            probes.unknown_words = probes.meaning.vector if alone else encoded(words)

    def _described(self, text: str, views: Views, until: float) -> Probe | None:
        sight = self.sight
        if sight is None or not sight.model.reads_words:
            if views.columns['has_picture'].any():
                raise ModelError('the image model reads no words' if sight else 'no image model')
            return None
        model = sight.model
        if not (frames := views.vectors.get(model.space)):
            return None
        vector = sight.known(text)
        if vector is None:
            vector = model.embed_words(text, timeout=_left(until))
        width = _LOGITS_WIDE / model.logit_scale
        return Probe(model.space, vector, sight.threshold(len(frames)), width)

    def _pictured(self, picture: bytes, views: Views, until: float) -> Probe | None:
        model = self.encoders.image
        if model is None:
            raise ModelError('no image model')
        if not views.vectors.get(model.space):
            return None
        vector = model.embed_picture(picture, query=True, timeout=_left(until))
        return Probe.of_likeness(model.space, vector, model.match_cosine)

    def _heard(self, signal: str, data: bytes) -> Probe:
        model = self.encoders.sound if signal == 'sound' else self.encoders.vibration
        return Probe.of_likeness(model.space, model.embed(data), model.match_cosine)

    def _add_stored(self, probes: Probes, example: Example) -> None:
        image, text = self.encoders.image, self.encoders.text
        for space, vector in example.vectors.items():
            if image and space == image.space:
                probe = Probe.of_likeness(space, vector, image.match_cosine)
                probes.alike.setdefault('visual', []).append(probe)
            elif probes.meaning is None or (text and space == text.space):
                probes.meaning = Probe(space, vector, _OWN_MATCH_COSINE)
        if not example.vectors:
            probes.skipped.append('vector: the episode to be like is not embedded yet')


def _attempt(signal: str, probes: Probes, encode: Callable[[], Probe | None]) -> None:
    try:
        if probe := encode():
            probes.alike.setdefault(signal, []).append(probe)
    except (TimedOutError, ModelError) as error:
        late = isinstance(error, TimedOutError)
        skipped = f'{signal}: {"the model did not answer in time" if late else error}'
        probes.skipped += [] if skipped in probes.skipped else [skipped]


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
