"""Keeps the store, the indexes, the models and the clock in step, behind a reader and a writer."""

from memory_node.engine.clock import Clock
from memory_node.engine.engine import Engine
from memory_node.engine.objects import ObjectWriter
from memory_node.engine.reader import EpisodeReader
from memory_node.engine.records import Embedding, Receipt, RecordReader, RecordWriter, Run
from memory_node.engine.writer import EpisodeWriter

__all__ = [
    'Clock',
    'Embedding',
    'Engine',
    'EpisodeReader',
    'EpisodeWriter',
    'ObjectWriter',
    'Receipt',
    'RecordReader',
    'RecordWriter',
    'Run',
]
