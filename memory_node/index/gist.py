"""What an episode says, apart from its measurements. Routine is many episodes with one gist."""

import zlib

from memory_node.episode import Episode
from memory_node.text import phrases
from memory_node.text.terms import Token


def of(episode: Episode, tokens: list[Token]) -> int:
    """Return a 32-bit hash. 'Battery 41%' and 'Battery 87%' share it; aisles 3 and 4 do not."""
    said = [token.term for at, token in enumerate(tokens) if not phrases.is_measure(tokens, at)]
    fields = (episode.kind, episode.ns, episode.source, episode.outcome, *sorted(episode.labels))
    return zlib.crc32('\0'.join((*fields, *said)).encode())
