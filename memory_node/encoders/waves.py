"""The encoders of sounds and vibrations. Both run in the caller's thread, and are thread safe."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from memory_node.encoders import signature
from memory_node.encoders.manifest import AudioManifest, WaveManifest
from memory_node.encoders.on_demand import OnDemand
from memory_node.encoders.spaces import wave_space
from memory_node.errors import ModelError
from memory_node.signals import Wave
from memory_node.validation import Vector

if TYPE_CHECKING:
    from memory_node.encoders.session import Session

_LONGEST_SECONDS = 30.0
_AXES = 3


class SignatureEncoder:
    """Embeds a file as its spectral signature, which needs no model."""

    dimension = signature.DIMENSION
    match_cosine = 0.8

    def __init__(self, kind: str, read: Callable[[bytes], Wave], scale: signature.Scale) -> None:
        self.space = f'{kind}-spectrum-1'  # The number rises with any change to the signature.
        self._read = read
        self._scale = scale

    def embed(self, data: bytes) -> Vector:
        """Embed a file, or raise `InvalidInputError` if it holds nothing to embed."""
        return signature.signature(self._read(data), self._scale)

    def warnings(self) -> list[str]:
        return []

    def close(self) -> None:
        """There is nothing to free."""


class WaveModelEncoder:
    """Embeds a file with an ONNX model of waveforms, on the CPU. It loads on first use."""

    def __init__(self, manifest: WaveManifest, read: Callable[[bytes], Wave], threads: int) -> None:
        self.dimension = manifest.dimension
        self.match_cosine = manifest.match_cosine
        self._kind = 'audio' if isinstance(manifest, AudioManifest) else 'vibration'
        self._manifest = manifest
        self._read = read
        self._threads = threads
        self._session = OnDemand(self._open)

    @cached_property
    def space(self) -> str:
        """The name of the embedding space. The first use reads the model's files."""
        return wave_space(self._manifest, self._kind)

    def embed(self, data: bytes) -> Vector:
        """Embed a file. Raises `InvalidInputError` for the file, and `ModelError` for the model."""
        manifest, wave = self._manifest, self._read(data)
        seconds = manifest.seconds or _LONGEST_SECONDS
        samples = signature.around_loudest(wave.samples, max(1, round(seconds * wave.rate)))
        if self._kind == 'audio':
            rows = samples.mean(axis=1)[None]
        else:
            rows = np.pad((samples - samples.mean(axis=0)).T, ((0, _AXES), (0, 0)))[:_AXES]
        count = max(1, round(len(samples) * manifest.sample_rate / wave.rate))
        rows = np.fft.irfft(np.fft.rfft(rows), max(2, count)) * (count / len(samples))
        if manifest.seconds:
            length = max(1, round(seconds * manifest.sample_rate))
            rows = np.pad(rows, ((0, 0), (0, length)))[:, :length]
        session = self._session.get()
        ((name, node),) = session.inputs.items()
        if len(node.shape) > 2:
            rows = rows[None]
        elif len(node.shape) == 1:
            rows = rows[0]
        return session.embed({name: rows}, manifest.pooling, manifest.dimension)

    def warnings(self) -> list[str]:
        failure = self._session.failure
        return [f'the {self._kind} model does not load: {failure}'] if failure else []

    def close(self) -> None:
        """Free the model's memory."""
        self._session.unload()

    def _open(self) -> 'Session':
        from memory_node.encoders.session import Session

        manifest = self._manifest
        session = Session(manifest.model, output=manifest.output, threads=self._threads)
        if len(session.inputs) != 1:
            raise ModelError(f'{manifest.model} must take one input, not {list(session.inputs)}')
        return session


WaveEncoder = SignatureEncoder | WaveModelEncoder
