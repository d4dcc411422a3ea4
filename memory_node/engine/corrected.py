"""Which indexed rows are out of date, after runs have corrected their clocks or their poses.

A correction rewrites no record, so the journal does not show it. Indexes therefore say which
corrections they were made under, and are compared with those that hold now.
"""

from typing import Any

import numpy as np

from memory_node.arrays import Mask, Slots
from memory_node.corrections import UNMOVED, PoseCorrection
from memory_node.index.columns import Columns
from memory_node.storage.runs import Runs

Corrections = dict[int, tuple[list[Any], list[Any]]]  # By origin: of its clock, and of its poses


def corrections_of(runs: Runs) -> Corrections:
    """Return the corrections that hold now."""
    return {
        origin: (list(run.get('corrections', ())), list(run.get('poses', ())))
        for origin, run in runs.records.items()
        if run.get('corrections') or run.get('poses')
    }


def moved(columns: Columns, before: Corrections, after: Corrections) -> Slots:
    """Return the slots that may read otherwise under other corrections."""
    found = np.zeros(columns.slots, np.bool_)
    for origin in before.keys() | after.keys():
        was, now = (one.get(origin, ([], [])) for one in (before, after))
        if was != now:
            affected = _retimed(columns, was[0], now[0]) | _placed_anew(columns, was[1], now[1])
            affected &= (columns['number'] - columns['seq'] == origin) | columns['amended_later']
            found |= affected & columns['alive']
    return np.flatnonzero(found)


def _retimed(columns: Columns, before: list[Any], after: list[Any]) -> Mask:
    found = np.zeros(columns.slots, np.bool_)
    same = 0
    while same < min(len(before), len(after)) and before[same] == after[same]:
        same += 1
    for low, high, offset, _ in (*before[same:], *after[same:]):
        found |= columns['amended_later']  # Its `last_seen` may be hidden behind a later stamp.
        for shift in (0, offset):
            found |= (columns['last_seen'] >= low + shift) & (columns['stamp'] <= high + shift)
    return found


def _placed_anew(columns: Columns, before: list[Any], after: list[Any]) -> Mask:
    found = np.zeros(columns.slots, np.bool_)
    was, now = ({one['epoch']: one for one in poses} for poses in (before, after))
    for epoch in was.keys() | now.keys():
        if was.get(epoch) == now.get(epoch):
            continue
        both = [
            PoseCorrection(one['frame'], np.array(one['knots'], float), one['map_id'])
            for one in (was.get(epoch), now.get(epoch))
            if one
        ]
        if len(both) == 2 and (both[0].frame, both[0].map_id) == (both[1].frame, both[1].map_id):
            both = [both[0].inverse().then(both[1]).trimmed(UNMOVED)]
        for times in (one.times for one in both if one.times):
            found |= (columns['measured'] >= times[0]) & (columns['measured'] <= times[-1])
    return found
