"""Every sense, in the order that they read a message. Place comes first: the others ask it."""

from memory_node.perception.actions import Actions
from memory_node.perception.cameras import Cameras
from memory_node.perception.incidents import Incidents
from memory_node.perception.notes import Notes
from memory_node.perception.place.px4 import Px4
from memory_node.perception.poses import Place
from memory_node.perception.scene import Sense
from memory_node.perception.sensors import Progress, Rules, Sensors

SENSES: list[type[Sense]] = [
    Place,
    Px4,
    Actions,
    Cameras,
    Notes,
    Sensors,
    Progress,
    Incidents,
    Rules,
]
