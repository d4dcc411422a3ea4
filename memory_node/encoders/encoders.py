"""The encoders that a `Config` asks for."""

from collections.abc import Callable
from typing import TypeVar

from memory_node import signals
from memory_node.config import Config
from memory_node.config.memory import ON_SERVER
from memory_node.config.perception import SPECTRUM
from memory_node.encoders.image import ImageEncoder
from memory_node.encoders.manifest import (
    BUILT_IN,
    AudioManifest,
    ImageManifest,
    Manifest,
    RegionManifest,
    TextManifest,
    VibrationManifest,
    WaveManifest,
    manifest_path,
    model_dir,
    read_manifest,
)
from memory_node.encoders.regions import RegionEncoder
from memory_node.encoders.server import ChatModel, Server
from memory_node.encoders.server_text import ServerTextEncoder
from memory_node.encoders.spaces import CELLS_DIMENSION, cells_space
from memory_node.encoders.text import TextEncoder
from memory_node.encoders.waves import (
    SOUND,
    VIBRATION,
    SignatureEncoder,
    SpectrumScale,
    WaveEncoder,
    WaveModelEncoder,
)
from memory_node.errors import ModelError

_Manifest = TypeVar('_Manifest', bound=Manifest)
_OPTIONAL = {
    'text_model': ('minilm',),
    'image_model': ('siglip', 'siglip-fast'),
    'region_model': ('owlvit', 'owlvit-fast'),
}
_WITHOUT = {
    'text_model': 'text is found by its words but not by its meaning',
    'image_model': 'images are stored but not found by what they show',
    'region_model': 'objects are not found in images',
}


class Encoders:
    """The encoders of text, images, regions, sound and vibration.

    `text`, `image` and `regions` are None if their model is `none`, or is built in but not
    installed. `regions` also needs `image`. `language` is None unless `language_model` is set.
    The constructor only reads manifests.

    Raises:
        ModelError: A model of the user's own is missing, or its manifest is bad.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._absences: list[str] = []
        self._server = Server(config.language_url, config.language_timeout)
        name = config.language_model
        self.language = ChatModel(self._server, name) if name else None
        self.text: TextEncoder | ServerTextEncoder | None = None
        self.text_is_remote = config.text_model.startswith(ON_SERVER)
        if self.text_is_remote:
            self.text = ServerTextEncoder(self._server, config.text_model.removeprefix(ON_SERVER))
        elif text := self._manifest('text_model', TextManifest):
            self.text = TextEncoder(text, config.model_threads)
        image = self._manifest('image_model', ImageManifest)
        self.image: ImageEncoder | None = None
        self.regions: RegionEncoder | None = None
        if image:
            # Who brings an image model of their own may never have run `memctl models`.
            regions = self._manifest('region_model', RegionManifest, config.image_model in BUILT_IN)
            self.image = ImageEncoder(image, config.provider, config.model_threads, regions)
            self.regions = RegionEncoder(regions, self.image.process) if regions else None
        self.sound = self._waves('audio', AudioManifest, signals.read_wav, SOUND)
        self.vibration = self._waves('vibration', VibrationManifest, signals.read_motion, VIBRATION)

    def dimensions(self) -> dict[str, int]:
        """Return the dimension of each space in which text and images are searched."""
        found = {m.space: m.dimension for m in (self.text, self.image) if m and m.dimension}
        return found | ({cells_space(self.image.space): CELLS_DIMENSION} if self.image else {})

    def warnings(self) -> list[str]:
        """Return warnings about missing models, provider fallbacks and restarts."""
        server = self._server if self.language or self.text_is_remote else None
        encoders = (server, self.text, self.image, self.sound, self.vibration)
        running = (encoder.warnings() for encoder in encoders if encoder)
        return self._absences + [warning for warnings in running for warning in warnings]

    def status(self) -> dict[str, str]:
        """Name each model and the provider that it really runs on."""
        return {
            'text_model': self._config.text_model if self.text else 'none',
            'text_provider': self.text.provider if self.text else 'none',
            'image_model': self._config.image_model if self.image else 'none',
            'image_provider': self.image.provider if self.image else 'none',
            'region_model': self._config.region_model if self.regions else 'none',
        }

    def close(self) -> None:
        for encoder in (self._server, self.image, self.text, self.sound, self.vibration):
            if encoder:
                encoder.close()

    def _waves(
        self,
        name: str,
        kind: type[WaveManifest],
        read: Callable[[bytes], signals.Wave],
        scale: SpectrumScale,
    ) -> WaveEncoder:
        setting = f'{name}_model'
        model = getattr(self._config, setting)
        if model.lower() in (SPECTRUM, 'none', ''):
            return SignatureEncoder(name, read, scale)
        return WaveModelEncoder(self._read(setting, model, kind), read, self._config.model_threads)

    def _manifest(self, setting: str, kind: type[_Manifest], warn: bool = True) -> _Manifest | None:
        model = getattr(self._config, setting)
        if model.lower() in ('none', ''):
            return None
        try:
            return self._read(setting, model, kind)
        except ModelError as error:
            if model not in _OPTIONAL[setting]:
                raise
            if warn:
                self._absences.append(f'{error}, so {_WITHOUT[setting]}; run `memctl models`')
            return None

    def _read(self, setting: str, model: str, kind: type[_Manifest]) -> _Manifest:
        path = manifest_path(self._config, model)
        if path.suffix == '.onnx':
            raise ModelError(f'{setting} must name a manifest, not the ONNX file {path}')
        try:
            path.stat()
        except OSError as error:
            if model in BUILT_IN and isinstance(error, FileNotFoundError):
                raise ModelError(f'{setting} {model} is not in {model_dir(self._config)}') from None
            raise ModelError(f'{setting} {model!r}: {path}: {error.strerror}') from None
        manifest = read_manifest(path)
        if not isinstance(manifest, kind):
            raise ModelError(f"{path}: kind must be '{setting.split('_')[0]}' for {setting}")
        return manifest
