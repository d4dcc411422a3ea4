"""A recall, from its query to its answer, over any `Reader`."""

from memory_node.recall.embedding import QueryEncoder, without_content
from memory_node.recall.incomplete import doubted
from memory_node.recall.locating import Location, locate
from memory_node.recall.search import Search
from memory_node.recall.situation import situation
from memory_node.recall.story import story
from memory_node.recall.surroundings import context, reminders

__all__ = [
    'Location',
    'QueryEncoder',
    'Search',
    'context',
    'doubted',
    'locate',
    'reminders',
    'situation',
    'story',
    'without_content',
]
