"""Every sense, in the order that they read a message. Place comes first: the others ask it."""

from memory_node.perception.cameras import Cameras
from memory_node.perception.notes import Notes
from memory_node.perception.place.px4 import Px4
from memory_node.perception.poses import Place
from memory_node.perception.scene import Sense

SENSES: list[type[Sense]] = [Place, Px4, Cameras, Notes]
