"""Unpacks a bag's chunks, messages and whole files, and never past the size that they declare."""

import bz2
import io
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
_READ_BYTES = 64 * 1024
_MAX_PLAIN_BYTES = 2**28  # Of one chunk or message, whatever it declares
_MAX_FILE_RATIO = 2000  # A file of blank images packs about half as well.
_DAMAGE = (zstandard.ZstdError, RuntimeError, OSError, EOFError)

_STREAMS: dict[str, Callable[[Any], Any]] = {
    'zstd': lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
    'lz4': lz4.frame.LZ4FrameFile,
    'bz2': bz2.BZ2File,
}


def decompress(data: bytes, method: str, declared: int | None) -> bytes:
    """Return the data up to the first truncation or damage, which may be nothing.

    Raises:
        InvalidInputError: The method is unknown, or the data is longer than `declared` or than
            the limit.
    """
    if method in ('', 'none'):
        return data
    if method not in _STREAMS:
        raise InvalidInputError(f'its compression, {method[:20]!r}, is not zstd, lz4 or bz2')
    limit = _MAX_PLAIN_BYTES if declared is None else min(declared, _MAX_PLAIN_BYTES)
    plain = io.BytesIO()
    try:
        with suppress(*_DAMAGE), _STREAMS[method](io.BytesIO(data)) as stream:
            while plain.tell() <= limit and (piece := stream.read1(_READ_BYTES)):
                plain.write(piece)
    except MemoryError:
        raise InvalidInputError('there is not enough memory to unpack it') from None
    if plain.tell() <= limit:
        return plain.getvalue()
    if limit == declared:
        raise InvalidInputError(f'it unpacks to more than the {declared} bytes that it declares')
    raise InvalidInputError(f'it unpacks to more than the limit of {limit >> 20} MiB')


def decompress_message(data: bytes) -> bytes:
    """Unpack a message that is one zstd frame, whose header may declare its size."""
    declared = -1
    with suppress(zstandard.ZstdError):
        declared = zstandard.frame_content_size(data)
    plain = decompress(data, 'zstd', declared if declared >= 0 else None)
    if not plain or len(plain) < declared:
        raise InvalidInputError('it does not unpack to the size that it declares')
    return plain


@contextmanager
def unpacked(path: Path, warn: Warn) -> Iterator[Path]:
    """Yield the path itself or, if the whole file is zstd, a temporary decompressed copy.

    Raises:
        InvalidInputError: It unpacks to far more than any recording of its size.
    """
    with path.open('rb') as packed:
        if packed.read(4) != ZSTD_MAGIC:
            yield path
            return
        packed.seek(0)
        limit = max(_MAX_PLAIN_BYTES, _MAX_FILE_RATIO * path.stat().st_size)
        with TemporaryDirectory(prefix='memory_node_') as folder:
            copy = Path(folder, 'unpacked')
            stream = _STREAMS['zstd'](packed)
            with copy.open('wb') as plain:
                try:
                    while piece := stream.read(_READ_BYTES):
                        plain.write(piece)
                        if plain.tell() > limit:
                            raise InvalidInputError(
                                f'it unpacks to over {_MAX_FILE_RATIO} times its size; '
                                'if that is right, unpack it with zstd -d first'
                            )
                except zstandard.ZstdError:  # Also for a frame that outgrows its declared size
                    warn('its zstd compression is damaged; reading what comes before the fault')
            yield copy
