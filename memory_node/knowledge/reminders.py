"""What is worth knowing, unasked, where the robot is and for what it is doing."""

from collections import Counter

import numpy as np

from memory_node.episode import CONCLUSIONS, INCIDENT_IMPORTANCE, Episode
from memory_node.geometry import Geo, Pose, distance
from memory_node.index import filtering
from memory_node.index.arrays import Slots
from memory_node.knowledge import lessons, obstacles
from memory_node.knowledge.ground import Ground
from memory_node.text import wording
from memory_node.text.terms import name_key

_WEEK = 7 * 86_400.0
_MOST = 7


def of(
    ground: Ground, here: Pose | Geo | None, doing: str, passing: Slots
) -> list[tuple[str, Episode]]:
    """Return short remarks, each with the episode behind it, out of `passing`.

    They hold no ages, so they change only when there is something new to say.
    """
    columns, radius = ground.views.columns, ground.config.near_radius
    near = np.zeros(len(passing), np.bool_)
    if here is not None:
        near = filtering.distances(columns, passing, here) <= radius
    meant = {name_key(doing), *lessons.meant_by(ground, doing)} if doing else set()
    of_task = np.isin(columns['subject'].take(passing), [columns.code(name) for name in meant])
    recent = columns['last_seen'].take(passing) >= ground.now - _WEEK
    concluded = np.isin(columns['kind'].take(passing), [columns.code(k) for k in CONCLUSIONS])
    failed = recent & (columns['outcome'].take(passing) == columns.code('failed'))
    severe = columns['importance'].take(passing) >= np.float32(INCIDENT_IMPORTANCE)
    severe &= recent & near & ~concluded & (columns['outcome'].take(passing) == 0)
    namespaces = {columns.name(code) for code in np.unique(columns['ns'].take(passing)).tolist()}
    remarks: list[tuple[str, Episode]] = [
        (f'{obstacle.report.subject} is {obstacle.report.state}', obstacle.report)
        for obstacle in obstacles.now(ground, tuple(namespaces))
        if here is not None
        and (metres := distance(obstacle.centre, here)) is not None
        and metres <= radius + obstacle.extent
    ]
    remarks += _failures(ground, passing[failed & near], 'here ')
    remarks += _failures(
        ground, passing[failed & of_task & ~near], 'elsewhere ' * (here is not None)
    )
    for chosen in (concluded & (near | of_task), severe):
        for slot in ground.in_order(passing[chosen])[::-1][:3].tolist():
            if episode := ground.read(slot):
                remarks.append((wording.what(episode).strip('"'), episode))
    return remarks[:_MOST]


def _failures(ground: Ground, slots: Slots, where: str) -> list[tuple[str, Episode]]:
    subjects = ground.views.columns['subject']
    latest = {int(subjects[slot]): slot for slot in ground.in_order(slots).tolist()}
    remarks: list[tuple[str, Episode]] = []
    for code, count in Counter(subjects.take(slots).tolist()).most_common(3):
        if episode := ground.read(latest[code]):
            what = episode.subject or 'an action'
            remarks.append((f'{what} failed {where}{wording.times(count)} this week', episode))
    return remarks
