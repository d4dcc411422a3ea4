"""A query's vectors: one for each space that can say something about it."""

import threading
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, field
from typing import TypeVar

from memory_node.checks import Vector
from memory_node.encoders import Encoders
from memory_node.errors import ModelError, TimedOutError
from memory_node.index.views import Views
from memory_node.query import Query

_Result = TypeVar('_Result')
_OWN_MATCH_COSINE = 0.8
_NO_MODEL = 'no {} model is installed'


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


@dataclass
class Probes:
    """The probes of one query, and the signals that it had to do without."""

    meaning: Probe | None = None  # Against the vectors of text, or the caller's own
    described: Probe | None = None  # Words against pictures
    pictured: Probe | None = None  # A picture against pictures
    skipped: list[str] = field(default_factory=list)


def needs_image_model(text: str, views: Views, encoders: Encoders) -> bool:
    """Tell whether words must wait for the image model, which makes their query a slow one."""
    image = encoders.image
    if image is None or not views.vectors.get(image.space):
        return False
    return bool(text and image.reads_words and image.cached_words(text) is None)


def make(query: Query, views: Views, encoders: Encoders, model_timeout: float) -> Probes:
    """Encode a query. A model is loaded only if the store has vectors to compare with.

    Raises:
        ModelError: The query is a picture and nothing else, and there is no image model.
    """
    probes = Probes()
    until = time.monotonic() + (model_timeout if query.deadline is None else query.deadline)
    if query.embedding is not None:
        probes.meaning = Probe(query.space, query.embedding, _OWN_MATCH_COSINE)
    elif query.text:
        probes.meaning = _attempt('vector', probes, lambda: _meaning(query, views, encoders, until))
        probes.described = _attempt(
            'visual', probes, lambda: _described(query.text, views, encoders, until)
        )
    if (picture := query.picture) is not None:
        if encoders.image is None and not query.text and query.embedding is None:
            raise ModelError('recall by picture needs an image model; run memctl models')
        probes.pictured = _attempt(
            'visual', probes, lambda: _pictured(picture, views, encoders, until)
        )
    return probes


def _attempt(signal: str, probes: Probes, encode: Callable[[], Probe | None]) -> Probe | None:
    try:
        return encode()
    except TimedOutError:
        reason = 'the model did not answer in time'
    except ModelError as error:
        reason = str(error)
    if f'{signal}: {reason}' not in probes.skipped:
        probes.skipped.append(f'{signal}: {reason}')
    return None


def _meaning(query: Query, views: Views, encoders: Encoders, until: float) -> Probe | None:
    model = encoders.text
    if model is None:
        if views.columns['wants_text'].any():
            raise ModelError(_NO_MODEL.format('text'))
        return None
    if not views.vectors.get(model.space):
        return None
    vector = model.cached_query(query.text)
    if vector is None and query.deadline is None:
        vector = model.embed_query(query.text)
    elif vector is None:
        vector = _within(until, lambda: model.embed_query(query.text))
    return Probe(model.space, vector, model.match_cosine)


def _described(text: str, views: Views, encoders: Encoders, until: float) -> Probe | None:
    model = encoders.image
    if model is None or not model.reads_words:
        if views.columns['has_picture'].any():
            raise ModelError(
                'the image model reads no words' if model else _NO_MODEL.format('image')
            )
        return None
    if not views.vectors.get(model.space):
        return None
    vector = model.embed_words(text, timeout=_left(until))
    threshold = (model.match_logit - model.logit_bias) / model.logit_scale
    return Probe(model.space, vector, threshold, 20 / model.logit_scale)


def _pictured(picture: bytes, views: Views, encoders: Encoders, until: float) -> Probe | None:
    model = encoders.image
    if model is None:
        raise ModelError(_NO_MODEL.format('image'))
    if not views.vectors.get(model.space):
        return None
    vector = model.embed_picture(picture, query=True, timeout=_left(until))
    return Probe(model.space, vector, model.match_cosine, 2 * (1 - model.match_cosine))


def _left(until: float) -> float:
    return max(0.0, until - time.monotonic())


def _within(until: float, work: Callable[[], _Result]) -> _Result:
    """Wait for `work` no longer than `until`. It runs on, so that its result is cached."""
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
