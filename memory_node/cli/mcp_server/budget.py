"""Cutting a reply to a budget of tokens, and saying what was cut."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from memory_node.cli.mcp_server.replies import Data, Reply
from memory_node.errors import MemoryNodeError
from memory_node.report.media import encode_thumbnail, thumbnail

LEAST_TOKENS = 300
# Each model has its own tokenizer. JSON full of ids and times is denser than prose.
_BYTES_PER_TOKEN = 2
_PIXELS_PER_TOKEN = 750
_PICTURE_SIDE = 384
_SHORTEST_TEXT = 40
_EPISODES_BEFORE_PICTURES = 3


@dataclass(frozen=True)
class Budget:
    """The most that one reply may hold."""

    tokens: int
    images: int


@dataclass(frozen=True)
class Fitted:
    """A reply with some of its parts, and no text of more than `longest` bytes.

    `images` maps an episode's id to a JPEG and its cost in tokens.
    """

    reply: Reply
    longest: int
    procedure: bool = False
    episodes: int = 0
    images: dict[str, tuple[bytes, int]] = field(default_factory=dict)

    def text(self) -> str:
        """Return the JSON."""
        reply = self.reply
        # The summary is the answer, so it keeps more than another text.
        head = _shortened(reply.head, self.longest)
        head['summary'] = _clipped(reply.head['summary'], 4 * self.longest)
        episodes = [_shortened(one, self.longest) for one in reply.episodes[: self.episodes]]
        pairs = zip([head, *episodes], [reply.head, *reply.episodes], strict=False)
        cut = {
            'episodes': len(reply.episodes) - self.episodes,
            'images': len(reply.pictured) - len(self.images),
            'texts': sum(kept[name] != whole[name] for kept, whole in pairs for name in kept),
            'procedure': int(bool(reply.procedure) and not self.procedure),
        }
        parts = {
            'procedure': self.procedure and reply.procedure,
            'episodes': episodes,
            'images': list(self.images),
            'cut': {name: count for name, count in cut.items() if count},
        }
        return _json(head | {name: part for name, part in parts.items() if part})

    def tokens(self) -> int:
        """Estimate what it costs a model to read."""
        words = math.ceil(len(self.text().encode()) / _BYTES_PER_TOKEN)
        return words + sum(cost for _, cost in self.images.values())


def fit(reply: Reply, budget: Budget, picture_of: Callable[[str], bytes]) -> Fitted:
    """Keep the verdict; then the procedure, the first episodes, their pictures, and the rest.

    A procedure is whole or absent, because some of the steps are not the fix.
    """
    first = min(len(reply.episodes), _EPISODES_BEFORE_PICTURES)
    fitted = Fitted(reply, budget.tokens * _BYTES_PER_TOKEN, bool(reply.procedure), first)
    while fitted.tokens() > budget.tokens and fitted.longest > _SHORTEST_TEXT:
        fitted = replace(fitted, longest=max(_SHORTEST_TEXT, fitted.longest * 2 // 3))
    fitted = replace(fitted, procedure=False, episodes=0)

    def keep(larger: Fitted) -> bool:
        nonlocal fitted
        fits = larger.tokens() <= budget.tokens
        fitted = larger if fits else fitted
        return fits

    keep(replace(fitted, procedure=bool(reply.procedure)))
    waiting = []
    for count, episode in enumerate(reply.episodes, 1):
        if not keep(replace(fitted, episodes=count)):
            break
        waiting += [episode['id']] if episode['id'] in reply.pictured else []
        while count >= first and waiting and len(fitted.images) < budget.images:
            pictured = waiting.pop(0)
            if image := _image(picture_of, pictured):
                keep(replace(fitted, images=fitted.images | {pictured: image}))
    return fitted


def _image(picture_of: Callable[[str], bytes], episode_id: str) -> tuple[bytes, int] | None:
    try:
        picture = thumbnail(picture_of(episode_id), _PICTURE_SIDE)
    except MemoryNodeError:  # Just evicted, or damaged. The words still answer.
        return None
    height, width = picture.shape[:2]
    return encode_thumbnail(picture), math.ceil(height * width / _PIXELS_PER_TOKEN)


def _shortened(data: Data, longest: int) -> Data:
    return {
        name: _clipped(value, longest) if isinstance(value, str) else value
        for name, value in data.items()
    }


def _clipped(text: str, longest: int) -> str:
    """Measure it as it is sent, where a control character takes six bytes."""
    kept = text[:longest]
    while (size := len(_json(kept).encode()) - 2) > longest:
        kept = kept[: len(kept) * longest // size]
    return text if kept == text else f'{kept}…'


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(',', ':'))
