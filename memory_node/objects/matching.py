"""Which objects are what some words name, and which of those are views of one thing."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from memory_node import images
from memory_node.derived.viewpoints import VISIT_GAP
from memory_node.episode import OBJECT, Episode
from memory_node.errors import MemoryNodeError
from memory_node.geometry import frame_key
from memory_node.objects import association, naming, views
from memory_node.objects.regions import Regions
from memory_node.objects.scoring import FOUND, NAMED, NEAR_MISS, Scorer, WordVectors
from memory_node.objects.tracked import GONE
from memory_node.query import Filters
from memory_node.reader import Row, Snapshot
from memory_node.validation import Vector

_FIRST_LOOKED_AT = 24
_FRAMES_READ = 4
_LABELLED = 6.0  # The log-odds of a detector's or a caller's word
_PARTLY = FOUND - 0.1  # The log-odds of a mug, for 'red mug'
_NEAR_MISSES = 3
_AS_LIKELY = 1.0
_LOOSE, _SLACK = 1.5, 0.4  # Of their radii, and metres: how far two views of a thing may be apart


class Sought(NamedTuple):
    """What is looked for. `plain` has the vectors of its name without its colour, if it has one."""

    name: str
    words: WordVectors
    plain: WordVectors | None = None


class Match(NamedTuple):
    """An object, or a keyframe, with the log-odds that it is or shows what is sought."""

    episode: Episode
    log_odds: float
    by_name: bool = False


def of_objects(snapshot: Snapshot, scorer: Scorer, sought: Sought, where: Filters) -> list[Match]:
    """Return the objects that match, and a few near misses, the best supported first."""
    filters = where.where(kinds=(OBJECT,), has=('tracked',))
    scores = dict(_by_appearance(snapshot, scorer, sought, filters))
    near = sorted((row for row in scores if scores[row] < FOUND), key=lambda row: -scores[row])
    rows = [row for row in scores if scores[row] >= FOUND] + near[:_NEAR_MISSES]
    by_id = {row.id: scores[row] for row in rows}
    found = {one.id: Match(one, by_id[one.id]) for one in snapshot.read(rows)}
    if sought.name:
        named = snapshot.select(filters.where(words=naming.head_word(sought.name)))
    else:
        subjects = snapshot.count_by('subject', filters).keys() - {naming.UNNAMED}
        named = snapshot.select(filters.where(subjects=subjects))
    for one in snapshot.read(named):
        log_odds = _by_name(sought.name, one)
        if log_odds > by_id.get(one.id, NEAR_MISS):
            found[one.id] = Match(one, log_odds, by_name=True)
    return sorted(found.values(), key=lambda match: (-match.log_odds, -match.episode.last_seen))


def of_keyframes(
    snapshot: Snapshot, scorer: Scorer, sought: Sought, where: Filters
) -> Match | None:
    """Return the keyframe with the likeliest region, for a thing too faint to have an object."""
    model, words = scorer.encoders.regions, sought.words.region
    if model is None or words is None:
        return None
    query = np.append(words[:-1] / np.linalg.norm(words[:-1]), 0).astype(np.float32)
    best: tuple[float, Row | None] = NEAR_MISS, None
    for row in snapshot.closest(query, model.space, _FRAMES_READ, where):
        try:
            regions = Regions.from_bytes(snapshot.attachment(row.id, images.REGIONS))
        except MemoryNodeError:
            continue
        if regions and len(regions.boxes) and regions.vectors.shape[1] == len(words):
            likeliest = regions.vectors[(regions.vectors @ words).argmax()]
            score = scorer.score(scorer.of_region(likeliest, 1), None, sought.words)
            if score is not None and score > best[0]:
                best = float(score), row
    return next((Match(one, best[0]) for one in snapshot.read(filter(None, best[1:]))), None)


def sure(matches: Sequence[Match]) -> list[Match]:
    """Return those that count. Where a thing is, there are parts of it and look-alikes too.

    So one that only the models have seen must be very likely, or about as likely as any other.
    """
    best = max((match.log_odds for match in matches if not match.episode.labels), default=FOUND)
    return [one for one in matches if one.log_odds >= min(max(best - _AS_LIKELY, FOUND), NAMED)]


def distinct(snapshot: Snapshot, matches: Sequence[Match], *, of_any_name: bool) -> list[Match]:
    """Keep the first of the matches that are one thing: two views of it, or two robots' objects.

    One without a position may be any of the others, so it counts only if none of them has one.
    """
    episodes = [match.episode for match in matches]
    places = [one.target or one.pose for one in episodes]
    points = np.array([(p.x, p.y, p.z) if p else (math.nan,) * 3 for p in places]).reshape(-1, 3)
    radii = np.array([one.extent or 0.0 for one in episodes])
    groups = [(one.ns, one.subject if of_any_name else '') for one in episodes]
    placed = {group for group, one in zip(groups, episodes, strict=True) if one.target}
    frames = [place and frame_key(place) for place in places]
    tracking = cache(snapshot.tracking)
    is_free, kept = np.ones(len(matches), np.bool_), []
    for at, one in enumerate(episodes):
        if not is_free[at] or (one.target is None and groups[at] in placed):
            continue
        kept.append(matches[at])
        gaps = np.linalg.norm(points - points[at], axis=1)
        reach = _LOOSE * (radii + radii[at]) + _SLACK if one.target else association.SAME_VIEWPOINT
        for other in np.flatnonzero(is_free & ~(gaps > reach)).tolist():
            if other > at and (groups[other], frames[other]) == (groups[at], frames[at]):
                is_free[other] = not _is_same(one, episodes[other], gaps[other], tracking)
    return kept


def _is_same(
    one: Episode, other: Episode, metres: float, tracking: Callable[[str], Mapping[str, Any] | None]
) -> bool:
    """Tell whether two objects that are near each other, and fit one name, are one thing."""
    if one.state == GONE != other.state and other.last_seen > one.last_seen + VISIT_GAP:
        return False
    ours, theirs = tracking(one.id), tracking(other.id)
    if ours is None and theirs is None:
        of_one_robot = one.id.partition('-')[0] == other.id.partition('-')[0]
    else:
        of_one_robot = ours is not None and theirs is not None
    if one.labels and other.labels and of_one_robot:  # It has told them apart already.
        return False
    small, large = sorted((one.extent or 0.0, other.extent or 0.0))
    if one.labels or other.labels or not of_one_robot:
        return not (large and metres > large + association.SAME_PLACE)
    if large and metres <= large + small / 2:
        return True
    # Two like things this close would have been seen side by side.
    if not (ours and theirs) or ours.get('aerial'):
        return False
    return not views.seen_apart(ours.get('shown', ()), theirs.get('shown', ()))


def _by_name(sought: str, one: Episode) -> float:
    """Return the log-odds that follow from an object's name alone."""
    names = [one.subject, *one.labels] if one.subject != naming.UNNAMED else one.labels
    if not sought or any(naming.answers_to(name, sought) for name in names):
        support = math.log(one.seen_count) + one.confidence
        return _LABELLED + support if one.labels else NAMED + support * (not sought)
    return _PARTLY if any(naming.agree(name, sought) for name in names) else -math.inf


