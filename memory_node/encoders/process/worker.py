"""The child process's main loop, and the messages between it and its parent.

There are two lanes, each a private socket pair and a thread: one for the towers that read images,
and one for those that read words. So a query never waits for a keyframe, which uses one core.
"""

import ctypes
import os
import pickle
import selectors
import signal
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from memory_node.encoders.cache import LazyModel
from memory_node.encoders.manifest import ImageManifest, RegionManifest
from memory_node.errors import MemoryNodeError

IMAGES = 'images'
WORDS = 'words'
REGIONS = 'regions'
REGION_WORDS = 'region words'
LANES = (IMAGES, WORDS)
LANE_OF = {IMAGES: IMAGES, WORDS: WORDS, REGIONS: IMAGES, REGION_WORDS: WORDS}  # By tower
_LENGTH = struct.Struct('<I')
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Setup:
    """The first message on each socket. Requests follow."""

    manifest: ImageManifest
    regions: RegionManifest | None
    provider: str
    threads: int
    words_idle_seconds: float


@dataclass(frozen=True)
class Crop:
    """A box of an image, in fractions of it. `more` says that another of that image follows."""

    data: bytes
    box: Sequence[float]
    more: bool


@dataclass(frozen=True)
class Request:
    """Work for a tower: an image, or prompts whose mean is wanted. It may `unload` after it."""

    tower: str
    content: bytes | Crop | tuple[str, ...]
    unload: bool = False


def batch(tower: str, prompts: Sequence[tuple[str, ...]]) -> list[Request]:
    """Return requests for a text tower, which is unloaded after the last."""
    return [Request(tower, each, at == len(prompts)) for at, each in enumerate(prompts, 1)]


@dataclass(frozen=True)
class Building:
    """Sent ahead of a reply: TensorRT is building an engine, which takes minutes."""


@dataclass(frozen=True)
class Loaded:
    """Sent ahead of a reply: a tower's provider, and why no faster one is used."""

    provider: str
    fallbacks: list[str]


def send(channel: socket.socket, message: object) -> None:
    data = pickle.dumps(message)
    channel.sendall(_LENGTH.pack(len(data)) + data)


def receive(channel: socket.socket) -> Any:
    """Return the next message, or raise `EOFError` if the other end is gone."""
    (length,) = _LENGTH.unpack(_receive_exactly(channel, _LENGTH.size))
    return pickle.loads(_receive_exactly(channel, length))


def _receive_exactly(channel: socket.socket, length: int) -> bytearray:
    data = bytearray()
    while len(data) < length:
        if not (chunk := channel.recv(min(length - len(data), 2**20))):
            raise EOFError
        data += chunk
    return data


def main(parent: int, *descriptors: int) -> None:
    """Serve until the parent is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # After Ctrl-C the parent still has work for it.
    if sys.platform == 'linux':  # A closed socket is not noticed while stopped or hung.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:
        return
    images, words = (socket.socket(fileno=descriptor) for descriptor in descriptors)
    threading.Thread(target=_serve_then_exit, args=(WORDS, words)).start()
    _serve_then_exit(IMAGES, images)


def _serve_then_exit(lane: str, channel: socket.socket) -> None:
    try:
        _serve(lane, channel)
    except (EOFError, ConnectionError):
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _serve(lane: str, channel: socket.socket) -> None:
    channel.setblocking(True)
    setup: Setup = receive(channel)
    towers = {tower: LazyModel(partial(_load, tower, setup, channel)) for tower in LANE_OF}
    requests = selectors.DefaultSelector()
    requests.register(channel, selectors.EVENT_READ)
    while True:
        if lane == WORDS and not requests.select(setup.words_idle_seconds):
            for model in towers.values():
                model.unload()
        request: Request = receive(channel)
        model = towers[request.tower]
        try:
            reply = model.get()(request.content)
        except MemoryNodeError as error:
            reply = error.with_traceback(None)  # Its frames would keep the tower loaded.
        if request.unload:
            model.unload()
        send(channel, reply)


def _load(tower: str, setup: Setup, channel: socket.socket) -> Callable[[Any], Any]:
    """Load a tower, and return the function that answers its requests."""
    from memory_node.encoders.session import OnnxSession, TextTower, gpu_providers

    manifest = setup.manifest if tower in (IMAGES, WORDS) else setup.regions
    assert manifest is not None
    words, provider = manifest.words if LANE_OF[tower] == WORDS else None, setup.provider
    # A query cannot wait for TensorRT to build an engine, and each shape of grid would need one.
    if tower != IMAGES and provider != 'cpu' and 'cuda' in gpu_providers():
        provider = 'cuda'
    graph = words or manifest
    session = OnnxSession(
        graph.model,
        output=graph.output,
        threads=setup.threads,
        provider=provider,
        gpu_model=graph.gpu_model,
        before_engine_build=lambda: send(channel, Building()),
    )
    answer: Callable[[Any], Any]
    if words:
        answer = TextTower(words, manifest.dimension, session).embed_mean
    else:
        from memory_node.encoders.process.image_tower import ImageTower, RegionTower

        if isinstance(manifest, RegionManifest):
            answer = RegionTower(manifest, session).embed
        else:
            answer = ImageTower(manifest, session).embed
    send(channel, Loaded(session.provider, session.fallbacks))
    return answer
