"""The patrol's tf tree: map, odom, base_link, and the sensors on that."""

from collections.abc import Iterator

from memory_node.geometry import Pose
from memory_node.simulation import camera, messages, odometry, scanner, script

_LOCALISED_EVERY = 4  # Odometry samples
_OPTICAL = (-0.5, 0.5, -0.5, 0.5)  # z ahead, x to the right
_MOUNTS = {
    'camera': Pose(0, 0, camera.ELEVATION, frame='base_link', orientation=_OPTICAL),
    'laser': Pose(scanner.AHEAD, 0, 0.2, frame='base_link'),
}


def stream() -> Iterator[script.Entry]:
    """Yield the mounts once, and then what a localiser and a base controller publish."""
    mounts = [messages.transform(script.START, at, name) for name, at in _MOUNTS.items()]
    together = messages.make('tf2_msgs/TFMessage', [mount.transforms[0] for mount in mounts])
    yield script.Entry(0.0, '/tf_static', together, latched=True)
    for index, time in enumerate(script.ticks(odometry.RATE)):
        stamp, pose = script.START + time, odometry.measured(script.ROUTE.at(time).pose)
        if index % _LOCALISED_EVERY == 0:
            yield script.Entry(time, '/tf', messages.transform(stamp, odometry.ORIGIN, 'odom'))
        yield script.Entry(time, '/tf', messages.transform(stamp, pose, 'base_link'))
