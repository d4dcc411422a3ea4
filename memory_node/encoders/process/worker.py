"""The child process's main loop, and the messages between it and its parent.

Each tower, images and words, has a private socket pair and a thread of its own.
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
from dataclasses import dataclass
from functools import partial
from typing import Any

from memory_node.encoders.cache import LazyModel
from memory_node.encoders.manifest import ImageManifest
from memory_node.errors import MemoryNodeError

IMAGES = 'images'
WORDS = 'words'
TOWERS = (IMAGES, WORDS)
_LENGTH = struct.Struct('<I')
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Setup:
    """The first message on each socket. Requests follow."""

    manifest: ImageManifest
    provider: str
    threads: int
    words_idle_seconds: float


@dataclass(frozen=True)
class LastWords:
    """The last text of a batch: the text tower is unloaded after it."""

    text: str


Request = bytes | str | LastWords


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


def _serve_then_exit(tower: str, channel: socket.socket) -> None:
    try:
        _serve(tower, channel)
    except (EOFError, ConnectionError):
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _serve(tower: str, channel: socket.socket) -> None:
    channel.setblocking(True)
    setup: Setup = receive(channel)
    model = LazyModel(partial(_load, tower, setup, channel))
    requests = selectors.DefaultSelector()
    requests.register(channel, selectors.EVENT_READ)
    while True:
        if tower == WORDS and model.loaded and not requests.select(setup.words_idle_seconds):
            model.unload()
        request = receive(channel)
        last = isinstance(request, LastWords)
        try:
            reply = model.get().embed(request.text if last else request)
        except MemoryNodeError as error:
            reply = error.with_traceback(None)  # Its frames would keep the tower loaded.
        if last:
            model.unload()
        send(channel, reply)


def _load(tower: str, setup: Setup, channel: socket.socket) -> Any:
    from memory_node.encoders.session import OnnxSession, TextTower, gpu_providers

    manifest, provider = setup.manifest, setup.provider
    words = manifest.words if tower == WORDS else None
    if words and provider != 'cpu' and 'cuda' in gpu_providers():
        provider = 'cuda'  # A query cannot wait for TensorRT to build an engine.
    graph = words or manifest
    session = OnnxSession(
        graph.model,
        output=graph.output,
        threads=setup.threads,
        provider=provider,
        gpu_model=graph.gpu_model,
        before_engine_build=lambda: send(channel, Building()),
    )
    model: object
    if words:
        model = TextTower(words, manifest.dimension, session)
    else:
        from memory_node.encoders.process.image_tower import ImageTower

        model = ImageTower(manifest, session)
    send(channel, Loaded(session.provider, session.fallbacks))
    return model
