"""Which objects are what some words name, and which of those are views of one thing."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from memory_node import images
from memory_node.derived.viewpoints import VISIT_GAP
from memory_node.episode import OBJECT, is_simulated
from memory_node.errors import MemoryNodeError
from memory_node.objects import association, naming, views
from memory_node.objects.regions import Regions
from memory_node.objects.scoring import FOUND, NAMED, NEAR_MISS, Scorer, WordVectors
from memory_node.objects.tracked import GONE
from memory_node.query import Filters
from memory_node.reader import Row, Snapshot
from memory_node.text.terms import name_key
from memory_node.validation import Vector

_FIRST_LOOKED_AT = 32
_FRAMES_READ = 4
_LABELLED = 6.0  # The log-odds of a detector's or a caller's word
_PARTLY = FOUND - 0.1  # The log-odds of a mug, for 'red mug'
_AS_LIKELY = 1.0
_BORNE_OUT = 3  # Sightings


class Sought(NamedTuple):
    """What is looked for. `plain` has the vectors of its name without its colour, if it has one."""

    name: str
    words: WordVectors
    plain: WordVectors | None = None


class Match(NamedTuple):
    """An object, or a keyframe, with the log-odds that it is or shows what is sought.

    Attributes:
        is_labelled: A detector or a caller has named it, though perhaps otherwise.
    """

    row: Row
    log_odds: float
    by_name: bool = False
    is_labelled: bool = False


def of_objects(snapshot: Snapshot, scorer: Scorer, sought: Sought, where: Filters) -> list[Match]:
    """Return the objects that match or nearly do, the best supported first."""
    filters = where.where(kinds=(OBJECT,), has=('tracked',))
    scores = _by_appearance(snapshot, scorer, sought, filters)
    worded = filters.where(words=naming.head_word(sought.name)) if sought.name else filters
    named = snapshot.select(worded)
    handles, subjects = named.field('handle'), named.field('subject')
    fits = {subject: _fit(subject, name_key(sought.name)) for subject in set(subjects)}
    by_name = {h: fits[name] for h, name in zip(handles, subjects, strict=True) if fits[name]}
    if sought.name and named:  # A caller may have amended it with a label.
        amended = snapshot.select(worded.where(handles=handles, words='', labels=(sought.name,)))
        by_name |= dict.fromkeys(amended.field('handle'), NAMED)
    among = filters.where(handles=list(scores.keys() | by_name.keys()))
    labelled = set(snapshot.select(among.where(has=('labels',))).field('handle'))
    found = []
    for row in snapshot.select(among):
        seen, said = scores.get(row.handle, -math.inf), by_name.get(row.handle, -math.inf)
        is_labelled = row.handle in labelled
        if said == NAMED and (is_labelled or not sought.name):
            said = (_LABELLED if is_labelled else NAMED) + math.log(row.seen_count)
        found.append(Match(row, max(seen, said), said > seen, is_labelled))
    return sorted(found, key=lambda match: (-match.log_odds, -match.row.last_seen))


def of_keyframes(
    snapshot: Snapshot, scorer: Scorer, sought: Sought, where: Filters
) -> Match | None:
    """Return the keyframe with the likeliest region, for a thing too faint to have an object."""
    model, words, found = scorer.encoders.regions, sought.words.region, []
    if model is None or words is None:
        return None
    query = np.append(words[:-1] / np.linalg.norm(words[:-1]), 0).astype(np.float32)
    for row in snapshot.closest(query, model.space, _FRAMES_READ, where):
        try:
            regions = Regions.from_bytes(snapshot.attachment(row.id, images.REGIONS))
        except MemoryNodeError:
            continue
        if regions and len(regions.boxes) and regions.vectors.shape[1] == len(words):
            likeliest = regions.vectors[(regions.vectors @ words).argmax()]
            score = scorer.score(scorer.of_region(likeliest, 1), None, sought.words)
            found += [Match(row, float(score))] if score is not None and score >= NEAR_MISS else []
    return max(found, key=lambda match: match.log_odds, default=None)


def sure(snapshot: Snapshot, matches: Sequence[Match]) -> list[Match]:
    """Return those that count. Where a thing is, there are parts of it and look-alikes too.

    So one that only the models have seen must be very likely, or about as likely as any other. A
    detection or two count only until a look misses the thing, or another of its name is borne out.
    """
    bar = _bar(match.log_odds for match in matches if not match.is_labelled)
    likely = [match for match in matches if match.log_odds >= bar]
    rare = (m.row for m in likely if m.is_labelled and m.row.seen_count < _BORNE_OUT)
    kept = {row.handle: snapshot.tracking(row.id) for row in rare}
    glimpsed = {handle: one for handle, one in kept.items() if one and not one.get('named_by')}
    known = {m.row.subject for m in likely if m.is_labelled and m.row.handle not in glimpsed}
    return [
        match
        for match in likely
        if (one := glimpsed.get(match.row.handle)) is None
        or not (one.get('doubts') or match.row.subject in known)
    ]


def distinct(snapshot: Snapshot, matches: Sequence[Match], *, of_any_name: bool) -> list[Match]:
    """Keep the first of the matches that are one thing: two views of it, or two robots' objects.

    One without a position may be any of the others, so it counts only if none of them has one.
    """
    groups: dict[tuple[str, str], list[Match]] = {}
    # Each robot has its own namespace.
    is_shared = any(m.row.from_peer or m.row.robot != matches[0].row.robot for m in matches)
    # One robot may have found a thing gone, where another has not looked since.
    for match in sorted(matches, key=lambda match: is_shared and match.row.state != GONE):
        ns = str(is_simulated(match.row.ns)) if is_shared else match.row.ns
        groups.setdefault((ns, match.row.subject * of_any_name), []).append(match)
    tracking, kept = cache(snapshot.tracking), set[int]()
    for group in groups.values():
        placed = [match for match in group if match.row.extent] or group
        for frame in {match.row.frame for match in placed}:
            kept.update(_firsts([match for match in placed if match.row.frame == frame], tracking))
    return [match for match in matches if match.row.handle in kept]


def _bar(log_odds: Iterable[float]) -> float:
    return min(max(max(log_odds, default=FOUND) - _AS_LIKELY, FOUND), NAMED)


def _firsts(matches: list[Match], tracking: Callable[[str], Mapping[str, Any] | None]) -> list[int]:
    rows = [match.row for match in matches]
    is_one_robots = len({row.robot for row in rows}) == 1
    if is_one_robots and all(match.is_labelled and not match.row.from_peer for match in matches):
        return [row.handle for row in rows]
    x, y, z, radii = np.array([(row.x, row.y, row.z, row.extent) for row in rows]).T
    reach = views.reach(radii) if radii.any() else radii + association.SAME_VIEWPOINT / 2
    is_free, shown = [True] * len(rows), list(rows)
    for at, match in enumerate(matches):
        if is_free[at]:
            near = np.flatnonzero(abs(x[at + 1 :] - x[at]) <= reach[at + 1 :] + reach[at]) + at + 1
            gaps = np.hypot(np.hypot(x[near] - x[at], y[near] - y[at]), z[near] - z[at])
            within = gaps <= reach[near] + reach[at]
            for other, metres in zip(near[within].tolist(), gaps[within].tolist(), strict=True):
                if is_free[other] and _is_same(match, matches[other], metres, tracking):
                    is_free[other] = False
                    if _knows_better(rows[other], shown[at], tracking):
                        shown[at] = rows[other]
    return [row.handle for row, free in zip(shown, is_free, strict=True) if free]


def _knows_better(
    one: Row, other: Row, tracking: Callable[[str], Mapping[str, Any] | None]
) -> bool:
    """Tell whether a robot that disagrees with another on a thing being there has looked later."""

    def looked(row: Row) -> float:
        missed = (tracking(row.id) or {}).get('missed_at', 0.0) if row.state == GONE else 0.0
        return float(max(row.last_seen, missed))

    return one.robot != other.robot and one.state != other.state and looked(one) > looked(other)


def _is_same(
    first: Match, second: Match, metres: float, tracking: Callable[[str], Mapping[str, Any] | None]
) -> bool:
    """Tell whether two objects that are near each other, and fit one name, are one thing."""
    one, other = first.row, second.row
    is_own = one.robot == other.robot
    if is_own and one.state == GONE != other.state and other.last_seen > one.last_seen + VISIT_GAP:
        return False
    of_one_robot = one.origin == other.origin or (is_own and not (one.from_peer or other.from_peer))
    if first.is_labelled and second.is_labelled and of_one_robot:  # It has told them apart.
        return False
    small, large = sorted((one.extent, other.extent))
    if first.is_labelled or second.is_labelled or not of_one_robot:
        return not large or metres <= large + association.SAME_PLACE
    if large and metres <= large + small / 2:
        return True
    ours, theirs = tracking(one.id), tracking(other.id)
    if not (ours and theirs) or ours.get('aerial'):
        return False
    # Two like things this close would have been seen side by side.
    return not views.seen_apart(ours.get('shown', ()), theirs.get('shown', ()))


def _fit(subject: str, sought: str) -> float:
    """Return the log-odds that follow from the keys of two names, or 0 if none do."""
    if subject == naming.UNNAMED:
        return 0.0
    if not sought or naming.answers_to(subject, sought):
        return NAMED
    return _PARTLY if naming.answers_to(sought, subject) else 0.0


def _by_appearance(
    snapshot: Snapshot, scorer: Scorer, sought: Sought, filters: Filters
) -> dict[int, float]:
    """Return by handle the log-odds of the objects that come near."""
    queries: list[tuple[str, Vector]] = []
    if sought.words.region is not None:
        queries.append((scorer.region_space, scorer.region_query(sought.words.region)))
    if sought.words.crop is not None:
        queries.append((scorer.ground_space, scorer.crop_query(sought.words.crop)))
    scores: dict[int, float] = {}
    for space, query in queries:
        k, has_more = _FIRST_LOOKED_AT, True
        while has_more:  # The index only roughly ranks as the score does.
            handles = snapshot.closest(query, space, k, filters).field('handle')
            scores |= _scores(
                snapshot, scorer, sought, space, [h for h in handles if h not in scores]
            )
            last = (scores.get(handle, -math.inf) for handle in handles[k * 3 // 4 :])
            has_more, k = len(handles) == k and max(last) >= _bar(scores.values()), 4 * k
    return {handle: score for handle, score in scores.items() if score >= NEAR_MISS}


def _scores(
    snapshot: Snapshot, scorer: Scorer, sought: Sought, space: str, handles: list[int]
) -> dict[int, float]:
    first = snapshot.stored_vectors(handles, space)
    crops = snapshot.stored_vectors(handles, scorer.crop_space)
    scores: dict[int, float] = {}
    for held in ({space: first}, {space: first, scorer.crop_space: crops}):
        if group := [h for h in first if (h in crops) == (scorer.crop_space in held)]:
            columns = {name: np.array([one[h] for h in group]).T for name, one in held.items()}
            region, crop = scorer.unpack(columns)
            if (found := scorer.score(region, crop, sought.words)) is not None:
                if sought.plain:
                    fits = scorer.bears_out(region, crop, sought.words, sought.plain)
                    found = np.where(fits, found, np.minimum(found, _PARTLY))
                scores.update(zip(group, found.tolist(), strict=True))
    return scores