def _by_appearance(
    snapshot: Snapshot, scorer: Scorer, sought: Sought, filters: Filters
) -> Iterator[tuple[Row, float]]:
    queries: list[tuple[str, Vector]] = []
    if sought.words.region is not None:
        queries.append((scorer.region_space, scorer.region_query(sought.words.region)))
    if sought.words.crop is not None:
        queries.append((scorer.crop_space, scorer.crop_query(sought.words.crop)))
    scored: set[int] = set()
    for space, query in queries:
        k, has_more = _FIRST_LOOKED_AT, True
        while has_more:  # The index only roughly ranks as the score does.
            rows = list(snapshot.closest(query, space, k, filters))
            new = [row for row in rows if row.handle not in scored]
            scored.update(row.handle for row in new)
            vectors = snapshot.stored_vectors(new, [space for space, _ in queries])
            scores = [_score(scorer, sought, held) for held in vectors]
            yield from ((row, s) for row, s in zip(new, scores, strict=True) if s >= NEAR_MISS)
            has_more = (
                len(rows) == k and max(scores[len(scores) // 2 :], default=NEAR_MISS) >= FOUND
            )
            k *= 2


def _score(scorer: Scorer, sought: Sought, vectors: dict[str, Vector]) -> float:
    region, crop = scorer.unpack(vectors)
    score = scorer.score(region, crop, sought.words)
    if score is None:
        return -math.inf
    if sought.plain and not scorer.bears_out(region, crop, sought.words, sought.plain):
        return min(float(score), _PARTLY)
    return float(score)
