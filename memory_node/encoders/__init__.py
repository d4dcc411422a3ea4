"""Encoders of text, images and signals. Importing this loads no model and no model library."""

from memory_node.encoders.encoders import Encoders
from memory_node.encoders.image import ImageEncoder
from memory_node.encoders.text import TextEncoder
from memory_node.encoders.waves import WaveEncoder

__all__ = ['Encoders', 'ImageEncoder', 'TextEncoder', 'WaveEncoder']
