"""A standing query: which episodes a subscriber wants to hear of."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from memory_node import checks, limits
from memory_node.engine.core import Core
from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose, is_odometry
from memory_node.index import filtering, terms, worlds
from memory_node.index.arrays import Slots
from memory_node.index.columns import Columns
from memory_node.index.views import Views
from memory_node.query import Filters
from memory_node.recall import sought
from memory_node.sleep.fading import SUMMARY

_NAME = re.compile(r'[A-Za-z](?:_?[A-Za-z0-9])*')
_LONGEST_NAME = 64
_ARGUMENTS = ('kinds', 'namespaces', 'min_importance', 'near', 'radius')


def check_name(name: Any) -> str:
    """Return a subscription's name, which is also the last part of its topic."""
    if not _NAME.fullmatch(checks.text('name', name, _LONGEST_NAME)):
        raise InvalidInputError(
            f'name {checks.shown(name)} must start with a letter, and have only letters, digits '
            'and single underscores between them'
        )
    return str(name)


@dataclass(frozen=True)
class StandingQuery:
    """All of its conditions must hold. It needs no model, so testing an episode is quick.

    Without `namespaces` it reads those of one world: the `simulated` one, or the real one.
    """

    text: str
    kinds: tuple[str, ...]
    namespaces: tuple[str, ...]
    min_importance: float
    near: Any
    radius: float | None
    simulated: bool = False

    @classmethod
    def of(
        cls,
        text: str = '',
        *,
        kinds: Any = None,
        namespaces: Any = None,
        min_importance: float = 0.0,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        **others: Any,
    ) -> 'StandingQuery':
        """Check a caller's arguments."""
        if others:
            raise checks.unknown('argument', min(others), _ARGUMENTS)
        filters = Filters(near, radius, kinds=kinds, namespaces=namespaces)
        text = checks.text('text', text, limits.QUESTION_BYTES).strip()
        if text and not _words(text):
            raise InvalidInputError(f'text {checks.shown(text)} has no word to look for')
        return cls(
            text,
            tuple(sorted(filters.kinds)),
            tuple(sorted(filters.namespaces or ())),
            checks.number('min_importance', min_importance, 0, 1),
            filters.near,
            filters.radius,
        )

    def located(self, core: Core) -> 'StandingQuery':
        """Fix the area and the world, so that no later change of them makes old episodes new."""
        area = Filters(self.near, self.radius, namespaces=self.namespaces)
        area.namespaces = area.namespaces or worlds.of(core.archive().views.columns, core.config.ns)
        core.locate(area, default_radius=True)
        near = area.near
        if isinstance(near, Pose):
            if is_odometry(near.frame) and not near.map_id:
                raise InvalidInputError(f'near is in {near.frame!r}, which has had no odometry yet')
            near = Pose(near.x, near.y, near.z, frame=near.frame, map_id=near.map_id)
        simulated = not self.namespaces and worlds.is_simulated(core.config.ns)
        return replace(self, near=near, radius=area.radius, simulated=simulated)

    def reads(self, ns: str) -> bool:
        """Tell whether it looks in a namespace."""
        if self.namespaces:
            return ns in self.namespaces
        return worlds.is_simulated(ns) == self.simulated

    def among(self, views: Views, slots: Slots) -> Slots:
        """Return those of some episodes that match, in the same order."""
        columns = views.columns
        slots = slots[columns['importance'].take(slots) >= np.float32(self.min_importance)]
        slots = _where(columns, 'kind', slots, self._wants_kind)
        slots = _where(columns, 'ns', slots, self.reads)
        if self.near is not None and len(slots):
            slots = slots[filtering.distances(columns, slots, self.near) <= self.radius]
        if self.text and len(slots):
            words = _words(self.text)
            holders = {word.token.term: views.words.find(word.token.term) for word in words}
            fits = sought.holding(words, holders, columns.slots)[1]
            fits[views.labels.find(terms.name_key(self.text)).slots] = True
            slots = slots[fits.take(slots)]
        return slots

    def _wants_kind(self, kind: str) -> bool:
        """What sleep makes of old episodes is not news, unless it is asked for."""
        return kind in self.kinds if self.kinds else kind != SUMMARY

    def to_disk(self) -> dict[str, Any]:
        """Return a located query as plain data."""
        plain, near = dict(vars(self)), self.near
        del plain['near']
        if isinstance(near, Pose):
            plain['pose'] = [near.x, near.y, near.z, near.frame, near.map_id]
        elif isinstance(near, Geo):
            plain['geo'] = [near.latitude, near.longitude, near.altitude]
        return plain

    @classmethod
    def from_disk(cls, plain: dict[str, Any]) -> 'StandingQuery':
        """Undo `to_disk`."""
        near: Pose | Geo | None = Geo(*plain['geo']) if 'geo' in plain else None
        if 'pose' in plain:
            x, y, z, frame, map_id = plain['pose']
            near = Pose(x, y, z, frame=frame, map_id=map_id)
        kinds, namespaces = tuple(plain['kinds']), tuple(plain['namespaces'])
        rest = {name: plain[name] for name in ('text', 'min_importance', 'radius', 'simulated')}
        return cls(kinds=kinds, namespaces=namespaces, near=near, **rest)


def _where(columns: Columns, column: str, slots: Slots, fits: Callable[[str], bool]) -> Slots:
    codes = columns[column].take(slots)
    unfit = [code for code in set(codes.tolist()) if not fits(columns.name(code))]
    return slots[~np.isin(codes, unfit)] if unfit else slots


@lru_cache(maxsize=64)
def _words(text: str) -> list[sought.Word]:
    return sought.Sought(text, sought.words_of(terms.tokens(text, query=True))).needed
