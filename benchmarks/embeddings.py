"""Real MiniLM embeddings of benchmark texts, cached between runs."""

import hashlib
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from memory_node import Config
from memory_node.encoders.encoders import Encoders

_CACHE = Path(__file__).resolve().parents[1] / 'build' / 'embeddings'
_PER_FILE = 10_000


def of(texts: list[str]) -> NDArray[np.float32]:
    """Return one unit vector for each text."""
    if len(texts) > _PER_FILE:
        return np.concatenate(
            [of(texts[at : at + _PER_FILE]) for at in range(0, len(texts), _PER_FILE)]
        )
    model = Encoders(Config(image_model='none')).text
    if model is None:
        sys.exit('the text model is missing; run memctl models')
    digest = hashlib.sha256('\n'.join([model.space, *texts]).encode()).hexdigest()
    file = _CACHE / f'{digest[:16]}.npy'
    if not file.exists():
        print(f'Embedding {len(texts):,} texts, once.', file=sys.stderr)
        _CACHE.mkdir(parents=True, exist_ok=True)
        np.save(file, np.array([model.embed(text) for text in texts]))
    vectors: NDArray[np.float32] = np.load(file)
    return vectors
