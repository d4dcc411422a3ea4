"""Decompression that keeps whatever comes before a cut or a fault."""

import bz2
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lz4.frame
import zstandard

from memory_node.bags.contents import Warn
from memory_node.errors import InvalidInputError

ZSTD_MAGIC = b'\x28\xb5\x2f\xfd'
_STEP = 64 * 1024
_LARGEST = 2**31

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    'zstd': lambda: zstandard.ZstdDecompressor().decompressobj(),
    'lz4': lz4.frame.LZ4FrameDecompressor,
    'bz2': bz2.BZ2Decompressor,
}


def decompress(data: bytes, method: str) -> bytes:
    """Return as much of the plain data as can be had, which may be nothing.

    Raises:
        InvalidInputError: The method is unknown.
    """
    if method in ('', 'none'):
        return data
    if method not in _DECOMPRESSORS:
        raise InvalidInputError(f'its compression, {method[:20]!r}, is not zstd, lz4 or bz2')
    decompressor = _DECOMPRESSORS[method]()
    pieces: list[bytes] = []
    size = 0
    with suppress(zstandard.ZstdError, RuntimeError, OSError, EOFError):
        for at in range(0, len(data), _STEP):
            pieces.append(decompressor.decompress(data[at : at + _STEP]))
            size += len(pieces[-1])
            if size > _LARGEST:
                break
    return b''.join(pieces)


@contextmanager
def unpacked(path: Path, warn: Warn) -> Iterator[Path]:
    """Give the file itself or, if it is zstd as a whole, a plain copy in the temporary folder."""
    with path.open('rb') as packed:
        if packed.read(4) != ZSTD_MAGIC:
            yield path
            return
        packed.seek(0)
        with TemporaryDirectory(prefix='memory_node_') as folder:
            copy = Path(folder, 'unpacked')
            stream = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            with copy.open('wb') as plain:
                try:
                    while piece := stream.read(_STEP):
                        plain.write(piece)
                except zstandard.ZstdError:
                    warn('its zstd compression is damaged; reading what comes before the fault')
            yield copy
