"""Running a query: its models first, with the memory free, and then its search."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from memory_node import signals
from memory_node.engine.archive import Archive, not_found
from memory_node.engine.engine import Engine
from memory_node.episode import Episode
from memory_node.errors import NotFoundError
from memory_node.index.views import sound_of
from memory_node.knowledge import trust
from memory_node.query import Query
from memory_node.recall import attempts
from memory_node.recall.probes import Example
from memory_node.recall.search import Search
from memory_node.recall.sought import Sought
from memory_node.results import Answer, Hit


def recall(core: Engine, query: Query, *, reinforce: bool) -> Answer:
    """Answer a query."""
    with searching(core, query) as search:
        answer, used = search.answer()
        if reinforce and not core.store.read_only:
            core.recorder().usage.add(used, search.ground.now, together=query.has_content)
    return answer


def similar_attempts(core: Engine, query: Query) -> Answer:
    """Answer with how attempts like a query ended."""
    with searching(core, query) as search:
        return attempts.similar(search)


@contextmanager
def searching(core: Engine, query: Query) -> Iterator[Search]:
    """Encode a query, and hold the memory still while it is searched."""
    archive = core.archive()
    with archive.lock:
        if query.embedding is not None:
            archive.spaces.check(query.space, len(query.embedding))
        core.locate(query.filters, default_radius=query.order != 'nearest')
        sought = Sought.of(query.text, archive.views.places, query.filters.namespaces)
        example = _example(archive, query.like) if query.like else None
    probes = core.prober.probes(query, sought, example, archive.views, core.config.model_timeout)
    with core.ground(archive) as ground:
        yield Search(
            ground, core.encoders, query, sought, probes, example.slot if example else None
        )


def unscored(
    core: Engine, episodes: Iterable[Episode], summary: str, understood: str = '', **results: Any
) -> Answer:
    """Make the answer of a call that picks its episodes without scoring them."""
    archive, found = core.archive(), {}
    with core.ground(archive) as ground:
        for episode in episodes:
            with suppress(NotFoundError):  # Evicted since it was picked
                found[archive.slot_of(episode.id)] = episode
        judged = zip(found.values(), trust.of(ground, found), strict=True)
    hits = [Hit(episode, 0.0, True, {}, **one._asdict()) for episode, one in judged]
    verdict = 'found' if hits else 'none'
    return Answer(verdict, hits, len(hits), summary, understood=understood, **results)


def is_slow(core: Engine, text: str) -> bool:
    """Tell whether a query of some words must wait for the image model."""
    archive = core.archive()
    with archive.lock:
        sought = Sought.of(text.strip(), archive.views.places)
    return core.prober.is_slow(sought.thing, archive.views)


def _example(archive: Archive, episode_id: str) -> Example:
    slot = archive.slot_of(episode_id)
    episode = archive.episode(slot)
    if episode is None:
        raise not_found(episode_id)
    columns, attachments = archive.views.columns, {}
    if columns['has_sound'][slot] and (clip := sound_of(episode)):
        attachments[signals.AUDIO] = archive.attachment(slot, clip)
    if columns['has_motion'][slot]:
        attachments[signals.WINDOW] = archive.attachment(slot, signals.WINDOW)
    vectors = {name: v.vector(slot) for name, v in archive.views.vectors.items() if slot in v}
    return Example(slot, attachments, vectors)
