"""Tests episodes against a standing query."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from memory_node import validation
from memory_node.engine.engine import Engine
from memory_node.errors import InvalidInputError
from memory_node.geometry import Pose, is_odometry
from memory_node.index import filtering, worlds
from memory_node.index.arrays import Slots
from memory_node.index.columns import Columns
from memory_node.index.views import Views
from memory_node.query import Filters, StandingQuery
from memory_node.recall import sought
from memory_node.summary import SUMMARY
from memory_node.text import terms


def resolve(query: StandingQuery, engine: Engine) -> StandingQuery:
    """Pin a query's area and real or simulated time, so old episodes cannot start to match."""
    if query.text and not _words(query.text):
        raise InvalidInputError(f'text {validation.shown(query.text)} has no word to look for')
    area = Filters(query.near, query.radius, namespaces=query.namespaces)
    area.namespaces = area.namespaces or worlds.of(engine.archive().views.columns, engine.config.ns)
    engine.locate(area, default_radius=True)
    near = area.near
    if isinstance(near, Pose):
        if is_odometry(near.frame) and not near.map_id:
            raise InvalidInputError(f'near is in {near.frame!r}, which has had no odometry yet')
        near = Pose(near.x, near.y, near.z, frame=near.frame, map_id=near.map_id)
    simulated = not query.namespaces and worlds.is_simulated(engine.config.ns)
    return replace(query, near=near, radius=area.radius, simulated=simulated)


def covers_namespace(query: StandingQuery, ns: str) -> bool:
    """Tell whether a query includes a namespace."""
    if query.namespaces:
        return ns in query.namespaces
    return worlds.is_simulated(ns) == query.simulated


def matches(query: StandingQuery, views: Views, slots: Slots) -> Slots:
    """Return the slots whose episodes match, in the given order."""
    columns = views.columns
    slots = slots[columns['importance'].take(slots) >= np.float32(query.min_importance)]
    slots = _where(columns, 'kind', slots, partial(_wants_kind, query))
    slots = _where(columns, 'ns', slots, partial(covers_namespace, query))
    if query.near is not None and len(slots):
        slots = slots[filtering.distances(columns, slots, query.near) <= query.radius]
    if query.text and len(slots):
        words = _words(query.text)
        holders = {word.token.term: views.words.find(word.token.term) for word in words}
        fits = sought.holding(words, holders, columns.slots)[1]
        fits[views.labels.find(terms.name_key(query.text)).slots] = True
        slots = slots[fits.take(slots)]
    return slots


def _wants_kind(query: StandingQuery, kind: str) -> bool:
    """Summaries describe old episodes, so they match only if `kinds` names them."""
    return kind in query.kinds if query.kinds else kind != SUMMARY


def _where(columns: Columns, column: str, slots: Slots, fits: Callable[[str], bool]) -> Slots:
    codes = columns[column].take(slots)
    unfit = [code for code in set(codes.tolist()) if not fits(columns.name(code))]
    return slots[~np.isin(codes, unfit)] if unfit else slots


@lru_cache(maxsize=64)
def _words(text: str) -> list[sought.Word]:
    return sought.Sought(text, sought.words_of(terms.tokens(text, query=True))).needed
