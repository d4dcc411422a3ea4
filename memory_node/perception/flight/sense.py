"""Chooses the autopilot to follow, and gives its topics their readers."""

import re

from memory_node.perception.flight import gimbal, mavros, px4
from memory_node.perception.flight.gimbal import GIMBAL_FRAME
from memory_node.perception.flight.vehicle import Vehicle
from memory_node.perception.localization.px4 import first_vehicle, is_output, vehicle_of
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TopicInfo

__all__ = ['GIMBAL_FRAME', 'Flights']

_AUTOPILOTS = ('px4_msgs/', 'mavros_msgs/')
_MOUNT = '/mount_control/orientation'
_MAVROS_TOPIC = re.compile(
    r'/(state|extended_state|statustext/recv|gimbal_control/.*|mount_control/.*)$'
)


class Flights(Sense):
    """Flights, modes, failsafes and the gimbal of one autopilot, through one bridge."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._vehicle: Vehicle | None = None
        self._followed = ''
        self._gimbal = ''
        context.aircraft.is_expected = 'drone' in context.config.preset

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        topic, kind = info.topic, info.type_name
        if self._vehicle is None and (kind.startswith(_AUTOPILOTS) or '/mavros/' in topic):
            self.context.aircraft.is_expected = True
        bridge = _bridge(topic, kind)
        if not bridge:
            return []
        if not is_output(topic) or topic.endswith('/send'):
            return 'sent to the autopilot'
        if kind in gimbal.READERS or topic.endswith(_MOUNT):
            return self._gimbal_readers(info, bridge)
        followed = self._followed or _best_bridge(info)
        if bridge != followed:
            return f'the autopilot is followed through {followed}'
        source = px4 if kind in px4.READERS else mavros
        self._followed = followed
        self._vehicle = self._vehicle or Vehicle(self.context, source.LANDING_LAG)
        return [source.READERS[kind](topic, self.context, self._vehicle)]

    def tick(self) -> None:
        if self._vehicle:
            self._vehicle.tick()

    def flush(self) -> None:
        if self._vehicle:
            self._vehicle.flush()

    def _gimbal_readers(self, info: TopicInfo, bridge: str) -> list[TopicReader] | str:
        followed = self._followed or _best_bridge(info)
        if bridge != followed and bridge.endswith('/fmu') == followed.endswith('/fmu'):
            return f'the autopilot is followed through {followed}'
        # MAVROS lists the topics of both gimbal protocols, and either may be the silent one.
        if (self._gimbal or bridge) != bridge:
            return f'the gimbal is followed through {self._gimbal}'
        self._gimbal = bridge
        return [gimbal.READERS.get(info.type_name, gimbal.MountReader)(info.topic, self.context)]


def _bridge(topic: str, kind: str) -> str:
    """Return the namespace of the bridge that a topic of this sense comes from, else ''."""
    is_px4 = kind.startswith('px4_msgs/') or '/fmu/' in topic
    if is_px4 and kind in px4.READERS | gimbal.READERS:
        return f'{vehicle_of(topic)}/fmu'
    is_mount = topic.endswith(_MOUNT) and kind == 'geometry_msgs/msg/Quaternion'
    is_mavros = kind.startswith('mavros_msgs/') and kind in mavros.READERS | gimbal.READERS
    return (_MAVROS_TOPIC.sub('', topic) or '/') if is_mount or is_mavros else ''


def _best_bridge(info: TopicInfo) -> str:
    """Prefer PX4's own topics, which have the causes of failsafes; then go by name."""
    others = {info.topic: info.type_name, **info.others}
    if 'px4_msgs/msg/VehicleStatus' in others.values():
        return f'{first_vehicle(info)}/fmu'
    states = [_bridge(t, kind) for t, kind in others.items() if kind == 'mavros_msgs/msg/State']
    return min(states, default=_bridge(info.topic, info.type_name))
