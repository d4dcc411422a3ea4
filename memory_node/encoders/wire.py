"""What passes between the image encoder and its child process, over private socket pairs."""

import pickle
import socket
import struct
from dataclasses import dataclass
from typing import Any

from memory_node.encoders.manifest import ImageManifest

PICTURES = 'pictures'
WORDS = 'words'
LANES = (PICTURES, WORDS)
_LENGTH = struct.Struct('<I')


@dataclass(frozen=True)
class Setup:
    """The first message on each lane. A `Request` follows."""

    manifest: ImageManifest
    provider: str
    threads: int
    words_idle_seconds: float


@dataclass(frozen=True)
class LastWords:
    """Words after which their tower is unloaded at once."""

    text: str


Request = bytes | str | LastWords


@dataclass(frozen=True)
class Building:
    """Sent ahead of a reply: TensorRT may now take minutes."""


@dataclass(frozen=True)
class Loaded:
    """Sent ahead of a reply: where a tower runs, and why on nothing better."""

    provider: str
    fallbacks: list[str]


def send(channel: socket.socket, message: object) -> None:
    data = pickle.dumps(message)
    channel.sendall(_LENGTH.pack(len(data)) + data)


def receive(channel: socket.socket) -> Any:
    """Return the next message, or raise `EOFError` if the other end is gone."""
    (length,) = _LENGTH.unpack(_exactly(channel, _LENGTH.size))
    return pickle.loads(_exactly(channel, length))


def _exactly(channel: socket.socket, length: int) -> bytearray:
    data = bytearray()
    while len(data) < length:
        if not (chunk := channel.recv(min(length - len(data), 2**20))):
            raise EOFError
        data += chunk
    return data
