"""Names of the things that robots meet, and their vectors, which are kept beside a model.

With them a region can be named, and a common word looked for, without loading a text tower.
The list, `names.txt`, is model-written.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from memory_node.config import Config
from memory_node.encoders.manifest import VisionManifest
from memory_node.storage.folder import sync
from memory_node.validation import Vector


@cache
def common_names() -> tuple[str, ...]:
    """Return the names, in lower case and in the singular."""
    return tuple(Path(__file__).with_name('names.txt').read_text(encoding='utf-8').splitlines())


def default_tags() -> tuple[str, ...]:
    """Return the default `vocabulary`, not all of which are common names."""
    return Config().vocabulary


class NameVectors:
    """The file that holds a model's vector for each of some names: by default the `common_names`.

    It is called after all that it is made of, so a changed list or prompt makes it absent. No
    manifest lists it, since the first release refuses a manifest with a key that it does not know.
    """

    def __init__(self, manifest: VisionManifest, names: Sequence[str] = ()) -> None:
        assert manifest.words is not None
        self.names = names = names or common_names()
        made_of = [manifest.words.model.name, *map(manifest.prompts, names)]
        digest = hashlib.sha256(json.dumps(made_of).encode()).hexdigest()
        self._path = manifest.words.model.with_name(f'names-{digest[:16]}.npy')
        self._shape = (len(names), manifest.dimension)
        self._rows = {name: row for row, name in enumerate(names)}
        self._vectors: Vector | None = None

    def read(self) -> Vector | None:
        """Return a read-only row for each name, or None if the file is absent or damaged."""
        if self._vectors is None:
            try:
                saved = np.load(self._path)
            except (OSError, ValueError, EOFError):
                return None
            if saved.shape == self._shape:
                saved.flags.writeable = False
                self._vectors = saved
        return self._vectors

    def get(self, text: str) -> Vector | None:
        """Return the vector of a text that is one of the names."""
        row = self._rows.get(text.strip().lower())
        vectors = None if row is None else self.read()
        return None if vectors is None else vectors[row]

    def write(self, rows: Sequence[Vector]) -> None:
        """Save the vectors atomically. `read` returns them even if this raises `OSError`."""
        self._vectors = np.array(rows, np.float32)
        self._vectors.flags.writeable = False
        partial = self._path.with_name(f'.names-{os.getpid()}.npy')
        try:
            np.save(partial, self._vectors)
            sync(partial)
            partial.replace(self._path)
        finally:
            partial.unlink(missing_ok=True)
