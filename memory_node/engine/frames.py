"""Which map, or which odometry run, a pose without a `map_id` belongs to."""

import numpy as np

from memory_node.engine.archive import Archive
from memory_node.geometry import Pose, is_odometry, on_map


class Frames:
    """A map keeps its name from run to run. An `odom` frame starts anew with each."""

    def __init__(self, map_id: str) -> None:
        self._map_id = map_id
        self._odometry_runs: dict[str, str] = {}

    def follow(self, frame: str, run: str) -> None:
        """Take an odometry run as the one that the robot is in."""
        self._odometry_runs[frame] = run

    def for_storing(self, pose: Pose, archive: Archive) -> Pose:
        """Fill in the `map_id` of a new episode's pose."""
        if not pose.map_id and is_odometry(pose.frame):
            self._odometry_runs.setdefault(pose.frame, f'run-{archive.runs.origin:016x}')
        return self.for_asking(pose, archive)

    def for_asking(self, pose: Pose, archive: Archive) -> Pose:
        """Fill in the `map_id` of a place that is asked about."""
        if pose.map_id:
            return pose
        if not is_odometry(pose.frame):
            return on_map(pose, self._map_id) if self._map_id else pose
        return on_map(pose, self._odometry_runs.get(pose.frame) or _last_run(pose.frame, archive))


def _last_run(frame: str, archive: Archive) -> str:
    """Return the run that is meant by someone with no odometry of their own.

    For a reader, or for a store made from a bag, that is the last one. A robot that has just
    started is in none of the stored runs, and no robot is in another's.
    """
    columns = archive.views.columns
    runs = columns.map_ids(frame)
    slots = np.flatnonzero(columns['alive'] & np.isin(columns['frame'], list(runs)))
    ours = [origin for origin in archive.runs.records if archive.runs.is_local(origin)]
    slots = slots[np.isin(columns['number'].take(slots) - columns['seq'].take(slots), ours)]
    if not len(slots):
        return ''
    last = int(slots[columns['stamp'].take(slots).argmax()])
    looks_back = archive.store.read_only or archive.runs.is_simulated(columns.origin(last))
    return runs[int(columns['frame'][last])] if looks_back else ''
