"""The child process of the image encoder. Pictures and words each have a socket and a thread."""

import ctypes
import os
import selectors
import signal
import socket
import sys
import threading
import traceback
from functools import partial
from typing import Any

from memory_node.encoders import wire
from memory_node.encoders.on_demand import OnDemand
from memory_node.errors import MemoryNodeError

_PR_SET_PDEATHSIG = 1


def main(parent: int, *descriptors: int) -> None:
    """Serve until the parent is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # After Ctrl-C the parent still has work for it.
    if sys.platform == 'linux':  # A closed socket is not noticed while stopped or hung.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:
        return
    pictures, words = (socket.socket(fileno=descriptor) for descriptor in descriptors)
    threading.Thread(target=_serve_then_exit, args=(wire.WORDS, words)).start()
    _serve_then_exit(wire.PICTURES, pictures)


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
    setup: wire.Setup = wire.receive(channel)
    tower = OnDemand(partial(_load, lane, setup, channel))
    requests = selectors.DefaultSelector()
    requests.register(channel, selectors.EVENT_READ)
    while True:
        if lane == wire.WORDS and tower.loaded and not requests.select(setup.words_idle_seconds):
            tower.unload()
        request = wire.receive(channel)
        last = isinstance(request, wire.LastWords)
        try:
            reply = tower.get().embed(request.text if last else request)
        except MemoryNodeError as error:
            reply = error.with_traceback(None)  # Its frames would keep the tower loaded.
        if last:
            tower.unload()
        wire.send(channel, reply)


def _load(lane: str, setup: wire.Setup, channel: socket.socket) -> Any:
    from memory_node.encoders.session import Session, gpu_providers

    manifest, provider = setup.manifest, setup.provider
    words = manifest.words if lane == wire.WORDS else None
    if words and provider != 'cpu' and 'cuda' in gpu_providers():
        provider = 'cuda'  # A query cannot wait for TensorRT to build an engine.
    graph = words or manifest
    session = Session(
        graph.model,
        output=graph.output,
        threads=setup.threads,
        provider=provider,
        gpu_model=graph.gpu_model,
        before_engine_build=lambda: wire.send(channel, wire.Building()),
    )
    tower: object
    if words:
        from memory_node.encoders.text_tower import TextTower

        tower = TextTower(words, manifest.dimension, session)
    else:
        from memory_node.encoders.image_tower import ImageTower

        tower = ImageTower(manifest, session)
    wire.send(channel, wire.Loaded(session.provider, session.fallbacks))
    return tower
