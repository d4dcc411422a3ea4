"""The object map: each look's sightings are added to the objects that they are of."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from memory_node.derived.viewpoints import VISIT_GAP, Viewpoints
from memory_node.episode import OBJECT, OBJECT_MAP, Episode
from memory_node.geometry import frame_key
from memory_node.objects import association, change, naming, views
from memory_node.objects.change import ChangeEvidence
from memory_node.objects.detector_evidence import DetectorEvidence
from memory_node.objects.history import History, is_move
from memory_node.objects.looks import Corners, Floats, Look, Sighting, Visibility, position_of
from memory_node.objects.scoring import FOUND, Scorer
from memory_node.objects.store import ObjectStore, TrackedRecords
from memory_node.objects.tracked import MAX_VIEWS, TrackedObject
from memory_node.reader import Snapshot
from memory_node.text.terms import name_key

_MIN_REACH, _MAX_REACH, _MARGIN = 6.0, 200.0, 2.0  # Metres
_CONTESTS = 3  # Looks in which two objects vie for one sighting, before they are taken for one
_SAME_REPORT = 0.05
_NO_FRAME = -100.0  # The quality of a link to an episode without an image


class ObjectMap:
    """Tracks objects. The memory is held still during every call."""

    def __init__(self, snapshot: Snapshot, records: TrackedRecords, scorer: Scorer) -> None:
        self.store = ObjectStore(snapshot, records, scorer)
        self.history = History(snapshot, records, self.store)
        self._snapshot, self._records, self._scorer = snapshot, records, scorer

    def observe(self, look: Look, sightings: Sequence[Sighting]) -> list[str]:
        """Add a look of a camera or a detector. Returns the id of each sighting's object, or ''."""
        evidence = ChangeEvidence(look, self._snapshot.view(Viewpoints))
        known, cost = self._compare(look, sightings, evidence)
        if not look.evidence and all(sighting.name for sighting in sightings):
            evidence = DetectorEvidence(look, self._snapshot.view(Viewpoints), known)
        found = {row: known[column] for row, column in association.assign(cost).items()}
        corners = {  # They say nothing of where the thing is, and are no new one.
            row: one
            for row, sighting in enumerate(sightings)
            if row not in found and sighting.name and sighting.is_cut
            for one in known
            if association.may_be_corner(look, sighting, one) and one not in found.values()
        }
        if not evidence.is_replay():
            is_familiar, seen = evidence.is_familiar(), list[TrackedObject]()
            was = {one: one.standing for one in found.values()}
            for row, sighting in enumerate(sightings):
                is_faint = sighting.score < self._snapshot.config.detection_min_score
                if (sighting.name and is_faint) or row in corners:
                    continue
                # A region that fits an object which another has taken is a second box on it.
                if row not in found and (sighting.name or not np.isfinite(cost[row]).any()):
                    found[row] = self._new(look, is_familiar=is_familiar)
                if row in found and self._see(found[row], look, sighting, is_familiar=is_familiar):
                    seen.append(found[row])
            self.store.guess_names([one for one in seen if one.needs_name])
            for one in seen:
                one.is_urgent = one.standing != was.get(one)
            missed = self._missed(known, cost, found)
            evidence.of_seen(seen)
            evidence.of_missed(missed, seen)
            evidence.keep(seen)
            self._keep(seen)
            doubted = [one for one in missed if one.state.missed_at == look.time]
            for one in doubted:
                self.store.note_change(one)
            self.history.review(look, [one for one in seen if one.is_new or one.left] + doubted)
            self.store.trim(self.history.watched)
        found |= corners
        return [found[row].id if row in found else '' for row in range(len(sightings))]

    def match(self, look: Look, sightings: Sequence[Sighting]) -> list[TrackedObject | None]:
        """Return the object that each sighting would be added to, and change none."""
        evidence = ChangeEvidence(look, self._snapshot.view(Viewpoints))
        known, cost = self._compare(look, sightings, evidence)
        return [known[int(row.argmin())] if np.isfinite(row).any() else None for row in cost]

    def is_familiar(self, look: Look) -> bool:
        """Tell whether a look is from a viewpoint of long standing."""
        return ChangeEvidence(look, self._snapshot.view(Viewpoints)).is_familiar()

    def report(self, episode: Episode) -> None:
        """Add a caller's word that a thing is at an episode's target, or is no longer there."""
        target, name = episode.target, naming.name_of(episode)
        if target is None:
            return
        pose = (
            episode.pose if episode.pose and frame_key(episode.pose) == frame_key(target) else None
        )
        look = Look(episode.source, episode.last_seen, pose, geo=episode.geo, ns=episode.ns)
        look = replace(look, evidence=episode.id, frame=target)
        at = position_of(target)
        near = self.store.around(episode.ns, target, association.reach(look, at, episode.extent))
        if not name:
            self._report_gone(look, episode, near)
            return
        sighting = Sighting(name, episode.confidence, position=at, radius=episode.extent or None)
        one = self._reported(look, sighting, near) or self._new(look, is_familiar=False)
        before, stay, one.is_new = one.position, one.stay(look.epoch), False
        has_moved = before is not None and math.dist(before, at) > association.reach(
            look, at, one.radius
        )
        if has_moved and look.time < one.last:
            return
        if has_moved:
            one.forget_position()
            one.gone = False
        if self._see(one, look, sighting, is_familiar=False):
            one.first, one.count = min(one.first, episode.stamp), one.count + episode.seen_count - 1
            one.state.named_by = one.state.named_by or episode.id
            one.link(episode.id, _recency(look.time))
            self.store.save(one)
        if has_moved:
            self.history.mark_moved(one, look, stay)
        self.store.trim(self.history.watched)

    def link(self, object_id: str, episode: Episode, box: Corners | None) -> None:
        """Link an object to a detector's episode about it, or to a keyframe that shows it."""
        if one := self.store.get(object_id):
            is_first = not one.state.frames
            quality = _framing(box) if box else _recency(episode.stamp)
            one.link(episode.id, quality, box)
            (self.store.save if is_first else self.store.note_change)(one)

    def relink(self, old_id: str, new_id: str) -> None:
        """Have the objects that link to a keyframe link to another of the same view."""
        for one in self._linking_to(old_id):
            one.relink(old_id, new_id)
            self.store.note_change(one)

    def forget(self, episode: Episode) -> None:
        """Take out what rests on an episode that was forgotten."""
        if episode.source == OBJECT_MAP:
            for said in self.history.changes_of(episode.id) if episode.kind == OBJECT else ():
                self._records.delete(said.id)
            return
        if episode.pose and episode.attachments:
            self._snapshot.view(Viewpoints).drop_look(episode.source, episode.pose, episode.stamp)
        self.retract(episode.id)

    def retract(self, episode_id: str) -> None:
        """Take back what an episode has said of objects."""
        for one in self._linking_to(episode_id):
            self._unlink(one, episode_id)

    def save(self, *, final: bool) -> None:
        """Draw the conclusions that are due, and write what was kept back."""
        self.history.settle(final=final)
        self.store.save_all()

    def _compare(
        self, look: Look, sightings: Sequence[Sighting], evidence: ChangeEvidence
    ) -> tuple[list[TrackedObject], Floats]:
        for sighting in sightings:
            look.place(sighting, sightings)
        centre, origin = look.pose or look.frame, look.origin
        placed = [one.position for one in sightings if one.position is not None]
        from_centre = [math.dist(position_of(centre), at) for at in placed] if centre else []
        reach = max(_MIN_REACH, evidence.reach(), *from_centre, 0.0) + _MARGIN
        if look.is_aerial:
            reach *= 1.2

        def may_show(positions: Floats) -> NDArray[np.bool_]:
            points = look.in_sensor(positions)
            assert look.camera is not None
            u, v = look.camera.project(points + np.array([0, 0, _MARGIN]))
            return np.asarray((points[:, 2] > -_MARGIN) & (abs(u - 0.5) < 1) & (abs(v - 0.5) < 1))

        sieve = may_show if look.camera and origin is not None else None
        known = self.store.around(look.ns, centre, min(reach, _MAX_REACH), sieve)
        return known, association.costs(look, sightings, known, self._scorer.fits)

    def _new(self, look: Look, *, is_familiar: bool) -> TrackedObject:
        one = TrackedObject(look.ns, look.pose or look.frame, look.time, look.time, is_new=True)
        one.state.aerial, one.is_late = look.is_aerial, is_familiar
        return one

    def _see(
        self, one: TrackedObject, look: Look, sighting: Sighting, *, is_familiar: bool
    ) -> bool:
        """Add a sighting to an object, unless it is gone and this does not bring it back."""
        if one.gone:
            if not self._is_back(one, look, sighting):
                return False
            self.history.mark_back(one, look)
        if look.time >= one.state.missed_at:
            change.refute_absence(one)
        one.see(look, self.history.follow(one, look, sighting))
        one.latest = sighting.position if look.time == one.last else one.latest
        # One more lap is no new view, and must not sway what a thing is taken for.
        is_new_view = not is_familiar or (one.is_late and one.is_new)
        if sighting.region is not None and sighting.box:
            one.link(look.evidence, _framing(sighting.box) + sighting.score, sighting.box)
            if is_new_view and one.state.views < MAX_VIEWS:
                one.add_view(sighting.region)
                one.state.shown.append(views.view_of(look.time, sighting.box))
                if sighting.crop is not None:
                    one.add_crop(sighting.crop, sighting.angle)
        return True

    def _is_back(self, one: TrackedObject, look: Look, sighting: Sighting) -> bool:
        if look.time <= one.state.missed_at:
            return False
        at = sighting.position
        if (
            sighting.name
            and not look.evidence
            and at is not None
            and is_move(one, one.whereabouts, at)
        ):
            return False  # From afar, a new thing beside its spot passes for it.
        is_again, one.glimpsed = 0 < look.time - one.glimpsed < VISIT_GAP, look.time
        if is_again or one.position is None or (sighting.name and look.evidence):
            return True
        shows = look.visibility(one.position[None], np.array([one.size]))[0]
        return bool(look.evidence and shows == Visibility.OCCUPIED)

    def _missed(
        self, known: list[TrackedObject], cost: Floats, found: dict[int, TrackedObject]
    ) -> list[TrackedObject]:
        """Return the objects that a look does not show, and merge those that prove to be copies."""
        fitting, taken, missed = np.isfinite(cost), set(found.values()), []
        fitted = set(np.nonzero(fitting)[1].tolist())
        for column, one in enumerate(known):
            rows = np.flatnonzero(fitting[:, column]).tolist() if column in fitted else []
            rivals = [found[row] for row in rows if row in found and found[row] is not one]
            copies = [other for other in rivals if association.overlap(one, other)]
            if one in taken:
                for rival in copies if one.label and change.is_established(one) else ():
                    if change.is_established(rival):
                        one.state.has_twin = rival.state.has_twin = True
                if not one.gone and one.state.doubts and one.label:  # By a detection of low score
                    change.refute_absence(one)
            elif not rows or (one.label and (one.state.has_twin or not copies)):
                missed.append(one)
            elif one.label and not one.gone:
                rival = copies[0]
                one.contests += bool(rival.label)
                if one.contests >= _CONTESTS and not (one.is_removed or rival.is_removed):
                    self.store.merge(one, rival)
        return missed

    def _keep(self, seen: list[TrackedObject]) -> None:
        for one in seen:
            is_due = one.is_urgent if one.id else self._is_object(one)
            (self.store.save if is_due else self.store.note_change)(one)

    def _is_object(self, one: TrackedObject) -> bool:
        """Tell whether a candidate is worth an episode. Most regions never turn up again."""
        if one.label:
            return True
        if not (one.state.views >= 2 or one.state.log_odds >= FOUND):
            return False
        if not one.is_late or change.was_empty(one):
            return True
        near = self.store.around(one.ns, one.target(), 1 + one.size) if one.name else None
        return near is not None and not any(o.id and association.may_be_one(one, o) for o in near)

    def _reported(
        self, look: Look, sighting: Sighting, near: list[TrackedObject]
    ) -> TrackedObject | None:
        assert sighting.position is not None
        assert look.frame is not None
        if naming.is_individual(sighting.name):
            subjects, frames = (name_key(sighting.name),), (frame_key(look.frame),)
            if same := self.store.select(namespaces=(look.ns,), subjects=subjects, frames=frames):
                return max(same, key=lambda one: one.last)
        # Things that are reported together are not one thing.
        near = [
            one
            for one in near
            if one.last != look.time or math.dist(one.whereabouts, sighting.position) < _SAME_REPORT
        ]
        pairs = association.assign(association.costs(look, [sighting], near, self._scorer.fits))
        return near[pairs[0]] if pairs else None

    def _report_gone(self, look: Look, episode: Episode, near: list[TrackedObject]) -> None:
        assert episode.target is not None
        at = position_of(episode.target)
        named = [
            one
            for one in near
            if one.name
            and not one.gone
            and one.last <= look.time
            and naming.says_gone(episode, one.name)
        ]
        if one := min(named, key=lambda one: math.dist(one.whereabouts, at), default=None):
            one.state.missed_at = look.time
            self.history.mark_gone(one, look)

    def _linking_to(self, episode_id: str) -> list[TrackedObject]:
        held = [*self.store.select(links_to=episode_id), *self.store.unsaved()]
        return [one for one in dict.fromkeys(held) if episode_id in one.evidence]

    def _unlink(self, one: TrackedObject, episode_id: str) -> None:
        """Drop a link. An object that no stored episode shows goes too."""
        state = one.state
        state.frames = [f for f in state.frames if f[0] != episode_id and self._snapshot.find(f[0])]
        if state.named_by == episode_id:
            rows = filter(None, map(self._snapshot.find, one.evidence))
            reports = [e for e in self._snapshot.read(rows) if e.target and naming.name_of(e)]
            one.label = naming.name_of(reports[0]) if reports else ''
            state.named_by = reports[0].id if reports else ''
            for said in self.history.changes_of(one.id):
                self._records.delete(said.id)
            if reports and reports[0].target and one.region is None:
                one.forget_position()
                one.position, one.last = position_of(reports[0].target), reports[0].last_seen
        if not (state.frames and (one.label or state.views)):
            self.store.remove(one)
        elif one.id:
            self.store.save(one)


def _framing(box: Corners) -> float:
    """Rate how well a frame shows a thing: large, and not cut off."""
    area = max((box[2] - box[0]) * (box[3] - box[1]), 1e-6)
    return math.log(area) / 2 - 2 * Sighting(box=box).is_cut


def _recency(time: float) -> float:
    return _NO_FRAME + time * 1e-9
