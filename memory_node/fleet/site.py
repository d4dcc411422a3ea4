"""Which episodes are about the site, and so of use to every robot, and which are one robot's.

In doubt an episode is the robot's: another robot would take a shared `battery` for its own.
"""

from collections.abc import Iterable

from memory_node import places
from memory_node.engine import Engine
from memory_node.episode import DEFAULT_NAMESPACE, OBJECT_MAP, Episode
from memory_node.fleet import sync_record
from memory_node.fleet.sync_record import SITE
from memory_node.geometry import is_odometry, is_run
from memory_node.query import Filters
from memory_node.reader import Snapshot
from memory_node.storage import record as records
from memory_node.storage.record import Record
from memory_node.text import terms

_EVENTS = frozenset(('obstacle', 'obstacle_cleared', 'stuck', 'stuck_ended'))
_BLOCKED = ('blocked', 'obstructed', 'impassable')  # A gripper too may be closed or locked.
_OF_A_SITE = """aisle bay bridge conveyor corridor crossing dock door doorway elevator entrance exit
    gate hall hallway lane passage rack ramp road room shelf stairs station tunnel valve walkway
    window zone"""
_OF_A_ROBOT = """arm battery brake bumper camera cargo current drone fan filter gripper hatch joint
    laser lens lidar mode motor my nozzle payload propeller robot scanner sensor status wheel"""
_SITE_TERMS, _ROBOT_TERMS = (
    frozenset(map(terms.name_key, words.split())) for words in (_OF_A_SITE, _OF_A_ROBOT)
)
_REPORTS = Filters(has=('state',))


def marked(record: Record, engine: Engine) -> Record:
    """Return a record, with the mark `SITE` if it is about the site.

    A peer's record keeps what its robot decided. Where `sync_namespaces` keeps some namespaces
    private, only the robot's own `ns` is looked into, and not those of its callers.
    """
    if record.get('peer') or not _may_be_about_site(record):
        return record
    config = engine.config
    with engine.reader.snapshot() as snapshot:
        episode = engine.reader.records.to_episode(record)
        open_to_all = (config.ns or DEFAULT_NAMESPACE, *config.sync_namespaces)
        if config.sync_namespaces and episode.ns not in open_to_all:
            return record
        is_site = sync_record.is_conclusion(record) and episode.kind == 'procedure'
        is_site = is_site or _is_about_site(episode, snapshot, engine)
    return record | {SITE: True} if is_site else record


def _may_be_about_site(record: Record) -> bool:
    """Rule most episodes out without reading them."""
    return record.get('source') == OBJECT_MAP or any(
        part.get('state')
        or part.get('outcome')
        or part.get('kind') in (places.KIND, 'procedure', 'event')
        for part in records.parts(record)
    )


def _is_about_site(episode: Episode, snapshot: Snapshot, engine: Engine) -> bool:
    if episode.source == OBJECT_MAP or episode.kind == places.KIND:
        return True
    if episode.state and episode.subject:
        return episode.ns == SITE or _is_sites_subject(episode, snapshot, engine)
    if episode.outcome:  # Successes too, or every rate would be wrong, and no failure mended.
        return _is_placed(episode) or _names_a_place(episode.subject, snapshot)
    is_hindrance = episode.kind == 'event' and not _EVENTS.isdisjoint(episode.labels)
    return is_hindrance and _is_placed(episode)


def _is_sites_subject(report: Episode, snapshot: Snapshot, engine: Engine) -> bool:
    """Go by the subject and not by the value, so that 'clear' follows wherever 'blocked' went."""
    key = terms.name_key(report.subject)
    reports = _REPORTS.where(subjects=(key,))
    if snapshot.places.named(report.subject):
        return True
    if snapshot.count(reports.where(has=('state', 'target'), lacks=('from_peer',))):
        return True
    peers = snapshot.select(reports.where(has=('state', 'from_peer')), 'newest', 1)
    if any((engine.reader.records.read(row) or {}).get(SITE) for row in peers):
        return True
    if _has_any(key, _ROBOT_TERMS):
        return False
    if _has_any(key, _SITE_TERMS) or _names_a_place(report.subject, snapshot):
        return True
    return bool(snapshot.count(reports.where(states=_BLOCKED)))


def _has_any(key: str, wanted: Iterable[str]) -> bool:
    return not set(key.split()).isdisjoint(wanted)


def _names_a_place(subject: str, snapshot: Snapshot) -> bool:
    tokens = [token for token in terms.tokens(subject, query=True) if token.term]
    return any(snapshot.places.mentioned(tokens[:end]) for end in range(len(tokens), 0, -1))


def _is_placed(episode: Episode) -> bool:
    """Tell whether it has a position that another robot can compare with its own."""
    poses = filter(None, (episode.pose, episode.target))
    on_map = any(not (is_odometry(pose.frame) or is_run(pose.map_id)) for pose in poses)
    return on_map or episode.geo is not None
