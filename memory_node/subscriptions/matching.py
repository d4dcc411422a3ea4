"""A standing query: which episodes a subscriber wants to hear of."""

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


def located(query: StandingQuery, core: Engine) -> StandingQuery:
    """Fix the area and the world, so that no later change of them makes old episodes new."""
    if query.text and not _words(query.text):
        raise InvalidInputError(f'text {validation.shown(query.text)} has no word to look for')
    area = Filters(query.near, query.radius, namespaces=query.namespaces)
    area.namespaces = area.namespaces or worlds.of(core.archive().views.columns, core.config.ns)
    core.locate(area, default_radius=True)
    near = area.near
    if isinstance(near, Pose):
        if is_odometry(near.frame) and not near.map_id:
            raise InvalidInputError(f'near is in {near.frame!r}, which has had no odometry yet')
        near = Pose(near.x, near.y, near.z, frame=near.frame, map_id=near.map_id)
    simulated = not query.namespaces and worlds.is_simulated(core.config.ns)
    return replace(query, near=near, radius=area.radius, simulated=simulated)


def reads(query: StandingQuery, ns: str) -> bool:
    """Tell whether it looks in a namespace."""
    if query.namespaces:
        return ns in query.namespaces
    return worlds.is_simulated(ns) == query.simulated


def among(query: StandingQuery, views: Views, slots: Slots) -> Slots:
    """Return those of some episodes that match, in the same order."""
    columns = views.columns
    slots = slots[columns['importance'].take(slots) >= np.float32(query.min_importance)]
    slots = _where(columns, 'kind', slots, partial(_wants_kind, query))
    slots = _where(columns, 'ns', slots, partial(reads, query))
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
    """What sleep makes of old episodes is not news, unless it is asked for."""
    return kind in query.kinds if query.kinds else kind != SUMMARY


def _where(columns: Columns, column: str, slots: Slots, fits: Callable[[str], bool]) -> Slots:
    codes = columns[column].take(slots)
    unfit = [code for code in set(codes.tolist()) if not fits(columns.name(code))]
    return slots[~np.isin(codes, unfit)] if unfit else slots


@lru_cache(maxsize=64)
def _words(text: str) -> list[sought.Word]:
    return sought.Sought(text, sought.words_of(terms.tokens(text, query=True))).needed
