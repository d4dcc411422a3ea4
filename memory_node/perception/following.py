"""Which robot is followed, where a bag or a node without a namespace has the topics of several."""

from collections.abc import Callable, Collection, Mapping
from itertools import combinations

from memory_node.config import Config
from memory_node.perception import names
from memory_node.perception.robots import HARDWARE_TYPES, ROBOT_TYPES, are_siblings, foreign_topics
from memory_node.perception.topics import is_named

_BODY_TYPES = ('sensor_msgs/msg/Imu', 'sensor_msgs/msg/LaserScan', 'sensor_msgs/msg/BatteryState')
_MAX_DEPTH = 2  # Of a robot's namespace: /fleet/r1


class RobotChooser:
    """Keeps to one robot: that of the node's namespace, or else one of those that it finds.

    Attributes:
        ours: The namespace that is followed.
    """

    def __init__(self, config: Config, warn: Callable[[str], None]) -> None:
        self.ours = '/'
        self._config, self._warn = config, warn
        self._picked = ''  # It stays, so that no other robot takes over while ours restarts.
        self._foreign: dict[str, str] = {}

    def others(
        self,
        types: Mapping[str, str],
        offered: Mapping[str, str],
        namespace: str,
        read: Collection[str],
    ) -> dict[str, str]:
        """Return the topics of other robots, as `foreign_topics` does.

        `offered` are the topics that the settings allow, and `read` those that are read already.
        """
        fleet = _find_fleet(offered)
        if _is_a_robots(namespace, offered, fleet):
            self._picked, fleet = '', []
        elif fleet and not self._picked:
            self._picked = self._pick(fleet, read)
        ours = self._picked or namespace
        before = self._foreign if ours == self.ours else {}
        foreign = {topic: robot for topic, robot in before.items() if topic in types}
        foreign |= foreign_topics(types, ours)
        if self._picked and '/' not in fleet:  # What has no namespace is shared, as /tf is.
            foreign = {topic: robot for topic, robot in foreign.items() if robot}
        for robot in set(fleet) - {ours, '/'}:
            foreign |= {topic: robot for topic in types if topic.startswith(f'{robot}/')}
        self.ours, self._foreign = ours, foreign
        return foreign

    def _pick(self, fleet: list[str], read: Collection[str]) -> str:
        """Return the robot that the settings name, else the one read so far, else the first."""
        config = self._config
        named = [r for r in fleet if f'/{config.base_frame}'.startswith((f'{r}/', f'{r}_'))]
        named = named or [r for r in fleet if is_named(f'{r}/*', config.topics)]
        if len(named) == 1:
            return named[0]
        heard = (r for r in fleet if any(topic.startswith(f'{r}/') for topic in read))
        ours = '/' if '/' in fleet else next(heard, fleet[0])
        other = next(robot for robot in fleet if robot != ours)
        followed = 'the one without a namespace' if ours == '/' else ours
        self._warn(
            f'the topics are of several robots ({", ".join(fleet)}), and a store is of one: '
            f"{followed} is followed. For another, add '{other}/*' to topics, beside auto"
        )
        return ours


def _is_a_robots(namespace: str, types: Mapping[str, str], fleet: list[str]) -> bool:
    """Tell whether a node's namespace is a robot's, and not one such as / or /memory."""
    if namespace == '/':
        return False
    if any(f'{namespace}/'.startswith(f'{r}/') or are_siblings(r, namespace) for r in fleet):
        return True
    inside = (kind for topic, kind in types.items() if topic.startswith(f'{namespace}/'))
    has_fleet = any(robot.startswith(f'{namespace}/') for robot in fleet)
    return not has_fleet and any(kind.startswith(ROBOT_TYPES) for kind in inside)


def _find_fleet(types: Mapping[str, str]) -> list[str]:
    """Return the namespaces of the robots, if the topics are of several; '/' for one without.

    Two namespaces are two robots if they have the same topics. A sensor's namespace has its own
    odometry too, and motion capture has one for each body, so their names and topics count.
    """
    groups: dict[str, dict[str, str]] = {'': {t[1:]: kind for t, kind in types.items()}}
    for topic, type_name in types.items():
        parts = topic.split('/')
        for depth in range(1, min(_MAX_DEPTH + 1, len(parts) - 1)):
            if names.may_be_a_robot(parts[depth]):
                group = groups.setdefault('/'.join(parts[: depth + 1]), {})
                group['/'.join(parts[depth + 1 :])] = type_name
    fleet: set[str] = set()
    for one, other in combinations(sorted(groups), 2):
        siblings = one.rpartition('/')[0] == other.rpartition('/')[0]
        if siblings and _are_two_robots(one, other, groups):
            fleet |= {one or '/', other}
    return sorted(r for r in fleet if not any(r.startswith(f'{outer}/') for outer in fleet))


def _are_two_robots(one: str, other: str, groups: Mapping[str, Mapping[str, str]]) -> bool:
    twins = [kind for name, kind in groups[one].items() if groups[other].get(name) == kind]
    parts = [kind for kind in twins if _is_part(kind)]
    vehicles = all(names.is_vehicle(n.rpartition('/')[2]) for n in (one, other) if n)
    if one and vehicles:
        has_parts = any(map(_is_part, (*groups[one].values(), *groups[other].values())))
        return bool(parts) or (has_parts and any(kind.startswith(ROBOT_TYPES) for kind in twins))
    if not one:  # Robots share /tf, so that shows no robot without a namespace.
        twins, parts = ([k for k in kinds if not k.startswith('tf2_')] for kinds in (twins, parts))
    if not any(kind.startswith(ROBOT_TYPES) for kind in twins):
        return False
    # Beside a robot's own /odom, an inertial navigator's odometry and IMU are no robot's.
    may_be_a_sensor = not vehicles and not groups[''].keys().isdisjoint(('odom', 'cmd_vel'))
    return any(not (may_be_a_sensor and kind.startswith('sensor_msgs/')) for kind in parts)


def _is_part(type_name: str) -> bool:
    """Tell whether a type is of something that a robot has, and a merely tracked body has not."""
    is_part = type_name.startswith((*HARDWARE_TYPES, 'action_msgs/'))
    is_command = type_name == 'geometry_msgs/msg/Twist'
    return is_command or (is_part and not type_name.startswith('nav_msgs/'))


def own_names(types: Mapping[str, str], namespace: str, base_frame: str) -> frozenset[str]:
    """Return what the robot is called: its namespace, its frame, and where its hardware is."""
    heads = {
        topic.split('/')[1]
        for topic, kind in types.items()
        if topic.count('/') > 1 and (kind in _BODY_TYPES or topic.endswith('/cmd_vel'))
    }
    return frozenset({*namespace.split('/'), *base_frame.split('/'), *heads} - {''})
